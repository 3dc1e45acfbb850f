"""The network as a Keras model for the user."""

from typing import Any

from vgg16.model.architecture import NAMES, Architecture
from vgg16.weights import WeightsSource, as_weights


def build_graph(weights: WeightsSource | Architecture = None) -> Any:
    """A Keras model from RGB 0-255 to probabilities.

    Args:
        weights: Weights, a file of them, or None for the default ones. Given an Architecture or a
            configuration's name instead, the model is untrained.

    Returns:
        A functional `keras.Model` whose input is (image, row, column, 3), at the architecture's size. With no head,
        it gives pool5.

    Raises:
        MissingPackageError: Keras is not installed.
        WeightsError: The weights can't be fetched or read.
    """
    # Not at the top, or `help(vgg16)` would be slow, and would fail where Keras is not installed.
    from vgg16.engines.graph.frameworks import keras
    from vgg16.engines.graph.network import Network

    if isinstance(weights, str) and weights in NAMES:
        weights = Architecture(weights)
    network = Network(weights) if isinstance(weights, Architecture) else Network.trained(as_weights(weights))
    architecture = network.architecture
    pixels = keras.Input(architecture.layers["input"].shape, name="input")
    output = network.forward({"input": pixels}, [architecture.output_layer])[architecture.output_layer]
    if architecture.activation == "sigmoid":
        output = keras.layers.Activation("sigmoid", name="sigmoid")(output)
    elif architecture.classes:
        output = keras.layers.Softmax(name="softmax")(output)
    return keras.Model(pixels, output, name=architecture.name)
