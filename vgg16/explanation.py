"""Grad-CAM (Selvaraju et al., arXiv 1610.02391): where in a photo the evidence for a class lies."""

from dataclasses import dataclass

import numpy as np

from vgg16.classifier import Classifier
from vgg16.images import Picture, Source
from vgg16.labels import LabelFinder


@dataclass(frozen=True)
class Explanation:
    index: int
    label: str
    pixels: np.ndarray  # the network's input, RGB 0-255
    heat: np.ndarray  # from 0 to 1, with a value for each of those pixels


class Explainer:
    """Builds the TensorFlow graph once. `label` is a class's name, id or index; the default is the top class."""

    def __init__(self, classifier: Classifier, label: str | int | None = None) -> None:
        self._classifier = classifier
        self._index = None if label is None else LabelFinder(classifier.weights.labels).find_typed(str(label))
        from vgg16.graph.network import Network

        self._network = Network.trained(classifier.weights)

    def explain(self, image: Source | Picture, top_index: int | None = None) -> Explanation:
        """`top_index` is the top class where the caller has ranked the image its own way."""
        import tensorflow as tf
        from skimage.transform import resize

        pixels = self._classifier.network_input(image)
        architecture = self._network.architecture
        [last] = architecture.layers["pool5"].sources
        # Everything that the head reads, so that only the head is differentiated.
        reads = [layer.name for layer in architecture.needed_for([last])]
        maps = self._network.forward({"input": tf.constant(pixels[None], tf.float32)}, reads)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(maps[last])
            scores = self._network.forward(maps, ["fc8"])["fc8"][0]
            index = next(i for i in (self._index, top_index, int(np.argmax(scores))) if i is not None)
            # Against the mean, since adding one number to every score changes no answer.
            evidence = scores[index] - tf.reduce_mean(scores)
        importance = tape.gradient(evidence, maps[last]).numpy().mean(axis=(0, 1, 2))
        heat = resize(np.maximum(maps[last].numpy()[0] @ importance, 0), pixels.shape[:2], order=1, mode="edge")
        return Explanation(index, self._classifier.weights.labels[index].name, pixels, heat / (heat.max() or 1))
