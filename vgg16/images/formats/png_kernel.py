"""The kernel of png_rows.py, which describes its arguments."""

from collections.abc import Callable

from vgg16.images.formats.png_rows import Unfilter
from vgg16.kernels.vector import I16, U8, Function, Value, Variable

_PIXEL = 4  # bytes that are worked on together; in RGB the last is of no use


def _paeth(left: Value, above: Value, corner: Value) -> Value:
    """The one nearest to left + above - corner, in a form that waits for `left` as briefly as it can."""
    low, high, threshold = left.at_most(above), left.at_least(above), corner * 3 - above - left
    return threshold.compare("<=", low).choose(high, threshold.compare(">=", high).choose(low, corner))


# Each filter's guess at a pixel, by the filter's number.
_GUESSES: tuple[Callable[[Value, Value, Value], Value], ...] = (
    lambda left, above, corner: left.like(0),
    lambda left, above, corner: left,
    lambda left, above, corner: above,
    lambda left, above, corner: (left + above) >> 1,
    _paeth,
)


def unfilter(specification: Unfilter) -> str:
    code = Function(specification.target, specification.signature)
    columns, channels = code.integers["columns"], code.integers["channels"]
    with code.loop(0, code.integers["rows"]) as row:
        line = code.arrays["source"] + row * (columns * channels + 1)
        previous = code.arrays["result"] + row * columns * _PIXEL
        for number, guess in enumerate(_GUESSES):
            left, corner = (Variable(code.constant(0, I16, _PIXEL)) for _ in range(2))
            with code.loop(0, line.load().compare("==", number).choose(columns, code.index(0))) as column:
                above = (previous + column * _PIXEL).load(_PIXEL).widen(I16)
                change = (line + 1 + column * channels).load(_PIXEL).widen(I16)
                left.value, corner.value = (guess(left.value, above, corner.value) + change) & 0xFF, above
                (previous + (columns + column) * _PIXEL).store(left.value.narrow(U8))
    return code.finish()
