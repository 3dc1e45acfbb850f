"""PyTorch models, read without PyTorch."""

from vgg16.weights.pytorch.state_dicts import from_state_dict

__all__ = ["from_state_dict"]
