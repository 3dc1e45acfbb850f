"""Each file is made from the clean picture by the standards' own formulas and published matrices."""

import struct
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from helpers import encoded
from image_files import CLEAN, GRAY, assert_twin, box, light_of, pixels, png_with, swapped_profile
from PIL import Image

from vgg16.images.formats.boxes import boxes

pillow_heif.register_heif_opener()
TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # BT.2087
LIGHT = light_of(CLEAN)


def srgb_curve(light):
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def pq(light):
    power = (light * 203 / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(light):
    shown = light * 203 / 1000
    scene = shown * np.maximum(shown @ [0.2627, 0.6780, 0.0593], 1e-9)[..., None] ** (-0.2 / 1.2)
    high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)


def levels(signal, bits=8):
    return np.rint(signal.clip(0, 1) * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)


def heic(signal, primaries, transfer, **options):
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 6}
    return encoded(Image.fromarray(levels(signal)), "HEIF", quality=-1, chroma=444, **codes, **options)


def avif(signal, primaries, transfer):
    codes = {"primaries": primaries, "transfer": transfer, "matrix": 6}
    return imagecodecs.avif_encode(levels(signal, 10), 98, speed=10, bitspersample=10, pixelformat="yuv444", **codes)


def png(signal, primaries, transfer):
    return png_with(levels(signal, 16), cICP=bytes([primaries, transfer, 0, 1]))


SIGNALS = {
    (12, 13): srgb_curve(LIGHT @ TO_P3.T),
    (9, 13): srgb_curve(LIGHT @ TO_2020.T),
    (9, 16): pq(LIGHT @ TO_2020.T),
    (9, 18): hlg(LIGHT @ TO_2020.T),
}


@pytest.mark.parametrize("write", [heic, avif, png])
@pytest.mark.parametrize("codes", SIGNALS, ids=["Display P3", "Rec. 2020", "PQ", "HLG"])
def test_codes_are_applied(write, codes):
    assert_twin(write(SIGNALS[codes], *codes), CLEAN, 3 if codes == (9, 16) else 2)
    assert np.abs(pixels(write(SIGNALS[codes], 2, 2)) - CLEAN).mean() > 4


def test_a_large_avif_gives_the_same_picture(monkeypatch):
    data = avif(SIGNALS[12, 13], 12, 13)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 96 * 72)
    assert_twin(data, CLEAN, 2)


def test_hdr_highlights_keep_their_order_and_shadows_their_level():
    ramp = np.tile(np.array([0.05, 0.2, 1, 2, 5])[:, None], (4, 1, 3))
    found = pixels(png(pq(ramp), 9, 16))[0, :, 1]
    assert found[:2] == pytest.approx(255 * srgb_curve(ramp[0, :2, 1]), abs=1.5)
    assert 215 < found[2] < found[3] - 5 < found[4] - 10 and found[4] == 255


def test_a_profile_outranks_codes_unless_they_say_hdr_or_are_a_pngs():
    def both(signal, *codes):
        data = encoded(
            Image.fromarray(levels(signal)), "AVIF", quality=100, subsampling="4:4:4", icc_profile=swapped_profile()
        )
        start = data.index(b"colrnclx") + 8
        return data[:start] + struct.pack(">HH", *codes) + data[start + 4 :]

    sdr, hdr = both(np.asarray(CLEAN)[..., ::-1] / 255, 9, 13), both(SIGNALS[9, 16], 9, 16)
    assert_twin(sdr, CLEAN, 2)
    assert_twin(hdr, CLEAN, 5)  # 8 bits are few for PQ
    profile = b"name\0\0" + zlib.compress(swapped_profile())
    assert_twin(png_with(CLEAN, cICP=bytes([1, 13, 0, 1]), iCCP=profile), CLEAN)


def numbers(*values):
    return struct.pack(f">{len(values)}I", *(round(value * 100_000) for value in values))


@pytest.mark.parametrize(
    "chunks",
    [
        {"gAMA": numbers(0.45455)},
        {"gAMA": numbers(0.45), "cHRM": numbers(0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)},
        {"gAMA": numbers(1), "sRGB": b"\0"},
        {"gAMA": numbers(0), "cHRM": numbers(*[0] * 8)},
        {"cICP": bytes([1, 1, 0, 1])},
        {"cICP": b"\x09"},
    ],
)
def test_srgb_like_and_damaged_chunks_change_nothing(chunks):
    assert_twin(png_with(CLEAN, **chunks), CLEAN)


@pytest.mark.parametrize("twin", [GRAY, CLEAN], ids=["gray", "colour"])
@pytest.mark.parametrize(("gamma", "bits", "tolerance"), [(1, 16, 0), (1 / 1.8, 8, 0.4)])
def test_png_gamma(twin, gamma, bits, tolerance):
    assert_twin(png_with(levels(light_of(twin) ** gamma, bits), gAMA=numbers(gamma)), twin, tolerance)


def test_png_primaries_and_narrow_range():
    p3 = numbers(0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
    assert_twin(png_with(levels(SIGNALS[12, 13]), gAMA=numbers(0.45455), cHRM=p3), CLEAN, 0.5)
    narrow = levels((16 + np.asarray(CLEAN) * (219 / 255)) / 255)
    assert_twin(png_with(narrow, cICP=bytes([1, 13, 0, 0])), CLEAN, 0.5)


def test_boxes_of_every_length_form():
    long_form = struct.pack(">I4sQ", 1, b"long", 18) + b"cd"
    data = box(b"tiny", b"ab") + long_form + b"\0\0\0\0rest" + b"efg"
    assert list(boxes(data)) == [(b"tiny", b"ab"), (b"long", b"cd"), (b"rest", b"efg")]
    assert list(boxes(b"\0\0\0\4oops" + data)) == []
