"""torch.save's three formats, written without PyTorch. A NumPy array is saved as a tensor."""

import io
import pickle
import struct
import tarfile
import zipfile
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

_KINDS = {"f8": "Double", "f4": "Float", "f2": "Half", "u2": "BFloat16", "i8": "Long", "i1": "Char"}


@dataclass
class Name:
    """A class or a function, which needn't exist here."""

    maker: str


@dataclass
class Call:
    maker: str
    arguments: tuple


@dataclass
class Instance:
    maker: str
    state: dict


@dataclass
class View:
    """A tensor in a flat array that others may share. The offset and the strides count numbers."""

    numbers: np.ndarray
    offset: int
    shape: tuple
    strides: tuple


@dataclass
class Numpy:
    """An array that is saved as NumPy's own."""

    array: np.ndarray


@dataclass
class _Reference:
    value: object


class _Pickler(pickle._Pickler):
    def __init__(self, stream, save_view):
        super().__init__(stream, protocol=2)
        self._save_view = save_view

    def persistent_id(self, item):
        return item.value if isinstance(item, _Reference) else None

    def save(self, item, save_persistent_id=True):
        if isinstance(item, np.ndarray):
            flat = item.flatten()
            item = View(flat, 0, item.shape, tuple(step // flat.itemsize for step in flat.reshape(item.shape).strides))
        if isinstance(item, View):
            item = self._save_view(item)
        if isinstance(item, Name):
            self.write(pickle.GLOBAL + "{0}\n{2}\n".format(*item.maker.rpartition(".")).encode())
        elif isinstance(item, Call):
            self._save_all(Name(item.maker), item.arguments, then=pickle.REDUCE)
        elif isinstance(item, Instance):
            self._save_all(Name(item.maker), (), then=pickle.NEWOBJ)
            self._save_all(item.state, then=pickle.BUILD)
        elif isinstance(item, Numpy):
            self.save_reduce(*item.array.__reduce__())
        else:
            super().save(item, save_persistent_id)

    def _save_all(self, *items, then):
        for item in items:
            self.save(item)
        self.write(then)


def _pickled(item, save_view=None):
    _Pickler(stream := io.BytesIO(), save_view).dump(item)
    return stream.getvalue()


def _storage_class(numbers):
    return Name(f"torch.{_KINDS[numbers.dtype.str[1:]]}Storage")


def _counted(numbers):
    return struct.pack("<q", numbers.size) + numbers.tobytes()


def _with_storages(item, *reference_end):
    """The pickle, and its storages by key."""
    keys, storages = {}, {}

    def save_view(view):
        key = keys.setdefault(id(view.numbers), str(len(keys)))
        storages[key] = view.numbers
        storage = _Reference(("storage", _storage_class(view.numbers), key, "cpu", view.numbers.size, *reference_end))
        arguments = storage, view.offset, view.shape, view.strides, False, OrderedDict()
        return Call("torch._utils._rebuild_tensor_v2", arguments)

    return _pickled(item, save_view), storages


def write_zip(item, path, compression=zipfile.ZIP_STORED, byte_order="little"):
    pickled, storages = _with_storages(item)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in {"data.pkl": pickled, "byteorder": byte_order, "version": "3\n"}.items():
            archive.writestr(zipfile.ZipInfo(f"model/{name}"), data, compression)
        for key, numbers in storages.items():
            data = numbers.byteswap() if byte_order == "big" else numbers
            archive.writestr(zipfile.ZipInfo(f"model/data/{key}"), data.tobytes(), compression)


def write_compressed_zip(item, path):
    write_zip(item, path, compression=zipfile.ZIP_DEFLATED)


def write_big_endian_zip(item, path):
    write_zip(item, path, byte_order="big")


def write_older(item, path):
    pickled, storages = _with_storages(item, None)
    header = b"".join(map(_pickled, (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True})))
    keys = sorted(storages)
    path.write_bytes(header + pickled + _pickled(keys) + b"".join(_counted(storages[key]) for key in keys))


def write_tar(item, path):
    """Each tensor's storage is a view that skips a number, as this format allows."""
    storages, views, tensors = [], [], []

    def save_view(view):
        whole, part, key = range(3 * len(tensors), 3 * len(tensors) + 3)
        padded = np.pad(view.numbers, (1, 0))
        storages.append(_pickled((whole, "cpu", _storage_class(padded))) + _counted(padded))
        views.append((part, whole, 1, view.numbers.size))
        layout = struct.pack(
            f"<i4x{2 * len(view.shape) + 1}q", len(view.shape), *view.shape, *view.strides, view.offset
        )
        tensors.append(_pickled((key, part, Name("torch.FloatTensor"))) + layout)
        return _Reference(str(key))

    members = {"pickle": _pickled(item, save_view)}
    members["tensors"] = _pickled(len(tensors)) + b"".join(tensors)
    members["storages"] = _pickled(len(storages)) + b"".join(storages) + _pickled(views)
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


WRITERS = [write_zip, write_compressed_zip, write_big_endian_zip, write_older, write_tar]
