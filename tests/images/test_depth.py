import imagecodecs
import numpy as np
import pytest
from image_files import CLEAN, GRAY, assert_twin, deep, exif_block, pixels, png_with, swapped_profile, tiff, turned
from PIL import Image, ImageCms

from vgg16.errors import ImageError
from vgg16.images.formats import tiff as tiff_format


def ppm(array, white=65535):
    header = b"P%d %d %d %d\n" % (5 if array.ndim == 2 else 6, array.shape[1], array.shape[0], white)
    return header + array.astype(">u2").tobytes()


def dimmed(image, share):
    return Image.fromarray(np.rint(np.asarray(image) * share).astype(np.uint8))


WRITERS = {
    "tiff": tiff,
    "big-endian tiff": lambda array: tiff(array, byteorder=">", compression="lzw", predictor=True),
    "bigtiff": lambda array: tiff(array, bigtiff=True, tile=(32, 32), compression="zlib"),
    "png": png_with,
    "ppm": ppm,
    "jp2": lambda array: imagecodecs.jpeg2k_encode(array, level=0),
}
DARK = dimmed(CLEAN, 0.2)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("twin", [GRAY, CLEAN], ids=["gray", "colour"])
@pytest.mark.parametrize("form", WRITERS)
def test_the_depth_is_found_from_the_samples(form, twin, bits):
    assert_twin(WRITERS[form](deep(twin, bits)), twin)


@pytest.mark.parametrize("form", WRITERS)
def test_a_stated_depth_keeps_a_dark_picture_dark(form):
    data = WRITERS[form](deep(DARK, 12))
    assert_twin(data, DARK, bit_depth=12)
    assert pixels(data).mean() > 3 * np.mean(DARK)
    with pytest.raises(ImageError, match="need 10 bits, but the stated bit depth is 9"):
        pixels(data, bit_depth=9)


def test_a_stated_depth_leaves_alone_the_files_that_fix_their_own():
    for data in (
        tiff(np.asarray(GRAY)),
        tiff(np.asarray(GRAY) / 255),
        ppm(deep(GRAY, 12), 4095),
        imagecodecs.jpeg2k_encode(deep(GRAY, 12), level=0, bitspersample=12),
    ):
        assert_twin(data, GRAY, bit_depth=10)
    assert_twin(deep(GRAY, 10), GRAY, bit_depth=10)


def noisy(array):
    return array + np.random.default_rng(0).integers(0, 50, array.shape, np.uint16)


@pytest.mark.parametrize(
    "make",
    [
        lambda: png_with(deep(DARK, 12), sBIT=b"\x0c" * 3),
        lambda: png_with(noisy(deep(DARK, 16)), sBIT=b"\x0c" * 3),
        lambda: png_with(noisy(deep(DARK, 16)), cICP=bytes([1, 13, 0, 1])),
        lambda: tiff(deep(DARK, 12), extratags=[(281, "H", 3, (4095,) * 3)]),
        lambda: tiff(deep(DARK, 12), description='<Pixels SignificantBits="12"/>', metadata=None),
        lambda: tiff(deep(DARK, 16)),
        lambda: tiff(deep(DARK, 12) << 4),
        lambda: tiff(
            noisy(deep(DARK, 16)), iccprofile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        ),
        lambda: imagecodecs.jpeg2k_encode(deep(DARK, 12), level=0, bitspersample=12),
    ],
)
def test_a_dark_photo_stays_dark_where_the_file_shows_its_depth(make):
    assert_twin(make(), DARK, 0.3)


@pytest.mark.parametrize("twin", [GRAY, CLEAN], ids=["gray", "colour"])
@pytest.mark.parametrize(("bits", "offset"), [(16, 32768), (12, 2048), (15, 0), (12, 0), (12, 3)])
def test_signed_samples(twin, bits, offset):
    assert_twin(tiff((deep(twin, bits).astype(int) - offset).astype(np.int16)), twin, 0.01)


@pytest.mark.parametrize("kind", ["i4", "u4", "f4"])
def test_12_bits_in_32(kind):
    assert_twin(tiff(deep(GRAY, 12).astype(kind)), GRAY)


@pytest.mark.parametrize("kind", ["f2", "f4", "f8"])
@pytest.mark.parametrize("predictor", [False, True])
@pytest.mark.parametrize("twin", [GRAY, CLEAN], ids=["gray", "colour"])
def test_lzw_floats(twin, predictor, kind):
    assert_twin(tiff((np.asarray(twin) / 255).astype(kind), compression="lzw", predictor=predictor), twin)


@pytest.mark.parametrize("alpha_bits", [12, 16])
@pytest.mark.parametrize("twin", [GRAY, CLEAN], ids=["gray", "colour"])
def test_alpha_does_not_set_the_depth(twin, alpha_bits):
    alpha = Image.fromarray(np.tile(np.repeat(np.uint8([0, 128, 255]), 32), (72, 1)))
    expected = Image.composite(twin, Image.new(twin.mode, twin.size, "white"), alpha)
    colours, alphas = np.atleast_3d(deep(twin, 12)), deep(alpha, alpha_bits)
    kind = {"photometric": "rgb" if twin is CLEAN else "minisblack"}
    assert_twin(png_with(np.dstack([colours, alphas])), expected)
    assert_twin(tiff(np.dstack([colours, alphas]), extrasamples=["unassalpha"], **kind), expected)
    assert_twin(tiff(np.dstack([colours, alphas]), extrasamples=["unspecified"], **kind), twin)
    premultiplied = np.rint(colours * (np.atleast_3d(alpha) / 255)).astype(np.uint16)
    assert_twin(tiff(np.dstack([premultiplied, alphas]), extrasamples=["assocalpha"], **kind), expected, 0.3)


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_an_8_bit_plane_of_infrared_is_left_out(compression):
    planes = np.moveaxis(np.dstack([CLEAN, GRAY]), -1, 0)
    layout = {"photometric": "rgb", "planarconfig": "separate", "extrasamples": ["unspecified"]}
    assert_twin(tiff(planes, compression=compression, **layout), CLEAN)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_colour_keeps_its_orientation_and_profile(orientation):
    stored, upright = deep(CLEAN, 16)[..., ::-1], turned(CLEAN, orientation)
    assert_twin(tiff(stored, iccprofile=swapped_profile(), extratags=[(274, "H", 1, orientation)]), upright, 0.1)
    assert_twin(png_with(deep(CLEAN, 12), eXIf=exif_block(orientation)[6:]), upright)


@pytest.mark.parametrize("write", [tiff, png_with])
def test_huge_16_bit_colour_is_read_only_if_it_fills_its_range(monkeypatch, write):
    monkeypatch.setattr(tiff_format, "MAX_DEEP_BYTES", 1000)
    monkeypatch.setattr("vgg16.images.limits.MAX_DEEP_BYTES", 1000)
    assert_twin(write(deep(CLEAN, 16)), CLEAN)
    with pytest.raises(ImageError, match="past the limit"):
        pixels(write(deep(CLEAN, 12)))
