"""What a worker makes of one shard of images: the bytes of a part file, and which images failed."""

import io
from collections.abc import Iterable
from dataclasses import dataclass

from vgg16.distributed.layouts import Layout, Lines, Npz, Tables, npz_bytes
from vgg16.errors import require_choice
from vgg16.images.sources import Source
from vgg16.inference.classifier import Classifier
from vgg16.inference.embedding import POOLS, embed
from vgg16.output.choice import FORMATS
from vgg16.output.parquet import embeddings_table, parquet_bytes


@dataclass(frozen=True)
class Classify:
    """The task of ranking each image's classes.

    Args:
        format: Of the parts: "jsonl", "csv", "tsv", "text" or "parquet".

    Raises:
        UsageError: The format is unknown.
    """

    format: str = "jsonl"

    def __post_init__(self) -> None:
        require_choice("the format", self.format, FORMATS)

    @property
    def layout(self) -> Layout:
        """How the rows lie in this task's parts."""
        return Tables() if self.format == "parquet" else Lines(self.format)

    def __call__(self, classifier: Classifier, images: Iterable[Source]) -> tuple[bytes, list[bool]]:
        """Return a part file of what `classifier` makes of `images`, and whether each of them failed."""
        results = list(classifier.classify_many(images))
        data = io.BytesIO()
        with FORMATS[self.format](classifier.top_k, classifier.marks_unfamiliar).writer(data, "a part") as writer:
            for result in results:
                writer.write(result)
        return data.getvalue(), [result.error is not None for result in results]


@dataclass(frozen=True)
class Embed:
    """The task of saving one layer's output for each image.

    Args:
        layer: Its name, or several with commas between them. None means the one that the class scores come from.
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
        return Tables() if self.format == "parquet" else Npz()

    def __call__(self, classifier: Classifier, images: Iterable[Source]) -> tuple[bytes, list[bool]]:
        """Return a part file of `classifier`'s embeddings of `images`, and whether each of them failed."""
        embeddings = list(embed(classifier, images, self.layer, self.pool))
        failed = [embedding.error is not None for embedding in embeddings]
        data = parquet_bytes(embeddings_table(embeddings)) if self.format == "parquet" else npz_bytes(embeddings)
        return data, failed


type Task = Classify | Embed
