"""Scoring a model against known classes."""

from vgg16.evaluation.measuring import evaluate
from vgg16.evaluation.mistakes import report_mistakes, save_mistakes
from vgg16.evaluation.scores import Evaluation

__all__ = ["Evaluation", "evaluate", "report_mistakes", "save_mistakes"]
