"""Running training photos through the same pipeline as prediction."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from vgg16.engines.protocol import Arrays
from vgg16.errors import TrainingError
from vgg16.images.picture import Picture
from vgg16.inference.classifier import Classifier
from vgg16.inference.pipeline import Outcome
from vgg16.inference.store import Store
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


def stored_rows(
    store: Store,
    kind: str,
    paths: list[str],
    shape: tuple[int, int],
    extract: Callable[[list[str]], Iterator[np.ndarray]],
) -> np.ndarray:
    """Every photo's rows, of this `shape` each, in float16. `extract` is given only the paths that the store lacks."""

    def compute(missing: list[str]) -> Iterator[Outcome[dict[str, bytes]]]:
        for path, rows in zip(missing, extract(missing), strict=True):
            yield Outcome(path, {kind: rows.astype(np.float16).tobytes()})

    found = np.empty((len(paths), *shape), np.float16)
    for place, value in store.values(kind, paths, compute):
        assert isinstance(value, bytes)  # `extract` raises for a photo that fails
        found[place] = np.frombuffer(value, np.float16).reshape(shape)
    return found.reshape(-1, shape[1])
