"""How training went: a head's accuracy by class and worst photos, or the curves of gradient descent."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from vgg16.errors import ImageError
from vgg16.images.loading import load_picture
from vgg16.model.intervals import wilson_interval
from vgg16.plots.style import BLUE, ORANGE, fitted, literal, note_inputs, path_tail

if TYPE_CHECKING:
    from vgg16.training import Check, Trained
    from vgg16.training.history import Step

_MOST_CLASSES = 30
_GRID = (3, 3)


def training_figure(trained: "Trained") -> Figure:
    """Draw `train`'s result in a new figure: accuracy by class and the worst photos for a head, or else the curves."""
    if trained.best.axis == "epoch" or trained.checks is None:
        figure = history_figure(trained.history, trained.best)
    else:
        figure = Figure(figsize=(14, 8), layout="constrained")
        left, right = figure.subfigures(1, 2, squeeze=False)[0]
        _accuracy_by_class(left.subplots(), [check for check in trained.checks if check.is_reported])
        _worst_photos(right, trained.checks, trained.bit_depth)
    figure.suptitle(str(trained))
    note_inputs(figure, trained.inputs)
    return figure


def history_figure(history: Sequence["Step"], kept: "Step | None" = None) -> Figure:
    """Draw loss and accuracy along the `history` of `train`'s result, in a new figure, and mark the step `kept`."""
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    places, by_epoch = [step.at for step in history], history[0].axis == "epoch"
    names = {"training": "training" + ", on augmented photos during the epoch" * by_epoch, "validation": "validation"}
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for part, colour in ("training", BLUE), ("validation", ORANGE):
            values = [getattr(getattr(step, part), measure) for step in history]
            axes.plot(places, values, ".-", color=colour, label=names[part])
        if kept:
            axes.axvline(kept.at, color="#555", linestyle=":", label=f"kept: {kept.axis} {kept.at:g}")
        axes.set(title=measure.title(), xlabel="epoch (0 is the start)" if by_epoch else history[0].axis)
        if by_epoch:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        else:
            axes.set_xscale("log")
        axes.grid(alpha=0.3)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylim(top=min(axes.get_ylim()[1], 1.003))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def _accuracy_by_class(axes: Axes, checks: list["Check"]) -> None:
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for check in checks:
        outcomes[check.label.label].append(check.is_right)
    ranked = sorted((sum(right) / len(right), name, sum(right), len(right)) for name, right in outcomes.items())
    shown = ranked[:_MOST_CLASSES]
    for row, (accuracy, _, right, photos) in enumerate(shown):
        axes.barh(row, accuracy, color=BLUE, alpha=0.75)
        axes.plot(wilson_interval(right, photos), (row, row), color="#222", linewidth=1)
        axes.text(1.01, row, f"{right:,} of {photos:,}", va="center", fontsize=8)
    names = [fitted(name, 28, 1) for _, name, _, _ in shown]
    axes.set_yticks(range(len(names)), names, fontsize=9, **literal(*names))
    part = f": the worst {len(shown)} of {len(ranked):,}" if len(shown) < len(ranked) else ""
    # With few classes, the empty rows keep the bars slim.
    axes.set(xlim=(0, 1), ylim=(max(len(shown), 10) - 0.4, -0.6), title=f"Accuracy by class, with 95% intervals{part}")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)


def _worst_photos(figure: SubFigure, checks: list["Check"], bit_depth: int | None) -> None:
    figure.suptitle("The photos that fit their labels worst")
    grid = figure.subplots(*_GRID).ravel()
    for axes in grid:
        axes.set_axis_off()
    for axes, check in zip(grid, checks, strict=False):
        with suppress(ImageError):  # gone since it was scored
            axes.imshow(load_picture(check.path, 128, bit_depth).fitted(256))
        label, other = (f"{fitted(p.label, 20, 1)} {p.probability:.0%}" for p in (check.label, check.suggested))
        title = f"{path_tail(check.path, 30)}\nlabelled {label}\n{'next:' if check.is_right else 'looks like'} {other}"
        axes.set_title(title, fontsize=8, **literal(title))
