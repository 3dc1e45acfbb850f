"""Large HEIC files by the quick way, held to what libheif makes of them."""

import io
import struct
import sys
from functools import cache

import numpy as np
import pillow_heif
import pytest
import skimage.data
from image_files import box, exif_block, swapped_profile
from PIL import Image

from vgg16.errors import ImageError
from vgg16.images.crops import crop
from vgg16.images.loading import load_picture

PHOTO = Image.fromarray(skimage.data.coffee()[60:316, 120:440])
SIDE = 22  # makes 320 × 256 a large picture, which may shrink to a quarter
LAYOUTS = pytest.mark.parametrize("tile_size", [0, 96], ids=["single", "overhanging tiles"])


@cache
def heic(mode="RGB", size=PHOTO.size, **options):
    image = PHOTO.crop((0, 0, *size))
    if mode == "RGB;16":  # which is saved in 10 bits
        file = pillow_heif.from_bytes(mode, size, (np.asarray(image, "<u2") * 257).tobytes())
    else:
        file = pillow_heif.from_pillow(Image.merge(mode, [*image.split(), image.getchannel("G")][: len(mode)]))
    data = io.BytesIO()
    file.save(data, quality=60, enc_params={"preset": "ultrafast"}, **options)
    return data.getvalue()


def codes(matrix=6, full_range=1, primaries=1, transfer=13):
    names = "matrix_coefficients", "full_range_flag", "color_primaries", "transfer_characteristics"
    return dict(zip(names, (matrix, full_range, primaries, transfer), strict=True))


def patched(data, after, new, skip=0):
    place = data.index(after) + len(after) + skip
    return data[:place] + new + data[place + len(new) :]


@pytest.fixture
def way_of(monkeypatch):
    """Which library decodes a file when it is shrunk, having checked the pixels against libheif's at full size."""
    calls, load = [], pillow_heif.HeifImageFile.load
    monkeypatch.setattr(pillow_heif.HeifImageFile, "load", lambda image: calls.append(1) or load(image))

    def way(data, side=SIDE):
        small = load_picture(data, side)
        library = "libheif" if calls else "FFmpeg"
        full = load_picture(data)
        assert calls and small.size == full.size
        assert np.abs(crop(small, "squash", side).astype(int) - crop(full, "squash", side)).mean() < 1
        calls.clear()
        return library

    return way


@LAYOUTS
@pytest.mark.parametrize("orientation", range(1, 9))
def test_turns_and_mirrors(way_of, tile_size, orientation):
    assert way_of(heic(tile_size=tile_size, exif=exif_block(orientation))) == "FFmpeg"


@pytest.mark.parametrize("mode", ["RGB", "RGB;16"])
@pytest.mark.parametrize("full_range", [0, 1])
@pytest.mark.parametrize("matrix", [1, 2, 6, 9])
def test_matrices_and_ranges_in_the_box_or_only_in_the_stream(way_of, mode, full_range, matrix):
    data = heic(mode, **codes(matrix, full_range))
    assert way_of(data) == way_of(data.replace(b"colr", b"free")) == "FFmpeg"


@LAYOUTS
@pytest.mark.parametrize(
    ("stream", "in_box"), [((1, 0), (1, 13, 6, 128)), ((6, 1), (1, 13, 1, 0)), ((1, 0), (2, 2, 2, 128))]
)
def test_a_box_that_disagrees_with_the_stream(way_of, tile_size, stream, in_box):
    data = patched(heic(tile_size=tile_size, **codes(*stream)), b"nclx", struct.pack(">3HB", *in_box))
    assert way_of(data) == "FFmpeg"


@pytest.mark.parametrize(
    "options",
    [
        {"chroma": 422},
        {"chroma": 444},
        {"icc_profile": swapped_profile(), "tile_size": 96},
        codes(primaries=12),
        {"size": (318, 254)},
        {"thumbnails": (64,)},
    ],
)
def test_other_ordinary_files(way_of, options):
    assert way_of(heic(**options)) == "FFmpeg"


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "RGBA"},
        {"mode": "L"},
        {"size": (319, 255)},  # stored larger, with a `clap` box that crops it
        {"size": (319, 255), "tile_size": 96},
        codes(matrix=0) | {"chroma": 444},
        codes(matrix=8),
        codes(matrix=9, primaries=9, transfer=18) | {"mode": "RGB;16"},
    ],
)
def test_unusual_files_are_left_to_libheif(way_of, options):
    assert way_of(heic(**options)) == "libheif"


def test_a_crop_off_the_centre(way_of):
    aperture = struct.pack(">8i", 240, 1, 200, 1, -32, 1, 20, 1)
    assert way_of(patched(heic(size=(319, 255)), b"clap", aperture)) == "libheif"


@pytest.mark.parametrize("is_listed_twice", [False, True])
def test_a_turn_in_a_second_table_of_properties(way_of, is_listed_twice):
    data = heic(exif=exif_block(3))
    start = data.index(b"ipma") - 4
    table = data[start + 8 : start + int.from_bytes(data[start : start + 4])]
    without_the_turn = table[:10] + bytes([table[10] - 1]) + table[11:-1]
    tables = box(b"ipma", without_the_turn if is_listed_twice else bytes(8)) + box(b"ipma", table)
    longer = bytearray(data.replace(box(b"ipma", table), tables))
    iloc = data.index(b"iloc")
    for place in data.index(b"meta") - 4, data.index(b"iprp") - 4, iloc + 16, iloc + 34:  # two lengths, two starts
        longer[place : place + 4] = (int.from_bytes(data[place : place + 4]) + len(longer) - len(data)).to_bytes(4)
    assert way_of(bytes(longer)) == "FFmpeg"


@pytest.mark.parametrize("is_missing", [True, False])
def test_libheif_does_it_all_if_pyav_is_missing_or_old(way_of, monkeypatch, is_missing):
    if is_missing:
        monkeypatch.setitem(sys.modules, "av", None)
    else:
        monkeypatch.setattr("av.__version__", "15.1.0")
    monkeypatch.delitem(sys.modules, "vgg16.images.formats.hevc", raising=False)
    assert way_of(heic()) == "libheif"


@LAYOUTS
@pytest.mark.parametrize("side", [None, SIDE])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: data[: len(data) // 2].ljust(len(data), b"\0"),
        lambda data: data[:3000] + bytes(1024) + data[4024:],
    ],
    ids=["half", "a byte short", "zeros to the end", "a hole"],
)
def test_an_interrupted_copy_is_an_error(tile_size, side, damage, capfd):
    with pytest.raises(ImageError, match="cut short"):
        load_picture(damage(heic(tile_size=tile_size)), side)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("size", [(312, 248), (640, 512)])
def test_a_header_that_gives_the_wrong_size_is_an_error(size):
    with pytest.raises(ImageError, match="damaged"):
        load_picture(patched(heic(), b"ispe", struct.pack(">II", *size), skip=4), 8)


def test_the_limit_on_pixels_comes_before_decoding():
    with pytest.raises(ImageError, match="260 megapixels"):
        load_picture(patched(heic(), b"ispe", struct.pack(">II", 16200, 16200), skip=4), SIDE)


def test_a_phone_photo(way_of, shared):
    assert way_of(shared / "formats/pillow-heif/arrow.heic", 256) == "FFmpeg"
