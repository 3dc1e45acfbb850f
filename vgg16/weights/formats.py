"""Recognising a weights file by its content, and saying what it is when it can't be used."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from vgg16.errors import Vgg16Error, WeightsError
from vgg16.model.architecture import Architecture
from vgg16.weights import classic, safetensors_file
from vgg16.weights.model import Weights

_FETCH_AGAIN = "download it again, or leave out the weights option to use the default weights"


def read_weights(file: Path) -> Weights:
    """Read and check any supported file, giving contiguous float32 arrays. Raises WeightsError."""
    with _explaining_errors(file):
        weights = _reader_for(file)(file, False)
        weights.check()
        arrays = {
            name: (np.ascontiguousarray(kernel, np.float32), np.ascontiguousarray(bias, np.float32))
            for name, (kernel, bias) in weights.arrays.items()
        }
    return replace(weights, arrays=arrays)


def read_architecture(file: Path) -> Architecture:
    """Work out a file's network from its arrays' shapes, without reading their numbers. Raises WeightsError."""
    with _explaining_errors(file):
        weights = _reader_for(file)(file, True)
        weights.check(values=False)
    return weights.architecture


@contextmanager
def _explaining_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except Vgg16Error as error:
        raise WeightsError(f"can't use the weights file {file}: {error}") from error
    except MemoryError as error:
        raise WeightsError(f"there is not enough memory to read the weights file {file}") from error
    except PermissionError as error:
        raise WeightsError(f"can't read the weights file {file}: {error.strerror}") from error
    except Exception as error:  # pickle, zipfile, h5py and safetensors share no error class
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise WeightsError(
            f"can't use the weights file {file}: it is cut short or damaged ({cause}); {_FETCH_AGAIN}"
        ) from error


def _reader_for(file: Path) -> Callable[[Path, bool], Weights]:
    """A reader takes the file, and whether shapes alone are wanted."""
    if not file.is_file():
        raise WeightsError("it is not a regular file")
    with open(file, "rb") as stream:
        head = stream.read(512)
    if head.startswith(b"\x93NUMPY"):
        return classic.read_npy
    if head.startswith(b"\x89HDF"):
        return classic.read_h5
    if b"data.pkl" in head or head.startswith(b"\x80\x02\x8a\x0a"):
        raise WeightsError("it is a PyTorch checkpoint; save its state dict as .safetensors and use that")
    if head.startswith(b"PK"):
        return classic.read_npz
    if head[7:9] == b"\0{":
        return safetensors_file.read
    if not head:
        raise WeightsError(f"it is empty; {_FETCH_AGAIN}")
    if head.startswith(b"version https://git-lfs"):
        raise WeightsError("it is a Git LFS pointer, not the weights; run `git lfs pull` in its repository")
    if b"<html" in head.lower() or b"<!doctype html" in head.lower():
        raise WeightsError("it is an HTML page, not the weights; open the link in a browser and save the file")
    raise WeightsError("it is not in a known format; use a .npy, .npz, .h5 or .safetensors file")
