"""Reading a pickle of arrays without running anything that it names.

NumPy's own constructors trust their pickled state, and a damaged state can crash the interpreter.
So they are not called either: stand-ins record the state, and arrays are made from checked bytes.
"""

import pickle
from typing import IO, Any

import numpy as np

from vgg16.errors import WeightsError

_MAX_DEPTH = 4  # the outer array, the dictionary, a pair, an array
_MAX_ITEMS = 100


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


def load_arrays(stream: IO[bytes]) -> Any:
    """Dictionaries, lists and numeric arrays. Tuples and object arrays become lists."""
    return _rebuild(_Unpickler(stream, encoding="latin1").load(), 0)


def _rebuild(item: Any, depth: int) -> Any:
    if depth >= _MAX_DEPTH or (isinstance(item, dict | list | tuple) and len(item) > _MAX_ITEMS):
        raise WeightsError("its pickle holds more than a dictionary of layers; use a vgg16.npy")
    if isinstance(item, dict):
        return {_text(key): _rebuild(value, depth + 1) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_rebuild(value, depth + 1) for value in item]
    if not isinstance(item, _Record):
        return item
    _, shape, dtype, fortran, data = item.state
    if isinstance(data, list):
        return _rebuild(data, depth) if shape else _rebuild(data[0], depth + 1)
    data = data.encode("latin1") if isinstance(data, str) else data
    item.state = (None, shape, dtype, fortran, data)  # frees the text, and repeats share the bytes
    numbers = np.frombuffer(data, np.dtype(_text(dtype.arguments[0])).newbyteorder(dtype.state[1]))
    return numbers.reshape(shape, order="F" if fortran else "C")


def _text(value: Any) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else str(value)
