"""Recognising a file by its first bytes, and opening it with that one decoder."""

import re
from typing import IO

from vgg16.errors import ImageError
from vgg16.images.opened import Opened, Request
from vgg16.threads import import_late

# The only decoders that ever see a file, by its first bytes. The first match wins.
# Each is a function in `formats`, and is imported only for a file of its kind.
_DECODERS = (
    (rb"\xff\xd8\xff", "jpeg.open_jpeg"),
    (rb"\x89PNG\r\n\x1a\n", "png.open_png"),
    (rb"RIFF....WEBP", "pillow.open_webp"),
    (rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])", "heif.open_avif"),
    (rb"....ftyp(he[iv][cxms]|m[is]f1)", "heif.open_heic"),
    (rb"II\*\0....CR\x02|....ftypcrx |II....HEAPCCDR", "raw.open_raw"),  # CR2, CR3 and CRW
    (rb"FUJIFILMCCD-RAW|IIR[OS]\x08\0|MMOR\0\0|IIU\0.\0\0\0", "raw.open_raw"),  # RAF, ORF and RW2
    (rb"II[*+]\0|MM\0[*+]", "tiff.open_tiff"),  # and DNG, NEF, ARW and the other RAW files that begin alike
    (rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n", "jpeg_xl.open_jpeg_xl"),
    (rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  \r\n\x87\n", "jpeg_2000.open_jpeg_2000"),
    (rb"BM.{12}[\x0c-\x7c]\0\0\0", "pillow.open_bmp"),
    (rb"GIF8[79]a", "pillow.open_gif"),
    (rb"P[1-6f]\s+[\d#]", "ppm.open_ppm"),
)
HEAD_BYTES = 48


def decoder_for(head: bytes) -> str | None:
    return next((decoder for magic, decoder in _DECODERS if re.match(magic, head, re.S)), None)


def open_file(stream: IO[bytes], request: Request) -> Opened:
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    if not (decoder := decoder_for(head)):
        raise ImageError("not an image in a supported format" if head else "file is empty")
    module, function = decoder.split(".")
    return getattr(import_late(f"vgg16.images.formats.{module}"), function)(stream, request)
