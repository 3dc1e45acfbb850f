"""The one form that all weights take."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vgg16 import cache
from vgg16.architecture import Architecture
from vgg16.errors import WeightsError, require_choice
from vgg16.labels import Label
from vgg16.preprocess import CROPS

Pair = tuple[np.ndarray, np.ndarray]
OXFORD_MEAN = (103.939, 116.779, 123.68)
FAMILIAR = "familiar"  # the name of the optional pair that recognises unfamiliar photos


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
    # Set by cached_weights alone, so that dataclasses.replace() gives weights with no claim on the cache.
    folder: Path | None = field(default=None, init=False)

    def __getitem__(self, name: str) -> Pair:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.architecture.weighted)

    def __len__(self) -> int:
        return len(self.architecture.weighted)

    def __repr__(self) -> str:
        return f"Weights({self.architecture}, crop={self.crop!r})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A worker process maps the same cache entry, instead of getting a copy of every array."""
        return (cached_weights, (self.folder,)) if self.folder else super().__reduce_ex__(protocol)

    def named_arrays(self) -> dict[str, np.ndarray]:
        return {
            f"{name}.{part}": np.ascontiguousarray(array)
            for name, pair in self.arrays.items()
            for part, array in zip(("kernel", "bias"), pair, strict=True)
        }

    def describe(self) -> dict[str, Any]:
        """Everything but the arrays, as JSON values."""
        return {
            "architecture": asdict(self.architecture),
            "mean": self.mean,
            "crop": self.crop,
            "labels": [{"id": label.id, "synonyms": label.synonyms} for label in self.labels],
        }

    @classmethod
    def from_description(cls, named: Mapping[str, np.ndarray], description: Mapping[str, Any]) -> "Weights":
        """The reverse of `named_arrays` and `describe`."""
        arrays = pair_up(by_layer(named), "kernel", "bias")
        labels = tuple(Label(row["id"], tuple(row["synonyms"])) for row in description["labels"])
        architecture = Architecture(**description["architecture"])
        return cls(arrays, architecture, tuple(description["mean"]), description["crop"], labels)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for weights that give equal answers, whatever file they came from."""
        if self.folder:
            return (self.folder / "arrays" / "fingerprint").read_text()
        digest = hashlib.sha256(json.dumps(self.describe()).encode())
        for name in sorted(self.arrays):
            for array in self.arrays[name]:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def check(self) -> None:
        """Raise a WeightsError that names the first bad layer."""
        require_choice("the crop", self.crop, CROPS)
        if len(self.mean) != 3 or not np.isfinite(self.mean).all():
            raise WeightsError(f"its mean is {self.mean}, not three numbers")
        if len(self.labels) != self.architecture.classes:
            raise WeightsError(f"it has {len(self.labels)} labels for {self.architecture.classes} classes")
        if not all(isinstance(text, str) for label in self.labels for text in (label.id, label.name)):
            raise WeightsError("its labels are not text")
        shapes = {name: (layer.kernel_shape, (layer.channels,)) for name, layer in self.architecture.weighted.items()}
        if FAMILIAR in self.arrays:
            features, classes = shapes["fc8"][0]
            shapes[FAMILIAR] = ((classes + 1, features), (1,))
        for name, wanted in shapes.items():
            if name not in self.arrays:
                raise WeightsError(f"layer {name} is missing")
            for part, array, shape in zip(("kernel", "bias"), self.arrays[name], wanted, strict=True):
                if array.shape != shape:
                    raise WeightsError(f"{name}'s {part} has shape {array.shape}, not {shape}")
                if array.dtype.kind != "f":
                    raise WeightsError(f"{name}'s {part} holds {array.dtype}, not floating-point numbers")
                if not max(-float(array.min()), float(array.max())) <= np.finfo(np.float32).max:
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


def store(weights: Weights, into: Path) -> None:
    """Fill the `arrays` folder of a cache entry."""
    cache.save_arrays(into, weights.named_arrays().items())
    (into / "fingerprint").write_text(weights.fingerprint)
    (into / "description.json").write_text(json.dumps(weights.describe()))


def cached_weights(folder: Path) -> Weights:
    description = json.loads((folder / "arrays" / "description.json").read_bytes())
    weights = Weights.from_description(cache.mapped_arrays(folder / "arrays"), description)
    object.__setattr__(weights, "folder", folder)
    return weights
