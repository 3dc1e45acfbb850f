"""The classifier that users hold."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from math import prod
from operator import length_hint
from typing import Any

import numpy as np

from vgg16.engines.choice import make_engine
from vgg16.engines.protocol import Arrays
from vgg16.errors import ImageError, UsageError
from vgg16.images.loading import load_picture
from vgg16.images.picture import Picture
from vgg16.images.sources import Source, require_several
from vgg16.inference.familiarity import is_unfamiliar
from vgg16.inference.pipeline import Job, Outcome, Pipeline
from vgg16.inference.protocols import View
from vgg16.inference.ranking import Ranker, Scores
from vgg16.inference.results import Result
from vgg16.inference.scoring import Scorer
from vgg16.inference.settings import ClassifierSettings
from vgg16.model.groups import groups_for
from vgg16.threads import import_late, no_fork, usable_cores
from vgg16.weights import Weights, WeightsSource, load_weights
from vgg16.weights.model import FAMILIAR

_IMAGES_THAT_HIDE_A_CHECK = 32  # checking the cached weights takes as long as two or three images


@dataclass(frozen=True)
class LayerTrace:
    """One layer's output for one image, with a batch axis of 1, and the time that it took."""

    name: str
    output: np.ndarray
    seconds: float

    def __repr__(self) -> str:
        return f"LayerTrace({self.name!r}, shape={self.output.shape}, {self.seconds * 1000:.2f} ms)"


