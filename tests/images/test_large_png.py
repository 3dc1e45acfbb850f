"""A large PNG takes a quicker way than a small one, and must end the same."""

import io
import struct
import zlib

import numpy as np
import pytest
from image_files import exif_block, png_chunk, swapped_profile
from PIL import Image

from vgg16.errors import ImageError
from vgg16.images.formats import png
from vgg16.images.loading import load_picture

SAMPLES = np.random.default_rng(0).integers(0, 256, (45, 70, 4), np.uint8)
XMP = b'XML:com.adobe.xmp\0\0\0\0\0<rdf:Description tiff:Orientation="6"/>'


def saved(mode="RGB", **options):
    data = io.BytesIO()
    Image.fromarray(SAMPLES).convert(mode).save(data, "PNG", **options)
    return data.getvalue()


def ending_with(kind, body):
    return saved()[:-12] + png_chunk(kind, body) + saved()[-12:]


def with_rows(deflated):
    pieces = (png_chunk(b"IDAT", deflated[start : start + 1000]) for start in range(0, len(deflated), 1000))
    return saved()[:33] + b"".join(pieces) + saved()[-12:]


ROWS = np.insert(SAMPLES[..., :3].reshape(45, -1), 0, 4, axis=1).tobytes()
INTERLACED = saved()[:8] + png_chunk(b"IHDR", struct.pack(">IIBBBBB", 70, 45, 8, 2, 0, 0, 1))
QUICK = {
    "plain": saved(),
    "alpha": saved("RGBA"),
    "profile": saved(icc_profile=swapped_profile()),
    "gamma": saved()[:33] + png_chunk(b"gAMA", struct.pack(">I", 100_000)) + saved()[33:],
    "orientation first": saved(exif=exif_block(6)),
    "orientation last": ending_with(b"eXIf", exif_block(8)[6:]),
    "a note last": ending_with(b"tEXt", b"date:create\0today"),
    "many chunks": with_rows(zlib.compress(ROWS)),
}
LEFT_TO_PILLOW = {
    "gray": saved("L"),
    "a clear colour": saved(transparency=tuple(SAMPLES[0, 0, :3].tolist())),
    "animated": saved(save_all=True, append_images=[Image.new("RGB", (70, 45))]),
    "interlaced": INTERLACED + with_rows(zlib.compress(bytes(10_000)))[33:],
    "XMP last": ending_with(b"iTXt", XMP),
    "no end": saved()[:-12],
    "cut short": saved()[:5000],
    "deflate cut short": with_rows(zlib.compress(ROWS)[:5000]),
    "too few rows": with_rows(zlib.compress(ROWS[:-211])),
    "a byte too many": with_rows(zlib.compress(ROWS + b"\0")),
    "too many rows": with_rows(zlib.compress(ROWS * 2)),
    "unknown filter": with_rows(zlib.compress(b"\7" + ROWS[1:])),
    "wrong checksum": with_rows(zlib.compress(ROWS)[:-4] + bytes(4)),
}


def outcome(data, short_side):
    try:
        picture = load_picture(data, short_side)
    except ImageError as error:
        return str(error)
    return picture.size, picture.box, picture.image.mode, picture.image.tobytes()


@pytest.mark.parametrize("short_side", [None, 5])
@pytest.mark.parametrize("name", [*QUICK, *LEFT_TO_PILLOW])
def test_the_picture_or_the_error_is_that_of_a_small_file(name, short_side, monkeypatch):
    data, made, unfiltered = (QUICK | LEFT_TO_PILLOW)[name], [], png.unfiltered
    expected = outcome(data, short_side)
    monkeypatch.setattr(png, "_KERNEL_PIXELS", range(10**6))
    monkeypatch.setattr(png, "unfiltered", lambda *arguments: made.append(unfiltered(*arguments)) or made[0])
    assert outcome(data, short_side) == expected
    assert any(made) == (name in QUICK)
