"""Taking a part file apart into rows and putting rows together again, so that a resume can reuse them."""

import csv
import io
import json
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from vgg16.inference.embedding import Embedding, save_embeddings
from vgg16.output.formats import FORMATS

_RANK_LINE = re.compile(rb" *\d+ +\d+\.\d\d%  .*  \(\d+\)")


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
    """The layout of text, JSON Lines or CSV, as `format` names it. A row's content is the header and its own lines."""

    def __init__(self, format: str) -> None:
        self._format = format
        self._writer = FORMATS[format](1)  # top-k doesn't change how a path is written
        self.suffix = self._writer.suffix

    def split(self, data: bytes) -> list[Row]:
        lines = data.splitlines(keepends=True)
        header = lines.pop(0) if self._format == "csv" else b""
        rows = []
        for group in _text_rows(lines) if self._format == "text" else [[line] for line in lines]:
            path, failed = self._path_and_failure(group)
            rows.append(Row(path, failed, (header, b"".join(group))))
        return rows

    def join(self, rows: list[Row]) -> bytes:
        header = rows[0].content[0]
        return header + b"".join(row.content[1] for row in rows)

    def written_path(self, path: str) -> str:
        return self._writer.written_path(path)

    def _path_and_failure(self, lines: list[bytes]) -> tuple[str, bool]:
        first = lines[0].decode().rstrip("\r\n")
        if self._format == "jsonl":
            record = json.loads(first)
            return record["path"], record["error"] is not None
        if self._format == "csv":
            [cells] = csv.reader([first])
            return cells[0], cells[1] != ""
        return first, lines[1].startswith(b"  error: ")


def _text_rows(lines: list[bytes]) -> list[list[bytes]]:
    """Group lines of text output: each row is a path, then an error or some ranked classes."""
    rows: list[list[bytes]] = []
    for line in lines:
        if rows and (len(rows[-1]) == 1 or _RANK_LINE.match(line)):
            rows[-1].append(line)
        else:
            rows.append([line])
    return rows


class Parquet:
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
        return path.encode(errors="backslashreplace").decode()  # Parquet text must be valid UTF-8


class Npz:
    """The layout of `save_embeddings`, which lists failures apart. A row's content is an Embedding."""

    suffix = ".npz"

    def split(self, data: bytes) -> list[Row]:
        with np.load(io.BytesIO(data)) as arrays:
            good = zip(arrays["paths"].tolist(), arrays["features"], strict=True)
            bad = zip(arrays["failed_paths"].tolist(), arrays["errors"].tolist(), strict=True)
        rows = [Row(path, False, Embedding(path, vector)) for path, vector in good]
        return rows + [Row(path, True, Embedding(path, None, error)) for path, error in bad]

    def join(self, rows: list[Row]) -> bytes:
        return npz_bytes([row.content for row in rows])

    def written_path(self, path: str) -> str:
        return path


def parquet_bytes(table: Any) -> bytes:
    """Return the PyArrow `table` as a Parquet file."""
    from pyarrow import parquet

    data = io.BytesIO()
    parquet.write_table(table, data)
    return data.getvalue()


def npz_bytes(embeddings: list[Embedding]) -> bytes:
    """Return `embeddings` as an .npz file. Raises StorageError if the temporary folder is full."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "part.npz")
        save_embeddings(embeddings, file)
        return file.read_bytes()