class Classifier:
    """VGG-16 with its weights and preprocessing. One instance may be called from several threads.

    Args:
        weights: A path or Weights. With none: $VGG16_WEIGHTS, a local vgg16.npy, and then the default weights.
        engine: "native", "tensorflow", or "auto", which is native unless a GPU would repay TensorFlow's start.
        crop: "center", "square", "squash" or "pad". The default is the recipe that the weights carry.
        protocol: Which views of an image to average: "single", "flip", "ten-crop", "dense", "multi-scale" or
            "multi-crop".
        scales: The protocol's short sides, in pixels.
        top_k: How many classes a result lists.
        threads: The default is every usable core.
        batch_size: Images that go through the network together. It changes speed and memory only.
        bit_depth: How many bits of 16-bit samples are in use, from 8 to 16. By default each file is judged alone.
        groups: Words such as "dog", each of which covers classes. Results then list those and "other".
        expected_images: How large the job is, which "auto" needs to know.

    Raises:
        UsageError: An option is wrong.
        WeightsError: The weights can't be fetched, read or used.
        StorageError: The cache can't be written.
    """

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
        bit_depth: int | None = None,
        groups: Sequence[str] | str | None = None,
        expected_images: int = 0,
    ) -> None:
        self.settings = ClassifierSettings(
            engine, crop, protocol, scales, top_k, threads, batch_size, bit_depth, groups
        )
        self.weights = weights if isinstance(weights, Weights) else load_weights(weights)
        self.groups = () if groups is None else tuple(groups_for(self.weights.labels, groups))
        self._ranker = Ranker(self.weights, top_k, self.groups)
        self.top_k = self._ranker.top_k
        with no_fork:  # the layer table is first built here, under a lock of Python's
            self.protocol = self.settings.protocol_for(self.weights)
        self._engine = make_engine(engine, self.weights, threads, batch_size, expected_images)
        self._pipeline = Pipeline(
            self._engine, threads or usable_cores(), batch_size or self._engine.batch_size, bit_depth
        )
        self._scorer = Scorer(self.weights.architecture, self.protocol, self._engine, self.marks_unfamiliar)
        self._images_seen, self._verified = 0, threading.Event()
        self._verify_if_hidden_by(expected_images)

    @classmethod
    def with_settings(
        cls, weights: WeightsSource, settings: ClassifierSettings, expected_images: int = 0
    ) -> Classifier:
        """The same as the constructor, for options that travel together, such as another classifier's `settings`."""
        return cls(weights, expected_images=expected_images, **asdict(settings))

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled code can't be pickled, so a worker process makes its own from the same settings."""
        return Classifier.with_settings, (self.weights, self.settings)

    def __repr__(self) -> str:
        return f"Classifier({self.weights!r}, engine={self.engine!r}, protocol={self.protocol.name!r})"

    @property
    def engine(self) -> str:
        """The engine in use: "native" or "tensorflow"."""
        return self._engine.name

    @property
    def marks_unfamiliar(self) -> bool:
        """Whether results say when an image is unlike every class, as those of a trained model do."""
        return FAMILIAR in self.weights.arrays

    def live(self) -> Classifier:
        """A twin on the same engine, for images that arrive when they please, as from a pipe or a server's clients.

        Each result comes as soon as it is ready, however long the next image takes to arrive, since another thread
        reads `images`. Images that are already waiting go through the network together, even if different threads
        asked for them. Make it after any fork.
        """
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _pipeline=import_late("vgg16.inference.live").LivePipeline.like(self._pipeline))
        return twin

    def classify(self, image: Source) -> Result:
        """Classify one image.

        Args:
            image: A path, bytes, a file object, a PIL image, or an array of uint8 0-255 or float 0-1.

        Returns:
            The `top_k` most likely classes, best first.

        Raises:
            ImageError: The image can't be used.
        """
        [result] = self.classify_many([image])
        if result.error:
            raise ImageError(f"{result.path}: {result.error}" if result.path else result.error)
        return result

    def classify_many(self, images: Iterable[Source]) -> Iterator[Result]:
        """Classify images lazily and in order, reading a few batches ahead.

        Args:
            images: Any that `classify` takes.

        Returns:
            A result for each image. One that can't be used has an `error` and no predictions.

        Raises:
            UsageError: `images` is a single image, or the model has no head.
        """
        return (result for result, _ in self.classify_with_previews(images, None))

    def classify_with_previews[T](
        self, images: Iterable[Source], preview: Callable[[Picture], T] | None
    ) -> Iterator[tuple[Result, T | None]]:
        """Like `classify_many`, but pairs each result with `preview(picture)`, such as a thumbnail.

        `preview` runs on the decoding threads, and spares a second decode. A failed image is paired with None.
        """
        for outcome in self.score_many(images, preview=preview):
            yield self._ranker.result(outcome), None if outcome.error else outcome.preview

    def score_many(
        self,
        images: Iterable[Source],
        *,
        preview: Callable[[Picture], Any] | None = None,
        layers: Sequence[str] = (),
        describe: Callable[[Arrays], Any] | None = None,
    ) -> Iterator[Outcome[Scores]]:
        """Every class's probability for each image, lazily and in order.

        Args:
            images: Any that `classify` takes.
            preview: As for `classify_with_previews`.
            layers: Other layers whose outputs `describe` needs, from the same pass.
            describe: Runs on the worker threads, and is given the first view's outputs by layer name.

        Returns:
            For each image, its `path` and either an `error` or a `value`, which has `probabilities`, `unfamiliar`
            and the `description`.

        Raises:
            UsageError: `images` is a single image, or the model has no head.
        """
        self.weights.require_head()
        scorer = self._scorer

        def finish(views: list[View], outputs: list[Arrays]) -> Scores:
            shares, features = scorer.combine(views, outputs)
            unfamiliar = None if features is None else is_unfamiliar(self.weights[FAMILIAR], features)
            return Scores(shares, unfamiliar, describe(outputs[0]) if describe else None)

        wanted = list(dict.fromkeys([*scorer.layers, *layers]))
        job = Job(max(self.protocol.scales), scorer.views, wanted, finish, self.protocol.is_one_view, preview)
        return self._stream(self._pipeline, images, job)

    def layer_outputs(
        self,
        images: Iterable[Source],
        layers: Sequence[str],
        *,
        views: Callable[[Picture], list[np.ndarray]] | None = None,
        short_side: int = 0,
    ) -> Iterator[Outcome[Arrays]]:
        """Run images as far as the named layers, lazily and in order.

        Args:
            images: Any that `classify` takes.
            layers: Names from `summarise`, or their Keras or Caffe names.
            views: Makes the network's inputs, all of one shape, from a picture. The default is `network_input`.
            short_side: The largest that `views` scales a picture to, so that it is decoded finely enough.

        Returns:
            For each image, its `path` and either an `error` or a `value`, which maps each layer's name to a float32
            array with a row for each view.

        Raises:
            UsageError: There is no layer of such a name.
        """
        architecture = self.weights.architecture
        ours = {name: architecture.layer(name).name for name in layers}
        wanted = list(dict.fromkeys(ours.values()))
        floats = sum(prod(architecture.layers[name].shape) for name in wanted)
        if not floats:
            raise UsageError("name at least one layer")

        def make_views(picture: Picture) -> list[View]:
            return [View(pixels) for pixels in (views(picture) if views else [self.network_input(picture)])]

        job = Job(max(short_side, *self.protocol.scales), make_views, wanted, partial(_stacked, ours))
        return self._stream(self._pipeline.with_output_size(floats), images, job)

    def picture_of(self, image: Source) -> Picture:
        """The upright sRGB picture from which the views are made. Raises ImageError as `classify` does."""
        return load_picture(image, max(self.protocol.scales), self.settings.bit_depth)

    def network_input(self, image: Source) -> np.ndarray:
        """The crop recipe's view, in RGB 0-255, as (rows, columns, 3). Raises ImageError as `classify` does."""
        return self.protocol.crop(self.picture_of(image))

    def trace(self, image: Source) -> list[LayerTrace]:
        """Every layer's real output and time, for `network_input(image)`. Raises ImageError as `classify` does."""
        arguments = self.network_input(image)[None], self._pipeline.threads
        for _ in self._engine.each_layer(*arguments):
            pass  # a first pass pays for loading code and weights, which are not the layers' time
        traces, start = [], time.perf_counter()
        for name, output in self._engine.each_layer(*arguments):
            seconds = time.perf_counter() - start
            traces.append(LayerTrace(name, output.astype(np.float32), seconds))
            start = time.perf_counter()
        return traces

    def prepare(self) -> None:
        """Check the cached weights, rebuild what is damaged, and compile all the code that later calls will need."""
        self._verify_if_hidden_by(_IMAGES_THAT_HIDE_A_CHECK)
        blank = np.zeros((1, 1, 3), np.uint8)
        self.trace(blank)
        if self.weights.labels:
            self.classify(blank)
        else:
            list(self.layer_outputs([blank], [self.weights.architecture.feature_layer]))

    def _stream[T](self, pipeline: Pipeline, images: Iterable[Source], job: Job[T]) -> Iterator[Outcome[T]]:
        def counted(image: Source) -> Source:
            self._images_seen += 1
            self._verify_if_hidden_by(self._images_seen)
            return image

        require_several(images)
        if isinstance(images, list) and len(images) == 1:  # a live pipeline has a shorter way for this
            return pipeline.stream([counted(images[0])], job)
        self._verify_if_hidden_by(length_hint(images))
        return pipeline.stream(map(counted, images), job)

    def _verify_if_hidden_by(self, images: int) -> None:
        """Check the cached weights for damage, once, if a job of this many images won't notice the time."""
        if images >= _IMAGES_THAT_HIDE_A_CHECK and not self._verified.is_set():
            self._engine.verify()
            self._verified.set()


def _stacked(ours: dict[str, str], views: list[View], outputs: list[Arrays]) -> Arrays:
    return {asked: np.stack([output[name] for output in outputs]) for asked, name in ours.items()}
