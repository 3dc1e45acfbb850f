"""Embeddings as a .npz file."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vgg16.errors import UsageError
from vgg16.files import PathLike, claimed, refuse_inputs, replacing
from vgg16.inference.embedding import Embedding
from vgg16.inference.provenance import Provenance, common_provenance
from vgg16.text import to_json


def check_embeddings_name(path: PathLike) -> None:
    """Raise UsageError unless the name ends in .npz."""
    if Path(path).suffix.lower() != ".npz":
        raise UsageError(f"the output's name must end in .npz, and {path} doesn't")


def save_embeddings(embeddings: Iterable[Embedding], path: PathLike, overwrite: bool = False) -> list[Embedding]:
    """Write a .npz file of `features` and `paths`, row for row, with `failed_paths` and their `errors`.

    Its `provenance` is JSON text: the weights and options that all the rows share.

    Args:
        embeddings: As `embed` gives them.
        path: The file to write.
        overwrite: Replace an existing file, unless it is one of the inputs.

    Returns:
        The embeddings that failed.

    Raises:
        UsageError: The name doesn't end in .npz; the file exists, is an input or is being written by another run; or
            the vectors differ in length.
        StorageError: It can't be written.
    """
    check_embeddings_name(path)
    paths: list[str] = []
    failures, width = [], 0
    records: list[Provenance] = []
    # The array's header needs the row count, so rows wait in a file, not in memory.
    with claimed(path, overwrite), replacing(path) as partial, tempfile.TemporaryFile(dir=partial.parent) as rows:
        for embedding in embeddings:
            refuse_inputs(path, [embedding.path, embedding.weights_file])
            if embedding.provenance not in records[-1:]:
                records.append(embedding.provenance)
            if embedding.vector is None:
                failures.append(embedding)
            elif paths and len(embedding.vector) != width:
                raise UsageError(f"one file can't hold vectors of both {width:,} and {len(embedding.vector):,} values")
            else:
                rows.write(embedding.vector.astype("<f4").tobytes())
                paths.append(embedding.path or "")
                width = len(embedding.vector)
        rows.seek(0)
        texts = {
            "paths": paths,
            "failed_paths": [f.path or "" for f in failures],
            "errors": [f.error for f in failures],
            "provenance": to_json(common_provenance(records)),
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
