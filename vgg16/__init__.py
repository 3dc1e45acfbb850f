"""VGG-16 with real weights. Names load on first use, since some of them need TensorFlow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vgg16.engines.graph.network import build_graph as build_graph
    from vgg16.errors import Vgg16Error as Vgg16Error
    from vgg16.evaluation import evaluate as evaluate
    from vgg16.exporting.exporter import export as export
    from vgg16.images.folders import find_images as find_images
    from vgg16.inference.classifier import Classifier as Classifier
    from vgg16.inference.embedding import embed as embed
    from vgg16.inference.embedding import save_embeddings as save_embeddings
    from vgg16.inference.explanation import Explainer as Explainer
    from vgg16.model.architecture import Architecture as Architecture
    from vgg16.model.summary import summarise as summarise
    from vgg16.output.report import write_report as write_report
    from vgg16.training import train as train
    from vgg16.weights import Weights as Weights
    from vgg16.weights import load_weights as load_weights

__version__ = "0.3.0"

_MODULES = {
    "Architecture": "model.architecture",
    "Classifier": "inference.classifier",
    "Vgg16Error": "errors",
    "Weights": "weights",
    "build_graph": "engines.graph.network",
    "Explainer": "inference.explanation",
    "embed": "inference.embedding",
    "evaluate": "evaluation",
    "export": "exporting.exporter",
    "find_images": "images.folders",
    "save_embeddings": "inference.embedding",
    "summarise": "model.summary",
    "train": "training",
    "write_report": "output.report",
    "load_weights": "weights",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'vgg16' has no attribute {name!r}")
    return getattr(import_module(f"vgg16.{_MODULES[name]}"), name)
