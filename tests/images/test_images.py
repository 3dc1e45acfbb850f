import threading
import zlib

import numpy as np
import pillow_heif
import pytest
import skimage.transform
import tifffile
from helpers import CAT, blobs, encoded, memory_cap, rows, run
from hypothesis import given
from hypothesis import strategies as st
from image_files import CLEAN, GRAY, assert_twin, pixels, png, swapped_profile, tiff
from PIL import Image, ImageOps

from vgg16.errors import ImageError
from vgg16.images.crops import CROPS, crop
from vgg16.images.folders import find_images
from vgg16.images.limits import PixelBudget
from vgg16.images.loading import load_picture

pillow_heif.register_heif_opener()
LOSSY = {"JPEG": {"quality": 95}, "WEBP": {"quality": 95}, "AVIF": {"quality": 95}, "HEIF": {"quality": 95}}


@pytest.mark.parametrize("form", [*LOSSY, "PNG", "TIFF", "BMP", "PPM", "GIF"])
def test_formats_are_known_by_content(form, tmp_path):
    (tmp_path / "photo.TXT").write_bytes(encoded(CLEAN, form, **LOSSY.get(form, {})))
    [path] = find_images(tmp_path).paths
    assert_twin(path, CLEAN, 7 if form == "GIF" else 3 if form in LOSSY else 0)


@pytest.mark.parametrize(
    ("make", "twin", "tolerance"),
    [
        (lambda: encoded(CLEAN, "JPEG", progressive=True, quality=95), CLEAN, 3),
        (lambda: encoded(CLEAN.convert("CMYK"), "JPEG", quality=95), CLEAN, 3),
        (lambda: encoded(CLEAN.convert("LAB"), "TIFF"), CLEAN, 2),
        (lambda: encoded(GRAY.convert("1"), "PNG"), GRAY.convert("1"), 0),
        (lambda: encoded(CLEAN.quantize(), "PNG"), CLEAN.quantize(), 0),
        *(
            (lambda form=form: encoded(Image.fromarray(np.asarray(GRAY, np.uint16) * 257), form), GRAY, 0)
            for form in ("PNG", "TIFF", "PPM")
        ),
        (lambda: tiff(np.asarray(GRAY, np.uint16) * 257, byteorder=">"), GRAY, 0),
        (lambda: tiff(65535 - np.asarray(GRAY, np.uint16) * 257, photometric="miniswhite"), GRAY, 0),
        (lambda: tiff(np.asarray(CLEAN, np.uint16) * 257), CLEAN, 0),
        (lambda: tiff(np.asarray(GRAY, np.float32) / 255), GRAY, 0),
        (lambda: tiff(np.asarray(GRAY, np.float32)), GRAY, 0),
        (lambda: tiff(np.asarray(GRAY) / 255), GRAY, 0),
        (lambda: tiff(np.asarray(CLEAN, np.float32) / 255, photometric="rgb"), CLEAN, 0),
        (
            lambda: tiff(np.moveaxis(np.asarray(CLEAN) / 255, 2, 0), photometric="rgb", planarconfig="separate"),
            CLEAN,
            0,
        ),
        (lambda: np.asarray(CLEAN) / 255, CLEAN, 0),
        (lambda: np.asarray(GRAY)[..., None], GRAY, 0),
        (lambda: np.asarray(CLEAN)[None], CLEAN, 0),
        (lambda: np.asarray(GRAY)[None, ..., None] / 255, GRAY, 0),
    ],
)
def test_pixel_kinds(make, twin, tolerance):
    assert_twin(make(), twin, tolerance)


@pytest.mark.parametrize("form", ["PNG", "WEBP", "TIFF"])
def test_transparency_goes_over_white(form):
    alpha = np.tile(np.repeat([0, 128, 255], 32), (72, 1))[..., None]
    expected = Image.fromarray(np.rint(np.asarray(CLEAN) * (alpha / 255) + 255 - alpha).astype(np.uint8))
    image = Image.fromarray(np.dstack([CLEAN, alpha]).astype(np.uint8))
    assert_twin(encoded(image, form, lossless=True, exact=True), expected, 0.2)


def test_hidden_colour_does_not_bleed_when_a_large_picture_shrinks():
    clear = np.indices((400, 400)).sum(axis=0) % 3 == 0
    twins = [
        np.where(clear[..., None], [*hidden, 0], [9, 99, 199, 255]).astype(np.uint8)
        for hidden in ((255, 0, 0), (0, 255, 0))
    ]
    first, second = (load_picture(twin, 32) for twin in twins)
    assert first.image.size == (100, 100)
    assert first.image == second.image


