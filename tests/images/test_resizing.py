"""The resizing kernel against Pillow, on every target that this CPU runs. Also run under emulation."""

import numpy as np
import pytest
from PIL import Image

from vgg16.errors import StorageError
from vgg16.images import resizing
from vgg16.kernels import jit
from vgg16.kernels.host import runnable_targets


def random_case(rng, longest):
    """Any mix of shrinking and enlarging, with a box that may start and stop inside a pixel."""
    width, height, *size = rng.integers(1, longest, 4).tolist()
    levels = rng.integers(0, 256, (height, width, 3), np.uint8)
    image = Image.fromarray(levels if rng.random() < 0.8 else levels // 128 * 255)
    insets = (rng.random(4) * 0.5 * (rng.random(4) < 0.3)).tolist()
    box = (insets[0], insets[1], width - insets[2], height - insets[3])
    (left, right), (top, bottom) = (sorted(rng.choice(side + 1, 2, replace=False).tolist()) for side in size)
    return image, tuple(size), box, (left, top, right, bottom) if rng.random() < 0.5 else (0, 0, *size)


def pillows(image, size, box, window):
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR, box).crop(window))


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
def test_the_pixels_are_pillows(target, monkeypatch):
    kernel, calls, rng = jit.kernel(resizing.Resize(target)), [], np.random.default_rng(0)

    def guarded(**arguments):
        """Runs the kernel on buffers with a margin, where a stray write shows."""
        outputs = {name: np.full(arguments[name].size + 128, 7, np.uint8) for name in ("halfway", "result")}
        kernel(**arguments | {name: array[64:-64] for name, array in outputs.items()})
        assert all((array[:64] == 7).all() and (array[-64:] == 7).all() for array in outputs.values())
        arguments["result"].flat = outputs["result"][64:-64]
        calls.append(1)

    monkeypatch.setattr(jit, "kernel_if_possible", lambda specification: guarded)
    for longest in [4] * 50 + [40] * 250 + [600] * 12:
        case = random_case(rng, longest)
        np.testing.assert_array_equal(resizing.resized(*case), pillows(*case), strict=True)
    assert len(calls) > 150  # the other cases are left to Pillow


def test_a_cache_that_cant_be_written_leaves_it_to_pillow(monkeypatch):
    def refuse(specification):
        raise StorageError("read-only")

    monkeypatch.setattr(jit, "kernel", refuse)
    monkeypatch.setattr(jit, "kernel_if_possible", jit.kernel_if_possible.__wrapped__)
    image = Image.fromarray(np.random.default_rng(1).integers(0, 256, (30, 40, 3), np.uint8))
    case = image, (20, 15), (0, 0, 40, 30), (2, 1, 18, 14)
    np.testing.assert_array_equal(resizing.resized(*case), pillows(*case))
