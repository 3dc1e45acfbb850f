"""The layer table. Shapes, counts, weight checks, the graph and the native plan all derive from it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod
from typing import Literal

from vgg16.errors import UsageError, require_choice, require_within

type Shape = tuple[int, ...]
type Kind = Literal[
    "input", "conv", "pool", "lrn", "add", "sigmoid", "concat", "average", "max", "features", "moments", "dense"
]

# The kernel size of each convolution, block by block (Simonyan and Zisserman, table 1).
CONFIGURATIONS = {
    "vgg11": ("3", "3", "33", "33", "33"),
    "vgg11-lrn": ("3", "3", "33", "33", "33"),
    "vgg13": ("33", "33", "33", "33", "33"),
    "vgg16c": ("33", "33", "331", "331", "331"),
    "vgg16": ("33", "33", "333", "333", "333"),
    "vgg19": ("33", "33", "3333", "3333", "3333"),
}
FIRST_BLOCKS = ("dfrnn", "residual", "dense")  # VGG-16 with another block before pool1
NAMES = (*CONFIGURATIONS, *FIRST_BLOCKS)
HEADS = ("fc", "pooled", "moments", "average", "max", "none")
ACTIVATIONS = ("softmax", "sigmoid")
MAX_HIDDEN_LAYERS = 64
BLOCK_CHANNELS = (64, 128, 256, 512, 512)
HEAD_BLOCK = 6
FC_CHANNELS = 4096
STRIDE = 32  # input pixels to one pool5 cell
MAX_STEPS = 64
MAX_CLASSES = 1_000_000
MAX_SIZE = 1024  # of an input that is really run: one image's first maps then take 270 MB each
_MAX_SUMMARY_SIZE = 1_000_000  # a table of shapes costs nothing
# Krizhevsky's normalisation: x / (bias + alpha * sum of squares over the window) ** beta.
LRN_WINDOW, LRN_BIAS, LRN_ALPHA, LRN_BETA = 5, 2.0, 1e-4, 0.75
FEATURE_EPSILON = 1e-12  # keeps square roots differentiable and an all-zero layer finite
# A `moments` layer adds up a map's channels in stretches of MOMENT_CHANNELS, and sums the products of each two over the
# map. It scales that matrix to a trace of 1, takes ROOT_STEPS towards its square root, and normalises the upper half.
MOMENT_CHANNELS, ROOT_STEPS = 128, 5
_MOMENT_SOURCES = ("pool3", "pool4", "conv5_1")


def moment_channels(channels: int) -> int:
    """The side of a `moments` layer's matrix, for a map of this many channels. Any that are left over go unused."""
    return channels // ceil(channels / MOMENT_CHANNELS)


@dataclass(frozen=True)
class Layer:
    """One step of the network, and the facts about it that the engines, plots and training need."""

    name: str
    kind: Kind
    sources: tuple[str, ...]
    shape: Shape  # of one image's output, at the architecture's size
    relu: bool = False
    weights: str = ""  # the name of its kernel and bias; recurrent steps share one
    kernel_shape: Shape = ()
    block: int = 0  # 1 to 5; the input is in block 0, and the head in HEAD_BLOCK
    stride: int = 1  # input pixels between two neighbouring outputs
    receptive_field: int = 1  # input pixels along a side; it counts padding, so it can pass the input size

    @property
    def is_first(self) -> bool:
        """Whether it reads the pixels."""
        return self.sources == ("input",)

    @property
    def is_map(self) -> bool:
        """Whether its output has rows and columns."""
        return len(self.shape) == 3

    @property
    def channels(self) -> int:
        return self.shape[-1]

    @property
    def parameters(self) -> int:
        return prod(self.kernel_shape) + self.channels if self.weights else 0


