"""VGG-16 with real weights. Names load on first use, since some of them need TensorFlow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vgg16.architecture import Architecture as Architecture
    from vgg16.classifier import Classifier as Classifier
    from vgg16.errors import Vgg16Error as Vgg16Error
    from vgg16.graph.network import build_graph as build_graph
    from vgg16.weights import Weights as Weights
    from vgg16.weights import load_weights as load_weights

_MODULES = {
    "Architecture": "architecture",
    "Classifier": "classifier",
    "Vgg16Error": "errors",
    "Weights": "weights",
    "build_graph": "graph.network",
    "load_weights": "weights",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'vgg16' has no attribute {name!r}")
    return getattr(import_module(f"vgg16.{_MODULES[name]}"), name)
