"""Another tool's model as a plain chain of steps. Each reader gives this, and `assembly` turns it into Weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from vgg16.errors import WeightsError
from vgg16.model.architecture import CONFIGURATIONS

type StepKind = Literal[
    "reverse_channels",  # of the pixels: RGB to BGR, or back
    "scale",  # x * kernel + bias, with one value or one for each channel: rescaling, or batch normalisation
    "conv",  # kernel (rows, columns, in, out), not flipped, with a stride of 1 and zeros that keep the size
    "relu",
    "pool",  # the largest of each 2 × 2, dropping an odd last row or column
    "average_pool",  # the mean of each of its `windows`, with no padding
    "adaptive_pool",  # PyTorch's averaging to whatever square the next dense layer reads
    "flatten",  # by row, column and channel
    "flatten_channels_first",  # by channel, row and column
    "average",  # of each channel over the whole map
    "max",  # the same, with the largest value
    "dense",  # kernel (in, out)
    "sigmoid",
    "softmax",
]


class Window(NamedTuple):
    """A pool's window along the rows or the columns."""

    length: int = 1
    stride: int = 1

    def starts(self, cells: int) -> range:
        return range(0, cells - self.length + 1, self.stride)

    def span(self, outputs: int) -> int:
        """The fewest cells that give so many outputs."""
        return (outputs - 1) * self.stride + self.length


NO_POOL = Window(), Window()


@dataclass(frozen=True)
class Step:
    """One operation. Arrays may be views of any floating-point type, and a missing bias means zeros."""

    kind: StepKind
    name: str  # the layer's name in the file, for messages
    kernel: np.ndarray | None = None
    bias: np.ndarray | None = None
    windows: tuple[Window, Window] = field(default=NO_POOL, kw_only=True)

    def per_channel(self, channels: int) -> tuple[np.ndarray, np.ndarray]:
        """A `scale` step's factor and shift for each of `channels`, in float32."""
        factor = np.ravel(1 if self.kernel is None else self.kernel).astype(np.float32)
        shift = np.ravel(0 if self.bias is None else self.bias).astype(np.float32)
        if not {factor.size, shift.size} <= {1, channels}:
            raise WeightsError(f"layer {self.name[:60]} normalises {factor.size:,} channels, not {channels:,}")
        return np.broadcast_to(factor, channels), np.broadcast_to(shift, channels)


@dataclass(frozen=True)
class ForeignModel:
    """What a file says. None means that it doesn't say, and then the user must.

    Steps that do nothing at prediction time, such as dropout, are left out. With no last sigmoid or softmax, the
    scores get a softmax, or a sigmoid if there is only one.
    """

    steps: Sequence[Step]
    crop: str  # the recipe that is usual for this kind of file
    pixels: str | None = None  # a name from `pixels.CONVENTIONS`, where the kind of file implies one
    size: tuple[int, int] | None = None  # the input's rows and columns
    class_names: Sequence[str] | None = None


def batch_norm(
    name: str, mean: np.ndarray, variance: np.ndarray, epsilon: float, gamma: np.ndarray | None, beta: np.ndarray | None
) -> Step:
    """Batch normalisation as it acts at prediction time."""
    if mean.ndim != 1 or any(array is not None and array.shape != mean.shape for array in (variance, gamma, beta)):
        raise WeightsError(f"the arrays of layer {name} differ in shape")
    factor = (1 if gamma is None else gamma) / np.sqrt(variance.astype(np.float64) + epsilon)
    return Step("scale", name, factor, (0 if beta is None else beta) - mean * factor)


def average_pool(name: str, lengths: Any, strides: Any) -> Step:
    """Each setting is one number, or one for the rows and one for the columns."""
    rows, columns = (Window(int(a), int(b)) for a, b in zip(np.resize(lengths, 2), np.resize(strides, 2), strict=True))
    if min(*rows, *columns) < 1:
        raise unsupported(name, "a pool with an empty window or no stride")
    return Step("average_pool", name, windows=(rows, columns))


def usual_body(convolutions: Sequence[Sequence[Step]]) -> list[Step]:
    """For a file that lists no ReLUs or pools: the VGG configuration with this many convolutions.

    Each item is a convolution's step, and then its batch normalisation if it has one.
    """
    for blocks in CONFIGURATIONS.values():
        if sum(map(len, blocks)) == len(convolutions):
            steps, remaining = [], iter(convolutions)
            for number, sizes in enumerate(blocks, 1):
                for _ in sizes:
                    layer = next(remaining)
                    steps += [*layer, Step("relu", layer[0].name)]
                steps.append(Step("pool", f"pool{number}"))
            return steps
    raise WeightsError(f"it has {len(convolutions)} convolutions, and a VGG has 8, 10, 13 or 16")


def natural_order(name: str) -> list[list[str | int]]:
    """A sort key for layers' names, which puts features.2 before features.10, and fc.1 before fc1.0."""
    return [
        [int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"([0-9]+)", part))]
        for part in name.split(".")
    ]


def unsupported(name: str, what: str) -> WeightsError:
    """The one short line that refuses a layer. `what` follows "is", as in "a GroupNorm"."""
    return WeightsError(f"layer {name[:60]} is {what[:100]}, which a VGG doesn't have")
