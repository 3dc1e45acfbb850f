"""Results and embeddings as Parquet, which needs PyArrow."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING, Any

from vgg16.errors import UsageError
from vgg16.files import writing
from vgg16.inference.provenance import common_provenance
from vgg16.inference.results import Result
from vgg16.output.formats import Format, ResultWriter
from vgg16.text import to_json

if TYPE_CHECKING:
    from vgg16.inference.embedding import Embedding

_GROUP_ROWS = 10_000  # held in memory until they are written together


class Parquet(Format):
    """The fields of JSON Lines, as columns. Its index comes last, so a file that was cut short can't be resumed."""

    suffix = ".parquet"

    def __init__(self, top_k: int = 1, marks_unfamiliar: bool = False) -> None:
        if not find_spec("pyarrow"):
            raise UsageError("Parquet needs PyArrow: run `pip install pyarrow`")
        super().__init__(top_k, marks_unfamiliar)

    @contextmanager
    def writer(self, stream: IO[bytes], name: str) -> Iterator[ResultWriter]:
        import pyarrow as pa
        from pyarrow import parquet

        fields = {"index": pa.int32(), "id": pa.string(), "label": pa.string(), "probability": pa.float64()}
        schema = _schema(predictions=pa.list_(pa.struct(fields)), unfamiliar=pa.bool_())
        waiting: list[dict[str, Any]] = []

        def write_waiting() -> None:
            with writing(name):
                file.write_table(pa.Table.from_pylist(waiting, schema))
            waiting.clear()

        def add(result: Result) -> None:
            if len(waiting) == _GROUP_ROWS:
                write_waiting()
            waiting.append(result.as_dict() | {"path": self.written_path(result.path or "")})

        with parquet.ParquetWriter(stream, schema) as file:
            yield ResultWriter(add)
            write_waiting()

    def written_path(self, path: str) -> str:
        return path.encode(errors="backslashreplace").decode()  # Parquet text must be valid UTF-8


def embeddings_table(embeddings: Sequence[Embedding]) -> Any:
    """A PyArrow table of `path`, `error` and `features`, with `provenance` as JSON in its schema's metadata."""
    import pyarrow as pa

    written_path = Parquet().written_path
    records = [{"path": written_path(e.path or ""), "error": e.error, "features": e.vector} for e in embeddings]
    metadata = {"provenance": to_json(common_provenance(e.provenance for e in embeddings))}
    return pa.Table.from_pylist(records, _schema(features=pa.list_(pa.float32())).with_metadata(metadata))


def parquet_bytes(table: Any) -> bytes:
    """A PyArrow table as a Parquet file."""
    from pyarrow import parquet

    data = io.BytesIO()
    parquet.write_table(table, data)
    return data.getvalue()


def _schema(**columns: Any) -> Any:
    import pyarrow as pa

    return pa.schema({"path": pa.string(), "error": pa.string(), **columns})
