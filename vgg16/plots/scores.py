"""How well a model does: its confusions with the worst mistakes, and learning curves."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from vgg16.errors import ImageError
from vgg16.images.loading import load_picture
from vgg16.plots.confusions import draw_confusions
from vgg16.plots.style import BLUE, ORANGE, fitted, literal, note_inputs

if TYPE_CHECKING:
    from vgg16.evaluation import Evaluation
    from vgg16.training.history import Step


def evaluation_figure(evaluation: "Evaluation", bit_depth: int | None = None) -> Figure:
    """Draw the confusions and the most confident mistakes of `evaluate`'s result, in a new figure.

    `bit_depth` is the classifier's, so that the photos look as they did to it.
    """
    figure = Figure(figsize=(15, 8), layout="constrained")
    note_inputs(figure, evaluation.inputs)
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[1.25, 1])[0]
    shares = " and ".join(f"top-{rank} {share:.1%}" for rank, share in evaluation.telling_scores().items())
    figure.suptitle(f"{shares.capitalize()} on {evaluation.images:,} images\n", fontsize=15, linespacing=0.6)
    draw_confusions(left.subplots(), evaluation)
    mistakes = evaluation.worst_mistakes(9)
    right.suptitle("The most confident mistakes" if mistakes else "No mistakes")
    grid = right.subplots(3, 3).ravel()
    for axes in grid:
        axes.set(anchor="N", xlim=(0, 1), ylim=(0, 1), aspect="equal")
        axes.set_axis_off()
    for axes, mistake in zip(grid, mistakes, strict=False):
        with suppress(ImageError):  # gone since it was scored
            photo = load_picture(mistake.path, 128, bit_depth).fitted(256)
            width, height = (side / 256 for side in photo.size)
            axes.imshow(photo, extent=((1 - width) / 2, (1 + width) / 2, 1 - height, 1))
        truth, answer = (fitted(evaluation.class_name(index), 22, 1) for index in (mistake.truth, mistake.answer))
        title = f"{truth}\n→ {answer} {mistake.probability:.0%}"
        axes.set_title(title, fontsize=9, **literal(title))
    return figure


def history_figure(history: Sequence["Step"]) -> Figure:
    """Draw loss and accuracy along the `history` of `train`'s result: by epoch, or for a head by regularisation."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    places = [step.at for step in history]
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for part, colour in ("training", BLUE), ("validation", ORANGE):
            values = [getattr(getattr(step, part), measure) for step in history]
            axes.plot(places, values, ".-", color=colour, label=part)
        axes.set(title=measure.title(), xlabel=history[0].axis)
        if history[0].axis == "epoch":
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        else:
            axes.set_xscale("log")
        axes.grid(alpha=0.3)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylim(top=min(axes.get_ylim()[1], 1.003))
    axes.legend()
    return figure
