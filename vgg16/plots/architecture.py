"""The network as a row of slabs: taller for a larger map, thicker for more channels."""

from math import log2

from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from vgg16.model.architecture import Architecture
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
