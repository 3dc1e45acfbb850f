"""The files that hold PyTorch's tensors: torch.save's three formats, and safetensors. Each is mapped, not copied."""

import io
import json
import mmap
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from functools import cache, partial
from math import prod
from pathlib import Path
from typing import Any

from vgg16.errors import WeightsError
from vgg16.weights.model import check_unpacked_size
from vgg16.weights.pickles import RecordingUnpickler
from vgg16.weights.pytorch.checkpoints import from_checkpoint
from vgg16.weights.pytorch.tensors import Storage, Tensor, item_bytes, storage_kind
from vgg16.weights.steps import ForeignModel, natural_order

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")  # the first pickle in the older format
_SAFETENSORS_KINDS = {"F64": "Double", "F32": "Float", "F16": "Half", "BF16": "BFloat16"}


def read_zip(file: Path, shapes_only: bool) -> ForeignModel:
    """The format since PyTorch 1.6: one folder, with the pickle in data.pkl and each storage in data/."""
    mapped = _map(file)
    with zipfile.ZipFile(file) as archive:
        folder = next(name for name in archive.namelist() if name.endswith("/data.pkl")).removesuffix("data.pkl")
        members = {member.filename.removeprefix(folder): member for member in archive.infolist()}
        if "constants.pkl" in members:
            raise WeightsError("it is a TorchScript program; save the model's state_dict() with torch.save")
        check_unpacked_size(sum(member.file_size for member in members.values() if member.compress_type))
        read = cache(lambda name: _zip_member(archive, mapped, members[name]))
        byte_order = ">" if "byteorder" in members and read("byteorder") == b"big" else "<"

        def storage(reference: tuple) -> Storage:
            _, storage_class, key, _device, length = reference
            return Storage(storage_kind(storage_class), length, partial(read, f"data/{key}"), byte_order)

        return from_checkpoint(_unpickle(io.BytesIO(read("data.pkl")), storage), shapes_only)


def read_older(file: Path, shapes_only: bool) -> ForeignModel:
    """Three pickles of header, the pickle itself, a pickled list of the storages' keys, and then those storages."""
    mapped = _map(file)
    kinds: dict[str, str] = {}
    blocks: dict[str, Storage] = {}

    def resolve(reference: tuple) -> Any:
        if reference[0] == "module":  # a class, followed by its source code
            return reference[1]
        _, storage_class, key, _device, length, view = reference
        kinds[key] = storage_kind(storage_class)
        whole = Storage(kinds[key], length, lambda: blocks[key].read())
        return _part_of(whole, *view[1:]) if view else whole

    _magic_number, _version, _system = (_unpickle(mapped) for _ in range(3))
    checkpoint = _unpickle(mapped, resolve)
    for key in _unpickle(mapped):
        blocks[key] = _next_storage(mapped, kinds[key])
    return from_checkpoint(checkpoint, shapes_only)


def read_tar(file: Path, shapes_only: bool) -> ForeignModel:
    """The first format, in which storages and tensors have a member each, and the pickle refers to them by key."""
    with tarfile.open(file, "r:") as archive:
        starts = {member.name: member.offset_data for member in archive}
    if not {"storages", "tensors", "pickle"} <= starts.keys():
        raise WeightsError("it is a tar file that torch.save didn't write, or is cut short; unpack it, or get it again")
    mapped = _map(file)
    objects: dict[int, Any] = {}

    mapped.seek(starts["storages"])
    for _ in range(_unpickle(mapped)):
        key, _device, storage_class = _unpickle(mapped)
        objects[key] = _next_storage(mapped, storage_kind(storage_class))
    for key, whole_key, start, length in _unpickle(mapped):
        objects[key] = _part_of(objects[whole_key], start, length)

    mapped.seek(starts["tensors"])
    for _ in range(_unpickle(mapped)):
        key, storage_key, _tensor_class = _unpickle(mapped)
        (dimensions,) = _next_numbers(mapped, "<i4x")
        shape, strides = (_next_numbers(mapped, f"<{dimensions}q") for _ in range(2))
        (offset,) = _next_numbers(mapped, "<q")
        objects[key] = Tensor(objects[storage_key], offset, shape, strides)

    mapped.seek(starts["pickle"])
    checkpoint = _unpickle(mapped, lambda key: key[0] if isinstance(key, tuple) else objects[int(key)])
    return from_checkpoint(checkpoint, shapes_only)


def read_safetensors(file: Path, shapes_only: bool) -> ForeignModel:
    """A state dict. The safetensors library would copy every array, and can't give NumPy a bfloat16."""
    mapped = _map(file)
    header = json.loads(mapped.read(*_next_numbers(mapped, "<Q")))
    header.pop("__metadata__", None)
    tensors = {}
    for name in sorted(header, key=natural_order):  # the format doesn't keep the layers' order
        dtype, shape, (start, stop) = (header[name][field] for field in ("dtype", "shape", "data_offsets"))
        read = partial(_slice, mapped, mapped.tell() + start, stop - start)
        strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
        tensors[name] = Tensor(
            Storage(_SAFETENSORS_KINDS.get(dtype, dtype), prod(shape), read), 0, tuple(shape), strides
        )
    return from_checkpoint(tensors, shapes_only)


def _map(file: Path) -> mmap.mmap:
    """The map closes when the last array that views it is gone."""
    with open(file, "rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


def _unpickle(stream: Any, resolve: Callable[[Any], Any] | None = None) -> Any:
    """The next pickle. `resolve` is given its references to what lies outside it."""
    unpickler: Any = RecordingUnpickler(stream)
    if resolve:
        unpickler.persistent_load = resolve
    return unpickler.load()


def _slice(data: mmap.mmap | memoryview, start: int, size: int) -> memoryview:
    if not 0 <= start <= start + size <= len(data):
        raise ValueError("a storage reaches past the end")
    return memoryview(data)[start : start + size]


def _zip_member(archive: zipfile.ZipFile, mapped: mmap.mmap, member: zipfile.ZipInfo) -> memoryview:
    if member.compress_type != zipfile.ZIP_STORED:  # PyTorch never compresses, but reads a file that was zipped again
        return memoryview(archive.read(member))
    mapped.seek(member.header_offset)
    name_length, extra_length = _next_numbers(mapped, "<26xHH")
    data = _slice(mapped, mapped.tell() + name_length + extra_length, member.file_size)
    if member.CRC and zlib.crc32(data) != member.CRC:  # PyTorch can be told to leave the checksums at 0
        raise ValueError(f"wrong checksum for {member.filename}")
    return data


def _next_numbers(mapped: mmap.mmap, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, mapped.read(struct.calcsize(layout)))


def _next_storage(mapped: mmap.mmap, kind: str) -> Storage:
    """A count, and then that many numbers."""
    (length,) = _next_numbers(mapped, "<q")
    data = _slice(mapped, mapped.tell(), length * item_bytes(kind))
    mapped.seek(len(data), io.SEEK_CUR)
    return Storage(kind, length, lambda: data)


def _part_of(whole: Storage, start: int, length: int) -> Storage:
    """Before PyTorch 0.4, one storage could be a view of another."""
    size = item_bytes(whole.kind)
    return Storage(whole.kind, length, lambda: _slice(whole.read(), start * size, length * size))
