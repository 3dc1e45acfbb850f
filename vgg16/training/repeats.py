"""Finding one photo twice, even resized or saved again, from tiny sketches. They also show which files can be read."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from vgg16 import __version__, cache
from vgg16.errors import ImageError
from vgg16.images.loading import load_picture
from vgg16.inference.pipeline import Outcome
from vgg16.inference.store import Store
from vgg16.threads import usable_cores
from vgg16.training.history import Listener

_THUMBNAIL = (16, 16)
_VALUES = 16 * 16 * 3
_COLOURS, _MIXTURES = 3, 96
_SAME_PHOTO = 2.0  # RMS difference of two thumbnails, in 8-bit levels
_GAPS_AT_ONCE = 4_000_000
_SIGNS = np.random.RandomState(0).choice([-1, 1], (_MIXTURES, _VALUES))  # this generator's numbers never change


def sketch_of(thumbnail: np.ndarray) -> np.ndarray:
    """Each colour's sum, then sums of all the values under random signs.

    Those keep the distance between two thumbnails to about 7%, yet are too few to draw one from, so they may be stored.
    """
    return np.concatenate([thumbnail.sum(axis=(0, 1), dtype=int), _SIGNS @ thumbnail.ravel()]).astype(np.int32)


def mean_colour(sketches: list[np.ndarray]) -> np.ndarray:
    """In RGB 0-255."""
    return np.mean([sketch[:_COLOURS] for sketch in sketches], axis=0) / (_VALUES / _COLOURS)


def sketches_of(
    paths: list[str], bit_depth: int | None, store: Store, listener: Listener
) -> dict[str, np.ndarray | str]:
    """Each path's sketch, or else the reason that it can't be read, in the order given."""
    kind = cache.key(__version__, "sketch", _THUMBNAIL, _MIXTURES, bit_depth)

    def sketch(path: str) -> Outcome[dict[str, bytes]]:
        try:
            thumbnail = load_picture(path, _THUMBNAIL[0], bit_depth).resample(_THUMBNAIL)
        except ImageError as error:
            return Outcome(path, error=str(error))
        return Outcome(path, {kind: sketch_of(np.asarray(thumbnail)).tobytes()})

    def compute(missing: list[str]) -> Iterator[Outcome[dict[str, bytes]]]:
        with ThreadPoolExecutor(usable_cores()) as pool:
            yield from listener.progress(pool.map(sketch, missing), len(missing))

    return {
        paths[place]: value if isinstance(value, str) else np.frombuffer(value, np.int32)
        for place, value in sorted(store.values(kind, paths, compute))
    }


def twins_in(others: list[np.ndarray], sketches: list[np.ndarray]) -> dict[int, int]:
    """For the place of each sketch that is also among `others`, its place there."""
    if not sketches:
        return {}
    found = [(gaps.argmin(axis=1), gaps.min(axis=1)) for _, gaps in _gaps(sketches, others)]
    twins, gaps = map(np.concatenate, zip(*found, strict=True))
    return {int(place): int(twins[place]) for place in np.flatnonzero(gaps <= _limit(gaps))}


def photo_numbers(sketches: list[np.ndarray]) -> np.ndarray:
    """A number for each sketch, which is the same for repeats of one photo."""
    nearest, first_alike, first_equal = [], [], []
    for start, gaps in _gaps(sketches, sketches):
        first_alike.append((gaps <= _SAME_PHOTO).argmax(axis=1))
        first_equal.append((gaps == 0).argmax(axis=1))
        np.fill_diagonal(gaps[:, start:], np.inf)
        nearest.append(gaps.min(axis=1))
    numbers = np.concatenate(first_alike if _limit(np.concatenate(nearest)) else first_equal)
    for place, first in enumerate(numbers):  # a repeat of a repeat joins the same photo
        numbers[place] = numbers[first]
    return numbers


def _limit(nearest_gaps: np.ndarray) -> float:
    """From a fixed camera most photos look alike, and only an exact match means anything."""
    return _SAME_PHOTO if np.median(nearest_gaps) > _SAME_PHOTO else 0


def _gaps(sketches: list[np.ndarray], others: list[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """A few rows at a time, with the first one's place: each thumbnail's RMS difference from each of the others."""
    # float64 holds their products exactly, so equal sketches are at exactly 0.
    rows, columns = (np.array(part, np.float64)[:, _COLOURS:] for part in (sketches, others))
    row_squares, column_squares = ((part**2).sum(axis=1) for part in (rows, columns))
    step = max(1, _GAPS_AT_ONCE // len(columns))
    for start in range(0, len(rows), step):
        products = rows[start : start + step] @ columns.T
        squares = (row_squares[start : start + step, None] - products) + (column_squares - products)
        yield start, np.sqrt(squares / (_MIXTURES * _VALUES))
