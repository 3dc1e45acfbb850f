"""One network as a row of slabs, taller for a larger map and thicker for more channels; or the family as a table."""

from math import log2

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from vgg16.model.architecture import Architecture
from vgg16.model.family import ADDED, Family
from vgg16.plots.style import BLUE, ORANGE

_KINDS = {
    "input": ("input", "#9aa3ad"),
    "conv": ("convolution", BLUE),
    "pool": ("max pool", ORANGE),
    "dense": ("fully connected", "#4a9a62"),
}
_OTHER = ("no weights", "#c3b1d9")


def architecture_figure(architecture: Architecture) -> Figure:
    """Draw an architecture, such as `Architecture("vgg19")` or a model's `weights.architecture`, in a new figure."""
    layers = list(architecture.layers.values())
    figure = Figure(figsize=(0.48 * len(layers) + 1, 4.6), layout="constrained")
    axes = figure.subplots()
    places = {layer.name: place for place, layer in enumerate(layers)}
    legend = {}
    for place, layer in enumerate(layers):
        kind, legend[kind] = _KINDS.get(layer.kind, _OTHER)
        height = (layer.shape[0] / architecture.size) ** 0.6 if layer.is_map else 0.06
        width = min(0.9, 0.1 + 0.07 * log2(layer.channels))
        axes.add_patch(Rectangle((place - width / 2, -height / 2), width, height, color=legend[kind], linewidth=0))
        axes.text(place, 0.55, " × ".join(map(str, layer.shape)), rotation=90, ha="center", va="bottom", fontsize=9)
        for source in layer.sources:
            bend = 0 if places[source] == place - 1 else 0.5
            arrow = {"arrowstyle": "-", "color": "#555", "connectionstyle": f"arc3,rad={bend}", "linewidth": 0.8}
            axes.annotate("", (place, 0), (places[source], 0), arrowprops=arrow, zorder=2 if bend else 0)
    axes.set_xticks(range(len(layers)), list(places), rotation=90)
    axes.set(xlim=(-0.7, len(layers) - 0.3), ylim=(-0.55, 1.15), yticks=[], frame_on=False)
    axes.tick_params(bottom=False)
    figure.suptitle(f"{architecture.name}: {architecture.parameters:,} parameters")
    handles = [Patch(color=colour, label=kind) for kind, colour in legend.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    return figure


def family_figure(family: Family) -> Figure:
    """Draw the result of `summarise_family` in a new figure, with a column for each configuration."""
    blocks, totals = family.blocks(), family.totals()
    figure = Figure(figsize=(10, 9), layout="constrained")
    axes = figure.subplots()
    for column, (letter, architecture) in enumerate(family.architectures.items()):
        axes.text(column, -0.7, f"{letter}\n{architecture.name}", ha="center", va="bottom", fontsize=11)
    down = 0.0
    for title, rows in blocks.items():
        axes.text(-0.55, down, title, ha="right", va="center")
        for row in rows:
            for column, cell in enumerate(row):
                if cell:
                    _draw_cell(axes, cell, column, down)
            down += 1
        down += 0.35
    for title, values in totals.items():
        axes.text(-0.55, down, title, ha="right", va="center")
        for column, value in enumerate(values):
            axes.text(column, down, value, ha="center", va="center")
        down += 0.85
    axes.set(xlim=(-1.4, len(family.architectures) - 0.4), ylim=(down, -2.4))
    axes.set_axis_off()
    figure.suptitle("The VGG configurations, with added layers in bold")
    return figure


def _draw_cell(axes: Axes, cell: str, across: float, down: float) -> None:
    kinds = {"conv": "conv", "maxpool": "pool", "FC": "dense"}
    kind = next((kind for start, kind in kinds.items() if cell.startswith(start)), "input")
    is_added = cell.endswith(ADDED)
    box = Rectangle(
        (across - 0.46, down - 0.44), 0.92, 0.88, facecolor=_KINDS[kind][1], alpha=0.55 if is_added else 0.25
    )
    axes.add_patch(box)
    axes.text(across, down, cell.removesuffix(ADDED), ha="center", va="center", weight="bold" if is_added else None)
