"""Keras models, read without Keras."""

from vgg16.weights.keras.readers import read_h5, read_keras

__all__ = ["read_h5", "read_keras"]
