"""Every error that the library raises on purpose, and the checks that raise them.

A message names an option as Python does, in backticks: `top_k`, or `overwrite=True`. The command line respells it.
"""

from collections.abc import Collection
from numbers import Integral

_PACKAGES_WITH_FEW_WHEELS = ("tensorflow", "keras", "h5py")
_WAY_OUT = "the README's table of platforms says what works without it"


class Vgg16Error(Exception):
    """The base class. Its text is a sentence for the user."""


class ImageError(Vgg16Error):
    """One image can't be used."""


class WeightsError(Vgg16Error):
    """The weights can't be fetched or used."""


class UsageError(Vgg16Error, ValueError):
    """An option, path or label file is wrong."""


class UnknownSizeError(UsageError):
    """A weights file doesn't record its input's size, and none was given."""


class TrainingError(Vgg16Error):
    """A training run can't go on."""


class ClusterError(Vgg16Error):
    """A run on Ray can't go on."""


class DeviceMemoryError(Vgg16Error):
    """The weights, or the work on a single image, don't fit in the GPU's memory."""


class StorageError(Vgg16Error):
    """The cache or an output can't be written."""


class MissingPackageError(Vgg16Error, ImportError):
    """A feature needs a package that isn't installed."""

    @classmethod
    def from_failure(cls, error: ModuleNotFoundError) -> MissingPackageError:
        name = (error.name or "").partition(".")[0]
        text = f"this needs the package {name}, which is not installed; run `make install` or `pip install .`"
        if name in _PACKAGES_WITH_FEW_WHEELS:
            text += f". If that leaves it out, it has no build for this platform or Python, and {_WAY_OUT}"
        return cls(text)


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Raise UsageError unless `value` is one of `choices`."""
    if value not in list(choices):
        raise UsageError(f"{what} must be one of {', '.join(choices)}, not {value!r}")


def require_positive(what: str, value: float | None) -> None:
    """Raise UsageError unless `value` is None or above 0."""
    if value is not None and not value > 0:
        raise UsageError(f"{what} must be above 0, not {value}")


def require_within(what: str, value: object, least: int, most: int) -> None:
    """Raise UsageError unless `value` is a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise UsageError(f"{what} must be a whole number from {least:,} to {most:,}, not {value!r:.40}")
