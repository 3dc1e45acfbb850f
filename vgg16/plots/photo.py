"""One photo beside its answer. Panels are placed in inches, so that headings line up whatever the photo's shape."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from vgg16.errors import ImageError, UsageError
from vgg16.images.crops import kept_part
from vgg16.images.picture import Box, Picture
from vgg16.images.sources import Source, file_of
from vgg16.inference.classifier import Classifier, LayerTrace
from vgg16.inference.embedding import layer_list
from vgg16.inference.explanation import Explanation
from vgg16.inference.results import Prediction, Result
from vgg16.model.architecture import Architecture
from vgg16.plots.style import BLUE, MUTED, fitted, literal, note_inputs, path_tail

_SHOWN_SIDE = 640
_CHANNELS = 8
_MOST_BARS = 20
_LUMA = (0.299, 0.587, 0.114)
_SCALED = {"center": "Centre crop", "square": "Centre square", "squash": "Squashed", "pad": "Padded"}
# In inches.
_PANEL, _GAP, _BARS_WIDTH, _BAR_ROW = 2.5, 0.25, 2.9, 0.42
_PANELS_TOP, _UNDER_PANELS, _MAP_NAMES, _MAP_CAPTION = 1.0, 0.6, 1.15, 0.3


def result_figure(
    classifier: Classifier,
    image: Source,
    result: Result,
    explanation: Explanation | None = None,
    traces: Sequence[LayerTrace] = (),
    figure: Figure | None = None,
    *,
    layer: str | Sequence[str] | None = None,
) -> Figure:
    """Draw the original with its crop's box, the crop and the network's input beside the best classes.

    Args:
        classifier: The one that gave `result`.
        image: Any that `Classifier.classify` takes.
        result: The image's result.
        explanation: Adds a heat map, from `Explainer.explain`.
        traces: Adds the strongest channels after each block, from `Classifier.trace`.
        figure: Draw in this one, and not a new one.
        layer: Adds the strongest channels of these layers instead, named as for `embed`. It needs no `traces`.

    Returns:
        A matplotlib figure, for `save_figure`.

    Raises:
        ImageError: The image can't be used.
        UsageError: A layer is unknown, or has no rows and columns.
    """
    protocol, picture = classifier.protocol, classifier.picture_of(image)
    maps, pixels = _feature_maps(classifier, picture, traces, layer), classifier.network_input(picture)
    predictions = result.predictions[:_MOST_BARS]
    original_width = _PANEL * float(np.clip(picture.size[0] / picture.size[1], 0.8, 1.8))
    widths = [original_width, *[_PANEL] * (3 if explanation else 2), _BARS_WIDTH]
    *lefts, width = _GAP + np.cumsum([0, *np.add(widths, _GAP)])
    bars_height = max(_PANEL, _BAR_ROW * len(predictions))
    maps_top = _PANELS_TOP + max(_PANEL + _UNDER_PANELS, bars_height + _GAP)
    map_side = (width - _MAP_NAMES - _GAP) / _CHANNELS

    figure = figure or Figure()
    note_inputs(figure, [file_of(image), result.path, classifier.weights.file])
    figure.set_layout_engine("none")
    figure.set_size_inches(width, maps_top + (_GAP * 2 + len(maps) * (map_side + _MAP_CAPTION) if maps else 0))
    title = path_tail(result.path, 80) + (" (unfamiliar)" if result.unfamiliar else "")
    figure.suptitle(title, y=1 - 0.2 / figure.get_figheight(), fontsize=13, **literal(title))
    original, crop, planes, *heat = (
        _axes_at(figure, left, _PANELS_TOP, panel_width, _PANEL)
        for left, panel_width in zip(lefts[:-1], widths[:-1], strict=True)
    )
    _show_original(original, picture, kept_part(picture, protocol.recipe, protocol.oblong or protocol.size))
    _show(crop, pixels, f"{_SCALED[protocol.recipe]}, {pixels.shape[1]} × {pixels.shape[0]}")
    if not protocol.is_one_view:
        _caption(crop, f"The answer is from the {protocol.name}\nprotocol, not this view alone")
    _show_planes(planes, pixels, classifier.weights.mean)
    if explanation:
        _show_heat(heat[0], explanation)
    _show_bars(_axes_at(figure, lefts[-1], _PANELS_TOP, _BARS_WIDTH, bars_height), predictions)
    if maps:
        _show_maps(figure, maps, maps_top, map_side)
    return figure


def map_layers(architecture: Architecture, layer: str | Sequence[str]) -> list[str]:
    """Our names for the layers in `layer`. Raises UsageError for one that is unknown or has no map to draw."""
    layers = [architecture.layer(name) for name in layer_list(architecture, layer)]
    if flat := [layer.name for layer in layers if not layer.is_map]:
        raise UsageError(f"{flat[0]} has no rows and columns to draw; give `layer` one up to pool5")
    return list(dict.fromkeys(layer.name for layer in layers))


def _feature_maps(
    classifier: Classifier, picture: Picture, traces: Sequence[LayerTrace], layer: str | Sequence[str] | None
) -> dict[str, np.ndarray]:
    architecture = classifier.weights.architecture
    if not layer:
        return {trace.name: trace.output[0] for trace in traces if architecture.layers[trace.name].kind == "pool"}
    [outcome] = classifier.layer_outputs([picture], map_layers(architecture, layer))
    if outcome.value is None:
        raise ImageError(outcome.error)
    return {name: views[0] for name, views in outcome.value.items()}


def _axes_at(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Bare axes, placed in inches from the top left. A picture that doesn't fill them hangs from their top."""
    across, down = figure.get_size_inches()
    axes = figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down), anchor="N")
    axes.set_axis_off()
    return axes


