"""Training on your own classes."""

from vgg16.training.checks import Check
from vgg16.training.suspects import report_suspects, save_suspects
from vgg16.training.trained import Trained
from vgg16.training.trainer import train

__all__ = ["Check", "Trained", "report_suspects", "save_suspects", "train"]
