"""From another tool's chain of steps to Weights: folding what can be folded, and refusing the rest by name."""

from collections import Counter
from collections.abc import Sequence
from math import isqrt

from vgg16.errors import UnknownSizeError, UsageError, WeightsError
from vgg16.model.architecture import BLOCK_CHANNELS, CONFIGURATIONS, MAX_SIZE, STRIDE, Architecture
from vgg16.model.labels import Label, imagenet_labels, named_labels
from vgg16.weights.chain import Chain
from vgg16.weights.heads import Head
from vgg16.weights.model import Pair, Weights
from vgg16.weights.options import ImportOptions
from vgg16.weights.pixels import choose_convention, fold_pixels
from vgg16.weights.steps import ForeignModel, unsupported

_USUAL_SIZE = (224, 224)
# By the cells of pool5 that the first dense layer reads. So few may come from global pools, and not from a tiny input.
_POOL_ADVICE = {
    1: ". If it has a global pool, save the whole model with that pool as a layer",
    2: ". If it joins an average and a max pool, as fastai's heads do, it can't be run",
}


def assemble(model: ForeignModel, options: ImportOptions, shapes_only: bool = False) -> Weights:
    """Give the weights that compute what `model` does. With `shapes_only`, nothing is asked and no number is read.

    Raises WeightsError for a model that is no VGG, and UsageError for an option that is missing or doesn't fit.
    """
    chain = Chain(model, shapes_only)
    on_pixels = chain.take_all("scale", "reverse_channels")
    name, convolutions = _body(chain)
    channels = convolutions[-1][0].shape[3]
    head = Head(chain, channels)
    size = _input_size(model, options, head, shapes_only)
    dense, activation = head.layers(size), head.activation(options.activation)
    hidden, classes = tuple(len(bias) for _, bias in dense[:-1]), len(dense[-1][1]) if dense else 0
    (rows, columns), width = size, channels / BLOCK_CHANNELS[-1]
    architecture = Architecture(
        name, classes, rows, width=width, head=head.kind, columns=columns, hidden=hidden, activation=activation
    )
    convention = "rgb-0-255" if shapes_only else choose_convention(on_pixels, model.pixels, options.pixels)
    first_kernel, mean = fold_pixels(convention, [] if shapes_only else on_pixels, convolutions[0][0])
    pairs = [(first_kernel, convolutions[0][1]), *convolutions[1:], *dense]
    arrays = dict(zip(architecture.weighted, pairs, strict=True))
    names = _saved_names(model.class_names, classes) if options.class_names is None else options.class_names
    return Weights(arrays, architecture, mean, model.crop, labels_for(classes, names))


def _saved_names(names: Sequence[str] | None, classes: int) -> Sequence[str] | None:
    """A script that trains a few classes often leaves the last layer at its 1,000 units."""
    if names is None:
        return None
    if len(names) > classes:
        raise UsageError(f"it names {len(names):,} classes but has {classes:,}; give the right ones as `class_names`")
    return [*names, *(f"class {index}" for index in range(len(names), classes))]


def labels_for(classes: int, names: Sequence[str] | None) -> tuple[Label, ...]:
    """Raises UsageError unless there is one different name for each class."""
    if names is None:
        return imagenet_labels() if classes == 1000 else named_labels([f"class {i}" for i in range(classes)])
    if not classes:
        raise UsageError("the model has no head, and so no classes; leave out `class_names`")
    if len(names) != classes:  # a training folder may have gained a hidden folder since, or had it all along
        visible = [name for name in names if not name.startswith(".")]
        if len(visible) != classes:
            shown = ", ".join(name[:30] for name in names[:5]) + (", ..." if len(names) > 5 else "")
            raise UsageError(f"the model has {classes:,} classes, but `class_names` gives {len(names):,}: {shown}")
        names = visible
    times = Counter(names)  # two classes may share a name, as two of ImageNet's do, but never an id
    return tuple(Label(name if times[name] == 1 else f"{name} {i}", (name,)) for i, name in enumerate(names))


def _body(chain: Chain) -> tuple[str, list[Pair]]:
    """The configuration's name, and each convolution's kernel and bias."""
    pairs: list[Pair] = []
    blocks = []
    for _ in BLOCK_CHANNELS:
        sizes = ""
        while step := chain.take("conv"):
            kernel, bias = chain.weighted(step, 4, len(pairs[-1][1]) if pairs else 3)
            if kernel.shape[:2] not in ((3, 3), (1, 1)):
                raise unsupported(step.name, "a {} × {} convolution".format(*kernel.shape))
            if not chain.take_all("relu"):
                raise chain.refuse_next("a ReLU")
            pairs.append((kernel, bias))
            sizes += str(len(kernel))
        if not sizes or not chain.take("pool"):
            raise chain.refuse_next("a pool" if sizes else "a convolution")
        blocks.append(sizes)
    for name, configuration in CONFIGURATIONS.items():
        if configuration == tuple(blocks):
            return name, pairs
    counts = ", ".join(str(len(sizes)) for sizes in blocks)
    raise WeightsError(f"its blocks have {counts} convolutions, which is none of VGG's configurations")


def _input_size(model: ForeignModel, options: ImportOptions, head: Head, shapes_only: bool) -> tuple[int, int]:
    size = options.size or model.size
    is_free = head.kind != "fc" or head.is_adaptive  # any size will run
    if size is None:
        window = head.windows[0]
        side = window.span(isqrt(head.cells)) * STRIDE
        is_square = isqrt(head.cells) ** 2 == head.cells and window == head.windows[1]
        if head.kind == "none" or (is_square and side == _USUAL_SIZE[0]) or (shapes_only and head.kind != "fc"):
            size = _USUAL_SIZE
        elif shapes_only and is_square:
            size = side, side
        else:
            has_hint = is_square and not is_free
            hint = f", which is from {side} to {side + window.stride * STRIDE - 1} if it is square" if has_hint else ""
            raise UnknownSizeError(f"the file doesn't say what size it was trained on{hint}; give it as `size`")
    if max(size) > MAX_SIZE or min(size) < STRIDE:
        raise WeightsError(f"its input is {size[0]:,} × {size[1]:,}, and a side must be from {STRIDE} to {MAX_SIZE:,}")
    if not is_free and (cells := head.cells_at(size)) != head.cells:
        pool, advice = ("its average pool", "") if head.is_windowed else ("pool5", _POOL_ADVICE.get(head.cells, ""))
        raise UsageError(
            f"an input of {size[0]} × {size[1]} gives {pool} {cells} cells, but the model reads {head.cells}; "
            f"give the size that it was trained on as `size`{advice}"
        )
    return size
