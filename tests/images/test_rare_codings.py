"""JPEG and TIFF files that Pillow can't decode."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from image_files import CLEAN, GRAY, assert_twin, deep, exif_block, pixels, swapped_profile, tiff, turned

from vgg16.errors import ImageError


def jpeg(samples, bits=12, **options):
    return bytes(imagecodecs.jpeg_encode(np.ascontiguousarray(samples), bitspersample=bits, **options))


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


@pytest.mark.parametrize("twin", [GRAY, CLEAN, GRAY.point(lambda level: level // 8)], ids=["gray", "colour", "dark"])
def test_a_12_bit_jpeg(twin):
    assert_twin(jpeg(deep(twin, 12), level=100, subsampling="444"), twin, 0.1)
    assert_twin(jpeg(deep(twin, 12), lossless=True), twin)


def test_a_16_bit_jpeg():
    assert_twin(jpeg(deep(GRAY, 16), 16, lossless=True), GRAY)


def test_a_12_bit_jpeg_keeps_its_orientation_and_profile():
    data = jpeg(deep(CLEAN, 12)[..., ::-1], level=100, subsampling="444")
    notes = segment(0xE1, exif_block(6)) + segment(0xE2, b"ICC_PROFILE\0\1\1" + swapped_profile())
    assert_twin(data[:2] + notes + data[2:], turned(CLEAN, 6), 0.5)


def test_a_cut_12_bit_jpeg_is_an_error():
    with pytest.raises(ImageError, match=r"^file is cut short"):
        pixels(jpeg(deep(CLEAN, 12))[:-200])


@pytest.mark.parametrize("layout", [{}, {"rowsperstrip": 32}, {"tile": (64, 64)}], ids=["whole", "strips", "tiles"])
@pytest.mark.parametrize(("compression", "twin"), [("webp", CLEAN), ("jpeg2000", CLEAN), ("jpeg2000", GRAY)])
def test_a_tiff_of_webp_or_jpeg_2000(compression, twin, layout):
    lossless = {"lossless": True} if compression == "webp" else {"reversible": True}
    assert_twin(tiff(np.asarray(twin), compression=compression, compressionargs=lossless, **layout), twin)


@pytest.mark.parametrize(
    ("compression", "encode"), [("webp", imagecodecs.webp_encode), ("jpeg2000", imagecodecs.jpeg2k_encode)]
)
def test_a_strip_cant_be_larger_than_its_picture(compression, encode):
    strips = iter([bytes(encode(np.asarray(CLEAN)))])
    data = io.BytesIO()
    tifffile.imwrite(data, strips, shape=(8, 8, 3), dtype="u1", photometric="rgb", compression=compression)
    with pytest.raises(ImageError, match="larger than its header says"):
        pixels(data.getvalue())


def test_any_other_compression_is_named():
    with pytest.raises(ImageError, match=r"^TIFF compression JPEGXL is not supported"):
        pixels(tiff(np.asarray(CLEAN), compression="jpegxl"))
