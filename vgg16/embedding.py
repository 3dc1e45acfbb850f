"""Any layer's output for many images, as rows that stay aligned with their paths."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from vgg16.classifier import Classifier
from vgg16.errors import UsageError, require_choice
from vgg16.images import Source
from vgg16.outputs import PathLike, check_output, replacing

POOLS = ("none", "average", "max")


@dataclass(frozen=True)
class Embedding:
    path: str | None
    vector: np.ndarray | None
    error: str | None = None


def embed(
    classifier: Classifier, images: Iterable[Source], layer: str | None = None, pool: str = "none"
) -> Iterator[Embedding]:
    """Lazy and in order. A map is flattened by row, column and channel, or pooled to a value a channel."""
    require_choice("the pool", pool, POOLS)
    if not classifier.protocol.is_one_view:
        raise UsageError("embeddings need a classifier with the single protocol")
    architecture = classifier.weights.architecture
    name = layer or architecture.feature_layer  # fc7, or a trained head's `features`
    require_choice("the layer", name, list(architecture.layers))

    def flatten(output: np.ndarray) -> np.ndarray:
        cells = output.reshape(-1, output.shape[-1])
        return output.flatten() if pool == "none" else cells.max(axis=0) if pool == "max" else cells.mean(axis=0)

    job = classifier.job([name], lambda _, outputs: flatten(outputs[0][name]))
    pipeline = classifier.pipeline.holding(prod(architecture.layers[name].shape))
    return (Embedding(outcome.path, outcome.value, outcome.error) for outcome in pipeline.stream(images, job))


def save_embeddings(embeddings: Iterable[Embedding], path: PathLike, overwrite: bool = False) -> list[Embedding]:
    """Write `features` and `paths`, row for row, with `failed_paths` and `errors`. Returns the failures."""
    if Path(path).suffix.lower() != ".npz":
        raise UsageError(f"the output's name must end in .npz, and {path} doesn't")
    check_output(path, overwrite)
    paths, failures, width = [], [], 0
    # The array's header needs the row count, so rows wait in a file, not in memory.
    with replacing(path) as partial, tempfile.TemporaryFile(dir=partial.parent) as rows:
        for embedding in embeddings:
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
