"""How well a model does: its confusions, with the worst mistakes."""

from contextlib import suppress
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from vgg16.errors import ImageError
from vgg16.images.loading import load_picture
from vgg16.plots.confusions import draw_confusions
from vgg16.plots.style import fitted, literal, note_inputs

if TYPE_CHECKING:
    from vgg16.evaluation import Evaluation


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
