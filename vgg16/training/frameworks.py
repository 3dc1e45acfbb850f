"""Keras and TensorFlow, imported in the order that lets our settings reach TensorFlow."""

import os

from vgg16.engines.graph.frameworks import keras

# isort: split
import tensorflow as tf

# TensorFlow then keeps freed memory. Otherwise the system clears fresh pages for each large tensor of each update.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")

__all__ = ["keras", "tf"]
