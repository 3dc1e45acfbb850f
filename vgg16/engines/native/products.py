"""The innermost work: int16 dot products of a few tiles with a panel of weights, summed in registers.

Some targets use a crossed sum. For a tile's values a and b, and their weights v and w,

    a·v + b·w = (a + w)·(b + v) - a·b - v·w

The last two terms are the offsets. They are computed once for each tile and each output, and the sum starts from them.
That trades a multiply for two additions, which pays on CPUs where only some of the vector pipes can multiply.
Here a comes from the first half of a chunk of channels, and b from the same place in the second half.
"""

from collections import deque
from functools import cache
from itertools import product

from vgg16.engines.native.layout import CHUNK
from vgg16.kernels.vector import I16, I32, Pointer, Value, Variable

type Sums = list[list[Variable]]  # by tile, then by vector of outputs


def multiply_add(total: Value, left: Value, right: Value) -> Value:
    """Add the products of two int16 vectors to an int32 one. This is what differs between instruction sets."""
    code = total.code
    intrinsic = code.target.multiply
    if not intrinsic:
        return total + left.widen() * right.widen()
    if code.target.accumulates:
        return code.call(intrinsic, total.raw.type, total, left, right)
    return total + code.call(intrinsic, total.raw.type, left, right)


def add_offset(total: Value, chunk: list[Value]) -> Value:
    """Add a·b for one chunk of a tile, given as vectors of int16. The caller sums the lanes."""
    if len(chunk) == 2:
        return multiply_add(total, *chunk)
    [whole], half = chunk, CHUNK // 2
    if total.code.target.depth == 1:
        return multiply_add(total, whole.shuffle(whole, range(half)), whole.shuffle(whole, range(half, CHUNK)))
    upper_half_then_zeros = whole.shuffle(whole.like(0), range(half, half + CHUNK))
    return multiply_add(total, whole, upper_half_then_zeros)


def add_chunk(sums: Sums, values: Pointer, weights: Pointer, crossed_vectors: int) -> None:
    """Add the products of one chunk of input channels to a register block."""
    target = values.code.target
    if crossed_vectors == 0:
        _add_plain(sums, values, weights)
    elif crossed_vectors < target.vectors:
        _add_partly_crossed(sums, values, weights, crossed_vectors)
    else:
        _add_crossed(sums, values, weights)


def _add_plain(sums: Sums, values: Pointer, weights: Pointer) -> None:
    target = values.code.target
    for step in range(0, CHUNK, target.depth):
        vectors = [_weights_at(weights, step, vector) for vector in range(target.vectors)]
        for tile, totals in enumerate(sums):
            value = _value_at(values, step, tile)
            for total, vector in zip(totals, vectors, strict=True):
                total.value = multiply_add(total.value, value, vector).pinned()


def _add_partly_crossed(sums: Sums, values: Pointer, weights: Pointer, crossed_vectors: int) -> None:
    """Where the multiply also accumulates, crossing only some of the vectors keeps both kinds of pipe busy."""
    target, half = values.code.target, CHUNK // 2
    for step in range(0, half, target.depth):
        pairs = [
            (_weights_at(weights, step, vector).pinned(), _weights_at(weights, half + step, vector).pinned())
            for vector in range(target.vectors)
        ]
        for tile, totals in enumerate(sums):
            a, b = _value_at(values, step, tile).pinned(), _value_at(values, half + step, tile).pinned()
            for vector, (total, (v, w)) in enumerate(zip(totals, pairs, strict=True)):
                if vector < crossed_vectors:
                    total.value = multiply_add(total.value, b + v, a + w).pinned()
                else:
                    total.value = multiply_add(multiply_add(total.value, a, v), b, w).pinned()


def _add_crossed(sums: Sums, values: Pointer, weights: Pointer) -> None:
    """Where the multiply needs an addition anyway, crossing every vector costs no extra instructions."""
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
