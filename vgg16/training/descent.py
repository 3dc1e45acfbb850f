"""The epochs of gradient descent, for `finetune` and `scratch`."""

from collections.abc import Iterator
from itertools import islice
from math import ceil, cos, nan, pi
from typing import Any, NoReturn

import numpy as np

from vgg16.engines.graph.network import Network
from vgg16.engines.protocol import Arrays
from vgg16.errors import TrainingError, UsageError
from vgg16.images.picture import Picture
from vgg16.inference.classifier import Classifier
from vgg16.model.architecture import Architecture
from vgg16.training.augment import Augmenter
from vgg16.training.checkpoint import Checkpoint, State
from vgg16.training.data import Data, class_weights
from vgg16.training.features import layer_outputs
from vgg16.training.frameworks import keras
from vgg16.training.history import Listener, Score, Step, calibrating_factor, score
from vgg16.training.learner import Learner
from vgg16.weights import Weights
from vgg16.weights.model import Pair

_WARM_SHARE = 0.25
_MOST_RATE_DROPS = 3
_COLLAPSED_EPOCHS = 3
# How many photos give the statistics for standardising: before the first epoch, and for the model after each.
_FIRST_SAMPLE, _SAMPLE = 128, 256
# Floats of activations in one pass, which takes about five times their memory. A larger batch is accumulated.
_PASS_FLOATS = 110_000_000


def random_arrays(architecture: Architecture, seed: int) -> dict[str, Pair]:
    keras.utils.set_random_seed(seed)
    return Network(architecture).arrays()


def one_cycle(progress: float) -> float:
    """The share of the peak rate to use, `progress` of the way through a run: up in a line, and down in a cosine."""
    if progress < _WARM_SHARE:
        return progress / _WARM_SHARE
    return (1 + cos(pi * (progress - _WARM_SHARE) / (1 - _WARM_SHARE))) / 2


