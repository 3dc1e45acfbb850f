"""A tensor is a view of a storage, which is a run of numbers in the file. Nothing is read until it is asked for."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from vgg16.errors import WeightsError
from vgg16.weights.model import check_unpacked_size, stand_in
from vgg16.weights.pickles import Record

# By PyTorch's name for a storage of them. NumPy has no bfloat16, so those are read as their bits.
_FLOATS = {"Double": "f8", "Float": "f4", "Half": "f2", "BFloat16": "u2"}
_ITEM_BYTES = {
    **dict.fromkeys(("Bool", "Byte", "Char", "QInt8", "QUInt8", "QUInt4x2", "QUInt2x4", "Untyped"), 1),
    **dict.fromkeys(("Short", "Half", "BFloat16"), 2),
    **dict.fromkeys(("Int", "Float", "QInt32"), 4),
    **dict.fromkeys(("Long", "Double", "ComplexFloat"), 8),
    "ComplexDouble": 16,
}


class Storage(NamedTuple):
    kind: str  # of number, such as "Float"
    length: int  # in numbers
    read: Callable[[], memoryview]
    byte_order: str = "<"


class Tensor(NamedTuple):
    """The offset and the strides count numbers, not bytes."""

    storage: Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def storage_kind(storage_class: type[Record]) -> str:
    """The kind of number in a class such as torch.FloatStorage."""
    return storage_class.maker.rpartition(".")[2].removesuffix("Storage")


def item_bytes(kind: str) -> int:
    return _ITEM_BYTES[kind]


def as_tensor(item: Any) -> Tensor | None:
    """The plain tensor or parameter that an item of a pickle stands for, if it is one."""
    if not isinstance(item, Record):
        return item if isinstance(item, Tensor) else None
    function = item.maker.rpartition(".")[2]
    if function in ("Parameter", "_rebuild_parameter", "_rebuild_parameter_with_state"):
        return as_tensor(item.arguments[0])
    if function in ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3"):
        storage, offset, shape, strides = item.arguments[:4]
        return Tensor(storage, offset, tuple(shape), tuple(strides))
    return None


def read_arrays(items: dict[str, Any], shapes_only: bool) -> dict[str, np.ndarray]:
    """Floating-point arrays, which are views of the file where they can be. Raises WeightsError for anything else."""
    tensors = {name: _checked(name, as_tensor(item)) for name, item in items.items()}
    check_unpacked_size(sum(4 * prod(tensor.shape) for tensor in tensors.values()))
    return {name: stand_in(tensor.shape) if shapes_only else _array(tensor) for name, tensor in tensors.items()}


def _checked(name: str, tensor: Tensor | None) -> Tensor:
    if tensor is None:
        raise WeightsError(f"{name[:60]} is not a plain tensor with its numbers in the file")
    storage, offset, shape, strides = tensor
    if storage.kind not in _FLOATS:
        raise WeightsError(f"{name[:60]} doesn't hold float32, float16, bfloat16 or float64 numbers")
    if not all(isinstance(number, int) and number >= 0 for number in (offset, *shape, *strides)):
        raise ValueError(f"{name} has an impossible shape")
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if all(shape) and last >= storage.length:
        raise ValueError(f"{name} reaches past its storage")
    return tensor


def _array(tensor: Tensor) -> np.ndarray:
    storage, offset, shape, strides = tensor
    dtype = np.dtype(storage.byte_order + _FLOATS[storage.kind])
    numbers = np.frombuffer(storage.read(), dtype, storage.length)
    array = np.ndarray(shape, dtype, numbers, offset * dtype.itemsize, [step * dtype.itemsize for step in strides])
    if storage.kind == "BFloat16":  # the upper half of a float32
        return np.left_shift(array, 16, dtype=np.uint32).view(np.float32)
    return array.copy() if array.ndim == 1 else array  # no later step copies a bias, which would hold the file open
