"""Keras, imported quietly and after the settings that TensorFlow reads as it loads. Import it from here."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from vgg16.errors import MissingPackageError

# A value that the user set wins.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


@contextmanager
def _without_start_up_notes() -> Iterator[None]:
    """TensorFlow's C++ announces oneDNN on descriptor 2 before it reads its log level."""
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "0" or sys.__stderr__ is None:
        yield
        return
    with open(os.devnull, "wb") as nothing, open(os.dup(2), "wb") as original:
        os.dup2(nothing.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


try:
    with _without_start_up_notes():
        import keras
        from keras import ops
except ModuleNotFoundError as error:
    raise MissingPackageError.from_failure(error) from error

__all__ = ["keras", "ops"]
