"""The header of a JPEG XL codestream, in libjxl's order of fields. imagecodecs leaves out custom primaries."""

from dataclasses import dataclass, replace

from vgg16.errors import ImageError
from vgg16.images.colour_codes import D65, DCI_WHITE, ColourCodes, from_gamma, from_numbers

_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
_ALPHA, _SPOT_COLOUR, _BLACK, _FILTER_ARRAY = 0, 2, 4, 5  # kinds of extra channel
_GRAY, _XYB = 1, 2  # colour spaces
_CUSTOM = 2  # a white or primaries whose x and y follow
_WHITES = {10: (1 / 3, 1 / 3), 11: DCI_WHITE}


@dataclass
class Header:
    size: tuple[int, int]
    orientation: int = 1
    bits: int = 8
    extra_channels: int = 0
    alpha_place: int | None = None  # among the extra channels
    is_premultiplied: bool = False
    is_cmyk: bool = False
    is_gray: bool = False
    has_profile: bool = False
    codes: ColourCodes | None = None

    @property
    def channels(self) -> int:
        return (1 if self.is_gray else 3) + self.extra_channels


class _Bits:
    """Reads fields, low bits first."""

    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data, "little"), 8 * len(data)

    def take(self, count: int) -> int:
        if count > self._left:
            raise ImageError("file is cut short")
        field = self._value & ((1 << count) - 1)
        self._value, self._left = self._value >> count, self._left - count
        return field

    def number(self, *forms: tuple[int, int]) -> int:
        """Two bits choose one of four forms, each a count of bits to read and a number to add."""
        count, offset = forms[self.take(2)]
        return self.take(count) + offset

    def choice(self) -> int:
        return self.number((0, 0), (0, 1), (4, 2), (6, 18))


def read_header(codestream: bytes) -> Header:
    bits = _Bits(codestream[2:])
    header = Header(_size(bits))
    if bits.take(1):  # everything else is at its default
        return header
    if bits.take(1):
        header.orientation = bits.take(3) + 1
        if bits.take(1):
            _size(bits)  # at which to show it
        if bits.take(1):
            _skip_preview(bits)
        if bits.take(1):
            _skip_animation(bits)
    header.bits = _depth(bits)
    bits.take(1)  # whether 16-bit buffers are enough
    header.extra_channels = bits.number((0, 0), (0, 1), (4, 2), (12, 1))
    for place in range(header.extra_channels):
        _read_extra_channel(bits, header, place)
    bits.take(1)  # whether it is stored in the format's own colour space
    _read_colour(bits, header)
    return header


def _size(bits: _Bits) -> tuple[int, int]:
    is_small = bits.take(1)

    def side() -> int:
        return 8 * (bits.take(5) + 1) if is_small else bits.number((9, 1), (13, 1), (18, 1), (30, 1))

    height, ratio = side(), _RATIOS.get(bits.take(3))
    return height * ratio[0] // ratio[1] if ratio else side(), height


def _skip_preview(bits: _Bits) -> None:
    forms = ((0, 16), (0, 32), (5, 1), (9, 33)) if bits.take(1) else ((6, 1), (8, 65), (10, 321), (12, 1345))
    bits.number(*forms)
    if bits.take(3) not in _RATIOS:
        bits.number(*forms)


def _skip_animation(bits: _Bits) -> None:
    bits.number((0, 100), (0, 1000), (10, 1), (30, 1))  # the clock's rate, as a fraction
    bits.number((0, 1), (0, 1001), (8, 1), (10, 1))
    bits.number((0, 0), (3, 0), (16, 0), (32, 0))  # loops
    bits.take(1)  # whether frames have time codes


def _depth(bits: _Bits) -> int:
    if not bits.take(1):
        return bits.number((0, 8), (0, 10), (0, 12), (6, 1))
    float_bits = bits.number((0, 32), (0, 16), (0, 24), (6, 1))
    bits.take(4)  # the exponent's share
    return float_bits


def _read_extra_channel(bits: _Bits, header: Header, place: int) -> None:
    if bits.take(1):  # the default is plain 8-bit alpha
        if header.alpha_place is None:
            header.alpha_place = place
        return
    kind = bits.choice()
    _depth(bits)
    bits.number((0, 0), (0, 3), (0, 4), (3, 1))  # its subsampling
    bits.take(8 * bits.number((0, 0), (4, 0), (5, 16), (10, 48)))  # its name
    if kind == _ALPHA:
        is_premultiplied = bool(bits.take(1))
        if header.alpha_place is None:  # only the first is used
            header.alpha_place, header.is_premultiplied = place, is_premultiplied
    elif kind == _SPOT_COLOUR:
        bits.take(64)
    elif kind == _FILTER_ARRAY:
        bits.number((0, 1), (2, 0), (4, 3), (8, 19))
    elif kind == _BLACK:
        header.is_cmyk = True


def _read_colour(bits: _Bits, header: Header) -> None:
    if bits.take(1):  # the default is sRGB
        return
    header.has_profile, space = bool(bits.take(1)), bits.choice()
    header.is_gray = space == _GRAY
    if header.has_profile or space == _XYB:
        return
    white_number = bits.choice()
    white = _points(bits, 1) if white_number == _CUSTOM else _WHITES.get(white_number, D65)
    number = 1 if header.is_gray else bits.choice()
    colours = _points(bits, 3) if number == _CUSTOM else from_numbers(number, 0).primaries[2:]
    gamma = bits.take(24) / 10**7 if bits.take(1) else None
    header.codes = from_gamma(gamma, (*white, *colours))
    if gamma is None and (curve := from_numbers(0, bits.choice()).curve) != "srgb":
        header.codes = replace(header.codes or ColourCodes(), curve=curve)


def _points(bits: _Bits, count: int) -> tuple[float, ...]:
    packed = (bits.number((19, 0), (19, 1 << 19), (20, 1 << 20), (21, 1 << 21)) for _ in range(2 * count))
    return tuple((-(value + 1) if value & 1 else value) / 2 / 10**6 for value in packed)  # odd means negative
