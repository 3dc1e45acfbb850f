"""HDF5 keeps text in heaps, and its library loops for ever, deaf to Ctrl-C, on one whose sizes are damaged."""

import io
import struct
from typing import Any

_HEAP_START = b"GCOL\x01"
_HEAP_HEADER = struct.Struct("<8xQ")  # the size of the whole heap
_ITEM_HEADER = struct.Struct("<H6xQ")  # an item's number and size


class HeapCheckingFile(io.RawIOBase):
    """A file for h5py to read, which raises ValueError instead of handing over a damaged heap."""

    def __init__(self, file: io.RawIOBase | io.BufferedIOBase) -> None:
        self._file = file

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int | None:
        start = self._file.tell()
        if self._file.read(len(_HEAP_START)) == _HEAP_START:
            self._check_heap(start)
        self._file.seek(start)
        return self._file.readinto(buffer)

    def _check_heap(self, start: int) -> None:
        (heap_size,) = self._unpack(_HEAP_HEADER, start)
        offset = _HEAP_HEADER.size
        while offset + _ITEM_HEADER.size <= heap_size:
            number, size = self._unpack(_ITEM_HEADER, start + offset)
            if number:  # item 0 is the free space, whose size already counts its header
                size = _ITEM_HEADER.size + (size + 7) // 8 * 8
            if not 0 < size <= heap_size - offset:
                raise ValueError("a heap of text has a wrong size")
            offset += size

    def _unpack(self, header: struct.Struct, position: int) -> tuple[int, ...]:
        self._file.seek(position)
        return header.unpack(self._file.read(header.size) or b"")
