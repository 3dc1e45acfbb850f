"""Weights: the one form that they take, the files that they come in, and their place in the cache.

`loading` finds the file, and `stored` maps its converted copy from the cache. The first time, `formats` picks a reader.
Our own files give `model.Weights` at once. The readers in `classic`, `keras` and `pytorch` give a chain of `steps`,
which `assembly` folds into Weights with the help of `chain`, `heads` and `pixels`.
"""

from vgg16.weights.loading import WeightsSource, as_weights, chosen_file, load_weights, receive_weights
from vgg16.weights.model import Weights

__all__ = ["Weights", "WeightsSource", "as_weights", "chosen_file", "load_weights", "receive_weights"]
