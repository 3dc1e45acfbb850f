"""Any layer's output for many images, as rows that stay aligned with their paths."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vgg16.engines.protocol import Arrays
from vgg16.errors import UsageError, require_choice
from vgg16.files import PathLike, claimed, refuse_inputs, replacing
from vgg16.images.loading import Source
from vgg16.inference.classifier import Classifier

POOLS = ("none", "average", "max")


@dataclass(frozen=True)
class Embedding:
    path: str | None
    vector: np.ndarray | None
    error: str | None = None
    weights_file: Path | None = field(default=None, repr=False, compare=False)  # which saving must not replace


def embed(
    classifier: Classifier, images: Iterable[Source], layer: str | None = None, pool: str = "none"
) -> Iterator[Embedding]:
    """Lazy and in order. A map is flattened by row, column and channel, or pooled to a value a channel."""
    require_choice("the pool", pool, POOLS)
    if not classifier.protocol.is_one_view:
        raise UsageError("embeddings need a classifier with the single protocol")
    architecture = classifier.weights.architecture
    name = architecture.feature_layer if layer is None else layer  # fc7, or a trained head's `features`
    weights_file = classifier.weights.file
    return (
        Embedding(outcome.path, _as_vector(outcome.value, name, pool), outcome.error, weights_file)
        for outcome in classifier.layer_outputs(images, [name])
    )


def _as_vector(outputs: Arrays | None, layer: str, pool: str) -> np.ndarray | None:
    if outputs is None:
        return None
    output = outputs[layer]
    cells = output.reshape(-1, output.shape[-1])
    if pool == "max":
        return cells.max(axis=0)
    if pool == "average":
        return cells.mean(axis=0)
    return output.ravel()


def check_embeddings_name(path: PathLike) -> None:
    if Path(path).suffix.lower() != ".npz":
        raise UsageError(f"the output's name must end in .npz, and {path} doesn't")


def save_embeddings(embeddings: Iterable[Embedding], path: PathLike, overwrite: bool = False) -> list[Embedding]:
    """Write `features` and `paths`, row for row, with `failed_paths` and `errors`. Returns the failures."""
    check_embeddings_name(path)
    paths, failures, width = [], [], 0
    # The array's header needs the row count, so rows wait in a file, not in memory.
    with claimed(path, overwrite), replacing(path) as partial, tempfile.TemporaryFile(dir=partial.parent) as rows:
        for embedding in embeddings:
            refuse_inputs(path, [embedding.path, embedding.weights_file])
            if embedding.vector is None:
                failures.append(embedding)
            else:
                rows.write(embedding.vector.astype("<f4").tobytes())
                paths.append(embedding.path or "")
                width = len(embedding.vector)
        rows.seek(0)
        texts = {
            "paths": paths,
            "failed_paths": [f.path or "" for f in failures],
            "errors": [f.error for f in failures],
        }
        with zipfile.ZipFile(partial, "w") as archive:
            with archive.open("features.npy", "w", force_zip64=True) as member:
                header = {"descr": "<f4", "fortran_order": False, "shape": (len(paths), width)}
                np.lib.format.write_array_header_1_0(member, header)
                shutil.copyfileobj(rows, member, 1 << 20)
            for name, values in texts.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, np.array(values, str))
    return failures
