"""The kernels that need no transforms: pooling and the dense layers."""

from vgg16.native.layout import CHUNK, DENSE_ROWS, Dense, Pool
from vgg16.native.vector import Function, Variable


def pool(specification: Pool) -> str:
    """A 2×2 max pool, for where a convolution can't pool its own outputs."""
    code, lanes = Function(specification.target, specification.signature), specification.target.lanes
    source, result = code.arrays["source"], code.arrays["result"]
    rows, columns, channels = code.integers["rows"], code.integers["columns"], code.integers["channels"]
    source_row_stride, result_row_stride = code.integers["source_row_stride"], code.integers["result_row_stride"]
    stride = code.integers["pixel_stride"]
    with code.loop(0, rows) as row, code.loop(0, columns) as column, code.loop(0, channels, lanes) as channel:
        top = source + (row * source_row_stride + column * stride) * 2 + channel
        bottom = top + source_row_stride
        left = top.vector().at_least(bottom.vector())
        right = (top + stride).vector().at_least((bottom + stride).vector())
        (result + row * result_row_stride + column * stride + channel).store(left.at_least(right))
    return code.finish()


def dense(specification: Dense) -> str:
    """A dense layer that reads no row of weights whose input is zero.

    Weights are int16 with a scale a row. Every sum runs in row order, whatever the batch or the split.
    """
    code, lanes = Function(specification.target, specification.signature), specification.target.lanes
    source, result = code.arrays["source"], code.arrays["result"]
    weights, scales = code.arrays["weights"], code.arrays["weight_scales"]
    live_rows, live_values = code.arrays["live_rows"], code.arrays["live_values"]
    images, inputs, outputs = code.integers["images"], code.integers["inputs"], code.integers["outputs"]
    width = 8 * lanes  # the outputs that are summed in registers together
    vectors = range(0, width, lanes)
    with code.loop(0, inputs, DENSE_ROWS) as start, code.loop(0, images) as image:
        # Every row is written to the list, but only a non-zero one moves its end. A branch would often mispredict.
        live = Variable(code.index(0))
        with code.loop(start, (start + DENSE_ROWS).at_most(inputs)) as row:
            value = (source + image * inputs + row).load()
            (live_rows + live.value).store(row * outputs)
            (live_values + live.value).store(value * (scales + row).load())
            live.value = value.compare("!=", 0).choose(live.value + 1, live.value)
        with code.loop(code.integers["first_output"], code.integers["end_output"], width) as output:
            into = result + image * outputs + output
            sums = [Variable((into + offset).vector()) for offset in vectors]
            with code.loop(0, live.value) as entry:
                strip = weights + (live_rows + entry).load() + output
                value = (live_values + entry).broadcast()
                for line in range(0, width, CHUNK):
                    (strip + (2 * width + line)).prefetch()
                for offset, total in zip(vectors, sums, strict=True):
                    total.value = (strip + offset).vector().widen().to_float().times_plus(value, total.value)
            for offset, total in zip(vectors, sums, strict=True):
                (into + offset).store(total.value)
    return code.finish()
