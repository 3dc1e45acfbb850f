"""The PNG kernel against Pillow, on every target that this CPU runs. Also run under emulation."""

import zlib

import numpy as np
import pytest
from PIL import Image

from vgg16.images.formats.png_rows import unfiltered
from vgg16.kernels import host


@pytest.mark.parametrize("target", host.runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_any_rows_under_any_filters_are_pillows(target, mode, monkeypatch):
    monkeypatch.setattr(host, "best_target", lambda: target)
    rng = np.random.default_rng(0)
    for columns, rows, levels in (1, 1, 256), (1, 20, 256), (2, 20, 256), (301, 60, 256), (150, 60, 3):  # 3 makes ties
        lines = rng.integers(0, levels, (rows, 1 + columns * len(mode)), np.uint8)
        lines[:, 0] = rng.integers(0, 5, rows)
        expected = Image.frombytes(mode, (columns, rows), zlib.compress(lines), "zip", mode)
        found = unfiltered(np.append(lines, np.uint8(0)), mode, (columns, rows))
        np.testing.assert_array_equal(found.convert(mode), expected)


@pytest.mark.parametrize("inflated", [[5, 1, 2, 3, 0], [0, 1, 2, 3], [0, 1, 2, 3, 0, 0]])
def test_an_unknown_filter_or_a_wrong_length_never_reaches_the_kernel(inflated):
    assert unfiltered(np.uint8(inflated), "RGB", (1, 1)) is None
