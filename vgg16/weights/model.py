"""The one form that all weights take."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vgg16 import cache
from vgg16.errors import UsageError, WeightsError, require_choice, require_within
from vgg16.images.crops import CROPS
from vgg16.model.architecture import MAX_SIZE, STRIDE, Architecture
from vgg16.model.labels import Label

if TYPE_CHECKING:
    from vgg16.weights.options import ImportOptions

type Pair = tuple[np.ndarray, np.ndarray]
OXFORD_MEAN = (103.939, 116.779, 123.68)
MAX_FILE_BYTES = 4 << 30  # of arrays, once they are unpacked
# Fields that format version 1 lacks. At these values they are left out, which keeps earlier fingerprints.
_LATER_DEFAULTS = [("columns", None), ("hidden", None), ("activation", "softmax")]
DESCRIPTION_KEY = "vgg16-classify"  # under which a file that we wrote describes itself
_NEWEST_FORMAT = 2
FAMILIAR = "familiar"  # the name of the optional pair that recognises unfamiliar photos


class Origin(NamedTuple):
    """Where weights that are mapped from the cache came from."""

    file: Path | None  # the user's file; None for the default weights and those that another machine sent
    options: ImportOptions
    folder: Path
    fingerprint: str
    mapped: cache.MappedArrays


@dataclass(frozen=True, eq=False, repr=False)
class Weights(Mapping[str, Pair]):
    """Layer name to (kernel, bias), with everything else that the right answer depends on.

    Conv kernels are (rows, columns, in, out) and dense ones (in, out), with fc6's rows in height,
    width, channel order. The network's input is BGR 0-255 minus `mean`.
    """

    arrays: Mapping[str, Pair]
    architecture: Architecture
    mean: tuple[float, ...]
    crop: str
    labels: tuple[Label, ...]
    # Set by the cache alone, so that dataclasses.replace() gives weights with no claim on an entry.
    origin: Origin | None = field(default=None, init=False)
    # Set by `borrowing` alone: weights whose packed layers an engine may use for the arrays that the two share.
    lender: Weights | None = field(default=None, init=False)

    def __getitem__(self, name: str) -> Pair:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.architecture.weighted)

    def __len__(self) -> int:
        return len(self.architecture.weighted)

    def __repr__(self) -> str:
        return f"Weights({self.architecture}, crop={self.crop!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weights) and self.fingerprint == other.fingerprint

    @property
    def file(self) -> Path | None:
        """The user's file that these weights were loaded from, if any."""
        return self.origin.file if self.origin else None

    @property
    def entry_name(self) -> str | None:
        return self.origin.folder.name if self.origin else None

    @property
    def folder(self) -> Path | None:
        """The cache entry, beside which an engine may keep its own form of the weights. None once it is removed."""
        return self.origin.folder if self.origin and self.origin.folder.is_dir() else None

    def borrowing(self, lender: Weights) -> Weights:
        """The same weights, for a passing use. The native engine won't pack again what it has cached for `lender`."""
        borrower = replace(self)
        object.__setattr__(borrower, "lender", lender)
        return borrower

    def require_head(self) -> None:
        """Raise UsageError for a `notop` model, which has no classes."""
        if not self.labels:
            raise UsageError("the model has no head, so it can't name classes; it serves to embed or to train from")

    def is_intact(self) -> bool:
        """False if the cached copy has been damaged. The first call reads it through."""
        return self.origin is None or self.origin.mapped.is_intact()

    def named_arrays(self) -> dict[str, np.ndarray]:
        return {
            f"{name}.{part}": np.ascontiguousarray(array)
            for name, pair in self.arrays.items()
            for part, array in zip(("kernel", "bias"), pair, strict=True)
        }

    def describe(self) -> dict[str, Any]:
        """Everything but the arrays, as JSON values."""
        shape = asdict(self.architecture)
        return {
            "architecture": {name: value for name, value in shape.items() if (name, value) not in _LATER_DEFAULTS},
            "mean": self.mean,
            "crop": self.crop,
            "labels": [{"id": label.id, "synonyms": label.synonyms} for label in self.labels],
        }

    def versioned_description(self) -> dict[str, Any]:
        """`describe`, with the oldest format version that can hold it, so that earlier releases open what they can."""
        description = self.describe()
        has_later_fields = any(name in description["architecture"] for name, _ in _LATER_DEFAULTS)
        fits_version_1 = self.architecture.head in ("fc", "pooled") and not has_later_fields
        return {"version": 1 if fits_version_1 else 2, **description}

    @classmethod
    def from_description(cls, named: Mapping[str, np.ndarray], description: Mapping[str, Any]) -> Weights:
        """The reverse of `named_arrays` and `describe`. Raises WeightsError for a later format's description."""
        if description.get("version", 1) not in range(1, _NEWEST_FORMAT + 1):
            raise WeightsError(f"it has format version {description['version']}; upgrade vgg16-classify to open it")
        arrays = pair_up(by_layer(named), "kernel", "bias")
        labels = tuple(Label(row["id"], tuple(row["synonyms"])) for row in description["labels"])
        try:
            architecture = Architecture(**description["architecture"])
        except UsageError as error:
            raise WeightsError(str(error)) from error
        return cls(arrays, architecture, tuple(description["mean"]), description["crop"], labels)

    @property
    def fingerprint(self) -> str:
        """Equal for weights that give equal answers, whatever file they came from."""
        if self.origin:
            return self.origin.fingerprint
        digest = hashlib.sha256(json.dumps(self.describe()).encode())
        for name in sorted(self.arrays):
            for array in self.arrays[name]:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def check(self, values: bool = True) -> None:
        """Raise a WeightsError that names the first bad layer. Without `values`, the numbers aren't read."""
        require_choice("the crop", self.crop, CROPS)
        for side in self.architecture.input_shape:
            require_within("the input size", side, STRIDE, MAX_SIZE)
        if len(self.mean) != 3 or not np.isfinite(self.mean).all():
            raise WeightsError(f"its mean is {self.mean}, not three numbers")
        if len(self.labels) != self.architecture.classes:
            raise WeightsError(f"it has {len(self.labels)} labels for {self.architecture.classes} classes")
        if not all(isinstance(text, str) for label in self.labels for text in (label.id, label.name)):
            raise WeightsError("its labels are not text")
        shapes = {name: (layer.kernel_shape, (layer.channels,)) for name, layer in self.architecture.weighted.items()}
        if FAMILIAR in self.arrays:
            features = prod(self.architecture.layers[self.architecture.feature_layer].shape)
            shapes[FAMILIAR] = ((self.architecture.classes + 1, features), (1,))
        for name, wanted in shapes.items():
            if name not in self.arrays:
                raise WeightsError(f"layer {name} is missing")
            for part, array, shape in zip(("kernel", "bias"), self.arrays[name], wanted, strict=True):
                if array.shape != shape:
                    raise WeightsError(f"{name}'s {part} has shape {array.shape}, not {shape}")
                if array.dtype.kind != "f":
                    raise WeightsError(f"{name}'s {part} holds {array.dtype}, not floating-point numbers")
                if values and not max(-float(array.min()), float(array.max())) <= np.finfo(np.float32).max:
                    raise WeightsError(f"{name}'s {part} holds NaN or infinite values")
        if extra := sorted(set(self.arrays) - set(shapes)):
            raise WeightsError(f"it has a layer {extra[0]!r}, which {self.architecture.name} lacks")


def pair_up(parts: dict[str, dict], kernel: str, bias: str) -> dict[str, Pair]:
    for name, found in parts.items():
        if set(found) != {kernel, bias}:
            raise WeightsError(f"layer {name} holds {list(found)}, not one kernel and one bias")
    return {name: (found[kernel], found[bias]) for name, found in parts.items()}


def by_layer(named: Mapping[str, np.ndarray]) -> dict[str, dict]:
    """Group arrays whose names are LAYER.PART."""
    parts: dict[str, dict] = {}
    for key, array in named.items():
        name, _, part = key.rpartition(".")
        parts.setdefault(name, {})[part] = array
    return parts


def check_unpacked_size(declared_bytes: int) -> None:
    """Call before reading arrays whose size a small compressed or sparse file merely declares."""
    if declared_bytes > MAX_FILE_BYTES:
        raise WeightsError(
            f"its arrays take {declared_bytes / 2**30:,.1f} GiB, past the limit of {MAX_FILE_BYTES >> 30} GiB"
        )


def stand_in(shape: tuple[int, ...]) -> np.ndarray:
    """An array that takes no memory, for a reader that is asked for shapes only."""
    return np.broadcast_to(np.float32(0), shape)
