"""The boxes of which HEIF, AVIF, JPEG XL and JPEG 2000 files are made."""

import io
import struct
from collections.abc import Iterator
from typing import IO

_MOST_BYTES = 1 << 24  # far more than any header or profile


def boxes(source: IO[bytes] | bytes, most_bytes: int = _MOST_BYTES) -> Iterator[tuple[bytes, bytes]]:
    """Each box's kind, and its contents as far as `most_bytes`. A damaged box ends the list."""
    stream = io.BytesIO(source) if isinstance(source, bytes) else source
    place, end = 0, stream.seek(0, io.SEEK_END)
    while place + 8 <= end:
        stream.seek(place)
        length, kind = struct.unpack(">I4s", stream.read(8))
        if length == 1:  # too long for 32 bits
            length = int.from_bytes(stream.read(8))
        place = min(place + length, end) if length else end
        if place < stream.tell():
            return
        yield kind, stream.read(min(place - stream.tell(), most_bytes))


def box(source: IO[bytes] | bytes, kind: bytes, most_bytes: int = _MOST_BYTES) -> bytes:
    """The contents of the first box of a kind, or nothing."""
    return next((contents for found, contents in boxes(source, most_bytes) if found == kind), b"")