@pytest.mark.parametrize(
    "data",
    [
        png(2, 1, 8, 0, [b"\x40\x00"], b"\0\x40"),
        png(2, 1, 4, 0, [b"\x50"], b"\0\x05"),
        png(2, 1, 2, 0, [b"\x40"], b"\0\x01"),
        png(2, 1, 16, 0, [b"\x12\x34\0\0"], b"\x12\x34"),
        png(2, 1, 8, 2, [b"\1\2\3\0\0\0"], b"\0\1\0\2\0\3"),
        png(2, 1, 16, 2, [b"\x10\0\x20\0\x30\0" + b"\0" * 6], b"\x10\0\x20\0\x30\0"),
    ],
)
def test_a_png_colour_key_is_transparent_at_every_depth(data):
    assert pixels(data).tolist() == [[[255] * 3, [0] * 3]]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(form, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    tagged = CLEAN.copy()
    tagged.info["exif"] = exif.tobytes()
    data = encoded(CLEAN, form, exif=exif.tobytes(), **LOSSY.get(form, {}))
    assert_twin(data, ImageOps.exif_transpose(tagged), 3)
    assert load_picture(data).size == ((96, 72) if orientation < 5 else (72, 96))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("form", ["JPEG", "PNG"])
def test_shrinking_while_decoding_keeps_the_geometry(form, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(Image.open(CAT).resize((905, 601)), form, exif=exif, quality=95)
    small, full = load_picture(data, 26), load_picture(data)
    assert small.image.width < full.image.width / 4
    assert np.abs(crop(small, "squash", 32).astype(int) - crop(full, "squash", 32)).mean() < 0.9


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_a_profile_is_applied_whatever_it_is_called(form):
    stored = Image.fromarray(np.asarray(CLEAN)[..., ::-1])
    assert_twin(encoded(stored, form, icc_profile=swapped_profile(), **LOSSY.get(form, {})), CLEAN, 3)


@pytest.mark.parametrize(
    "damage",
    [
        {"icc_profile": b"junk" * 50},
        {"icc_profile": swapped_profile()[:200]},
        {"exif": b"Exif\0\0II*\0\xff\xff\xff\x7f"},
        {"exif": b"Exif\0\0junk"},
    ],
)
@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
@pytest.mark.filterwarnings("ignore")
def test_damaged_metadata_does_not_lose_the_photo(form, damage):
    assert_twin(encoded(CLEAN, form, quality=95, **damage), CLEAN, 3)


@pytest.mark.parametrize("form", ["GIF", "PNG", "WEBP", "TIFF", "MPO", "AVIF"])
def test_the_first_frame_is_used(form):
    assert_twin(encoded(CLEAN, form, save_all=True, append_images=[blobs(1)], quality=95), CLEAN, 7)


@pytest.mark.parametrize("size", [(1, 1), (60_000, 1), (1, 60_000)])
@pytest.mark.parametrize("recipe", CROPS)
def test_extreme_shapes(size, recipe):
    result = crop(load_picture(encoded(Image.new("RGB", size, (9, 99, 199)), "PNG"), 256), recipe, 224)
    assert result.shape == (224, 224, 3)
    assert result[111, 111] == pytest.approx([9, 99, 199], abs=0.01)


@pytest.mark.parametrize("side", [1, 2, 3, 31, 63, 64, 65, 80, 81, 127, 128, 333, 1000])
def test_the_square_recipe_is_scikit_images_resize(side):
    noise = np.random.default_rng(side).integers(0, 256, (side, side, 3), np.uint8)
    expected = skimage.transform.resize(noise / 255, (64, 64)) * 255
    np.testing.assert_allclose(crop(load_picture(noise), "square", 64), expected, atol=1e-3)


def test_recipes_follow_their_definitions():
    image = Image.open(CAT)  # 451 × 300
    picture = load_picture(CAT, 256)
    assert (crop(picture, "center", 224) == np.asarray(image.resize((384, 256), 2))[16:240, 80:304]).all()
    square = skimage.transform.resize(np.asarray(image)[:, 75:375] / 255, (224, 224)) * 255
    np.testing.assert_allclose(crop(picture, "square", 224), square, atol=0.01)
    assert (crop(picture, "squash", 224) == np.asarray(image.resize((224, 224), 2))).all()
    padded = crop(picture, "pad", 224, (1, 2, 3))
    assert (padded[37:186] == np.asarray(image.resize((224, 149), 2))).all()
    assert (padded[:37] == [1, 2, 3]).all() and (padded[186:] == [1, 2, 3]).all()


@pytest.mark.parametrize("form", [*LOSSY, "PNG", "TIFF", "BMP", "PPM", "GIF"])
@pytest.mark.parametrize("kept", [0.1, 0.6, 0.9])
def test_a_cut_short_file_says_so(form, kept):
    data = encoded(Image.open(CAT), form)
    with pytest.raises(ImageError, match="cut short"):
        load_picture(data[: int(len(data) * kept)])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (b"<html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (png(20_000, 20_000, 8, 2, []), "260 megapixels"),
        (tiff(np.float32([[-900, 4]])), "-900 to 4"),
        (tiff(np.float32([[-1, 1]])), "-1 to 1"),
        (tiff(np.float32([[0, 8]])), "0 to 8"),
        (np.full((4, 4, 3), 255.0), "0-1"),
        (np.full((4, 4, 3), np.nan), "0-1"),
        (np.zeros((4, 4, 3), int), "uint8"),
        (np.zeros((3, 9, 9), np.uint8), "channels last"),
        (np.zeros((2, 9, 9, 3), np.uint8), "classify_many"),
        (np.zeros((9, 9), np.uint16), "bit_depth"),
        (7, "not int"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_input_names_the_cause(source, cause):
    with pytest.raises(ImageError, match=cause):
        load_picture(source)


@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP"]),
    st.lists(st.tuples(st.integers(0, 199), st.integers(0, 255)), max_size=4),
)
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_a_picture_or_an_image_error(form, changes):
    data = bytearray(encoded(CLEAN, form))
    for place, value in changes:
        data[place] = value
    try:
        assert load_picture(bytes(data), 32).image.mode == "RGB"
    except ImageError as error:
        assert "\n" not in str(error)


def test_huge_pictures_take_turns():
    budget, entered = PixelBudget(), threading.Event()

    def second():
        with budget.reserve(60_000_000):
            entered.set()

    with budget.reserve(200_000_000):
        threading.Thread(target=second).start()
        assert not entered.wait(0.05)
    assert entered.wait(30)


def test_every_public_sample_decodes_and_twins_agree(shared):
    folder = shared / "formats"
    crops = {
        path.removeprefix(f"{folder}/"): crop(load_picture(path, 256), "squash", 64)
        for path in find_images(folder).paths
    }
    assert len(crops) == sum(path.is_file() and "LICENSE" not in path.name for path in folder.rglob("*"))
    twins = {
        "exif-orientation/Portrait_1.jpg": [f"exif-orientation/Portrait_{n}.jpg" for n in range(2, 9)],
        "pillow/hopper.png": [name for name in crops if name.startswith("pillow/hopper")],
        "pillow/pil_sample_rgb.jpg": ["pillow/pil_sample_cmyk.jpg"],
        "pillow/tiff_16bit_RGB_target.png": ["pillow/tiff_16bit_RGB.tiff"],
        "pillow/16bit.cropped.tif": ["pillow/16bit.MM.cropped.tif"],
        "avif/kimono.avif": ["avif/kimono.rotate90.avif"],
        "pillow-heif/L_8__128x128.png": ["pillow-heif/L_8__128x128.heif"],
        "pillow-heif/RGB_8__128x128.png": ["pillow-heif/RGB_8__128x128.heif"],
        "pillow-heif/RGB_16__128x128.png": ["pillow-heif/RGB_10__128x128.heif"],
        "pillow-heif/RGBA_8__128x128.png": ["pillow-heif/RGBA_8__128x128.heif"],
        "pngsuite/tbbn3p08.png": ["pngsuite/tbrn2c08.png", "pngsuite/tbgn2c16.png", "pngsuite/tbbn2c16.png"],
    }
    gaps = {
        name: np.abs(crops[name].astype(int) - crops[twin]).mean() for twin, names in twins.items() for name in names
    }
    assert {name: gap for name, gap in gaps.items() if gap > 5} == {}


def blank_tiff(path, shape, dtype):
    """Written a tile at a time, since the whole picture would take gigabytes."""
    tile = zlib.compress(np.zeros((2000, 2000, *shape[2:]), dtype).tobytes(), 1)
    tiles = (tile for _ in range(shape[0] // 2000 * (shape[1] // 2000)))
    photometric = "rgb" if shape[2:] else "minisblack"
    tifffile.imwrite(
        path, tiles, shape=shape, dtype=dtype, tile=(2000, 2000), compression="zlib", photometric=photometric
    )


@pytest.mark.parametrize(
    ("shape", "dtype", "cause"),
    [
        ((16_000, 16_000), "f4", "past the limit of 520 MB"),
        ((8_000, 8_000, 3), "f4", "past the limit of 520 MB"),
        ((16_000, 16_000, 3), "u1", "not enough memory"),
    ],
)
def test_a_huge_picture_under_a_memory_cap(workdir, shape, dtype, cause):
    blank_tiff("huge.tif", shape, dtype)
    done = run("classify", "huge.tif", CAT, "--format", "jsonl", "--threads", 1, **memory_cap(1))
    huge, cat = rows(done.out)
    assert cause in huge["error"] and cat["error"] is None
