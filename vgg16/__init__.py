"""VGG-16 with real weights. Names load on first use, since some of them need TensorFlow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vgg16 import distributed as distributed
    from vgg16 import errors as errors
    from vgg16 import plots as plots
    from vgg16.engines.graph.keras_model import build_graph as build_graph
    from vgg16.errors import Vgg16Error as Vgg16Error
    from vgg16.evaluation import Evaluation as Evaluation
    from vgg16.evaluation import evaluate as evaluate
    from vgg16.evaluation import report_mistakes as report_mistakes
    from vgg16.evaluation import save_mistakes as save_mistakes
    from vgg16.exporting import export as export
    from vgg16.images.folders import find_images as find_images
    from vgg16.inference.classifier import Classifier as Classifier
    from vgg16.inference.embedding import embed as embed
    from vgg16.inference.explanation import Explainer as Explainer
    from vgg16.inference.results import Prediction as Prediction
    from vgg16.inference.results import Result as Result
    from vgg16.inference.settings import ClassifierSettings as ClassifierSettings
    from vgg16.inference.words import look_up as look_up
    from vgg16.model.architecture import Architecture as Architecture
    from vgg16.model.family import summarise_family as summarise_family
    from vgg16.model.summary import summarise as summarise
    from vgg16.output.data_frame import to_dataframe as to_dataframe
    from vgg16.output.embeddings import save_embeddings as save_embeddings
    from vgg16.output.report import write_report as write_report
    from vgg16.search import find as find
    from vgg16.search import find_like as find_like
    from vgg16.search import sort_photos as sort_photos
    from vgg16.server import serve as serve
    from vgg16.training import report_suspects as report_suspects
    from vgg16.training import save_suspects as save_suspects
    from vgg16.training import train as train
    from vgg16.weights import Weights as Weights
    from vgg16.weights import load_weights as load_weights

__version__ = "0.4.0"

_MODULE_OF = {
    "Architecture": "model.architecture",
    "Classifier": "inference.classifier",
    "ClassifierSettings": "inference.settings",
    "Evaluation": "evaluation",
    "Explainer": "inference.explanation",
    "Prediction": "inference.results",
    "Result": "inference.results",
    "Vgg16Error": "errors",
    "Weights": "weights",
    "build_graph": "engines.graph.keras_model",
    "embed": "inference.embedding",
    "evaluate": "evaluation",
    "export": "exporting",
    "find": "search",
    "find_images": "images.folders",
    "find_like": "search",
    "load_weights": "weights",
    "look_up": "inference.words",
    "report_mistakes": "evaluation",
    "report_suspects": "training",
    "save_embeddings": "output.embeddings",
    "save_mistakes": "evaluation",
    "save_suspects": "training",
    "serve": "server",
    "sort_photos": "search",
    "summarise": "model.summary",
    "summarise_family": "model.family",
    "to_dataframe": "output.data_frame",
    "train": "training",
    "write_report": "output.report",
}
_PUBLIC_MODULES = ("distributed", "errors", "plots")
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _PUBLIC_MODULES:
        return import_module(f"vgg16.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(f"vgg16.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module 'vgg16' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PUBLIC_MODULES, "__version__"]
