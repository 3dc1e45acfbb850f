"""The items of a HEIC or AVIF file: its pictures and their tiles, with the properties and the bytes of each."""

import io
from collections.abc import Iterator
from functools import cached_property
from typing import IO

from vgg16.images.formats.boxes import box, boxes

type Properties = list[tuple[bytes, bytes]]  # each box's kind and contents


class Items:
    """The tables of the `meta` box, which are ISO/IEC 14496-12's and 23008-12's. Items go by number."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._meta = stream, box(stream, b"meta")[4:]
        self.main = int.from_bytes(box(self._meta, b"pitm")[4:])  # thumbnails, alpha and gain maps are other items

    @cached_property
    def properties(self) -> dict[int, Properties]:
        section = box(self._meta, b"iprp")
        listed = list(boxes(box(section, b"ipco")))
        found: dict[int, Properties] = {}
        for table in (_Table(contents) for kind, contents in boxes(section) if kind == b"ipma"):
            number_bytes, number_mask = (2, 0x7FFF) if table.flags & 1 else (1, 0x7F)
            for _ in table.entries(4):
                item, count = table.number(4 if table.version else 2), table.number(1)
                numbers = [table.number(number_bytes) & number_mask for _ in range(count)]
                found.setdefault(item, [listed[each - 1] for each in numbers if 1 <= each <= len(listed)])
        return found

    @cached_property
    def kinds(self) -> dict[int, bytes]:
        """Such as `hvc1` or `grid`."""
        table = _Table(box(self._meta, b"iinf"))
        table.number(4 if table.version else 2)  # the count of items
        found = {}
        for entry in (_Table(contents) for kind, contents in boxes(table.read()) if kind == b"infe"):
            item, _protection = entry.number(4 if entry.version > 2 else 2), entry.number(2)
            found[item] = entry.read(4)
        return found

    def parts(self, item: int) -> list[int]:
        """The items that a grid is made of, row by row."""
        table = _Table(box(self._meta, b"iref"))
        item_bytes = 4 if table.version else 2
        for kind, contents in boxes(table.read()):
            if kind == b"dimg" and int.from_bytes(contents[:item_bytes]) == item:
                places = range(item_bytes + 2, len(contents), item_bytes)  # after their count
                return [int.from_bytes(contents[place : place + item_bytes]) for place in places]
        return []

    def contents(self, item: int) -> bytes:
        """Nothing if the file ends too soon. Raises KeyError for an item in several pieces, or in another file."""
        store, start, length = self._places[item]
        if start + length > store.seek(0, io.SEEK_END):
            return b""
        store.seek(start)
        return store.read(length)

    def coded_tiles(self) -> Iterator[bytes]:
        """The contents of the main picture's HEVC tiles, or of the picture itself, as far as they are in one piece."""
        tiles = self._places.keys() & {self.main, *self.parts(self.main)}
        return (self.contents(tile) for tile in tiles if self.kinds.get(tile) == b"hvc1")

    @cached_property
    def _places(self) -> dict[int, tuple[IO[bytes], int, int]]:
        """What holds each item, where it starts there, and its length."""
        stores = [self._stream, io.BytesIO(box(self._meta, b"idat"))]
        table = _Table(box(self._meta, b"iloc"))
        offset_bytes, length_bytes = divmod(table.number(1), 16)
        base_bytes, index_bytes = divmod(table.number(1) & (0xFF if table.version else 0xF0), 16)
        item_bytes = 4 if table.version > 1 else 2
        found = {}
        for _ in table.entries(item_bytes):
            item, store = table.number(item_bytes), table.number(2) & 15 if table.version else 0
            other_file, base, pieces = table.number(2), table.number(base_bytes), table.number(2)
            if pieces != 1:
                table.read(pieces * (index_bytes + offset_bytes + length_bytes))
                continue
            table.number(index_bytes)
            start, length = base + table.number(offset_bytes), table.number(length_bytes)
            if not other_file and store < len(stores) and length:
                found[item] = stores[store], start, length
        return found


class _Table(io.BytesIO):
    """A box that starts with a version and flags, and goes on with numbers."""

    def __init__(self, contents: bytes) -> None:
        super().__init__(contents)
        self._length = len(contents)
        self.version, self.flags = self.number(1), self.number(3)

    def number(self, size: int) -> int:
        return int.from_bytes(self.read(size))

    def entries(self, count_bytes: int) -> Iterator[None]:
        """Read a count, and go round that often, or until the box ends."""
        for _ in range(self.number(count_bytes)):
            if self.tell() >= self._length:
                return
            yield
