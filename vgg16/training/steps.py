"""The steps that the training methods are put together from."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from vgg16.errors import UsageError
from vgg16.images.picture import Picture
from vgg16.inference.classifier import Classifier
from vgg16.inference.store import Store, kind_for
from vgg16.model.architecture import Architecture
from vgg16.model.labels import named_labels
from vgg16.training.augment import Augmenter
from vgg16.training.checks import Check, checks_of
from vgg16.training.data import Data, Split
from vgg16.training.familiar import familiarity
from vgg16.training.features import layer_outputs, stored_rows
from vgg16.training.head import Features, fit_head
from vgg16.training.history import Listener, Step, calibrating_factor
from vgg16.training.settings import Settings
from vgg16.weights.loading import as_weights
from vgg16.weights.model import FAMILIAR, Pair, Weights


class Headed(NamedTuple):
    weights: Weights
    history: list[Step]  # for each strength that was tried
    best: Step
    checks: list[Check]


@dataclass(frozen=True)
class Run:
    """One training run's settings, photos and network."""

    settings: Settings
    data: Data
    architecture: Architecture
    listener: Listener
    store: Store = field(default_factory=lambda: Store(enabled=False))

    def with_head(self, base: Weights) -> Headed:
        """`base` under a ridge head for our classes."""
        settings, architecture, data = self.settings, self.architecture, self.data
        arrays, store = {name: base[name] for name in architecture.weighted if name in base}, self.store
        if (architecture.name, architecture.steps) != (base.architecture.name, base.architecture.steps):
            from vgg16.training.block import fit_first_block

            arrays |= fit_first_block(base, architecture, data.training.paths, settings, self.listener)
            store = Store(enabled=False)  # the block depends on every photo, so its features would not be used again
        training, validation = self._features(self._frozen(arrays, base), store)
        # The user's own validation set is their measure, so it is learned from only if they ask.
        refit = bool(settings.refit and data.validation.paths)
        head = fit_head(architecture, training, validation, refit)
        measure = "validation" if data.validation.paths else "leave-one-out"
        self.listener.say(f"Head with regularisation {head.best.at:g}: {measure} {head.best.validation}")
        if refit:
            self.listener.say("Fitted again with the validation photos, so they can no longer measure this model")
        arrays[architecture.output_layer] = head.layer
        if settings.method == "head":  # fine-tuning moves the features, and measures this at its end
            arrays[FAMILIAR] = familiarity(architecture, training, validation)
        weights = Weights(arrays, architecture, base.mean, settings.crop or base.crop, data.labels)
        return Headed(weights, head.history, head.best, checks_of(data, head.scores))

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
        architecture, data = model.architecture, self.data
        paths, first_validation = [*data.training.paths, *data.validation.paths], len(data.training.paths)
        classifier = Classifier.with_settings(model, self.settings.for_frozen_layers, len(paths))
        layers = architecture.feature_layer, architecture.output_layer
        found = list(layer_outputs(classifier, paths, layers, self.listener))
        rows, scores = (np.concatenate([outputs[layer] for outputs in found]) for layer in layers)
        factor = calibrating_factor(scores[first_validation:], data.validation.truths)
        kernel, bias = model[architecture.output_layer]
        extras = {
            architecture.output_layer: (kernel * factor, bias * factor),
            FAMILIAR: familiarity(architecture, *self._labelled(rows[:first_validation], rows[first_validation:])),
        }
        return replace(model, arrays=dict(model) | extras)

    def _frozen(self, arrays: dict[str, Pair], base: Weights) -> Weights:
        """The network under a blank head. It names none of our classes, so that stored features outlast a new one."""
        architecture = replace(self.architecture, classes=1)
        blank = np.zeros(architecture.layers[architecture.output_layer].kernel_shape, np.float32)
        arrays = arrays | {architecture.output_layer: (blank, blank[0])}
        crop = self.settings.crop or base.crop
        return Weights(arrays, architecture, base.mean, crop, named_labels(["blank"])).borrowing(base)

    def _features(self, model: Weights, store: Store) -> tuple[Features, Features]:
        """What the output layer reads, for training and validation. A training photo adds its augmented copies."""
        settings, data, layers = self.settings, self.data, model.architecture.layers
        [layer] = layers[model.architecture.output_layer].sources
        copies = settings.copies or 0
        photos = len(data.training.paths) * (1 + copies)
        classifier = Classifier.with_settings(model, settings.for_frozen_layers, photos)
        augment = Augmenter(classifier.protocol, settings.augment or (), settings.scales)

        def with_copies(picture: Picture) -> list[np.ndarray]:
            return [classifier.network_input(picture), *(augment(picture, settings.seed, n) for n in range(copies))]

        def rows_of(split: Split, copies: int) -> np.ndarray:
            def extract(paths: list[str]) -> Iterator[np.ndarray]:
                views = with_copies if copies else None
                found = layer_outputs(classifier, paths, [layer], self.listener, views, augment.sides[1])
                return (outputs[layer] for outputs in found)

            varied_by = (copies, sorted(augment.kinds), augment.sides, settings.seed) if copies else ()
            kind = kind_for(classifier, "training", layer, *varied_by)
            return stored_rows(store, kind, split.paths, (1 + copies, layers[layer].channels), extract)

        return self._labelled(rows_of(data.training, copies), rows_of(data.validation, 0))

    def _labelled(self, training_rows: np.ndarray, validation_rows: np.ndarray) -> tuple[Features, Features]:
        data, rows_a_photo = self.data, len(training_rows) // len(self.data.photos)
        truths, photos = data.training.truths.repeat(rows_a_photo), data.photos.repeat(rows_a_photo)
        other_photos = len(data.photos) + np.arange(len(validation_rows))
        training = Features(training_rows, truths, photos, rows_a_photo)
        return training, Features(validation_rows, data.validation.truths, other_photos)