def _show(axes: Axes, pixels: np.ndarray, title: str) -> None:
    axes.imshow(np.rint(pixels).astype(np.uint8))
    axes.set_title(title, fontsize=10, **literal(title))


def _caption(axes: Axes, text: str) -> None:
    place = {"xycoords": "axes fraction", "xytext": (0, -6), "textcoords": "offset points"}
    axes.annotate(text, (0.5, 0), ha="center", va="top", fontsize=8, color=MUTED, **place)  # type: ignore[arg-type]


def _show_original(axes: Axes, picture: Picture, part: Box) -> None:
    shown = picture.fitted(min(_SHOWN_SIDE, max(picture.size)))  # a tiny photo keeps its visible pixels
    _show(axes, np.asarray(shown), "Original, {} × {}".format(*picture.size))
    left, top, right, bottom = part
    if part == (0, 0, 1, 1):
        _caption(axes, "All of it is kept")
        return
    outside = (0, 0, left, 1), (right, 0, 1, 1), (left, 0, right, top), (left, bottom, right, 1)
    for box in outside:
        _add_box(axes, box, facecolor="white", alpha=0.55, antialiased=False)
    outline = [withStroke(linewidth=3, foreground="black")]  # so that it shows on any photo
    _add_box(axes, part, fill=False, edgecolor="#ffd400", linewidth=1.5, path_effects=outline, clip_on=False)
    share = (right - left) * (bottom - top)
    _caption(axes, f"The box keeps {share:.0%} of it" if share >= 0.01 else "The box keeps under 1% of it")


def _add_box(axes: Axes, box: Box, **looks: object) -> None:
    left, top, right, bottom = box
    patch = Rectangle((left, 1 - bottom), right - left, bottom - top, transform=axes.transAxes)
    axes.add_artist(patch).update(looks)


