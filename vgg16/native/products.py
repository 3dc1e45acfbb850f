"""The innermost work: int16 dot products of a few tiles with a panel of weights, summed in registers."""

from collections import deque
from functools import cache
from itertools import product

from vgg16.native.layout import CHUNK
from vgg16.native.vector import I16, I32, Pointer, Value, Variable

Sums = list[list[Variable]]  # by tile, then by vector of outputs


def multiply_add(total: Value, left: Value, right: Value) -> Value:
    """The one step that differs between instruction sets."""
    code = total.code
    intrinsic = code.target.multiply
    if not intrinsic:
        return total + left.widen() * right.widen()
    if "vpdpwssd" in intrinsic:
        return code.call(intrinsic, total.raw.type, total, left, right)
    return total + code.call(intrinsic, total.raw.type, left, right)


def add_chunk(sums: Sums, values: Pointer, weights: Pointer) -> None:
    target = values.code.target
    for step in range(0, CHUNK, target.depth):
        vectors = [_weights_at(weights, step, vector) for vector in range(target.vectors)]
        for tile, totals in enumerate(sums):
            value = _value_at(values, step, tile)
            for total, vector in zip(totals, vectors, strict=True):
                total.value = multiply_add(total.value, value, vector).pinned()


def add_crossed_chunk(sums: Sums, values: Pointer, weights: Pointer) -> None:
    """a·v + b·w = (a + w)·(b + v) - a·b - v·w. The caller starts the sums from the last two terms.

    That trades half the multiplies for additions, which can run on any of the CPU's vector pipes.
    """
    code, half = values.code, CHUNK // 2
    slots = list(product(range(0, half, 2), range(code.target.tiles), range(code.target.vectors)))
    value = cache(lambda step, tile: _value_at(values, step, tile).pinned())
    weight = cache(lambda step, vector: _weights_at(weights, step, vector).pinned())

    def weight_pair(step: int, vector: int) -> tuple[Value, Value]:
        return weight(step, vector), weight(half + step, vector)

    # Weights load one slot early and sums run two late, so that few instructions wait in the scheduler.
    # Loading the values early too would need every register, and LLVM then spills some.
    late: deque[tuple[Variable, Value]] = deque()
    for (step, tile, vector), following in zip(slots, [*slots[1:], None], strict=True):
        (v, w), a, b = weight_pair(step, vector), value(step, tile), value(half + step, tile)
        if following:
            weight_pair(following[0], following[2])
        part = multiply_add(code.zeros(I32), (b + v).pinned(), (a + w).pinned())
        late.append((sums[tile][vector], part.pinned()))
        while len(late) > (2 if following else 0):
            total, part = late.popleft()
            total.value = (total.value + part).pinned()


def _weights_at(weights: Pointer, step: int, vector: int) -> Value:
    target = weights.code.target
    size = target.lanes * target.depth
    return (weights + (step * target.panel + vector * size)).load(size)


def _value_at(values: Pointer, step: int, tile: int) -> Value:
    """One multiply's worth of a tile's channels, in every lane."""
    place = values + (tile * CHUNK + step)
    return place.of(I32).broadcast().bits_as(I16) if values.code.target.depth == 2 else place.broadcast()
