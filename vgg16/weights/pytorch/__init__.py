"""PyTorch models, read without PyTorch."""

from vgg16.weights.pytorch.containers import MAGIC_NUMBER, read_older, read_safetensors, read_tar, read_zip

__all__ = ["MAGIC_NUMBER", "read_older", "read_safetensors", "read_tar", "read_zip"]
