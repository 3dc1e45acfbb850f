"""The members of a .keras zip, read within limits."""

import io
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vgg16.errors import WeightsError
from vgg16.weights.model import check_unpacked_size

_MAX_TEXT_BYTES = 64 << 20
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends in the lengths of a member's name and of its extra field


def check_members(archive: zipfile.ZipFile) -> None:
    """Refuse a small file that would unpack into a huge one."""
    check_unpacked_size(sum(member.file_size for member in archive.infolist()))
    for member in archive.infolist():
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile bounds only these
            raise WeightsError(f"its {member.filename[:60]} is compressed in a way that Keras doesn't use")


def read_text(archive: zipfile.ZipFile, name: str) -> str:
    if archive.getinfo(name).file_size > _MAX_TEXT_BYTES:
        raise WeightsError(f"its {name} is past the limit of {_MAX_TEXT_BYTES >> 20} MiB")
    with archive.open(name) as stream:
        return stream.read(_MAX_TEXT_BYTES).decode()


@contextmanager
def open_seekable(archive: zipfile.ZipFile, name: str) -> Iterator[io.RawIOBase | io.BufferedIOBase]:
    """HDF5 jumps about in its file, and zipfile's own streams read again from the start to go back."""
    member = archive.getinfo(name)
    if member.compress_type == zipfile.ZIP_STORED:  # as Keras writes it
        with open(str(archive.filename), "rb") as file:
            file.seek(member.header_offset)
            start = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))) + file.tell()
            yield _Window(file, start, member.file_size)
    else:
        with tempfile.TemporaryFile() as unpacked, archive.open(member) as stream:
            shutil.copyfileobj(stream, unpacked)
            yield unpacked


class _Window(io.RawIOBase):
    """A stretch of a file, as a file of its own."""

    def __init__(self, file: io.BufferedReader, start: int, size: int) -> None:
        self._file, self._start, self._size, self._position = file, start, size, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + self._position)
        count = self._file.readinto(memoryview(buffer)[: max(self._size - self._position, 0)])
        self._position += count
        return count
