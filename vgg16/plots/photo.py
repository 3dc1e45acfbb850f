"""One photo beside its answer."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vgg16.images.crops import kept_part
from vgg16.images.sources import Source, file_of
from vgg16.inference.classifier import Classifier, LayerTrace
from vgg16.inference.explanation import Explanation
from vgg16.inference.results import Result
from vgg16.plots.style import BLUE, fitted, literal, note_inputs, path_tail

_SHOWN_SIDE = 480
_CHANNELS = 8
_MOST_BARS = 20


def result_figure(
    classifier: Classifier,
    image: Source,
    result: Result,
    explanation: Explanation | None = None,
    traces: Sequence[LayerTrace] = (),
    figure: Figure | None = None,
) -> Figure:
    """Draw the original, the crop and the network's input beside the best classes.

    Args:
        classifier: The one that gave `result`.
        image: Any that `Classifier.classify` takes.
        result: The image's result.
        explanation: Adds a heat map, from `Explainer.explain`.
        traces: Adds the strongest channels after each block, from `Classifier.trace`.
        figure: Draw in this one, and not a new one.

    Returns:
        A matplotlib figure, for `save_figure`.

    Raises:
        ImageError: The image can't be used.
    """
    protocol, layers = classifier.protocol, classifier.weights.architecture.layers
    picture = classifier.picture_of(image)
    pools = [trace for trace in traces if layers[trace.name].kind == "pool"]
    predictions = result.predictions[:_MOST_BARS]
    panels, top = 4 if explanation else 3, max(3.0, 0.36 * len(predictions))
    width = 2.45 * panels + 4.6
    height = top + len(pools) * (width - 0.8) / _CHANNELS * 1.12
    figure = figure or Figure()
    note_inputs(figure, [file_of(image), result.path, classifier.weights.file])
    figure.set_size_inches(width, height)
    figure.set_layout_engine("constrained")
    upper, lower = (
        figure.subfigures(2, squeeze=False, height_ratios=[top, height - top])[:, 0] if pools else (figure, None)
    )
    *pictures, bars = upper.subplots(1, panels + 1, width_ratios=[1] * panels + [1.15])
    title = path_tail(result.path) + (" (unfamiliar)" if result.unfamiliar else "")
    upper.suptitle(title, **literal(title))

    part = kept_part(picture, protocol.recipe, protocol.oblong or protocol.size)
    whole = part == (0, 0, 1, 1)
    original = picture.fitted(_SHOWN_SIDE)
    _show(pictures[0], np.asarray(original), "Original, {} × {}".format(*picture.size))
    rows, columns = classifier.weights.architecture.input_shape
    shown_size = _SHOWN_SIDE * columns // protocol.size, _SHOWN_SIDE * rows // protocol.size
    kept = original if whole else picture.resample(shown_size, part)
    _show(pictures[1], np.asarray(kept), "Whole picture" if whole else "Centre crop")
    name = "Input" if protocol.is_one_view else "Single-crop input"
    _show(pictures[2], classifier.network_input(picture), f"{name}, {columns} × {rows}")
    if explanation:
        _show(pictures[3], explanation.pixels, fitted(f"Evidence for {explanation.label}", 30))
        pictures[3].imshow(explanation.heat, cmap="inferno", alpha=0.55, vmin=0, vmax=1)

    names = [fitted(prediction.label, 20) for prediction in predictions]
    drawn = bars.barh(range(len(names)), [prediction.probability for prediction in predictions], color=BLUE)
    bars.bar_label(drawn, [f"{prediction.probability:.2%}" for prediction in predictions], padding=3)
    bars.set_yticks(range(len(names)), names, **literal(*names))
    bars.set(xlim=(0, 1.3), xticks=[])
    bars.tick_params(left=False)
    bars.invert_yaxis()
    bars.spines[["top", "right", "bottom"]].set_visible(False)

    if lower:
        lower.suptitle("The strongest channels after each block")
        for row, trace in zip(lower.subplots(len(pools), _CHANNELS), pools, strict=True):
            _show_channels(row, trace)
    return figure


def _show(axes: Axes, pixels: np.ndarray, title: str) -> None:
    axes.imshow(np.rint(pixels).astype(np.uint8))
    axes.set_title(title, fontsize=10, **literal(title))
    axes.set_axis_off()


def _show_channels(row: Sequence[Axes], trace: LayerTrace) -> None:
    maps = trace.output[0]
    for axes in row:
        axes.set(xticks=[], yticks=[], frame_on=False)
    for axes, channel in zip(row, np.argsort(-maps.mean(axis=(0, 1))), strict=False):
        axes.imshow(maps[..., channel], cmap="magma", interpolation="nearest")
        axes.set_title(f"channel {channel}", fontsize=8, pad=2)
    row[0].set_ylabel("{}\n{} × {} × {}".format(trace.name, *maps.shape), fontsize=9)
