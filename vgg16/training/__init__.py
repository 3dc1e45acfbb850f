"""Training on your own classes."""

from vgg16.training.trainer import Trained, train

__all__ = ["Trained", "train"]
