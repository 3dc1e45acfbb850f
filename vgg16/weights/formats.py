"""Recognising a weights file by its content, and saying what it is when it can't be used."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from vgg16.errors import MissingPackageError, UsageError, Vgg16Error, WeightsError
from vgg16.model.architecture import Architecture
from vgg16.text import printable
from vgg16.weights import classic, pytorch, safetensors_file
from vgg16.weights.assembly import assemble, labels_for
from vgg16.weights.model import Weights
from vgg16.weights.options import NO_OPTIONS, ImportOptions
from vgg16.weights.steps import ForeignModel

_FETCH_AGAIN = "download it again, or leave out the weights option to use the default weights"
_LONGEST_REASON = 160  # characters; a reason may quote names from the file, which can be of any length

type Reader = Callable[[Path, bool], Weights | ForeignModel]  # takes the file, and whether shapes alone are wanted


def read_weights(file: Path, options: ImportOptions = NO_OPTIONS) -> Weights:
    """Read and check any supported file, giving contiguous float32 arrays.

    Raises WeightsError if it can't be used, and UsageError if it needs an option or one doesn't fit it.
    """
    with _explaining_errors(file):
        model = _reader_for(file)(file, False)
        weights = assemble(model, options) if isinstance(model, ForeignModel) else with_options(model, options)
        weights.check()
        arrays = {
            name: (np.ascontiguousarray(kernel, np.float32), np.ascontiguousarray(bias, np.float32))
            for name, (kernel, bias) in weights.arrays.items()
        }
    return replace(weights, arrays=arrays)


def read_architecture(file: Path, options: ImportOptions = NO_OPTIONS) -> Architecture:
    """Work out a file's network from its arrays' shapes, without reading their numbers. Raises as `read_weights`."""
    with _explaining_errors(file):
        model = _reader_for(file)(file, True)
        if isinstance(model, ForeignModel):
            weights = assemble(model, options, shapes_only=True)
        else:
            weights = with_options(model, options)
        weights.check(values=False)
    return weights.architecture


def with_options(weights: Weights, options: ImportOptions) -> Weights:
    """For a file that we wrote, which says everything. Its classes may still be given other names."""
    architecture = weights.architecture
    if options.pixels:
        raise UsageError("it records how its pixels are prepared; leave out `pixels`")
    if options.activation not in (None, architecture.activation):
        raise UsageError(f"it ends in a {architecture.activation}; leave out `activation`")
    if options.size not in (None, architecture.input_shape):
        raise UsageError("its input is {} × {}; leave out `size`".format(*architecture.input_shape))
    if options.class_names is None:
        return weights
    return replace(weights, labels=labels_for(architecture.classes, options.class_names))


@contextmanager
def _explaining_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise type(error)(f"can't use the weights file {file}: {error}") from error
    except Vgg16Error as error:
        raise WeightsError(f"can't use the weights file {file}: {_one_line(error, _LONGEST_REASON)}") from error
    except ModuleNotFoundError as error:
        raise MissingPackageError.from_failure(error) from error
    except MemoryError as error:
        raise WeightsError(f"there is not enough memory to read the weights file {file}") from error
    except PermissionError as error:
        raise WeightsError(f"can't read the weights file {file}: {error.strerror}") from error
    except Exception as error:  # pickle, zipfile, h5py and safetensors share no error class
        cause = _one_line(error, 60) or type(error).__name__
        raise WeightsError(
            f"can't use the weights file {file}: it is cut short or damaged ({cause}); {_FETCH_AGAIN}"
        ) from error


def _one_line(error: Exception, longest: int) -> str:
    text = printable(" ".join(str(error).split()))
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def _reader_for(file: Path) -> Reader:
    if not file.is_file():
        raise WeightsError("it is not a regular file")
    with open(file, "rb") as stream:
        head = stream.read(512)
    if head[7:9] == b"\0{":  # first, as its header's length can spell "PK", and a class name can hold "ustar"
        return safetensors_file.read
    if head.startswith(b"\x93NUMPY"):
        return classic.read_npy
    if head.startswith(b"\x89HDF"):
        from vgg16.weights.keras import read_h5

        return read_h5
    if head.startswith(b"PK"):
        return _reader_for_zip(file)
    if pytorch.MAGIC_NUMBER in head[:32]:
        return pytorch.read_older
    if head[257:262] == b"ustar":
        return pytorch.read_tar
    if not head:
        raise WeightsError(f"it is empty; {_FETCH_AGAIN}")
    if head.startswith(b"version https://git-lfs"):
        raise WeightsError("it is a Git LFS pointer, not the weights; run `git lfs pull` in its repository")
    if b"<html" in head.lower() or b"<!doctype html" in head.lower():
        raise WeightsError("it is an HTML page, not the weights; open the link in a browser and save the file")
    if head.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise WeightsError("it is a plain pickle; save the model with torch.save, or with Keras's model.save")
    if file.suffix in (".onnx", ".tflite", ".pb", ".caffemodel"):
        raise WeightsError(f"a {file.suffix} file can't be read; use the PyTorch or Keras file of the same model")
    raise WeightsError("it is not in a known format; use a .pth, .keras, .h5, .safetensors, .npy or .npz file")


def _reader_for_zip(file: Path) -> Reader:
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
    if "config.json" in names:
        from vgg16.weights.keras import read_keras

        return read_keras
    if any(name.endswith("/archive_format") for name in names):
        raise WeightsError("it is a torch.export program; save the model's state_dict() with torch.save")
    if any(name.endswith("/data.pkl") for name in names):
        return pytorch.read_zip
    return classic.read_npz
