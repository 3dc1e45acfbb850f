"""How well a model does: a confusion matrix with the worst mistakes, and learning curves."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from vgg16.errors import ImageError
from vgg16.images.loading import load_picture
from vgg16.plots.style import BLUE, ORANGE, fitted, literal, note_inputs

if TYPE_CHECKING:
    from vgg16.evaluation import Evaluation
    from vgg16.training.history import Step

_MOST_CLASSES = 30


def evaluation_figure(evaluation: "Evaluation", bit_depth: int | None = None) -> Figure:
    """Draw the confusion matrix and the most confident mistakes of `evaluate`'s result, in a new figure.

    `bit_depth` is the classifier's, so that the photos look as they did to it.
    """
    figure = Figure(figsize=(15, 8), layout="constrained")
    note_inputs(figure, evaluation.inputs)
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[1.25, 1])[0]
    figure.suptitle(f"Top-1 {evaluation.top1:.1%} and top-5 {evaluation.top5:.1%} on {evaluation.images:,} images")
    _confusion_matrix(left.subplots(), evaluation)
    mistakes = evaluation.worst_mistakes(9)
    right.suptitle("The most confident mistakes" if mistakes else "No mistakes")
    grid = right.subplots(3, 3).ravel()
    for axes in grid:
        axes.set_axis_off()
    for axes, mistake in zip(grid, mistakes, strict=False):
        with suppress(ImageError):  # gone since it was scored
            axes.imshow(load_picture(mistake.path, 128, bit_depth).fitted(256))
        truth, answer = (fitted(evaluation.labels[index].name, 22, 1) for index in (mistake.truth, mistake.answer))
        title = f"is {truth}\n{mistake.probability:.0%} {answer}"
        axes.set_title(title, fontsize=9, **literal(title))
    return figure


def _confusion_matrix(axes: Axes, evaluation: "Evaluation") -> None:
    pairs = evaluation.pairs
    involved = sorted({index for pair in pairs for index in pair})
    shown = involved
    if len(involved) > _MOST_CLASSES:
        errors = [index for truth, answer, _ in evaluation.most_confused(len(pairs)) for index in (truth, answer)]
        shown = list(dict.fromkeys(errors + involved))[:_MOST_CLASSES]  # keeps each pair together
    matrix = np.array([[pairs[truth, answer] for answer in shown] for truth in shown])
    axes.imshow(matrix, cmap="Blues", vmin=0)
    for row, column in zip(*matrix.nonzero(), strict=True):
        colour = "white" if matrix[row, column] > matrix.max() / 2 else "black"
        axes.text(column, row, str(matrix[row, column]), ha="center", va="center", fontsize=8, color=colour)
    names = [fitted(evaluation.labels[index].name, 24, 1) for index in shown]
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8, **literal(*names))
    axes.set_yticks(range(len(names)), names, fontsize=8, **literal(*names))
    part = f", the {len(shown)} most confused of {len(involved)} classes" if len(shown) < len(involved) else ""
    axes.set(xlabel="Predicted", ylabel="True", title=f"Confusion matrix{part}")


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
