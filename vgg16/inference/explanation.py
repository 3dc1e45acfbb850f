"""Grad-CAM (Selvaraju et al., arXiv 1610.02391): where in a photo the evidence for a class lies."""

from dataclasses import dataclass

import numpy as np
import skimage

from vgg16.engines.protocol import Arrays
from vgg16.errors import ImageError
from vgg16.images.sources import Source
from vgg16.inference.classifier import Classifier
from vgg16.inference.ranking import everything_else
from vgg16.model.architecture import FEATURE_EPSILON
from vgg16.model.labels import LabelFinder, fold
from vgg16.weights import Weights, as_weights


@dataclass(frozen=True)
class Explanation:
    """A heat map for one class."""

    index: int
    label: str
    pixels: np.ndarray  # the network's input, RGB 0-255
    heat: np.ndarray  # from 0 to 1, with a value for each of those pixels


class Explainer:
    """Makes heat maps for one class, or for each image's top class.

    Args:
        classifier: The model and crop to use.
        label: A class's name, id or index. The default is each image's top class. The name of one of the
            classifier's `groups` stands for the most likely class in it.

    Raises:
        UsageError: The model has no such class, or several.
    """

    def __init__(self, classifier: Classifier, label: str | int | None = None) -> None:
        classifier.weights.require_head()
        self._classifier, self._weights = classifier, as_weights(classifier.weights)
        labels, groups = classifier.weights.labels, classifier.groups
        self._groups = [*groups, everything_else(groups, len(labels))] if groups else []
        self._classes: tuple[int, ...] = ()
        if label is not None:
            named = {fold(group.name): group.classes for group in self._groups}
            self._classes = named.get(fold(str(label))) or (LabelFinder(labels).find_typed(str(label)),)

    def explain(self, image: Source, top_index: int | None = None) -> Explanation:
        """Find where in the network's input the evidence for the class lies.

        Args:
            image: Any that `Classifier.classify` takes.
            top_index: The top prediction's index, if the caller has ranked the image another way, such as by ten
                crops or by groups.

        Returns:
            The class, the network's input, and the `heat` of each of its pixels.

        Raises:
            ImageError: The image can't be used.
        """
        weights, architecture = self._weights, self._weights.architecture
        picture = self._classifier.picture_of(image)
        [last] = architecture.layers["pool5"].sources
        head = [layer.name for layer in architecture.layers.values() if not layer.is_map]
        [outcome] = self._classifier.layer_outputs([picture], [last, *head])
        if outcome.value is None:
            raise ImageError(outcome.error)
        outputs = {name: views[0] for name, views in outcome.value.items()}
        pixels = self._classifier.network_input(picture)
        classes, scores = self._classes, outputs[architecture.output_layer]
        if not classes and top_index is not None:
            classes = self._groups[top_index].classes if self._groups else (top_index,)
        index = max(classes or range(len(scores)), key=lambda candidate: scores[candidate])
        evidence = np.maximum(outputs[last] @ _importance(weights, outputs, index), 0)
        heat = skimage.transform.resize(evidence, pixels.shape[:2], order=1, mode="edge")
        return Explanation(index, weights.labels[index].name, pixels, heat / (heat.max() or 1))


def _importance(weights: Weights, outputs: Arrays, index: int) -> np.ndarray:
    """A class's gradient in each channel of the last convolution, summed over the map. Pools keep that sum."""
    layers = weights.architecture.layers
    layer, channels = layers[weights.architecture.output_layer], layers["pool5"].channels
    gradient = np.zeros(layer.channels, np.float32)
    gradient[index] = 1
    if weights.architecture.activation == "softmax":  # adding one number to every score changes no answer
        gradient -= gradient.mean()
    while layer.kind == "dense":
        gradient = weights[layer.weights][0] @ (gradient * (outputs[layer.name] > 0) if layer.relu else gradient)
        layer = layers[layer.sources[0]]
    if layer.kind in ("pool", "average", "max"):
        return gradient.reshape(-1, channels).sum(axis=0)
    if layer.kind == "concat":  # the moments come from earlier maps
        layer = layers[layer.sources[0]]
        gradient = gradient[: layer.channels]
    # A trained head's features end with the normalised square roots of pool5's means.
    gradient, unit = gradient[-channels:], outputs[layer.name][-channels:]
    roots = np.sqrt(outputs[layer.sources[-1]] + FEATURE_EPSILON)
    return (gradient - unit * (unit @ gradient)) / (2 * roots * np.linalg.norm(roots))