class Descent:
    """The frozen layers and validation run on the usual engine, and only the trained layers on TensorFlow."""

    def __init__(self, state: State, data: Data, settings: Any, listener: Listener) -> None:
        self.state, self.data, self.settings, self.listener = state, data, settings, listener
        self.is_tuning = settings.method == "finetune"
        photos = len(data.training.paths) * settings.epochs
        self.frozen = Classifier.with_settings(state.start, settings.for_frozen_layers, photos)
        self.augment = Augmenter(self.frozen.protocol, settings.augment, settings.scales)
        self.learner = Learner(state.start, settings)
        self.pass_size = max(1, _PASS_FLOATS // self.learner.floats_a_photo)
        if self.is_tuning:
            sample = self._sample(min(_FIRST_SAMPLE, self.pass_size))
            given = _stacked(layer_outputs(self.frozen, sample, self.learner.given, listener), len(sample))
            features = self._sample_features(self.frozen, _FIRST_SAMPLE)
            self.learner.normalise(given, features, len(data.training.paths))
        self.class_weights = class_weights(data.training.truths)
        if state.variables:
            _assign(self.learner.all_variables, state.variables)

    @property
    def best_step(self) -> Step:
        """Fine-tuning goes by its calibrated loss, which shows a gain of a point where accuracy is mostly luck."""
        if self.is_tuning:
            return min(self.state.history, key=lambda step: step.validation.loss)
        return max(self.state.history, key=lambda step: (step.validation.accuracy, -step.validation.loss))

    def run(self, checkpoint: Checkpoint) -> Weights:
        """Train on from the state's last epoch, and return the best epoch's weights."""
        state = self.state
        if not state.history:
            scores = state.start.architecture.output_layer
            self._record(Score(nan, nan), self._rows(self.frozen, self.data.validation.paths, scores), checkpoint)
        while len(state.history) <= self.settings.epochs:
            training = self.train_epoch(len(state.history))
            self._record(training, self._validation_logits(), checkpoint)
        best = self.best_step
        if best.at == 0 and self.is_tuning:
            self.listener.say(f"Keeping the head, which no epoch beat: validation {best.validation}")
        else:
            reason = ", which has the least loss" if self.is_tuning else ""
            self.listener.say(f"Keeping epoch {best.at}{reason}: validation {best.validation}")
        if best.at == 0:
            return state.start
        _assign(self.learner.model_variables, state.best)
        return self.learner.weights()

    def train_epoch(self, epoch: int) -> Score:
        """Go once through the training photos. The first epoch is 1."""
        settings, training = self.settings, self.data.training
        rng = np.random.default_rng([settings.seed, epoch])
        order = rng.permutation(len(training.paths))
        paths, truths = [training.paths[place] for place in order], training.truths[order]

        def views(picture: Picture) -> list[np.ndarray]:
            return [self.augment(picture, settings.seed, epoch)]

        samples = layer_outputs(self.frozen, paths, self.learner.given, self.listener, views, self.augment.sides[1])
        batches, found = _even_parts(truths, settings.batch_size), []
        for number, batch in enumerate(batches):
            total: list = []
            for part in _even_parts(batch, self.pass_size):
                shares, seed = self.class_weights[part] / len(batch), rng.integers(2**31, size=2)
                logits, gradients = self.learner.gradients(_stacked(samples, len(part)), part, shares, seed)
                total = [a + b for a, b in zip(total, gradients, strict=True)] if total else gradients
                found.append(self._finite(logits.numpy()))
            self.learner.update(total, self._rate(epoch - 1 + (number + 0.5) / len(batches)))
        return score(np.concatenate(found), truths)

    def _rate(self, epochs_done: float) -> float:
        rate = self.settings.learning_rate / 10**self.state.rate_drops
        return rate * one_cycle(epochs_done / self.settings.epochs) if self.is_tuning else rate

    def _validation_logits(self) -> np.ndarray:
        """From the engine that users will run the model on, so that the score is the one that they would measure."""
        weights, paths = self.learner.weights(), self.data.validation.paths
        for kernel, bias in weights.values():
            self._finite(kernel)
            self._finite(bias)
        model = Classifier.with_settings(weights, self.settings.for_frozen_layers, len(paths))
        if self.learner.standardiser:
            self.learner.standardiser.restart(self._sample_features(model, _SAMPLE))
            weights = self.learner.weights()
        kernel, bias = weights[weights.architecture.output_layer]
        return self._rows(model, paths, weights.architecture.feature_layer) @ kernel + bias

    def _record(self, training: Score, logits: np.ndarray, checkpoint: Checkpoint) -> None:
        """Score the validation photos' logits, adjust the rate, and save."""
        state, validation, epoch = self.state, self.data.validation, len(self.state.history)
        if self.is_tuning:  # as the head's were, so that the losses can be compared
            logits = logits * calibrating_factor(logits, validation.truths)
        step = Step("epoch", epoch, training, score(logits, validation.truths))
        if epoch == 0:
            self.listener.say(f"Epoch 0: validation {step.validation}")
        else:
            self.listener.say(f"Epoch {epoch}: training {training}, validation {step.validation}")
        # Fine-tuning starts a new output layer, whose progress is not judged against the head.
        earlier = [other.validation for other in state.history[1 if self.is_tuning else 0 :]]
        lower_loss = all(step.validation.loss < other.loss for other in earlier)
        more_right = all(step.validation.accuracy > other.accuracy for other in earlier)
        one_answer = len(set(logits.argmax(axis=1))) == 1 and len(set(validation.truths)) > 1
        state.collapsed_epochs = state.collapsed_epochs + 1 if one_answer and not lower_loss else 0
        if state.collapsed_epochs >= _COLLAPSED_EPOCHS:
            self._stop(f"it has collapsed to calling every photo {self.data.labels[logits[0].argmax()].name!r}")
        state.history.append(step)
        state.stale_epochs = 0 if self.best_step is step or more_right or lower_loss else state.stale_epochs + 1
        if state.stale_epochs >= self.settings.patience and state.rate_drops < _MOST_RATE_DROPS:
            state.rate_drops, state.stale_epochs = state.rate_drops + 1, 0
            self.listener.say("Validation has stopped improving: dividing the learning rate by 10")
        if epoch > 0:
            state.variables = [variable.numpy() for variable in self.learner.all_variables]
            if self.best_step is step:
                state.best = state.variables[: len(self.learner.model_variables)]
        checkpoint.save(state)

    def _sample(self, count: int) -> list[str]:
        """Training photos that are spread evenly over the classes, as the batches are on average."""
        paths, truths = self.data.training
        by_class = np.argsort(truths, kind="stable")
        chosen = by_class[np.linspace(0, len(paths) - 1, min(count, len(paths))).round().astype(int)]
        return [paths[place] for place in chosen]

    def _sample_features(self, model: Classifier, count: int) -> np.ndarray:
        return self._rows(model, self._sample(count), model.weights.architecture.feature_layer)

    def _rows(self, model: Classifier, paths: list[str], layer: str) -> np.ndarray:
        found = layer_outputs(model, paths, [layer], self.listener)
        return self._finite(np.concatenate([outputs[layer] for outputs in found]))

    def _finite(self, values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            self._stop("its scores have become NaN or infinite")
        return values

    def _stop(self, reason: str) -> NoReturn:
        raise TrainingError(
            f"training stopped because {reason}, which usually means that the learning rate is too high; "
            f"lower `learning_rate` (now {self.settings.learning_rate:g}) and pass `overwrite=True`, "
            f"or keep the best epoch so far with `resume=True` `epochs={max(0, len(self.state.history) - 1)}`"
        )


def _even_parts(items: np.ndarray, most: int) -> list[np.ndarray]:
    return np.array_split(items, ceil(len(items) / most))


def _stacked(samples: Iterator[Arrays], count: int) -> Arrays:
    taken = list(islice(samples, count))
    return {name: np.concatenate([sample[name] for sample in taken]) for name in taken[0]}


def _assign(variables: list, arrays: list[np.ndarray]) -> None:
    if [tuple(variable.shape) for variable in variables] != [array.shape for array in arrays]:
        raise UsageError("the unfinished run was made by another release; start again with `overwrite=True`")
    for variable, array in zip(variables, arrays, strict=True):
        variable.assign(array)
