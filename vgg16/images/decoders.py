"""Recognising a file by its first bytes, and opening it with that one decoder."""

import re
from collections.abc import Callable
from functools import partial
from typing import IO

from vgg16.errors import ImageError
from vgg16.images.formats.heif import open_avif, open_heic
from vgg16.images.formats.jpeg import open_jpeg
from vgg16.images.formats.jpeg_2000 import open_jpeg_2000
from vgg16.images.formats.jpeg_xl import open_jpeg_xl
from vgg16.images.formats.pillow import open_plain
from vgg16.images.formats.png import open_png
from vgg16.images.formats.ppm import open_ppm
from vgg16.images.formats.raw import open_raw
from vgg16.images.formats.tiff import open_tiff
from vgg16.images.opened import Opened, Request

Decoder = Callable[[IO[bytes], Request], Opened]

# The only decoders that ever see a file, by its first bytes. The first match wins.
_DECODERS: tuple[tuple[bytes, Decoder], ...] = (
    (rb"\xff\xd8\xff", open_jpeg),
    (rb"\x89PNG\r\n\x1a\n", open_png),
    (rb"RIFF....WEBP", partial(open_plain, "PIL.WebPImagePlugin.WebPImageFile")),
    (rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])", open_avif),
    (rb"....ftyp(he[iv][cxms]|m[is]f1)", open_heic),
    (rb"II\*\0....CR\x02|....ftypcrx |II....HEAPCCDR", open_raw),  # CR2, CR3 and CRW
    (rb"FUJIFILMCCD-RAW|IIR[OS]\x08\0|MMOR\0\0|IIU\0.\0\0\0", open_raw),  # RAF, ORF and RW2
    (rb"II[*+]\0|MM\0[*+]", open_tiff),  # and DNG, NEF, ARW and the other RAW files that begin alike
    (rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n", open_jpeg_xl),
    (rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  \r\n\x87\n", open_jpeg_2000),
    (rb"BM.{12}[\x0c-\x7c]\0\0\0", partial(open_plain, "PIL.BmpImagePlugin.BmpImageFile")),
    (rb"GIF8[79]a", partial(open_plain, "PIL.GifImagePlugin.GifImageFile")),
    (rb"P[1-6f]\s+[\d#]", open_ppm),
)
HEAD_BYTES = 48


def decoder_for(head: bytes) -> Decoder | None:
    return next((decoder for magic, decoder in _DECODERS if re.match(magic, head, re.S)), None)


def open_file(stream: IO[bytes], request: Request) -> Opened:
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    if not (decoder := decoder_for(head)):
        raise ImageError("not an image in a supported format" if head else "file is empty")
    return decoder(stream, request)
