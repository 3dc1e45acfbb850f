"""Any layer's output for many images, as rows that stay aligned with their paths."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vgg16.engines.protocol import Arrays
from vgg16.errors import UsageError, require_choice
from vgg16.images.sources import Source
from vgg16.inference.classifier import Classifier

POOLS = ("none", "average", "max")


@dataclass(frozen=True)
class Embedding:
    """One image's float32 vector, or the reason that it has none."""

    path: str | None
    vector: np.ndarray | None
    error: str | None = None
    weights_file: Path | None = field(default=None, repr=False, compare=False)  # which saving must not replace


def embed(
    classifier: Classifier, images: Iterable[Source], layer: str | None = None, pool: str = "none"
) -> Iterator[Embedding]:
    """Turn each image into a vector, lazily and in order.

    Args:
        classifier: The model and crop to use.
        images: Any that `Classifier.classify` takes.
        layer: A name from `summarise`. The default is the one that the class scores are computed from, such as fc7.
        pool: "none" flattens a map by row, column and channel. "average" and "max" give a value for each channel.

    Returns:
        An Embedding for each image. One that can't be used has an `error` and no `vector`.

    Raises:
        UsageError: The layer or the pool is unknown, or the classifier's protocol isn't "single".
    """
    require_choice("the pool", pool, POOLS)
    if not classifier.protocol.is_one_view:
        raise UsageError("embeddings need a classifier with the single protocol")
    architecture = classifier.weights.architecture
    name = architecture.feature_layer if layer is None else layer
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
