"""Running training photos through the same pipeline as prediction."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from vgg16.classifier import Classifier
from vgg16.errors import TrainingError
from vgg16.images import Picture
from vgg16.protocols import View
from vgg16.training.history import Listener


def layer_outputs(
    classifier: Classifier,
    paths: list[str],
    layers: Sequence[str],
    listener: Listener,
    views: Callable[[Picture], list[np.ndarray]] | None = None,
    short_side: int = 0,
) -> Iterator[dict[str, np.ndarray]]:
    """For each photo, each layer's outputs with a row a view. The default view is the one that prediction uses."""
    job = classifier.job(layers, lambda _, outputs: {name: np.stack([out[name] for out in outputs]) for name in layers})
    if views:
        job = replace(
            job, views=lambda p: [View(pixels) for pixels in views(p)], short_side=max(job.short_side, short_side)
        )
    pipeline = classifier.pipeline.holding(
        sum(prod(classifier.weights.architecture.layers[name].shape) for name in layers)
    )
    for outcome in listener.watch(pipeline.stream(paths, job), len(paths)):
        if outcome.value is None:
            raise TrainingError(f"{outcome.path} was readable when training began, but now: {outcome.error}")
        yield outcome.value
