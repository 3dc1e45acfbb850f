"""The kernel of resizing.py, which describes its arguments."""

from collections.abc import Callable

from vgg16.images.resizing import STRIP, WEIGHT_BITS, Resize
from vgg16.kernels.vector import INDEX, U8, Function, Value, Variable

_PIXEL = 4  # bytes in the source
_ROWS_TOGETHER = 8  # they share each load of a place and a weight


def resize(specification: Resize) -> str:
    code = Function(specification.target, specification.signature)
    source, halfway, result = (code.arrays[name] for name in ("source", "halfway", "result"))
    first_row, end_row, stride = (code.integers[name] for name in ("first_row", "end_row", "stride"))
    with code.loop(first_row, end_row, _ROWS_TOGETHER) as start:
        rows = [(start + offset).at_most(end_row - 1) for offset in range(_ROWS_TOGETHER)]  # the last may repeat
        lines = [source + row * code.integers["source_columns"] * _PIXEL for row in rows]
        with code.loop(0, code.integers["columns"]) as column:
            pixels = _weighted_sums(
                code, "column", column, lambda place: [(line + place * _PIXEL).load(_PIXEL) for line in lines]
            )
            for row, pixel in zip(rows, pixels, strict=True):
                (halfway + (row - first_row) * stride + column * 3).store(pixel)  # the next one overwrites the X
    with code.loop(0, code.integers["rows"]) as row, code.loop(0, stride, STRIP) as byte:
        [strip] = _weighted_sums(
            code, "row", row, lambda place: [(halfway + (place - first_row) * stride + byte).load(STRIP)]
        )
        (result + row * stride + byte).store(strip)
    return code.finish()


def _weighted_sums(code: Function, side: str, output: Value, load: Callable[[Value], list[Value]]) -> list[Value]:
    """One output along a side, rounded to bytes, for each of the vectors of bytes that `load` gives for a place."""
    places, weights, taps = code.arrays[f"{side}_places"], code.arrays[f"{side}_weights"], code.integers[f"{side}_taps"]

    def products(tap: Value) -> list[Value]:
        weight = (weights + tap).load()
        return [part.widen() * weight.splat(part.lanes) for part in load((places + tap).load().widen(INDEX))]

    totals = [Variable(product + 2 ** (WEIGHT_BITS - 1)) for product in products(output * taps)]
    with code.loop(output * taps + 1, (output + 1) * taps) as tap:
        for total, product in zip(totals, products(tap), strict=True):
            total.value += product
    return [(total.value >> WEIGHT_BITS).at_most(255).narrow(U8) for total in totals]
