"""What a worker makes of one shard of images: the bytes of a part file, and which images failed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from vgg16.distributed.layouts import Layout, Lines, Npz, Parquet, npz_bytes, parquet_bytes
from vgg16.errors import require_choice
from vgg16.images.loading import Source
from vgg16.inference.classifier import Classifier
from vgg16.inference.embedding import POOLS, embed
from vgg16.output.formats import FORMATS, as_record


@dataclass(frozen=True)
class Classify:
    """The task of ranking each image's classes.

    Args:
        format: Of the parts: "jsonl", "csv", "text" or "parquet".

    Raises:
        UsageError: The format is unknown.
    """

    format: str = "jsonl"

    def __post_init__(self) -> None:
        require_choice("the format", self.format, [*FORMATS, "parquet"])

    @property
    def layout(self) -> Layout:
        """How the rows lie in this task's parts."""
        return Parquet() if self.format == "parquet" else Lines(self.format)

    def __call__(self, classifier: Classifier, images: Iterable[Source]) -> tuple[bytes, list[bool]]:
        """Return a part file of what `classifier` makes of `images`, and whether each of them failed."""
        results = list(classifier.classify_many(images))
        failed = [result.error is not None for result in results]
        if self.format == "parquet":
            import pyarrow as pa

            fields = {"index": pa.int32(), "id": pa.string(), "label": pa.string(), "probability": pa.float64()}
            records = [as_record(result) for result in results]
            return _parquet(records, predictions=pa.list_(pa.struct(fields)), unfamiliar=pa.bool_()), failed
        writer = FORMATS[self.format](classifier.top_k, classifier.marks_unfamiliar)
        text = writer.file_start + writer.header() + "".join(writer.encode(result) for result in results)
        return text.encode(), failed


@dataclass(frozen=True)
class Embed:
    """The task of saving one layer's output for each image.

    Args:
        layer: Its name. None means the layer that the class scores are computed from.
        pool: "none" flattens a map; "average" and "max" give a value a channel.
        format: Of the parts: "npz" or "parquet".

    Raises:
        UsageError: The pool or the format is unknown.
    """

    layer: str | None = None
    pool: str = "none"
    format: str = "npz"

    def __post_init__(self) -> None:
        require_choice("the pool", self.pool, POOLS)
        require_choice("the format", self.format, ["npz", "parquet"])

    @property
    def layout(self) -> Layout:
        """How the rows lie in this task's parts."""
        return Parquet() if self.format == "parquet" else Npz()

    def __call__(self, classifier: Classifier, images: Iterable[Source]) -> tuple[bytes, list[bool]]:
        """Return a part file of `classifier`'s embeddings of `images`, and whether each of them failed."""
        embeddings = list(embed(classifier, images, self.layer, self.pool))
        failed = [embedding.error is not None for embedding in embeddings]
        if self.format == "parquet":
            import pyarrow as pa

            records = [{"path": e.path, "error": e.error, "features": e.vector} for e in embeddings]
            return _parquet(records, features=pa.list_(pa.float32())), failed
        return npz_bytes(embeddings), failed


Task = Classify | Embed


def _parquet(records: list[dict[str, Any]], **columns: Any) -> bytes:
    """A Parquet file with a path, an error and the given columns and types."""
    import pyarrow as pa

    for record in records:
        record["path"] = Parquet().written_path(record["path"])
    schema = pa.schema({"path": pa.string(), "error": pa.string(), **columns})
    return parquet_bytes(pa.Table.from_pylist(records, schema))
