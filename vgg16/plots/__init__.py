"""Figures. They are made without pyplot, so they need no display and leave the caller's backend alone."""

from vgg16.plots.architecture import architecture_figure, family_figure
from vgg16.plots.photo import result_figure
from vgg16.plots.scores import evaluation_figure
from vgg16.plots.style import check_plot_name, save_figure
from vgg16.plots.training import history_figure, training_figure

__all__ = [
    "architecture_figure",
    "check_plot_name",
    "evaluation_figure",
    "family_figure",
    "history_figure",
    "result_figure",
    "save_figure",
    "training_figure",
]
