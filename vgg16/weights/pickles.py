"""Reading a pickle without running anything that it names.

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
_ARRAY = "numpy.core.multiarray._reconstruct"
_SCALAR = "numpy.core.multiarray.scalar"
_ARRAY_MAKERS = (_ARRAY, "numpy.ndarray", "numpy.dtype", "_codecs.encode", "collections.OrderedDict")


class Record:
    """Stands in for an object in a pickle, and keeps what it would have been made from."""

    maker = ""  # the class or function that the pickle names, as module.name
    arguments: tuple
    entries: dict  # if it is a kind of dictionary
    state: Any = None

    def __new__(cls, *arguments: Any, **_keywords: Any) -> Record:  # a pickle often skips __init__
        record = super().__new__(cls)
        record.arguments, record.entries = arguments, {}
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def __call__(self, *arguments: Any) -> Record:
        return Record(*arguments)

    def extend(self, items: list) -> None:
        """A pickle fills a kind of list through this. No reader needs the items."""


class _Dictionary(dict):
    """Stands in for an OrderedDict, which may have attributes too."""

    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class RecordingUnpickler(pickle._Unpickler):  # the C unpickler allocates whatever size a damaged memo index asks
    """Gives plain values and containers as they are, and a Record for anything else."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream, encoding="latin1")

    def find_class(self, module: str, name: str) -> Any:
        maker = _full_name(module, name)
        if maker == "_codecs.encode":
            return lambda text, _encoding: text  # how protocol 2 spells bytes; _bytes encodes them
        base = _Dictionary if maker == "collections.OrderedDict" else Record
        return type("StandIn", (base,), {"maker": maker})  # a fresh class, since a pickle can set attributes on it


class _Unpickler(RecordingUnpickler):
    """Refuses whatever a file of arrays has no need of."""

    def find_class(self, module: str, name: str) -> Any:
        if _full_name(module, name) not in _ARRAY_MAKERS:
            raise WeightsError(
                f"its pickle calls {module[:30]}.{name[:30]}, which could run code, so it was not loaded; "
                "get the weights from a source that you trust"
            )
        return super().find_class(module, name)


class _SkippingUnpickler(_Unpickler):
    """Seeks past long strings, which can only be an array's numbers."""

    dispatch: ClassVar[dict[int, Any]] = dict(_Unpickler.dispatch)

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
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
    unpickler = (_SkippingUnpickler if shapes_only else _Unpickler)(stream)
    return _rebuild(unpickler.load(), 0, shapes_only)


def attributes(item: Any) -> dict:
    """What a recorded object would have in its __dict__."""
    state = item.state if isinstance(item, Record | _Dictionary) else None
    return state if isinstance(state, dict) else {}


def without_numpy(item: Any) -> Any:
    """A recorded NumPy scalar as a Python value, and an array as a flat list. Anything else comes back as it is."""
    if isinstance(item, Record) and item.maker == _SCALAR:
        dtype, data = item.arguments
        return _values(dtype, _bytes(data)).item()
    if isinstance(item, Record) and item.maker == _ARRAY:
        _, _, dtype, _, data = item.state
        return data if isinstance(data, list) else _values(dtype, _bytes(data)).tolist()
    return item


def _rebuild(item: Any, depth: int, shapes_only: bool) -> Any:
    if depth >= _MAX_DEPTH or (isinstance(item, dict | list | tuple) and len(item) > _MAX_ITEMS):
        raise WeightsError("its pickle holds more than a dictionary of layers; use a vgg16.npy")
    if isinstance(item, dict):
        return {_text(key): _rebuild(value, depth + 1, shapes_only) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_rebuild(value, depth + 1, shapes_only) for value in item]
    if not isinstance(item, Record):
        return item
    _, shape, dtype, fortran, data = item.state
    if isinstance(data, list):
        return _rebuild(data, depth, shapes_only) if shape else _rebuild(data[0], depth + 1, shapes_only)
    if shapes_only:
        return stand_in(shape)
    data = _bytes(data)
    item.state = (None, shape, dtype, fortran, data)  # frees the text, and repeats share the bytes
    return _values(dtype, data).reshape(shape, order="F" if fortran else "C")


def _values(dtype: Record, data: bytes) -> np.ndarray:
    return np.frombuffer(data, np.dtype(_text(dtype.arguments[0])).newbyteorder(dtype.state[1]))


def _full_name(module: str, name: str) -> str:
    return f"{module.replace('numpy._core', 'numpy.core')}.{name}"


def _bytes(value: str | bytes) -> bytes:
    return value.encode("latin1") if isinstance(value, str) else value


def _text(value: Any) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else str(value)
