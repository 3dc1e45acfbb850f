"""Unfinished JPEG, JPEG XL, JPEG 2000, large AVIF and camera RAW."""

import json
import os
import re
import struct
import subprocess
import sys
from contextlib import contextmanager
from functools import cache

import imagecodecs
import numpy as np
import pytest
from helpers import CAT, blobs, encoded
from image_files import (
    CLEAN,
    GRAY,
    assert_twin,
    box,
    deep,
    dng,
    exif_block,
    light_of,
    pixels,
    png_with,
    swapped_profile,
    tiff,
    turned,
)
from PIL import Image

from vgg16.errors import ImageError
from vgg16.images import limits
from vgg16.images.crops import crop
from vgg16.images.folders import find_images
from vgg16.images.loading import load_picture

VIDEO = b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(5000).replace(b"\xff\xd9", b"")
DARK = Image.fromarray(np.asarray(CLEAN) // 3)
JPEG_KINDS = [
    {},
    {"progressive": True},
    {"restart_marker_rows": 1},
    {"restart_marker_blocks": 3, "progressive": True},
]


def cat_jpeg(mode="RGB", **options):
    """Its comment holds markers, as an EXIF thumbnail does."""
    return encoded(Image.open(CAT).convert(mode), "JPEG", comment=b"\xff\xda\xff\xd9", **options)


TAILS = {
    "nothing": b"",
    "half a marker": b"\xff",
    "zeros": bytes(200_000),  # as a download leaves a file for which it had set room aside
    "video": VIDEO,
    "second picture": encoded(CLEAN, "JPEG"),
}


@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("options", JPEG_KINDS)
def test_a_whole_jpeg_needs_no_end_marker(options, mode, tail):
    data = cat_jpeg(mode, exif=exif_block(6), **options)
    assert load_picture(data[:-2] + tail, 32) == load_picture(data + tail, 32) == load_picture(data, 32)


@pytest.mark.parametrize("tail", ["nothing", "zeros", "video"])
@pytest.mark.parametrize("options", JPEG_KINDS)
def test_a_jpeg_that_lacks_rows_or_scans_is_an_error(options, tail):
    data = cat_jpeg(**options)
    last_scan = data.rindex(b"\xff\xda")
    last_restart = [found.start() for found in re.finditer(rb"\xff[\xd0-\xd7]", data)][-1:]
    for end in len(data) // 2, len(data) - 1500, len(data) - 40, last_scan, *last_restart:
        with pytest.raises(ImageError, match="cut short"):
            load_picture(data[:end] + TAILS[tail], 32)


def test_no_video_hides_a_cut_between_restart_markers():
    data, rng = cat_jpeg(restart_marker_rows=1), np.random.default_rng(0)
    for end in rng.integers(len(data) // 4, len(data) - 40, 60):
        with pytest.raises(ImageError, match="cut short"):
            load_picture(data[:end] + VIDEO[:12] + rng.bytes(50_000), 32)


def jxl(array, **options):
    return imagecodecs.jpegxl_encode(np.asarray(array), effort=1, **options)


def jp2(image, **options):
    return encoded(image, "JPEG2000", **options)


@pytest.mark.parametrize(
    ("make", "twin", "tolerance"),
    [
        (lambda: jxl(CLEAN, lossless=True), CLEAN, 0),
        (lambda: jxl(CLEAN, distance=0.5, usecontainer=True), CLEAN, 2),
        (lambda: jxl(GRAY, lossless=True), GRAY, 0),
        (lambda: jxl(light_of(CLEAN).astype("f4"), lossless=True), CLEAN, 0),  # it marks floats as linear
        (lambda: jxl(np.rint(light_of(CLEAN) * 4095).astype("u2"), transfer="linear", bitspersample=12), CLEAN, 0.1),
        (lambda: jxl(np.rint(light_of(DARK) * 65535).astype("u2"), transfer="linear"), DARK, 0),
        (lambda: jxl(np.stack([CLEAN, blobs(1)]), lossless=True), CLEAN, 0),
        (lambda: jp2(CLEAN), CLEAN, 0),
        (lambda: jp2(CLEAN, no_jp2=True, irreversible=True), CLEAN, 1),
        (lambda: jp2(GRAY), GRAY, 0),
        (lambda: imagecodecs.jpeg2k_encode(deep(GRAY, 12), level=0, bitspersample=12), GRAY, 0),
        (lambda: imagecodecs.jpeg2k_encode(deep(CLEAN, 12), level=0, bitspersample=12), CLEAN, 0),
        (lambda: jp2(CLEAN.convert("CMYK")), CLEAN, 0),
    ],
)
def test_jpeg_xl_and_2000_are_known_by_content(make, twin, tolerance, tmp_path):
    (tmp_path / "photo.dat").write_bytes(make())
    [path] = find_images(tmp_path).paths
    assert_twin(path, twin, tolerance)


@pytest.mark.parametrize("write", [lambda image: jxl(image, lossless=True), jp2], ids=["jxl", "jp2"])
@pytest.mark.parametrize("twin", [GRAY, CLEAN], ids=["gray", "colour"])
def test_their_transparency_goes_over_white(write, twin):
    image, alpha = twin.copy(), blobs(2).convert("L")
    image.putalpha(alpha)
    assert_twin(write(image), Image.composite(twin, Image.new(twin.mode, twin.size, "white"), alpha))


@pytest.mark.parametrize(("twin", "space"), [(GRAY, "gray"), (CLEAN, "rgb")])
@pytest.mark.parametrize("others", [1, 2])
@pytest.mark.parametrize("has_alpha", [False, True])
def test_a_jpeg_xls_further_channels_are_neither_colour_nor_alpha(twin, space, others, has_alpha):
    alpha = blobs(2).convert("L") if has_alpha else Image.new("L", twin.size, 255)
    channels = np.dstack([twin, *[alpha] * has_alpha, *[blobs(3).convert("L")] * others])
    data = jxl(channels, photometric=space, extrasample="unassalpha" if has_alpha else "unspecified")
    assert_twin(data, Image.composite(twin, Image.new(twin.mode, twin.size, "white"), alpha))


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("options", [{"lossless": True}, {"distance": 0.3}], ids=["lossless", "lossy"])
def test_the_profile_of_a_jpeg_xl_is_applied_once(bits, options):
    stored = np.asarray(CLEAN)[..., ::-1]
    assert_twin(jxl(stored if bits == 8 else deep(stored, 16), iccprofile=swapped_profile(), **options), CLEAN, 2)


def test_the_profile_of_a_jpeg_xl_needs_no_original_jpeg():
    stored = Image.fromarray(np.asarray(CLEAN)[..., ::-1])
    data = imagecodecs.jpegxl_encode_jpeg(encoded(stored, "JPEG", quality=95, icc_profile=swapped_profile()))
    assert b"jbrd" in data  # without this box, it holds samples and a profile as any lossless file does
    assert_twin(data.replace(b"jbrd", b"free"), CLEAN, 3)


def jp2_with_profile(data, profile):
    start = data.index(b"jp2h") - 4
    end = start + int.from_bytes(data[start : start + 4])
    size_box = data[start + 8 : start + 30]
    return data[:start] + box(b"jp2h", size_box + box(b"colr", b"\2\0\0" + profile)) + data[end:]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_and_profiles(orientation, monkeypatch):
    upright, exif = turned(CLEAN, orientation), exif_block(orientation)
    stored = Image.fromarray(np.asarray(CLEAN)[..., ::-1])
    for jpeg in (
        encoded(CLEAN, "JPEG", quality=95, exif=exif),
        encoded(stored, "JPEG", quality=95, exif=exif, icc_profile=swapped_profile()),
    ):
        assert_twin(imagecodecs.jpegxl_encode_jpeg(jpeg), upright, 3)
    for data in jp2(stored), imagecodecs.jpeg2k_encode(deep(stored, 16), level=0):
        tagged = jp2_with_profile(data, swapped_profile()) + box(b"uuid", b"JpgTiffExif->JP2" + exif[6:])
        assert_twin(tagged, upright, 0.5)
    avif = encoded(stored, "AVIF", quality=95, exif=exif, icc_profile=swapped_profile(), speed=10)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 96 * 72)  # which makes it too large for Pillow
    assert_twin(avif, upright, 3)


@pytest.mark.parametrize("size", [(800, 600), (801, 603), (805, 606)])
@pytest.mark.parametrize("options", [{}, {"num_resolutions": 2}, {"tile_size": (256, 256)}])
def test_jpeg_2000_shrinks_as_it_decodes(size, options):
    image = blobs(0, size)
    small = load_picture(jp2(image, **options), 26)
    assert small.size == size and small.image.width < 150
    assert np.abs(crop(small, "squash", 32) - np.asarray(image.resize((32, 32), 2), int)).mean() < 2.5


def test_deep_gray_jpeg_2000_shrinks_too():
    image = blobs(0, (800, 600)).convert("L")
    small = load_picture(imagecodecs.jpeg2k_encode(deep(image, 12), level=0, bitspersample=12), 26)
    assert np.abs(crop(small, "squash", 32)[..., 0] - np.asarray(image.resize((32, 32), 2), int)).mean() < 2.5


SCENE, PREVIEW = blobs(0, (192, 144)), blobs(1, (192, 144))  # they differ, to show which was read


def assert_shows(data, image, short_side=64):
    picture = load_picture(data, short_side)
    assert (picture.size[0] > picture.size[1]) == (image.width > image.height)
    assert np.abs(crop(picture, "squash", 32) - np.asarray(image.resize((32, 32), 2), int)).mean() < 4


@pytest.mark.parametrize("orientation", range(1, 9))
def test_raw_is_upright_from_the_preview_or_the_sensor(orientation):
    assert_shows(dng(SCENE, PREVIEW, orientation), turned(PREVIEW, orientation))
    for short_side in None, 64:
        assert_shows(dng(SCENE, None, orientation), turned(SCENE, orientation), short_side)


def test_which_raw_previews_are_used(tmp_path):
    sideways = turned(PREVIEW, 6)
    assert_shows(dng(SCENE, sideways, 6), sideways)
    assert_shows(dng(SCENE, sideways, 1), SCENE)
    assert_shows(dng(SCENE, PREVIEW.resize((96, 72))), SCENE)
    large = dng(SCENE.resize((1024, 768)), PREVIEW.resize((640, 480)))
    assert_shows(large, PREVIEW, 256)
    assert_shows(large, SCENE, 512)
    for name in "plain.tif", "café":
        (tmp_path / name).write_bytes(large)
        assert_shows(tmp_path / name, PREVIEW, 256)


def test_a_makers_own_tiff_is_not_read_from_its_thumbnail():
    assert load_picture(dng(SCENE, is_dng=False)).size == SCENE.size


@pytest.mark.parametrize(
    "head",
    [b"II*\0\x10\0\0\0CR\2\0", b"\0\0\0\x18ftypcrx ", b"FUJIFILMCCD-RAW ", b"IIRO\x08\0\0\0", b"IIU\0\x18\0\0\0"],
)
def test_other_raw_files_reach_libraw(head):
    with pytest.raises(ImageError, match="RAW file"):
        load_picture(head + bytes(200))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_can_develop_raw_after_its_parent_has(tmp_path):
    (tmp_path / "photo.dng").write_bytes(dng(SCENE))
    script = """if True:
        import os, signal, sys
        from vgg16.images.loading import load_picture
        load_picture(sys.argv[1])
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        signal.alarm(10)
        load_picture(sys.argv[1])
    """
    environment = os.environ | {"OMP_NUM_THREADS": "4"}
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "photo.dng"], env=environment).returncode == 0


