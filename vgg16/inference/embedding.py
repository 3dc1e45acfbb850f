"""Any layer's output for many images, as rows that stay aligned with their paths."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vgg16.engines.protocol import Arrays
from vgg16.errors import UsageError, require_choice
from vgg16.images.sources import Source
from vgg16.inference.classifier import Classifier
from vgg16.inference.pipeline import Outcome
from vgg16.inference.provenance import Provenance, provenance_of
from vgg16.inference.scoring import OVERFLOW, probabilities
from vgg16.model.architecture import Architecture, Layer

POOLS = ("none", "average", "max")
_PREDICTIONS = "predictions"  # Keras's last layer, which has the softmax in it


@dataclass(frozen=True)
class Embedding:
    """One image's float32 vector, or the reason that it has none."""

    path: str | None
    vector: np.ndarray | None
    error: str | None = None
    weights_file: Path | None = field(default=None, repr=False, compare=False)  # which saving must not replace
    provenance: Provenance = field(default_factory=dict, repr=False, compare=False)  # the weights and options


def embed(
    classifier: Classifier, images: Iterable[Source], layer: str | Sequence[str] | None = None, pool: str = "none"
) -> Iterator[Embedding]:
    """Turn each image into a vector, lazily and in order.

    Args:
        classifier: The model and crop to use.
        images: Any that `Classifier.classify` takes.
        layer: A name from `summarise`, or its Keras or Caffe name. Several layers' values are joined in the order
            given. The default is the layer that the class scores are computed from, such as fc7.
        pool: "none" flattens a map by row, column and channel. "average" and "max" give a value for each channel.

    Returns:
        An Embedding for each image. One that can't be used has an `error` and no `vector`.

    Raises:
        UsageError: The layer or the pool is unknown, or the classifier's protocol isn't "single".
    """
    require_choice("the pool", pool, POOLS)
    if not classifier.protocol.is_one_view:
        raise UsageError("embeddings need a classifier with the single protocol")
    architecture, weights_file = classifier.weights.architecture, classifier.weights.file
    asked = layer_list(architecture, layer)
    names = [source_layer(architecture, name).name for name in asked]
    provenance = provenance_of(classifier) | {"layers": asked, "pool": pool}

    def as_embedding(outcome: Outcome[Arrays]) -> Embedding:
        if outcome.value is None:
            return Embedding(outcome.path, None, outcome.error, weights_file, provenance)
        parts = []
        for asked_name, name in zip(asked, names, strict=True):
            part = _as_vector(outcome.value[name], pool)
            parts.append(probabilities(part, architecture.activation) if asked_name == _PREDICTIONS else part)
        vector = np.concatenate(parts)
        if not np.isfinite(vector).all():
            return Embedding(outcome.path, None, OVERFLOW, weights_file, provenance)
        return Embedding(outcome.path, vector, None, weights_file, provenance)

    return map(as_embedding, classifier.layer_outputs(images, names))


def layer_list(architecture: Architecture, layer: str | Sequence[str] | None) -> list[str]:
    """The names that `embed`'s `layer` stands for. Raises UsageError for an unknown one."""
    if layer is None:
        return [architecture.feature_layer]
    names = [name.strip() for name in layer.split(",")] if isinstance(layer, str) else list(layer)
    for name in names:
        if name != _PREDICTIONS or not architecture.classes:
            architecture.layer(name)
    return names


def source_layer(architecture: Architecture, name: str) -> Layer:
    """The layer whose output a name from `layer_list` is made from."""
    return architecture.layer(architecture.output_layer if name == _PREDICTIONS else name)


def _as_vector(output: np.ndarray, pool: str) -> np.ndarray:
    cells = output.reshape(-1, output.shape[-1])
    if pool == "max":
        return cells.max(axis=0)
    if pool == "average":
        return cells.mean(axis=0)
    return output.ravel()
