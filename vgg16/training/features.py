"""Running training photos through the same pipeline as prediction."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from vgg16.engines.protocol import Arrays
from vgg16.errors import TrainingError
from vgg16.images.picture import Picture
from vgg16.inference.classifier import Classifier
from vgg16.training.history import Listener


def layer_outputs(
    classifier: Classifier,
    paths: list[str],
    layers: Sequence[str],
    listener: Listener,
    views: Callable[[Picture], list[np.ndarray]] | None = None,
    short_side: int = 0,
) -> Iterator[Arrays]:
    """`Classifier.layer_outputs` with progress. Raises TrainingError for a photo that can no longer be read."""
    outcomes = classifier.layer_outputs(paths, layers, views=views, short_side=short_side if views else 0)
    for outcome in listener.progress(outcomes, len(paths)):
        if outcome.value is None:
            raise TrainingError(f"{outcome.path} was readable when training began, but now: {outcome.error}")
        yield outcome.value
