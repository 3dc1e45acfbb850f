"""The trained layers' variables, and one update of them."""

import sys
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from vgg16.engines.graph.device import has_gpu
from vgg16.engines.graph.network import Tensor
from vgg16.engines.protocol import Arrays
from vgg16.errors import UsageError
from vgg16.model.architecture import Architecture, Layer
from vgg16.training.frameworks import keras, tf
from vgg16.training.network import TrainingNetwork
from vgg16.training.standardiser import Standardiser
from vgg16.weights import Weights

_MOMENTUM = 0.9
_LABEL_SMOOTHING = 0.1
_LONGEST_GRADIENT = 5.0
_REMEMBERED_PHOTOS = 320


class Learner:
    """Trains from block `settings.unfreeze` on, given the outputs of the frozen layers.

    For fine-tuning, the output layer starts again from zero, and `normalise` must come before any update.
    A ridge head is a poor start: its large, finely balanced weights turn any change below it into wrong scores.
    """

    def __init__(self, start: Weights, settings: Any) -> None:
        if keras.backend.backend() != "tensorflow":
            raise UsageError(f"the {settings.method} method needs TensorFlow; set KERAS_BACKEND=tensorflow")
        if settings.threads:
            with suppress(RuntimeError):  # fixed for the process once TensorFlow has run anything
                tf.config.threading.set_intra_op_parallelism_threads(settings.threads)
        if settings.method == "finetune":
            start = _with_blank_head(start)
        self._start, self._settings, self._architecture = start, settings, start.architecture
        self._network = TrainingNetwork(start)
        trained = _trained_layers(self._architecture, settings.unfreeze or 1)
        self.given = sorted({name for layer in trained.values() for name in layer.sources} - set(trained))
        self.floats_a_photo = sum(prod(layer.shape) for layer in trained.values())
        names = dict.fromkeys(layer.weights for layer in trained.values() if layer.weights)
        self._trainable = [variable for name in names for variable in self._network.layers[name].trainable_variables]
        self._optimizer = (
            keras.optimizers.Adam() if settings.optimizer == "adam" else keras.optimizers.SGD(momentum=_MOMENTUM)
        )
        self._optimizer.build(self._trainable)
        self.standardiser: Standardiser | None = None
        self.model_variables = list(self._trainable)

        given = {name: tf.TensorSpec((None, *self._architecture.layers[name].shape)) for name in self.given}
        signature = [given, tf.TensorSpec([None], tf.int64), tf.TensorSpec([None]), tf.TensorSpec([2], tf.int64)]
        self.gradients = tf.function(self._gradients, signature, autograph=False)
        # XLA fuses the optimizer's passes over memory, but its CPU convolutions are slower than oneDNN's.
        self._compiled_apply = tf.function(
            self._apply, autograph=False, jit_compile=sys.platform == "linux" and not has_gpu()
        )

    @property
    def all_variables(self) -> list:
        return [*self.model_variables, *self._optimizer.variables]

    def normalise(self, given: Arrays, features: np.ndarray, training_photos: int) -> None:
        """Add batch normalisation, starting from some training photos' `given` layers and features."""
        self._network.normalise(given, min(_REMEMBERED_PHOTOS, training_photos))
        self.standardiser = Standardiser(features)
        self.model_variables += self.standardiser.variables
        for normaliser in self._network.normalisers.values():
            self.model_variables += normaliser.variables

    def update(self, gradients: list[Tensor], rate: float) -> None:
        self._compiled_apply(gradients, tf.constant(rate, tf.float32))

    def weights(self) -> Weights:
        """A copy of the model as it stands."""
        arrays, scores = self._network.arrays(), self._architecture.output_layer
        if self.standardiser:
            arrays[scores] = self.standardiser.folded_into(arrays[scores])
        return replace(self._start, arrays=arrays)

    def _gradients(self, given: Arrays, truths: Tensor, shares: Tensor, seed: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The scores of one pass, and the gradients of its loss, in which each photo counts for its share."""
        architecture, scores = self._architecture, self._architecture.output_layer
        hidden = [name for name, layer in architecture.layers.items() if layer.kind == "dense" and layer.relu]
        dropped = hidden or [architecture.feature_layer]

        def after(layer: Layer, output: Tensor) -> Tensor:
            if self.standardiser and layer.name == architecture.feature_layer:
                output = self.standardiser(output)
            if layer.name in dropped and self._settings.dropout:
                own_seed = seed + dropped.index(layer.name)
                output = tf.nn.experimental.stateless_dropout(output, self._settings.dropout, own_seed)
            return output

        smoothing = _LABEL_SMOOTHING if self._settings.method == "finetune" else 0
        wanted = tf.one_hot(truths, architecture.classes) * (1 - smoothing) + smoothing / architecture.classes
        with tf.GradientTape() as tape:
            logits = self._network.forward(given, [scores], after)[scores]
            loss = tf.reduce_sum(shares * tf.nn.softmax_cross_entropy_with_logits(wanted, logits))
        return logits, tape.gradient(loss, self._trainable)

    def _apply(self, gradients: list[Tensor], rate: Tensor) -> None:
        if self._settings.optimizer == "sgd":  # unlike Adam's, its steps have no bound, and one can ruin a run
            gradients, _ = tf.clip_by_global_norm(gradients, _LONGEST_GRADIENT)
        if l2 := self._settings.l2:
            gradients = [g + l2 * v if v.ndim > 1 else g for g, v in zip(gradients, self._trainable, strict=True)]
        self._optimizer.learning_rate.assign(rate)
        self._optimizer.apply(gradients, self._trainable)


def _with_blank_head(model: Weights) -> Weights:
    architecture = replace(model.architecture, head="pooled")
    scores = architecture.layers[architecture.output_layer]
    blank = np.zeros(scores.kernel_shape, np.float32), np.zeros(scores.channels, np.float32)
    return replace(model, arrays=dict(model) | {scores.name: blank}, architecture=architecture)


def _trained_layers(architecture: Architecture, first_block: int) -> dict[str, Layer]:
    """The layers that have trained weights, or depend on one that has."""
    trained: dict[str, Layer] = {}
    for name, layer in architecture.layers.items():
        if layer.block == first_block or set(layer.sources) & set(trained):
            trained[name] = layer
    return trained
