"""What a worker makes of one shard of images: the bytes of a part file, and how many images failed."""

import io
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vgg16.classifier import Classifier
from vgg16.embedding import embed, save_embeddings
from vgg16.errors import require_choice
from vgg16.images import Source
from vgg16.result_file import ResultWriter
from vgg16.writers import FORMATS, as_record


@dataclass(frozen=True)
class Classify:
    format: str = "jsonl"

    def __post_init__(self) -> None:
        require_choice("the format", self.format, [*FORMATS, "parquet"])

    @property
    def suffix(self) -> str:
        return ".parquet" if self.format == "parquet" else FORMATS[self.format].suffix

    def __call__(self, classifier: Classifier, images: Iterable[Source]) -> tuple[bytes, int]:
        results = classifier.classify_many(images)
        if self.format == "parquet":
            import pyarrow as pa

            fields = {"index": pa.int32(), "id": pa.string(), "label": pa.string(), "probability": pa.float64()}
            return _parquet(
                list(map(as_record, results)), predictions=pa.list_(pa.struct(fields)), unfamiliar=pa.bool_()
            )
        data = io.BytesIO()
        writer = ResultWriter(data, "a part", FORMATS[self.format](classifier.top_k, classifier.marks_unfamiliar))
        writer.start()
        for result in results:
            writer.write(result)
        return data.getvalue(), writer.failed


@dataclass(frozen=True)
class Embed:
    layer: str | None = None
    pool: str = "none"
    format: str = "npz"

    def __post_init__(self) -> None:
        require_choice("the format", self.format, ["npz", "parquet"])

    @property
    def suffix(self) -> str:
        return f".{self.format}"

    def __call__(self, classifier: Classifier, images: Iterable[Source]) -> tuple[bytes, int]:
        embeddings = embed(classifier, images, self.layer, self.pool)
        if self.format == "parquet":
            import pyarrow as pa

            records = [{"path": e.path, "error": e.error, "features": e.vector} for e in embeddings]
            return _parquet(records, features=pa.list_(pa.float32()))
        with tempfile.TemporaryDirectory() as folder:
            failures = save_embeddings(embeddings, file := Path(folder, "part.npz"))
            return file.read_bytes(), len(failures)


def _parquet(records: list[dict[str, Any]], **columns: Any) -> tuple[bytes, int]:
    import pyarrow as pa
    from pyarrow import parquet

    for record in records:  # Parquet text must be valid UTF-8
        record["path"] = record["path"].encode(errors="backslashreplace").decode()
    data, schema = io.BytesIO(), pa.schema({"path": pa.string(), "error": pa.string(), **columns})
    parquet.write_table(pa.Table.from_pylist(records, schema), data)
    return data.getvalue(), sum(record["error"] is not None for record in records)