def _show_planes(axes: Axes, pixels: np.ndarray, mean: Sequence[float]) -> None:
    """The numbers that the first convolution reads: blue, green and red, each less its mean."""
    axes.set_title("Input: three planes of numbers", fontsize=10)
    planes = pixels[..., ::-1] - np.array(mean)
    reach, colours = max(1, round(np.abs(planes).max())), colormaps["gray"]
    for plane, (name, left, bottom) in enumerate([("blue", 0, 0.57), ("green", 0.5, 0.57), ("red", 0, 0.06)]):
        cell = axes.inset_axes((left + 0.02, bottom, 0.46, 0.43))
        cell.imshow(planes[..., plane], cmap=colours, vmin=-reach, vmax=reach)
        cell.set(xticks=[], yticks=[], frame_on=False, anchor="N")
        cell.set_xlabel(f"{name} – {mean[plane]:.4g}", fontsize=8, color=MUTED, labelpad=2)
    _key(axes.inset_axes((0.57, 0.28, 0.36, 0.05)), colours, [f"–{reach}", "0", f"+{reach}"])


def _show_heat(axes: Axes, explanation: Explanation) -> None:
    """The photo is grey, so that all colour is evidence, whatever the colour of the subject."""
    grey = 40 + 0.7 * (explanation.pixels @ _LUMA)
    start = "Evidence" if explanation.heat.any() else "No evidence"
    _show(axes, np.dstack([grey] * 3), fitted(f"{start} for {explanation.label}", 30))
    steps = np.linspace(0, 1, 256)
    colours = ListedColormap(colormaps["viridis"](steps, alpha=np.minimum(1.6 * steps, 0.72)))
    axes.imshow(explanation.heat, cmap=colours, vmin=0, vmax=1)
    key = axes.inset_axes((0.1, -0.09, 0.8, 0.05), facecolor="0.5")
    _key(key, colours, ["none", "half", "most"])


def _key(axes: Axes, colours: Colormap, names: Sequence[str]) -> None:
    axes.imshow(np.linspace(0, 1, 256)[None], cmap=colours, aspect="auto", extent=(0, 1, 0, 1))
    axes.set_xticks(np.linspace(0, 1, len(names)), names)
    axes.set(yticks=[])
    axes.tick_params(labelsize=8, length=2, pad=2, colors=MUTED)
    axes.spines[:].set(color=MUTED, linewidth=0.4)


def _show_bars(axes: Axes, predictions: Sequence[Prediction]) -> None:
    """Each name stands above its bar, where it has the panel's whole width."""
    rows = range(len(predictions))
    axes.barh(rows, 1, height=0.3, color="#e6e9ed")
    axes.barh(rows, [prediction.probability for prediction in predictions], height=0.3, color=BLUE)
    for row, prediction in enumerate(predictions):
        name = fitted(prediction.label, 28, 1)
        axes.text(0, row - 0.27, name, fontsize=10, **literal(name))
        axes.text(1, row - 0.27, f"{prediction.probability:.2%}", fontsize=10, ha="right")
    axes.set(xlim=(0, 1), ylim=(max(5, len(rows)) - 0.85, -0.6))
    axes.set_title("Answer", fontsize=10)


def _show_maps(figure: Figure, maps: dict[str, np.ndarray], top: float, side: float) -> None:
    heading = "Each layer's strongest channels, from their lowest value (black) to their highest (yellow)"
    figure.text(0.5, 1 - top / figure.get_figheight(), heading, ha="center", va="top", fontsize=11)
    for row, (name, channels) in enumerate(maps.items()):
        row_top = top + _GAP + _MAP_CAPTION + row * (side + _MAP_CAPTION)
        names = _axes_at(figure, 0, row_top, _MAP_NAMES, side)
        names.text(0.5, 1, "{}\n{} × {} × {}".format(name, *channels.shape), ha="center", va="top", fontsize=8)
        for place, channel in enumerate(np.argsort(-channels.mean(axis=(0, 1)))[:_CHANNELS]):
            axes = _axes_at(figure, _MAP_NAMES + (place + 0.06) * side, row_top, 0.94 * side, side)
            axes.imshow(channels[..., channel], cmap="inferno")
            axes.set_title(f"channel {channel}", fontsize=8, pad=3)
