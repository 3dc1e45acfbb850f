"""A file with no config. It records no activations, strides or padding, so they are taken to be VGG's own."""

import re
from collections.abc import Sequence

from vgg16.errors import WeightsError
from vgg16.model.architecture import BLOCK_CHANNELS
from vgg16.weights.keras.arithmetic import normalization
from vgg16.weights.keras.framing import RESIZING_LAYERS
from vgg16.weights.keras.layouts import Layout, Stored, group_name, without_number
from vgg16.weights.keras.ordering import SAVE_WHOLE, in_order
from vgg16.weights.keras.stock import as_stock, has_stock_names
from vgg16.weights.keras.theano import KernelForm
from vgg16.weights.keras.whole_models import GLOBAL_POOLS, IDLE_LAYERS, with_article
from vgg16.weights.steps import ForeignModel, Step, StepKind, unsupported, usual_body

_ON_PIXELS = {group_name(kind) for kind in ("Rescaling", "Normalization", *RESIZING_LAYERS)}
_OTHER_KINDS = (
    "Sequential Functional Conv2D Dense MaxPooling2D ZeroPadding2D Flatten Reshape Activation ReLU Softmax "
    "BatchNormalization TFOpLambda SlicingOpLambda"
)
_KNOWN_CLASSES = _ON_PIXELS | {group_name(kind) for kind in (*IDLE_LAYERS, *GLOBAL_POOLS, *_OTHER_KINDS.split())}
# Where a file records only names, these default ones give away a layer that we can't run.
_FOREIGN_NAMES = ("lambda", "leaky_re_lu", "elu", "add", "multiply", "concatenate", "cropping2d")
_REDUCTIONS: dict[StepKind, str] = {
    "average": r"global_?av|avg_?pool|^gap",
    "max": r"global_?max|^gmp",
    "flatten": r"flat|reshape",
}


def from_weights(layout: Layout) -> ForeignModel:
    kinds = [without_number(layer.path[-1] if layout.is_by_class else layer.name) for layer in layout.layers]
    for layer, kind in zip(layout.layers, kinds, strict=True):
        if kind == "average_pooling2d":
            raise WeightsError(f"it doesn't give the window of the average pool {layer.name[:60]}; {SAVE_WHOLE}")
        is_foreign = kind not in _KNOWN_CLASSES if layout.is_by_class else kind in _FOREIGN_NAMES
        if is_foreign:
            raise unsupported(layer.name, with_article(kind))
    on_pixels, convolutions, dense = _sort_by_role(layout.layers)
    if not convolutions:
        raise WeightsError("it holds no convolutions, so it is no VGG")
    _check_pools(kinds)
    convolutions, dense = in_order(convolutions, layout), in_order(dense, layout)
    form = KernelForm(layout, convolutions[0].name, convolutions[0].arrays[0])
    body = [Step("conv", layer.name, form.usual(layer.arrays[0]), *layer.arrays[1:]) for layer in convolutions]
    steps = [*on_pixels, *usual_body([[step] for step in body])]
    if not dense:
        return ForeignModel(steps, "squash")

    # The numbered layout is older than global pools, and is how the Oxford model first circulated for Keras.
    is_known = layout.is_by_number or has_stock_names([layer.name for layer in (*convolutions, *dense)])
    channels = form.usual(convolutions[-1].arrays[0]).shape[3]
    steps.append(Step(_reduction(dense[0], channels, kinds, is_known, form), dense[0].name))
    for layer in dense:
        steps += [Step("dense", layer.name, *layer.arrays), Step("relu", layer.name)]
    steps.pop()  # the scores have no ReLU
    prepares_pixels = any(kind in _ON_PIXELS or kind.startswith(("tf", "slicing")) for kind in kinds)
    stock = as_stock(steps, None) if is_known and not prepares_pixels else None
    return stock or ForeignModel(steps, "squash")


def _check_pools(kinds: Sequence[str]) -> None:
    """A file may show no pools at all, since an older one leaves out a nested model's, and names can be anything."""
    pools = sum(1 for kind in kinds if re.fullmatch(r"max_?pooling2d|block\d_pool", kind))
    if pools not in (0, len(BLOCK_CHANNELS)):
        raise WeightsError(f"it doesn't show a VGG's five max pools, but {pools}; {SAVE_WHOLE}")


def _sort_by_role(layers: Sequence[Stored]) -> tuple[list[Step], list[Stored], list[Stored]]:
    """The normalisations of the pixels, the convolutions and the dense layers, told apart by their arrays."""
    on_pixels, convolutions, dense = [], [], []
    for layer in layers:
        match [array.ndim for array in layer.arrays]:
            case []:
                pass
            case [4] | [4, 1]:
                convolutions.append(layer)
            case [2] | [2, 1]:
                dense.append(layer)
            case [1, 1, 0] if layer.arrays[0].size == 3:
                on_pixels.append(normalization(layer.name, layer.arrays[0], layer.arrays[1]))
            case [1, 1, 1] | [1, 1, 1, 1]:
                raise WeightsError(
                    f"it doesn't say whether layer {layer.name[:60]} normalises before its ReLU or after; {SAVE_WHOLE}"
                )
            case _:
                raise unsupported(layer.name, "neither a convolution nor a dense layer")
    return on_pixels, convolutions, dense


def _reduction(first_dense: Stored, channels: int, kinds: Sequence[str], is_known: bool, form: KernelForm) -> StepKind:
    """What stands between pool5 and the first dense layer."""
    if len(first_dense.arrays[0]) == channels:
        named = [step for step, pattern in _REDUCTIONS.items() if any(re.search(pattern, kind) for kind in kinds)]
        if named[:2] == ["average", "max"] or not (named or is_known):
            raise WeightsError(f"it doesn't say how pool5 is pooled for layer {first_dense.name[:60]}; {SAVE_WHOLE}")
        return named[0] if named else "flatten"
    if form.is_flipped and not form.is_channels_first:  # Keras 2 on Theano, where both orders were common
        raise WeightsError(f"it doesn't say in what order layer {first_dense.name[:60]} reads pool5; {SAVE_WHOLE}")
    return "flatten_channels_first" if form.is_channels_first else "flatten"
