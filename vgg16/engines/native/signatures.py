"""The arguments of the network's kernels."""

from dataclasses import replace

import numpy as np

from vgg16.kernels.signature import Signature

# A stride is the number of elements from one image, row or pixel to the next.

# Computes tiles [first_tile, end_tile), counted by image, row and column, for outputs [first_output, end_output).
CONVOLUTION = Signature(
    arrays={
        "source": np.float32,  # from the corner of its border
        "result": np.float32,  # from the first pixel inside its border
        "scratch": np.float32,
        "bias": np.float32,
        "weights": np.int16,
        "weight_scales": np.float32,
        "weight_offsets": np.int32,
    },
    integers=(
        "tile_rows",
        "tile_columns",
        "source_image_stride",
        "source_row_stride",
        "result_image_stride",
        "result_row_stride",
        "first_tile",
        "end_tile",
        "first_output",
        "end_output",
    ),
)

# The first convolution does not quantise, so it ignores the scales and the offsets.
FIRST_CONVOLUTION = replace(CONVOLUTION, arrays={**CONVOLUTION.arrays, "weights": np.float32})

# Pools one image. The rows and columns are the result's.
POOL = Signature(
    arrays={"source": np.float32, "result": np.float32},
    integers=("rows", "columns", "channels", "pixel_stride", "source_row_stride", "result_row_stride"),
)

# Adds source × weights to outputs [first_output, end_output) of the result.
DENSE = Signature(
    arrays={
        "source": np.float32,
        "result": np.float32,
        "weights": np.int16,
        "weight_scales": np.float32,
        # Working space that lists the non-zero inputs among DENSE_ROWS of them, image after image.
        "live_rows": np.int64,  # where each one's weights start
        "live_values": np.float32,  # each one's value, times its row's scale
        "live_starts": np.int64,  # where each image's part of the list starts, and then where the last one ends
    },
    integers=("images", "inputs", "outputs", "weight_row_stride", "first_output", "end_output"),
)
