"""The classifier that users hold."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from vgg16.engine import Arrays, Engine
from vgg16.errors import ImageError, require_choice, require_positive
from vgg16.familiarity import is_unfamiliar
from vgg16.images import Picture, Source, load_picture
from vgg16.pipeline import Job, Pipeline, usable_cores
from vgg16.preprocess import crop
from vgg16.protocols import Protocol, View, choose_scales, probabilities
from vgg16.results import Prediction, Result
from vgg16.weights import Weights, WeightsSource, as_weights
from vgg16.weights.model import FAMILIAR

ENGINES = ("auto", "native", "tensorflow")

# Half a minute of the native engine, which is our guess at TensorFlow's time to start and compile.
_GPU_WORTHY_IMAGES_A_THREAD = 500
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg")  # Linux and WSL


@dataclass(frozen=True)
class LayerTrace:
    name: str
    output: np.ndarray  # with a batch axis of 1
    seconds: float


class Classifier:
    """VGG-16 with its weights and preprocessing. One instance may be called from several threads."""

    def __init__(
        self,
        weights: WeightsSource = None,
        *,
        engine: str = "auto",
        crop: str | None = None,
        protocol: str = "single",
        scales: Sequence[int] | None = None,
        top_k: int = 5,
        threads: int | None = None,
        batch_size: int | None = None,
        expected_images: int = 0,
    ) -> None:
        """`expected_images` lets the `auto` engine decide whether a GPU would repay TensorFlow's start."""
        require_choice("the engine", engine, ENGINES)
        for name, value in ("top_k", top_k), ("threads", threads), ("batch_size", batch_size):
            require_positive(name, value)
        self.weights = as_weights(weights)
        self._options: dict[str, Any] = {"engine": engine, "crop": crop, "protocol": protocol, "scales": scales}
        self._options |= {"top_k": top_k, "threads": threads, "batch_size": batch_size}
        self.top_k = min(top_k, len(self.weights.labels))
        self.protocol = protocol_for(self.weights, crop, protocol, scales)
        self.engine = _fastest_engine(expected_images, threads or usable_cores()) if engine == "auto" else engine
        runner = _make_engine(self.engine, self.weights, threads)
        self.pipeline = Pipeline(runner, threads or usable_cores(), batch_size or runner.batch_size)

    def __reduce__(self) -> tuple:
        """Compiled code can't be pickled, so a worker process makes its own from the same settings."""
        return partial(Classifier, **self._options), (self.weights,)

    @property
    def marks_unfamiliar(self) -> bool:
        return FAMILIAR in self.weights.arrays

    def classify(self, image: Source) -> Result:
        """Raises ImageError for an image that can't be used."""
        [result] = self.classify_many([image])
        if result.error:
            raise ImageError(f"{result.path}: {result.error}" if result.path else result.error)
        return result

    def classify_many(self, images: Iterable[Source]) -> Iterator[Result]:
        """Lazy and in order. An image that can't be used gives a result with an error."""
        return (result for result, _ in self.classify_and_look(images, None))

    def classify_and_look(
        self, images: Iterable[Source], look: Callable[[Picture], Any] | None
    ) -> Iterator[tuple[Result, Any]]:
        """Each result, with what `look` made of the decoded picture."""
        layers = ["fc8", self.weights.architecture.feature_layer] if self.marks_unfamiliar else ["fc8"]
        for outcome in self.pipeline.stream(images, self.job(layers, self._rank, look)):
            predictions, unfamiliar = outcome.value or ((), None)
            yield Result(outcome.path, predictions, outcome.error, unfamiliar), outcome.seen

    def job(
        self,
        layers: Sequence[str],
        finish: Callable[[list[View], list[Arrays]], Any],
        look: Callable[[Picture], Any] | None = None,
    ) -> Job:
        """A pipeline job with this classifier's preprocessing."""
        return Job(max(self.protocol.scales), self.protocol.views, layers, finish, self.protocol.is_one_view, look)

    def network_input(self, image: Source | Picture) -> np.ndarray:
        """The crop recipe's square of RGB 0-255."""
        picture = image if isinstance(image, Picture) else load_picture(image, max(self.protocol.scales))
        return crop(picture, self.protocol.recipe, self.protocol.size, self.protocol.fill)

    def trace(self, image: Source | Picture) -> list[LayerTrace]:
        """Every layer's real output and time, for the crop recipe's square."""
        arguments = self.network_input(image)[None], self.pipeline.threads
        for _ in self.pipeline.engine.each_layer(*arguments):
            pass  # a first pass pays for loading code and weights, which are not the layers' time
        traces, start = [], time.perf_counter()
        for name, output in self.pipeline.engine.each_layer(*arguments):
            seconds = time.perf_counter() - start
            traces.append(LayerTrace(name, output.astype(np.float32), seconds))
            start = time.perf_counter()
        return traces

    def _rank(self, views: list[View], outputs: list[Arrays]) -> tuple[tuple[Prediction, ...], bool | None]:
        shares = probabilities(views, [output["fc8"] for output in outputs])
        labels = self.weights.labels
        best = np.argsort(-shares, kind="stable")[: self.top_k].tolist()
        predictions = tuple(Prediction(i, labels[i].id, labels[i].name, float(shares[i])) for i in best)
        if not self.marks_unfamiliar:
            return predictions, None
        features = [output[self.weights.architecture.feature_layer] for output in outputs]
        rows = [feature.reshape(-1, feature.shape[-1]) for feature in features]
        return predictions, is_unfamiliar(self.weights[FAMILIAR], np.concatenate(rows))


def protocol_for(weights: Weights, crop: str | None, name: str, scales: Sequence[int] | None) -> Protocol:
    size = weights.architecture.size
    return Protocol(
        name, crop or weights.crop, size, weights.mean[::-1], choose_scales(name, scales, size, weights.crop)
    )


def _fastest_engine(images: int, threads: int) -> str:
    """Imports TensorFlow only where a GPU's driver is present and the job is large."""
    if images < _GPU_WORTHY_IMAGES_A_THREAD * threads or not any(map(os.path.exists, _GPU_DEVICES)):
        return "native"
    from vgg16.graph.engine import has_gpu

    return "tensorflow" if has_gpu() else "native"


def _make_engine(name: str, weights: Weights, threads: int | None) -> Engine:
    if name == "tensorflow":
        from vgg16.graph.engine import GraphEngine

        return GraphEngine(weights, threads)
    from vgg16.native.engine import NativeEngine

    return NativeEngine(weights)
