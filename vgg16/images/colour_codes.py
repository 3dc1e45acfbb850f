"""Colour that a file gives as primaries and a curve, HDR included, to sRGB. The code numbers are ITU-T H.273's."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image

type Primaries = tuple[float, ...]  # the x and y of white, red, green and blue

D65, DCI_WHITE = (0.3127, 0.3290), (0.314, 0.351)
SRGB_PRIMARIES = (*D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_SMPTE_C = (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)
_PRIMARIES = {
    4: (0.310, 0.316, 0.670, 0.330, 0.210, 0.710, 0.140, 0.080),  # NTSC of 1953
    5: (*D65, 0.640, 0.330, 0.290, 0.600, 0.150, 0.060),  # PAL
    6: _SMPTE_C,
    7: _SMPTE_C,
    9: (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # Rec. 2020
    11: (*DCI_WHITE, *_P3),
    12: (*D65, *_P3),  # Display P3
}
# The curves of SDR video, such as Rec. 709's, are left out: viewers show them as sRGB.
_CURVES: dict[int, str | float] = {5: 2.8, 8: 1.0, 16: "pq", 17: 2.6, 18: "hlg"}

_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_HDR_WHITE, _HLG_PEAK = 203, 1000  # in cd/m², from ITU-R BT.2408
_HLG_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_KNEE = 0.5  # HDR light below this share of white is left as it is
_BAND_PIXELS = 1 << 15
_LIGHT_STEPS = 65535


@dataclass(frozen=True)
class ColourCodes:
    """What a picture's samples mean."""

    primaries: Primaries = SRGB_PRIMARIES
    curve: str | float = "srgb"  # "srgb", "pq", "hlg", or the power that takes a sample to light
    full_range: bool = True  # otherwise black is 16 and white is 235

    @property
    def is_hdr(self) -> bool:
        return self.curve in ("pq", "hlg")

    @property
    def is_srgb(self) -> bool:
        return self == ColourCodes()


def from_numbers(primaries: int, transfer: int, full_range: bool = True) -> ColourCodes:
    """A number that is unknown, or that means "unspecified", is taken for sRGB's."""
    return ColourCodes(_PRIMARIES.get(primaries, SRGB_PRIMARIES), _CURVES.get(transfer, "srgb"), full_range)


def from_gamma(gamma: float | None, primaries: Primaries | None) -> ColourCodes | None:
    """`gamma` takes light to a sample. None if both are damaged or are just the usual way to write sRGB."""
    curve: str | float = "srgb"
    if gamma and 0.1 <= gamma <= 10 and abs(gamma - 1 / 2.2) > 0.02:
        curve = 1 / gamma
    if not primaries or not _is_usable(primaries) or np.allclose(primaries, SRGB_PRIMARIES, atol=0.005):
        primaries = SRGB_PRIMARIES
    codes = ColourCodes(primaries, curve)
    return None if codes.is_srgb else codes


def codes_to_srgb(image: Image.Image, codes: ColourCodes) -> Image.Image:
    """Convert an RGB picture."""
    table = to_light(np.arange(256) / 255, codes).astype(np.float32)
    matrix = (np.linalg.inv(_to_xyz(SRGB_PRIMARIES)) @ _to_xyz(codes.primaries)).astype(np.float32)

    def srgb_light(planes: np.ndarray) -> np.ndarray:
        light = table.take(planes)
        if codes.curve == "hlg":  # its samples hold the scene's light, which a display shows with more contrast
            light *= np.einsum("c,cp->p", _HLG_LUMINANCE, light) ** 0.2 * (_HLG_PEAK / _HDR_WHITE)
        return np.einsum("dc,cp->dp", matrix, light)  # not `@`, which would start BLAS's threads

    planes = np.stack([np.asarray(band).ravel() for band in image.split()])
    peak = 1.0
    if codes.is_hdr:  # a percentile, so that a few glints don't dim the rest
        spread = planes[:, :: planes.shape[1] // _BAND_PIXELS | 1]
        peak = float(np.percentile(srgb_light(spread).max(axis=0), 99.5))
    for start in range(0, planes.shape[1], _BAND_PIXELS):  # in bands, so that a large picture has no float copy
        band = planes[:, start : start + _BAND_PIXELS]
        light = srgb_light(band)
        band[:] = srgb_levels(_with_highlights_compressed(light, peak) if peak > 1 else light)
    return Image.merge("RGB", [Image.fromarray(plane.reshape(image.height, image.width)) for plane in planes])


def to_light(signal: np.ndarray, codes: ColourCodes) -> np.ndarray:
    """Undo the curve of samples that run from 0 to 1. White is 1, except that HLG gives the scene's light."""
    if not codes.full_range:
        signal = ((signal * 255 - 16) / 219).clip(0, 1)
    if codes.curve == "srgb":
        return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    if codes.curve == "pq":  # ITU-R BT.2100, table 4
        root = signal ** (1 / 78.84375)
        share = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        return share * 10_000 / _HDR_WHITE
    if codes.curve == "hlg":  # ITU-R BT.2100, table 5
        return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return signal ** float(codes.curve)


def srgb_levels(light: np.ndarray) -> np.ndarray:
    """Light, clipped to 0-1, as 8-bit sRGB samples."""
    return _srgb_table().take((light.clip(0, 1) * _LIGHT_STEPS + 0.5).astype(np.uint16))


@cache
def _srgb_table() -> np.ndarray:
    light = np.arange(_LIGHT_STEPS + 1) / _LIGHT_STEPS
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(255 * signal).astype(np.uint8)


def _with_highlights_compressed(light: np.ndarray, peak: float) -> np.ndarray:
    """Bend the light above the knee, by Reinhard's curve, so that `peak` lands on white. Hues are kept."""
    brightest = np.maximum(light.max(axis=0), _KNEE)
    over, most_over = (brightest - _KNEE) / (1 - _KNEE), (peak - _KNEE) / (1 - _KNEE)
    bent = over * (1 + over / most_over**2) / (1 + over)
    return light * ((_KNEE + (1 - _KNEE) * bent) / brightest)


def _xyz_columns(points: Primaries) -> np.ndarray:
    x, y = np.reshape(points, (-1, 2)).T
    return np.array([x, y, 1 - x - y])


def _is_usable(primaries: Primaries) -> bool:
    """Whether red, green and blue make a triangle with white inside it."""
    white, colours = _xyz_columns(primaries[:2]), _xyz_columns(primaries[2:])
    return bool(primaries[1] > 0 and abs(np.linalg.det(colours)) > 0.01 and np.linalg.solve(colours, white).min() > 0)


def _to_xyz(primaries: Primaries) -> np.ndarray:
    """The matrix from light in these primaries to CIE XYZ, with their white adapted to D65."""
    white, d65 = (_xyz_columns(point)[:, 0] / point[1] for point in (primaries[:2], D65))
    colours = _xyz_columns(primaries[2:])
    adaptation = np.linalg.inv(_BRADFORD) @ np.diag((_BRADFORD @ d65) / (_BRADFORD @ white)) @ _BRADFORD
    return adaptation @ (colours * np.linalg.solve(colours, white))
