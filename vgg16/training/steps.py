"""The steps that the training methods are put together from."""

from dataclasses import dataclass, replace

import numpy as np

from vgg16.errors import UsageError
from vgg16.images.picture import Picture
from vgg16.inference.classifier import Classifier
from vgg16.model.architecture import Architecture
from vgg16.training.augment import Augmenter
from vgg16.training.data import Data, Split
from vgg16.training.features import layer_outputs
from vgg16.training.head import Features, familiarity, fit_head
from vgg16.training.history import Listener, Step, calibrating_factor
from vgg16.training.settings import Settings
from vgg16.weights.loading import as_weights
from vgg16.weights.model import FAMILIAR, Weights


@dataclass(frozen=True)
class Run:
    """One training run's settings, photos and network."""

    settings: Settings
    data: Data
    architecture: Architecture
    listener: Listener

    def with_head(self, base: Weights) -> tuple[Weights, list[Step], Step]:
        """`base` under a ridge head for our classes, with the scores of each strength tried, and of the one chosen."""
        settings, shape = self.settings, self.architecture.weighted[self.architecture.output_layer].kernel_shape
        arrays = {name: base[name] for name in self.architecture.weighted if name in base}
        arrays[self.architecture.output_layer] = np.zeros(shape, np.float32), np.zeros(shape[1], np.float32)
        if (self.architecture.name, self.architecture.steps) != (base.architecture.name, base.architecture.steps):
            from vgg16.training.block import fit_first_block

            arrays |= fit_first_block(base, self.architecture, self.data.training.paths, settings, self.listener)
        frozen = Weights(arrays, self.architecture, base.mean, settings.crop or base.crop, self.data.labels)
        training, validation = self._features(frozen, settings.copies or 0)
        # The user's own validation set is their measure, so it is learned from only if they ask.
        refit = settings.method == "head" and (self.data.is_held_out if settings.refit is None else settings.refit)
        head, history, best = fit_head(training, validation, refit)
        self.listener.say(f"Head with regularisation {best.at:g}: validation {best.validation}")
        if refit:
            self.listener.say("Fitted again with the validation photos, so they can no longer measure this model")
        if settings.method == "head":  # fine-tuning moves the features, and measures this at its end
            arrays[FAMILIAR] = familiarity(training, validation)
        return replace(frozen, arrays=arrays | {self.architecture.output_layer: head}), history, best

    def untrained(self) -> Weights:
        """Random weights, but for the layers that `start_from` can supply."""
        from vgg16.training.descent import random_arrays

        arrays, mean = random_arrays(self.architecture, self.settings.seed), self.data.mean
        if self.settings.start_from:
            earlier = as_weights(self.settings.start_from)
            names = [name for name in arrays if name in earlier and earlier[name][0].shape == arrays[name][0].shape]
            names = [
                name for name in names if name != self.architecture.output_layer or earlier.labels == self.data.labels
            ]
            if not names:
                raise UsageError(
                    f"no layer of {self.settings.start_from} has the name and shape of one in this network"
                )
            self.listener.say(f"Starting from {', '.join(names)} of {self.settings.start_from}")
            arrays, mean = arrays | {name: earlier[name] for name in names}, earlier.mean
        return Weights(arrays, self.architecture, mean, self.settings.crop or "center", self.data.labels)

    def calibrated(self, model: Weights) -> Weights:
        """The model with honest percentages, and with what it needs to mark unfamiliar photos."""
        training, validation = self._features(model, copies=0)
        kernel, bias = model[self.architecture.output_layer]
        factor = calibrating_factor(validation.rows @ kernel + bias, validation.truths)
        extras = {
            self.architecture.output_layer: (kernel * factor, bias * factor),
            FAMILIAR: familiarity(training, validation),
        }
        return replace(model, arrays=dict(model) | extras)

    def _features(self, model: Weights, copies: int) -> tuple[Features, Features]:
        """What the output layer reads, for training and validation. A training photo adds `copies` augmented rows."""
        settings, layer = self.settings, model.architecture.feature_layer
        photos = len(self.data.training.paths) * (1 + copies)
        classifier = Classifier.with_settings(model, settings.for_frozen_layers, photos)
        augment = Augmenter(classifier.protocol, settings.augment or (), settings.scales)

        def views(picture: Picture) -> list[np.ndarray]:
            return [classifier.network_input(picture), *(augment(picture, settings.seed, n) for n in range(copies))]

        def extract(split: Split, rows_a_photo: int) -> Features:
            chosen_views = views if rows_a_photo > 1 else None
            found = layer_outputs(classifier, split.paths, [layer], self.listener, chosen_views, augment.sides[1])
            return Features(np.concatenate([outputs[layer] for outputs in found]), split.truths.repeat(rows_a_photo))

        return extract(self.data.training, 1 + copies), extract(self.data.validation, 1)
