"""Keras and TensorFlow, imported in the order that lets our settings reach TensorFlow."""

from vgg16.engines.graph.frameworks import keras

# isort: split
import tensorflow as tf

__all__ = ["keras", "tf"]
