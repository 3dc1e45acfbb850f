"""What a model takes for what: a matrix for a few classes, and a ranking of the confused pairs for many."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from vgg16.plots.style import BLUE, MUTED, ORANGE, fitted, literal

if TYPE_CHECKING:
    from vgg16.evaluation import Evaluation

_MOST_ROWS = 25
_MOST_OUTSIDE_COLUMNS = 8  # for answers that are the class of no photo


def draw_confusions(axes: Axes, evaluation: "Evaluation") -> None:
    """A matrix is drawn only if it can hold every true class, since part of one misleads."""
    images = {row["index"]: row["images"] for row in evaluation.by_class()}
    if len(images) <= _MOST_ROWS:
        _draw_matrix(axes, evaluation, list(images))
    else:
        _draw_pairs(axes, evaluation, images)


def _draw_matrix(axes: Axes, evaluation: "Evaluation", truths: list[int]) -> None:
    pairs = evaluation.pairs
    outside = Counter(mistake.answer for mistake in evaluation.worst_mistakes(None) if mistake.answer not in truths)
    answers = truths + [answer for answer, _ in outside.most_common(_MOST_OUTSIDE_COLUMNS)]
    names = [fitted(evaluation.class_name(index), 24, 1) for index in answers]
    counts = np.array([[pairs[truth, answer] for answer in answers] for truth in truths])
    if rest := outside.keys() - answers:
        counts = np.column_stack([counts, [sum(pairs[truth, answer] for answer in rest) for truth in truths]])
        names.append(f"({len(rest)} more)")

    # Errors have a colour of their own, and even one in a large class is plain to see.
    depths = 0.25 + 0.65 * counts / counts.sum(axis=1, keepdims=True)
    is_right = np.equal.outer(range(len(truths)), range(len(names)))
    colours = np.where(is_right[..., None], colormaps["Blues"](depths), colormaps["Oranges"](depths))
    colours[counts == 0] = 1
    axes.imshow(colours)
    size = 11 if len(names) <= 10 else 8
    for row, column in zip(*counts.nonzero(), strict=True):
        count, ink = str(counts[row, column]), "white" if depths[row, column] > 0.6 else "black"
        fitting_size = min(size, 560 / len(names) / len(count))
        axes.text(column, row, count, ha="center", va="center", fontsize=fitting_size, color=ink)
    rows = names[: len(truths)]
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", **literal(*names))
    axes.set_yticks(range(len(rows)), rows, **literal(*rows))
    axes.tick_params(labelsize=size, length=0)
    axes.vlines(np.arange(1, len(names)) - 0.5, -0.5, len(rows) - 0.5, color="#e6e9ed", linewidth=0.6)
    axes.hlines(np.arange(1, len(rows)) - 0.5, -0.5, len(names) - 0.5, color="#e6e9ed", linewidth=0.6)
    if outside:
        axes.axvline(len(rows) - 0.5, color=MUTED, linewidth=1)
    axes.set(xlabel="Taken for" + (" (past the line, classes with no photos here)" if outside else ""), ylabel="True")
    axes.set_title("Photos by class and answer: right in blue, wrong in orange")


def _draw_pairs(axes: Axes, evaluation: "Evaluation", images: dict[int, int]) -> None:
    every_pair = evaluation.most_confused(len(evaluation.pairs))
    if not every_pair:
        axes.set_axis_off()
        axes.text(0.5, 0.5, f"All {len(images):,} classes were told apart", ha="center", color=BLUE, fontsize=14)
        return
    shown = every_pair[:_MOST_ROWS]
    names = [" → ".join(fitted(evaluation.class_name(index), 28, 1) for index in pair[:2]) for pair in shown]
    bars = axes.barh(range(len(shown)), [times for *_, times in shown], color=ORANGE)
    axes.bar_label(bars, [f"{times:,} of {images[truth]:,}" for truth, _, times in shown], padding=4, fontsize=9)
    axes.set_yticks(range(len(names)), names, fontsize=9, **literal(*names))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlim=(0, 1.2 * shown[0][2]), ylim=(_MOST_ROWS - 0.4, -0.6), xlabel="Photos of the true class")
    axes.tick_params(left=False)
    axes.spines[["top", "right"]].set_visible(False)
    part = f"The {len(shown)} commonest of {len(every_pair):,} confusions" if shown != every_pair else "Every confusion"
    axes.set_title(f"{part}\ntrue class → wrong answer")
