"""The one streaming path from sources to engine outputs: lazy, ordered and bounded."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from math import ceil
from typing import Any

import numpy as np
from PIL import Image

from vgg16.engines.protocol import Arrays, Engine
from vgg16.errors import ImageError
from vgg16.images.loading import load_picture
from vgg16.images.picture import Picture
from vgg16.images.sources import Source, path_of, read_stream
from vgg16.inference.protocols import View

# Given items and their number, it passes them on as it counts.
type Progress = Callable[[Iterable[Any], int], Iterable[Any]]
type _Taken = Source | ImageError

_USUAL_PIXELS = 224 * 224  # a batch holds batch_size of these, and so fewer of a larger view
_MOST_OUTPUT_FLOATS = 4_000_000


@dataclass(frozen=True)
class Job[T]:
    """What to do with each picture. The functions run on worker threads, and may raise ImageError."""

    short_side: int  # the largest that `views` scales to
    views: Callable[[Picture], list[View]]
    layers: Sequence[str]
    finish: Callable[[list[View], list[Arrays]], T]  # gets each view's outputs
    one_view: bool = True
    preview: Callable[[Picture], Any] | None = None  # for thumbnails and plots, without a second decode


@dataclass
class Outcome[T]:
    """What a job made of one image, or else the reason that the image couldn't be used."""

    path: str | None
    value: T | None = None
    error: str | None = None
    preview: Any = None


@dataclass(eq=False)
class Task:
    """One image on its way through."""

    source: _Taken
    job: Job
    outcome: Outcome
    views: list[View] = field(default_factory=list)


@dataclass(frozen=True)
class Pipeline:
    engine: Engine
    threads: int
    batch_size: int
    bit_depth: int | None

    def with_output_size(self, floats: int) -> Pipeline:
        """The same pipeline, with batches small enough for this many floats of output an image."""
        return replace(self, batch_size=max(1, min(self.batch_size, _MOST_OUTPUT_FLOATS // floats)))

    def stream[T](self, sources: Iterable[Source], job: Job[T]) -> Iterator[Outcome[T]]:
        """Each thread decodes and runs its own batches. Fewer images than threads share the threads."""
        size = self.batch_size if job.one_view else 1
        intake = (take(source, job.short_side, self.bit_depth) for source in sources)
        waiting = deque(islice(intake, size * self.threads))
        if len(waiting) < self.threads:
            yield from self._process(list(waiting), job, self.threads)
            return
        running: deque[Future[list[Outcome[T]]]] = deque()
        pool = ThreadPoolExecutor(self.threads)
        try:
            while waiting:
                # Batches shrink as the input runs out, so that the threads finish together.
                batch = [waiting.popleft() for _ in range(ceil(len(waiting) / self.threads))]
                running.append(pool.submit(self._process, batch, job, 1))
                while running and (running[0].done() or len(running) > 2 * self.threads):
                    yield from running.popleft().result()
                waiting.extend(islice(intake, len(batch)))
            while running:
                yield from running.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _process[T](self, batch: list[_Taken], job: Job[T], threads: int) -> list[Outcome[T]]:
        tasks = [Task(source, job, Outcome(path_of(source))) for source in batch]
        self._complete([task for task in tasks if self._prepare(task)], job.layers, threads)
        return [task.outcome for task in tasks]

    def _prepare(self, task: Task) -> bool:
        """Make the task's views, or else note its error and return False."""
        try:
            if isinstance(task.source, ImageError):
                raise task.source
            picture = load_picture(task.source, task.job.short_side, self.bit_depth)
            if task.job.preview:
                task.outcome.preview = task.job.preview(picture)
            task.views = task.job.views(picture)
        except ImageError as error:
            task.outcome.error = str(error)
        return task.outcome.error is None

    def _complete(self, tasks: Sequence[Task], layers: Sequence[str], threads: int) -> None:
        outputs = iter(self._run([view.pixels for task in tasks for view in task.views], layers, threads))
        for task in tasks:
            try:
                task.outcome.value = task.job.finish(task.views, list(islice(outputs, len(task.views))))
            except ImageError as error:
                task.outcome.error = str(error)

    def _run(self, views: list[np.ndarray], layers: Sequence[str], threads: int) -> list[Arrays]:
        """Views of one shape go through the engine together."""
        outputs: list[Arrays] = [{} for _ in views]
        for shape in {view.shape for view in views}:
            places = [place for place, view in enumerate(views) if view.shape == shape]
            size = max(1, min(self.batch_size, self.batch_size * _USUAL_PIXELS // (shape[0] * shape[1])))
            for start in range(0, len(places), size):
                batch = places[start : start + size]
                found = self.engine.run(np.stack([views[place] for place in batch]), layers, threads)
                for row, place in enumerate(batch):
                    outputs[place] = {name: array[row] for name, array in found.items()}
        return outputs


def take(source: Source, short_side: int, bit_depth: int | None) -> _Taken:
    """Capture whatever the caller may close or overwrite once we ask for the next source."""
    try:
        if isinstance(source, np.ndarray | Image.Image):
            return load_picture(source, short_side, bit_depth)
        if isinstance(source, bytearray | memoryview):
            return bytes(source)
        if hasattr(source, "read"):
            return read_stream(source)  # type: ignore[arg-type]
    except ImageError as error:
        return error
    return source
