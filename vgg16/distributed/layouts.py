"""Taking a part file apart into rows and putting rows together again, so that a resume can reuse them."""

import io
import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from vgg16.inference.embedding import Embedding
from vgg16.output.choice import LINE_FORMATS
from vgg16.output.embeddings import save_embeddings
from vgg16.output.parquet import Parquet, parquet_bytes


class Row(NamedTuple):
    """One image's result in a part."""

    path: str  # as the format writes it
    failed: bool
    content: Any  # whatever the layout's `join` needs


class Layout(Protocol):
    """One format of part file."""

    suffix: str

    def split(self, data: bytes) -> list[Row]:
        """Return the rows of the part file `data`. Good rows are in input order, and so are failed ones."""

    def join(self, rows: list[Row]) -> bytes:
        """Return the part file that holds `rows`, of which there is at least one."""

    def written_path(self, path: str) -> str:
        """Return `path` as `split` would give it."""


class Lines:
    """The layout of a format that is written line by line. A row's content is the header and its own lines."""

    def __init__(self, format: str) -> None:
        self._format = LINE_FORMATS[format]
        self.suffix = self._format.suffix

    def split(self, data: bytes) -> list[Row]:
        lines = io.StringIO(data.decode("utf-8-sig")).readlines()
        form = self._format.fitting(lines)
        header = form.file_start + form.header()
        return [Row(row.path, row.failed, (header, row.text)) for row in form.read(iter(lines))]

    def join(self, rows: list[Row]) -> bytes:
        header = rows[0].content[0]
        return (header + "".join(row.content[1] for row in rows)).encode()

    def written_path(self, path: str) -> str:
        return self._format(top_k=1).written_path(path)


class Tables:
    """The layout of Parquet. A row's content is a table of one row."""

    suffix = ".parquet"

    def split(self, data: bytes) -> list[Row]:
        import pyarrow as pa
        from pyarrow import parquet

        table = parquet.ParquetFile(pa.BufferReader(data)).read()
        paths, errors = table["path"].to_pylist(), table["error"].to_pylist()
        return [Row(path, errors[place] is not None, table.slice(place, 1)) for place, path in enumerate(paths)]

    def join(self, rows: list[Row]) -> bytes:
        import pyarrow as pa

        return parquet_bytes(pa.concat_tables([row.content for row in rows]).combine_chunks())

    def written_path(self, path: str) -> str:
        return Parquet().written_path(path)


class Npz:
    """The layout of `save_embeddings`, which lists failures apart. A row's content is an Embedding."""

    suffix = ".npz"

    def split(self, data: bytes) -> list[Row]:
        with np.load(io.BytesIO(data)) as arrays:
            good = zip(arrays["paths"].tolist(), arrays["features"], strict=True)
            bad = zip(arrays["failed_paths"].tolist(), arrays["errors"].tolist(), strict=True)
            made = json.loads(str(arrays.get("provenance", "{}")))  # version 0.3 recorded none
        rows = [Row(path, False, Embedding(path, vector, provenance=made)) for path, vector in good]
        return rows + [Row(path, True, Embedding(path, None, error, provenance=made)) for path, error in bad]

    def join(self, rows: list[Row]) -> bytes:
        return npz_bytes([row.content for row in rows])

    def written_path(self, path: str) -> str:
        return path


def npz_bytes(embeddings: list[Embedding]) -> bytes:
    """Return `embeddings` as an .npz file. Raises StorageError if the temporary folder is full."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "part.npz")
        save_embeddings(embeddings, file)
        return file.read_bytes()