@dataclass(frozen=True)
class Architecture:
    """A network's shape. Making one raises UsageError for a value that is out of range.

    Attributes:
        name: The configuration, such as "vgg16" or "vgg19".
        classes: How many scores it gives; 0 with no head.
        size: The input's side, or its rows if `columns` differs.
        steps: Of the dfrnn block.
        width: Multiplies every channel count.
        head: What the dense layers read: "fc" all of pool5; "average" and "max" a value for each of its channels;
            "pooled" the averages of the last blocks; "moments" those and the products of channels, as after `train`.
            "none" ends the network at pool5.
        columns: The input's columns; None if it is square.
        hidden: The widths of the dense layers before the last; None for VGG's two under "fc", and otherwise none.
        activation: "softmax" for one of the classes, or "sigmoid" for independent labels.
    """

    name: str = "vgg16"
    classes: int = 1000
    size: int = 224
    steps: int = 4
    width: float = 1.0
    head: str = "fc"
    columns: int | None = None
    hidden: tuple[int, ...] | None = None
    activation: str = "softmax"

    def __post_init__(self) -> None:
        require_choice("the architecture", self.name, NAMES)
        require_choice("the head", self.head, HEADS)
        require_choice("the activation", self.activation, ACTIVATIONS)
        least, most = (0, 0) if self.head == "none" else (1, MAX_CLASSES)
        require_within("the number of classes", self.classes, least, most)
        require_within("the input size", self.size, STRIDE, _MAX_SUMMARY_SIZE)
        require_within("the input's columns", self.input_shape[1], STRIDE, _MAX_SUMMARY_SIZE)
        require_within("steps", self.steps, 1, MAX_STEPS)
        if not 1 / 32 <= self.width <= 4:
            raise UsageError(f"the width must be from 1/32 to 4, not {self.width}")
        require_within("the number of hidden dense layers", len(self.hidden or ()), 0, MAX_HIDDEN_LAYERS)
        for units in self.hidden or ():
            require_within("a dense layer's width", units, 1, MAX_CLASSES)
        # One network has one spelling, so that equal ones compare equal.
        if self.columns == self.size:
            object.__setattr__(self, "columns", None)
        if self.hidden is not None:
            is_usual = tuple(self.hidden) == self._usual_hidden()
            object.__setattr__(self, "hidden", None if is_usual else tuple(self.hidden))

    @property
    def input_shape(self) -> tuple[int, int]:
        """The input's rows and columns."""
        return self.size, self.size if self.columns is None else self.columns

    @cached_property
    def layers(self) -> dict[str, Layer]:
        """Every layer by name, each after its sources."""
        table = _Table(*self.input_shape)
        blocks = CONFIGURATIONS.get(self.name, CONFIGURATIONS["vgg16"])
        for block, (sizes, full) in enumerate(zip(blocks, BLOCK_CHANNELS, strict=True), 1):
            table.block, channels = block, round(full * self.width)
            if block == 1 and self.name in FIRST_BLOCKS:
                self._add_first_block(table, channels)
            else:
                for number, size in enumerate(sizes, 1):
                    table.conv(f"conv{block}_{number}", channels, size=int(size))
            if block == 1 and self.name == "vgg11-lrn":
                table.add("norm1", "lrn")
            rows, columns, _ = table.last.shape
            table.add(f"pool{block}", "pool", shape=(rows // 2, columns // 2, channels))
        table.block = HEAD_BLOCK
        if self.head == "pooled":
            table.pooled_features()
        elif self.head == "moments":
            table.moments_and_pooled_features()
        elif self.head == "average":
            table.add("mean_pool5", "average", shape=(channels,))
        elif self.head == "max":
            table.add("max_pool5", "max", shape=(channels,))
        if self.head != "none":
            hidden = self._usual_hidden() if self.hidden is None else self.hidden
            for number, units in enumerate(hidden, 6):
                table.dense(f"fc{number}", units, relu=True)
            table.dense(f"fc{max(8, 6 + len(hidden))}", self.classes, relu=False)
        return table.layers

    @property
    def weighted(self) -> dict[str, Layer]:
        """One layer for each kernel and bias, by the name of those weights."""
        return {layer.weights: layer for layer in self.layers.values() if layer.weights}

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.weighted.values())

    @property
    def output_layer(self) -> str:
        """The name of the layer that gives a score for each class."""
        return next(reversed(self.layers))

    @property
    def feature_layer(self) -> str:
        """The name of the layer that describes a photo.

        It is what the output layer reads, less any moments, or the last layer if there is no head.
        """
        if self.head == "none":
            return self.output_layer
        if self.head == "moments":
            return "features"
        return self.layers[self.output_layer].sources[0]

    @property
    def global_pools(self) -> list[Layer]:
        """The layers that reduce a whole map, of any size, to one row."""
        return [layer for layer in self.layers.values() if layer.kind in ("average", "max", "moments")]

    def layer(self, name: str) -> Layer:
        """The layer of this name, or of this Keras or Caffe name. Raises UsageError, listing ours, if there is none."""
        ours = {"fc1": "fc6", "fc2": "fc7", "relu6": "fc6", "relu7": "fc7", "flatten": "pool5"}.get(name, name)
        ours = re.sub(r"^block(\d)_conv(\d)$|^relu(\d)_(\d)$", r"conv\1\3_\2\4", str(ours))
        ours = re.sub(r"^block(\d)_pool$", r"pool\1", ours)
        if ours not in self.layers:
            require_choice("the layer", name, self.layers)
        return self.layers[ours]

    def _usual_hidden(self) -> tuple[int, ...]:
        return (round(FC_CHANNELS * self.width),) * 2 if self.head == "fc" else ()

    def needed_for(self, outputs: Iterable[str], given: Iterable[str] = ("input",)) -> list[Layer]:
        """The layers to run, in order, to get from `given` to `outputs`."""
        wanted, known = {self.layer(name).name for name in outputs}, set(given)
        needed = []
        for layer in reversed(self.layers.values()):
            if layer.name in wanted - known:
                needed.append(layer)
                wanted.update(layer.sources)
        return needed[::-1]

    def _add_first_block(self, table: _Table, channels: int) -> None:
        if self.name == "dfrnn":
            # h_t = W * (U * X + s(h_1) + ... + s(h_{t-1})), with a ReLU on the last step
            total = table.conv("conv1_u", channels, relu=False)
            for step in range(1, self.steps + 1):
                table.conv(f"conv1_h{step}", channels, relu=step == self.steps, weights="conv1_w")
                if step < self.steps:
                    gate = table.add(f"sigmoid1_{step}", "sigmoid")
                    total = table.add(f"add1_{step}", "add", (total, gate))
        elif self.name == "residual":
            shortcut = table.conv("conv1_1", channels)
            for unit in (1, 2):
                table.conv(f"conv1_{2 * unit}", channels)
                branch = table.conv(f"conv1_{2 * unit + 1}", channels, relu=False)
                shortcut = table.add(f"add1_{unit}", "add", (shortcut, branch), relu=True)
        else:
            joined = table.conv("conv1_1", channels // 2)
            for unit in (1, 2, 3):
                before = table.last.channels
                grown = table.conv(f"conv1_{unit + 1}", channels // 2)
                shape = (*table.last.shape[:2], before + channels // 2)
                joined = table.add(f"concat1_{unit}", "concat", (joined, grown), shape)
            table.conv("conv1_5", channels, size=1)


class _Table:
    """Appends layers; each reads the one before unless it names its sources."""

    def __init__(self, rows: int, columns: int) -> None:
        self.last = Layer("input", "input", (), (rows, columns, 3))
        self.layers = {"input": self.last}
        self.block = 0

    def add(
        self,
        name: str,
        kind: Kind,
        sources: tuple[str, ...] = (),
        shape: Shape = (),
        relu: bool = False,
        weights: str = "",
        kernel_shape: Shape = (),
    ) -> str:
        sources, shape = sources or (self.last.name,), shape or self.last.shape
        source = max((self.layers[name] for name in sources), key=lambda layer: layer.receptive_field)
        if kind == "conv":
            window = kernel_shape[0]
        elif kind == "pool":
            window = 2
        elif source.is_map and len(shape) == 1:  # it takes in the whole map
            window = max(source.shape[:2])
        else:
            window = 1
        field = source.receptive_field + (window - 1) * source.stride
        stride = 2 * source.stride if kind == "pool" else source.stride
        self.last = Layer(name, kind, sources, shape, relu, weights, kernel_shape, self.block, stride, field)
        self.layers[name] = self.last
        return name

    def conv(self, name: str, channels: int, size: int = 3, relu: bool = True, weights: str = "") -> str:
        kernel_shape = (size, size, self.last.channels, channels)
        return self.add(name, "conv", (), (*self.last.shape[:2], channels), relu, weights or name, kernel_shape)

    def dense(self, name: str, channels: int, relu: bool) -> str:
        return self.add(name, "dense", (), (channels,), relu, name, (prod(self.last.shape), channels))

    def pooled_features(self) -> None:
        """Average pool3 and every later convolution (after its pool where it has one), then join them."""
        layers = list(self.layers.values())
        pooled = {layer.sources[0] for layer in layers if layer.kind == "pool"}
        taps = [layer for layer in layers[layers.index(self.layers["pool3"]) :] if layer.name not in pooled]
        means = tuple(self.add(f"mean_{tap.name}", "average", (tap.name,), (tap.channels,)) for tap in taps)
        self.add("features", "features", means, (sum(tap.channels for tap in taps),))

    def moments_and_pooled_features(self) -> None:
        self.pooled_features()
        parts = [self.last]
        for source in _MOMENT_SOURCES:
            side = moment_channels(self.layers[source].channels)
            self.add(f"pairs_{source}", "moments", (source,), (side * (side + 1) // 2,))
            parts.append(self.last)
        self.add("joined", "concat", tuple(part.name for part in parts), (sum(part.channels for part in parts),))
