"""The kernels that need no transforms: pooling and the dense layers."""

from vgg16.native.layout import DENSE_ROWS
from vgg16.native.targets import Target
from vgg16.native.vector import F32, I16, INDEX, Function, Variable


def pool(target: Target) -> str:
    """For the pools that a convolution can't do as it goes."""
    code = Function(target, [F32] * 2, 6)
    source, result = code.pointers
    rows, columns, channels, stride, source_row, result_row = code.integers
    with code.loop(0, rows) as row, code.loop(0, columns) as column, code.loop(0, channels, target.lanes) as channel:
        corner = source + (row * source_row + column * stride) * 2 + channel
        left, right = (top.vector().at_least((top + source_row).vector()) for top in (corner, corner + stride))
        (result + row * result_row + column * stride + channel).store(left.at_least(right))
    return code.finish()


def dense(target: Target) -> str:
    """Adds source × weights to outputs [first, end) of the result, reading no row whose input is zero.

    Weights are int16 with a scale a row. Every sum runs in row order, whatever the batch or the split.
    """
    code = Function(target, [F32, F32, I16, F32, INDEX, F32], 5)
    source, result, weights, scales, live_rows, live_values = code.pointers
    images, inputs, outputs, first, end = code.integers
    vectors = range(0, 8 * target.lanes, target.lanes)
    with code.loop(0, inputs, DENSE_ROWS) as start, code.loop(0, images) as image:
        live = Variable(code.index(0))
        with code.loop(start, (start + DENSE_ROWS).at_most(inputs)) as row:
            value = (source + image * inputs + row).load()
            (live_rows + live.value).store(row * outputs)
            (live_values + live.value).store(value * (scales + row).load())
            live.value += value.compare("!=", 0).count()
        with code.loop(first, end, vectors.stop) as output:
            into = result + image * outputs + output
            sums = [Variable((into + offset).vector()) for offset in vectors]
            with code.loop(0, live.value) as entry:
                strip, value = (weights + (live_rows + entry).load() + output, (live_values + entry).broadcast())
                for line in range(0, vectors.stop, 32):
                    (strip + (2 * vectors.stop + line)).prefetch()
                for offset, total in zip(vectors, sums, strict=True):
                    total.value = (strip + offset).vector().widen().to_float().times_plus(value, total.value)
            for offset, total in zip(vectors, sums, strict=True):
                (into + offset).store(total.value)
    return code.finish()
