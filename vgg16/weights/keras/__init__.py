"""Keras models, read without Keras."""

from vgg16.weights.keras.h5_files import read_h5

__all__ = ["read_h5"]
