"""The two kernels that multiply in float32: the first convolution, and the dense layers."""

from vgg16.native.layout import DENSE_ROWS, FIRST_PIXELS, Conv, pixel_stride
from vgg16.native.targets import Target
from vgg16.native.vector import F32, I16, INDEX, Function, Variable


def first_convolution(conv: Conv) -> str:
    """Three input channels are too few for Winograd to pay. Weights are (27, outputs)."""
    code = Function(conv.target, [F32] * 4, 4)
    source, result, weights, bias = code.pointers
    rows, columns, source_row, result_row = code.integers
    lanes, stride = conv.target.lanes, pixel_stride(conv.outputs)
    vectors = range(0, conv.target.panel, lanes)
    with (
        code.loop(0, rows) as row,
        code.loop(0, columns, FIRST_PIXELS) as column,
        code.loop(0, conv.outputs, conv.target.panel) as output,
    ):
        sums = [[Variable((bias + output + offset).vector()) for offset in vectors] for _ in range(FIRST_PIXELS)]
        with code.loop(0, 9) as tap:
            for kernel_row in range(3):
                pixels = source + (row + kernel_row) * source_row + column * 3 + tap
                taps = weights + tap * conv.outputs + output + kernel_row * 9 * conv.outputs
                factors = [(taps + offset).vector() for offset in vectors]
                for pixel, totals in enumerate(sums):
                    value = (pixels + pixel * 3).broadcast()
                    for total, factor in zip(totals, factors, strict=True):
                        total.value = value.times_plus(factor, total.value)
        into = result + row * result_row + column * stride + output
        for pixel, totals in enumerate(sums):
            for offset, total in zip(vectors, totals, strict=True):
                (into + (pixel * stride + offset)).store(total.value.at_least(0) if conv.relu else total.value)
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
