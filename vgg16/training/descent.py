"""Gradient descent on the TensorFlow graph, for `finetune` and `scratch`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from math import nan
from typing import Any

import numpy as np

from vgg16.engines.graph.network import Network, Tensor
from vgg16.errors import TrainingError
from vgg16.inference.classifier import Classifier
from vgg16.model.architecture import Architecture, Layer
from vgg16.training.augment import Augmenter
from vgg16.training.checkpoint import Checkpoint, State
from vgg16.training.data import Data, Split, class_weights
from vgg16.training.features import layer_outputs
from vgg16.training.frameworks import keras, tf
from vgg16.training.history import Listener, Score, Step, score
from vgg16.weights import Weights
from vgg16.weights.model import Pair

_MOMENTUM = 0.9
_MOST_RATE_DROPS = 3
_COLLAPSED_EPOCHS = 3
# Floats of activations in one pass, about 1 GB before gradients. A larger batch is accumulated.
_PASS_FLOATS = 250_000_000


def random_arrays(architecture: Architecture, seed: int) -> dict[str, Pair]:
    keras.utils.set_random_seed(seed)
    return Network(architecture).arrays()


class Descent:
    """The frozen layers run on the usual engine, and TensorFlow takes over at the first trained one."""

    def __init__(self, state: State, data: Data, settings: Any, listener: Listener) -> None:
        self.state, self.data, self.settings, self.listener = state, data, settings, listener
        self.scores = state.start.architecture.output_layer
        photos = len(data.training.paths) * settings.epochs
        self.frozen = Classifier.with_settings(state.start, settings.for_frozen_layers, photos)
        self.augment = Augmenter(self.frozen.protocol, settings.augment, settings.scales)
        trained = _trained_layers(state.start.architecture, settings.unfreeze or 1)
        self.given = sorted({name for layer in trained.values() for name in layer.sources} - set(trained))
        self.pass_size = max(1, _PASS_FLOATS // sum(int(np.prod(layer.shape)) for layer in trained.values()))
        self.network = Network(state.start.architecture, state.start.mean, state.start, for_training=True)
        names = dict.fromkeys(layer.weights for layer in trained.values() if layer.weights)
        self.variables = [variable for name in names for variable in self.network.layers[name].trainable_variables]
        self.optimizer = (
            keras.optimizers.Adam() if settings.optimizer == "adam" else keras.optimizers.SGD(momentum=_MOMENTUM)
        )
        self.optimizer.build(self.variables)
        self.class_weights = class_weights(data.training.truths)
        _assign([*self.variables, *self.optimizer.variables], state.variables)

    def run(self, checkpoint: Checkpoint) -> Weights:
        """Train on from the state's last epoch, and return the best epoch's weights."""
        state, settings = self.state, self.settings
        if not state.history:
            self._record(Score(nan, nan), checkpoint)
        while len(state.history) <= settings.epochs:
            self.optimizer.learning_rate = settings.learning_rate / 10**state.rate_drops
            self._record(self._train_epoch(len(state.history)), checkpoint)
        _assign(self.variables, state.best)
        self.listener.say(f"Keeping epoch {state.best_step.at}: validation {state.best_step.validation}")
        return replace(state.start, arrays=self.network.arrays())

    def _train_epoch(self, epoch: int) -> Score:
        settings, training = self.settings, self.data.training
        rng = np.random.default_rng([settings.seed, epoch])
        order = rng.permutation(len(training.paths))
        shuffled = Split([training.paths[place] for place in order], training.truths[order])
        samples = self._samples(shuffled, lambda picture: [self.augment(picture, settings.seed, epoch)])
        found = []
        for batch in np.array_split(shuffled.truths, -(-len(order) // settings.batch_size)):
            total = None
            for start in range(0, len(batch), self.pass_size):
                truths = batch[start : start + self.pass_size]
                shares, seed = self.class_weights[truths] / len(batch), rng.integers(2**31, size=2)
                logits, gradients = self._gradients(self._stack(samples, len(truths)), truths, shares, seed)
                total = gradients if total is None else [a + b for a, b in zip(total, gradients, strict=True)]
                found.append(self._finite(logits.numpy()))
            self._apply(total)
        return score(np.concatenate(found), shuffled.truths)

    def _record(self, training: Score, checkpoint: Checkpoint) -> None:
        """Validate, adjust the rate, and save."""
        state, validation, epoch = self.state, self.data.validation, len(self.state.history)
        samples = self._samples(validation, None)
        sizes = [
            len(validation.paths[start : start + self.pass_size])
            for start in range(0, len(validation.paths), self.pass_size)
        ]
        logits = self._finite(np.concatenate([self._logits(self._stack(samples, size)) for size in sizes]))
        step = Step("epoch", epoch, training, score(logits, validation.truths))
        if epoch == 0:
            self.listener.say(f"Epoch 0: validation {step.validation}")
        else:
            self.listener.say(f"Epoch {epoch}: training {training}, validation {step.validation}")
        lower_loss = all(step.validation.loss < earlier.validation.loss for earlier in state.history)
        one_answer = len(set(logits.argmax(axis=1))) == 1 and len(set(validation.truths)) > 1
        state.collapsed_epochs = state.collapsed_epochs + 1 if one_answer and not lower_loss else 0
        if state.collapsed_epochs >= _COLLAPSED_EPOCHS:
            self._stop(f"it has collapsed to calling every photo {self.data.labels[logits[0].argmax()].name!r}")
        state.history.append(step)
        if state.best_step is step:
            state.best = [np.array(variable) for variable in self.variables]
        state.stale_epochs = 0 if state.best_step is step or lower_loss else state.stale_epochs + 1
        if state.stale_epochs >= self.settings.patience and state.rate_drops < _MOST_RATE_DROPS:
            state.rate_drops, state.stale_epochs = state.rate_drops + 1, 0
            self.listener.say("Validation has stopped improving: dividing the learning rate by 10")
        state.variables = [np.array(variable) for variable in (*self.variables, *self.optimizer.variables)]
        checkpoint.save(state)

    def _samples(self, split: Split, views: Callable | None) -> Iterator[dict[str, np.ndarray]]:
        return layer_outputs(self.frozen, split.paths, self.given, self.listener, views, self.augment.sides[1])

    def _stack(self, samples: Iterator[dict[str, np.ndarray]], count: int) -> dict[str, np.ndarray]:
        taken = list(islice(samples, count))
        return {name: np.concatenate([sample[name] for sample in taken]) for name in self.given}

    @tf.function(autograph=False, reduce_retracing=True)
    def _logits(self, given: dict[str, Tensor]) -> Tensor:
        return self.network.forward(given, [self.scores])[self.scores]

    @tf.function(autograph=False, reduce_retracing=True)
    def _gradients(self, given: dict[str, Tensor], truths: Tensor, shares: Tensor, seed: Tensor) -> tuple[Tensor, list]:
        dense_layers = [name for name, layer in self.network.architecture.layers.items() if layer.kind == "dense"]

        def drop(layer: Layer, output: Tensor) -> Tensor:
            if layer.kind != "dense" or not layer.relu or not self.settings.dropout:
                return output
            own_seed = seed + dense_layers.index(layer.name)
            return tf.nn.experimental.stateless_dropout(output, self.settings.dropout, own_seed)

        with tf.GradientTape() as tape:
            logits = self.network.forward(given, [self.scores], drop)[self.scores]
            loss = tf.reduce_sum(shares * tf.nn.sparse_softmax_cross_entropy_with_logits(truths, logits))
        return logits, tape.gradient(loss, self.variables)

    @tf.function(autograph=False)
    def _apply(self, gradients: list[Tensor]) -> None:
        pairs = zip(gradients, self.variables, strict=True)
        self.optimizer.apply([g + self.settings.l2 * v if v.ndim > 1 else g for g, v in pairs], self.variables)

    def _finite(self, logits: np.ndarray) -> np.ndarray:
        if not np.isfinite(logits).all():
            self._stop("its scores have become NaN or infinite")
        return logits

    def _stop(self, reason: str) -> None:
        raise TrainingError(
            f"training stopped because {reason}, which usually means that the learning rate is too high; "
            f"lower `learning_rate` (now {self.settings.learning_rate:g}) and pass `overwrite=True`, "
            f"or keep the best epoch so far with `resume=True` `epochs={max(0, len(self.state.history) - 1)}`"
        )


def _trained_layers(architecture: Architecture, first_block: int) -> dict[str, Layer]:
    """The layers that have trained weights, or depend on one that has."""
    trained: dict[str, Layer] = {}
    for name, layer in architecture.layers.items():
        if layer.block == first_block or set(layer.sources) & set(trained):
            trained[name] = layer
    return trained


def _assign(variables: list, arrays: list[np.ndarray]) -> None:
    if arrays:
        for variable, array in zip(variables, arrays, strict=True):
            variable.assign(array)
