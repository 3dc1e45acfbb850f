"""Keras, imported after the settings that TensorFlow reads as it loads. Import it from here."""

import os

# A value that the user set wins.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
# In TensorFlow 2.22, oneDNN convolves a batch of one with its reference code, hundreds of times slower.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras
from keras import ops

__all__ = ["keras", "ops"]