def test_ordinary_files_import_no_further_decoder(tmp_path):
    CLEAN.save(tmp_path / "a.png")
    CLEAN.save(tmp_path / "a.tif")
    script = """if True:
        import sys
        from vgg16.images.loading import load_picture
        [load_picture(path) for path in sys.argv[1:]]
        assert not {"imagecodecs", "rawpy", "tifffile", "pillow_heif"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script, CAT, *tmp_path.iterdir()], check=True)


FILES = {
    "unfinished jpeg": lambda: encoded(CLEAN, "JPEG", progressive=True)[:-2],
    "deep jpeg": lambda: bytes(imagecodecs.jpeg_encode(deep(CLEAN, 12), bitspersample=12)),
    "webp tiff": lambda: tiff(np.asarray(CLEAN), compression="webp"),
    "jpeg 2000 tiff": lambda: tiff(np.asarray(CLEAN), compression="jpeg2000"),
    "deep png": lambda: png_with(deep(CLEAN, 12), sBIT=b"\x0c" * 3, cICP=bytes([9, 16, 0, 1])),
    "deep tiff": lambda: tiff(deep(CLEAN, 12), compression="zlib"),
    "float tiff": lambda: tiff(np.asarray(CLEAN, "f4") / 255, compression="lzw"),
    "deep ppm": lambda: b"P6 96 72 65535\n" + deep(CLEAN, 12).astype(">u2").tobytes(),
    "jxl": lambda: jxl(CLEAN, distance=1),
    "deep jxl": lambda: jxl(deep(CLEAN, 12), lossless=True, usecontainer=True),
    "jxl of a jpeg": lambda: imagecodecs.jpegxl_encode_jpeg(encoded(CLEAN, "JPEG", icc_profile=swapped_profile())),
    "jp2": lambda: jp2(CLEAN),
    "deep j2k": lambda: imagecodecs.jpeg2k_encode(deep(CLEAN, 12), level=0, codecformat="j2k"),
    "large avif": lambda: encoded(CLEAN, "AVIF", speed=10),
    "raw sensor": lambda: dng(CLEAN),
    "raw preview": lambda: dng(CLEAN, CLEAN),
}


@cache
def file_of_kind(kind):
    return FILES[kind]()


@pytest.fixture(params=FILES)
def data(request, monkeypatch):
    if request.param == "large avif":
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 96 * 72)
    return file_of_kind(request.param)


def test_the_pixel_limit_is_checked_before_decoding(data, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS", 96 * 72 - 1)
    monkeypatch.setattr(limits.pixel_budget, "reserve", None)
    with pytest.raises(ImageError, match="96 × 72 pixels is outside the limit"):
        load_picture(data)


def test_decoding_takes_one_share_of_the_budget(data, monkeypatch):
    shares = []

    @contextmanager
    def reserve(share):
        shares.append(share)
        yield

    monkeypatch.setattr(limits.pixel_budget, "reserve", reserve)
    assert pixels(data).shape == (72, 96, 3)
    assert len(shares) == 1 and shares[0] >= 96 * 72


@pytest.mark.parametrize("kind", [kind for kind in FILES if kind.startswith(("deep", "float"))])
def test_the_limit_on_deep_samples(kind, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DEEP_BYTES", 96 * 72 * 6 - 1)
    with pytest.raises(ImageError, match="deep samples are past the limit"):
        load_picture(file_of_kind(kind))


def test_a_jp2_file_cannot_hide_its_size_behind_a_small_header():
    data = bytearray(jp2(CLEAN))
    struct.pack_into(">II", data, data.index(b"\xff\x4f\xff\x51") + 8, 50_000, 50_000)
    with pytest.raises(ImageError, match="headers disagree"):
        load_picture(bytes(data))


@pytest.mark.parametrize("kept", [0.1, 0.6, 0.9])
@pytest.mark.filterwarnings("ignore")
def test_a_cut_short_file_says_so(data, kept):
    with pytest.raises(ImageError, match="cut short"):
        load_picture(data[: int(len(data) * kept)])


@pytest.mark.filterwarnings("ignore")
def test_damage_gives_a_picture_or_an_image_error(data, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS", 10**6)  # a damaged size would otherwise take long to decode
    rng = np.random.default_rng(0)
    for reach in [min(300, len(data)), len(data)] * 30:
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(0, reach, 3)] = rng.integers(0, 256, 3)
        try:
            assert load_picture(damaged.tobytes(), 32).image.mode == "RGB"
        except ImageError as error:
            assert "\n" not in str(error)


def test_the_reported_photos_match_their_twins(shared):
    folder = shared / "cases" / "photos"
    for name, twin in json.loads((folder / "twins.json").read_text()).items():
        found, expected = (crop(load_picture(folder / file, 256), "center", 224).astype(int) for file in (name, twin))
        assert np.abs(found - expected).mean() <= (6 if "hdr" in name else 4 if name.endswith(".dng") else 1), name
    with pytest.raises(ImageError, match="cut short"):
        load_picture(folder / "really_cut_short.jpg")
    assert find_images(folder).others == {".json": 1}
