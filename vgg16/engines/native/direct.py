"""The kernels that need no transforms: pooling and the dense layers."""

from vgg16.engines.native.layout import CHUNK, DENSE_ROWS, Dense, Pool
from vgg16.kernels.vector import Function, Variable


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
    live_rows, live_values, live_starts = (code.arrays[name] for name in ("live_rows", "live_values", "live_starts"))
    images, inputs, outputs = code.integers["images"], code.integers["inputs"], code.integers["outputs"]
    first_output, end_output = code.integers["first_output"], code.integers["end_output"]
    width = 8 * lanes  # the outputs that are summed in registers together
    vectors = range(0, width, lanes)
    with code.loop(0, inputs, DENSE_ROWS) as start:
        live = Variable(code.index(0))
        live_starts.store(live.value)
        with code.loop(0, images) as image:
            # Every row is written to the list, but only a non-zero one moves its end. A branch would often mispredict.
            with code.loop(start, (start + DENSE_ROWS).at_most(inputs)) as row:
                value = (source + image * inputs + row).load()
                (live_rows + live.value).store(row * code.integers["weight_row_stride"])
                (live_values + live.value).store(value * (scales + row).load())
                live.value = value.compare("!=", 0).choose(live.value + 1, live.value)
            (live_starts + image + 1).store(live.value)
        # All the images use one strip of weights while it is in cache and later strips arrive from memory.
        with code.loop(first_output, end_output, width) as output, code.loop(0, images) as image:
            into = result + image * outputs + output
            sums = [Variable((into + offset).vector()) for offset in vectors]
            with code.loop((live_starts + image).load(), (live_starts + image + 1).load()) as entry:
                strip = weights + (live_rows + entry).load() + output
                value = (live_values + entry).broadcast()
                for line in range(0, width, CHUNK):
                    (strip + (2 * width + line)).prefetch()
                for offset, total in zip(vectors, sums, strict=True):
                    total.value = (strip + offset).vector().widen().to_float().times_plus(value, total.value)
            for offset, total in zip(vectors, sums, strict=True):
                (into + offset).store(total.value)
    return code.finish()
