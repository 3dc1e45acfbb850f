"""Weights: the one form that they take, the files that they come in, and their place in the cache."""

from vgg16.weights.loading import WeightsSource, as_weights, chosen_file, load_weights, receive_weights
from vgg16.weights.model import Weights

__all__ = ["Weights", "WeightsSource", "as_weights", "chosen_file", "load_weights", "receive_weights"]
