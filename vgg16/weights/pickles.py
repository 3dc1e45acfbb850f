"""Reading a pickle of arrays without running anything that it names.

NumPy's own constructors trust their pickled state, and a damaged state can crash the interpreter.
So they are not called either: stand-ins record the state, and arrays are made from checked bytes.
"""

import os
import pickle
from typing import IO, Any, ClassVar

import numpy as np

from vgg16.errors import WeightsError
from vgg16.weights.model import stand_in

_MAX_DEPTH = 4  # the outer array, the dictionary, a pair, an array
_MAX_ITEMS = 100
_LONGEST_FRAME = 1 << 18  # a pickle is read a frame at a time, and strings longer than this lie between frames


class _Record:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle._Unpickler):  # the C unpickler allocates whatever size a damaged memo index asks
    def find_class(self, module: str, name: str) -> Any:
        if (module.replace("._core", ".core"), name) in (
            ("numpy.core.multiarray", "_reconstruct"),
            ("numpy", "ndarray"),
            ("numpy", "dtype"),
        ):
            return type(name, (_Record,), {})  # a fresh class, since a pickle can set attributes on it
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _encoding: text  # how protocol 2 spells bytes; _rebuild encodes them
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        raise WeightsError(
            f"its pickle calls {module[:60]}.{name[:60]}, which could run code, so it was not loaded; "
            "get the weights from a source that you trust"
        )


class _SkippingUnpickler(_Unpickler):
    """Seeks past long strings, which can only be an array's numbers."""

    dispatch: ClassVar[dict[int, Any]] = dict(_Unpickler.dispatch)

    def __init__(self, stream: IO[bytes], encoding: str) -> None:
        super().__init__(stream, encoding=encoding)
        self._stream = stream

    def _load_string(self: Any) -> None:
        length = int.from_bytes(self.read(4), "little")
        if length > _LONGEST_FRAME:
            self._stream.seek(length, os.SEEK_CUR)
            self.append("")
        else:
            self.append(self.read(length).decode("latin1"))

    for opcode in pickle.BINSTRING, pickle.BINBYTES, pickle.BINUNICODE:
        dispatch[opcode[0]] = _load_string


def load_arrays(stream: IO[bytes], shapes_only: bool) -> Any:
    """Dictionaries, lists and numeric arrays. Tuples and object arrays become lists."""
    unpickler = (_SkippingUnpickler if shapes_only else _Unpickler)(stream, encoding="latin1")
    return _rebuild(unpickler.load(), 0, shapes_only)


def _rebuild(item: Any, depth: int, shapes_only: bool) -> Any:
    if depth >= _MAX_DEPTH or (isinstance(item, dict | list | tuple) and len(item) > _MAX_ITEMS):
        raise WeightsError("its pickle holds more than a dictionary of layers; use a vgg16.npy")
    if isinstance(item, dict):
        return {_text(key): _rebuild(value, depth + 1, shapes_only) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_rebuild(value, depth + 1, shapes_only) for value in item]
    if not isinstance(item, _Record):
        return item
    _, shape, dtype, fortran, data = item.state
    if isinstance(data, list):
        return _rebuild(data, depth, shapes_only) if shape else _rebuild(data[0], depth + 1, shapes_only)
    if shapes_only:
        return stand_in(shape)
    data = data.encode("latin1") if isinstance(data, str) else data
    item.state = (None, shape, dtype, fortran, data)  # frees the text, and repeats share the bytes
    numbers = np.frombuffer(data, np.dtype(_text(dtype.arguments[0])).newbyteorder(dtype.state[1]))
    return numbers.reshape(shape, order="F" if fortran else "C")


def _text(value: Any) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else str(value)
