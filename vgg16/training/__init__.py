"""Training on your own classes."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from vgg16 import cache
from vgg16.engines import graph  # noqa: F401 - quiets TensorFlow before any module here loads it
from vgg16.errors import UsageError
from vgg16.exporting.exporter import export
from vgg16.files import PathLike, check_output, claimed, file_state, refuse_inputs
from vgg16.inference.classifier import Classifier
from vgg16.inference.protocols import Protocol
from vgg16.model.architecture import FIRST_BLOCKS, Architecture
from vgg16.training.augment import Augmenter
from vgg16.training.checkpoint import Checkpoint, State
from vgg16.training.data import Data, Split, load_data
from vgg16.training.features import layer_outputs
from vgg16.training.head import Features, familiarity, fit_head
from vgg16.training.history import Listener, Step, calibrating_factor
from vgg16.training.settings import Settings
from vgg16.weights import Weights, WeightsSource, as_weights, chosen_file
from vgg16.weights.model import FAMILIAR


@dataclass(frozen=True)
class Trained:
    weights: Weights
    history: list[Step]
    best: Step
    failed: int  # unreadable photos that were left out


def train(
    photos: PathLike,
    output: PathLike,
    *,
    labels: PathLike | None = None,
    weights: WeightsSource = None,
    overwrite: bool = False,
    resume: bool = False,
    listener: Listener | None = None,
    **options: Any,
) -> Trained:
    """Train on class folders or a label CSV, and write the model. `options` are the fields of Settings."""
    settings, listener = Settings(**options).resolved(), listener or Listener()
    if Path(output).suffix != ".safetensors":
        raise UsageError(f"the model's name must end in .safetensors, and {output} doesn't")
    if settings.method == "scratch" and weights is not None:
        raise UsageError("the scratch method uses no `weights`; to copy an earlier model's layers, use `start_from`")
    read = [labels, photos, chosen_file(weights), settings.start_from and chosen_file(settings.start_from)]
    with claimed(output, overwrite or resume, read):
        saved = Path(f"{output}.checkpoint")
        if saved.exists() and not (resume or overwrite):
            raise UsageError(
                f"{saved} holds an unfinished run; pass `resume=True` to go on, or `overwrite=True` to start again"
            )
        resume = resume and saved.exists()
        if not resume:
            check_output(output, overwrite)
        base = None if settings.method == "scratch" else as_weights(weights)
        architecture = _architecture(settings, base)
        _check_augmenting(settings, architecture, base)
        data = load_data(photos, labels, settings.seed, listener)
        refuse_inputs(output, [*data.training.paths, *data.validation.paths])
        run = _Run(settings, data, replace(architecture, classes=len(data.labels)), listener)
        checkpoint = Checkpoint(saved, _identity(settings, data, base), file_state(output))
        state = checkpoint.load(overwrite) if resume else None
        if base and settings.method == "head":
            model, history, best = run.with_head(base)
        else:
            from vgg16.training.descent import Descent

            state = state or State(run.with_head(base)[0] if base else run.untrained())
            model = run.calibrated(Descent(state, data, settings, listener).run(checkpoint))
            history, best = state.history, state.best_step
        export(output, model, overwrite=True)
        saved.unlink(missing_ok=True)
    return Trained(model, history, best, data.failed)


def _check_augmenting(settings: Settings, architecture: Architecture, base: Weights | None) -> None:
    """Refuse wrong scales now, and not after every photo has been read."""
    recipe = settings.crop or (base.crop if base else "center")
    Augmenter(Protocol("single", recipe, architecture.size, (0, 0, 0), ()), settings.augment or (), settings.scales)


def _architecture(settings: Settings, base: Weights | None) -> Architecture:
    start = replace(base.architecture, head="pooled") if base else Architecture(width=settings.width or 1)
    chosen: dict[str, Any] = {"name": settings.architecture, "steps": settings.steps, "size": settings.size}
    architecture = replace(start, **{name: value for name, value in chosen.items() if value is not None})
    if settings.steps and architecture.name != "dfrnn":
        raise UsageError("steps applies to the dfrnn architecture only")
    swaps_block = architecture.name in FIRST_BLOCKS and start.name in ("vgg16", *FIRST_BLOCKS)
    if base and architecture.name != start.name and not swaps_block:
        raise UsageError(
            f"the weights are {start.name}; for {architecture.name}, supply its weights or train from scratch"
        )
    return architecture


def _identity(settings: Settings, data: Data, base: Weights | None) -> dict[str, Any]:
    free = ("epochs", "engine", "threads")
    photos = [
        (os.path.basename(path), os.path.getsize(path), data.labels[truth].id)
        for split in (data.training, data.validation)
        for path, truth in zip(*split, strict=True)
    ]
    fixed = {name: value for name, value in asdict(settings).items() if name not in free}
    fixed["start_from"] = settings.start_from and os.fspath(settings.start_from)
    return fixed | {"photos": cache.key(photos), "weights": base and base.fingerprint}


@dataclass(frozen=True)
class _Run:
    """The steps that the methods are put together from."""

    settings: Settings
    data: Data
    architecture: Architecture
    listener: Listener

    def with_head(self, base: Weights) -> tuple[Weights, list[Step], Step]:
        settings, shape = self.settings, self.architecture.weighted["fc8"].kernel_shape
        arrays = {name: base[name] for name in self.architecture.weighted if name in base}
        arrays["fc8"] = np.zeros(shape, np.float32), np.zeros(shape[1], np.float32)
        if (self.architecture.name, self.architecture.steps) != (base.architecture.name, base.architecture.steps):
            from vgg16.training.block import fit_first_block

            paths, updates = self.data.training.paths, settings.block_updates
            arrays |= fit_first_block(base, self.architecture, paths, updates, settings.seed, self.listener)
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
        return replace(frozen, arrays=arrays | {"fc8": head}), history, best

    def untrained(self) -> Weights:
        from vgg16.training.descent import random_arrays

        arrays, mean = random_arrays(self.architecture, self.settings.seed), self.data.mean
        if self.settings.start_from:
            earlier = as_weights(self.settings.start_from)
            names = [name for name in arrays if name in earlier and earlier[name][0].shape == arrays[name][0].shape]
            names = [name for name in names if name != "fc8" or earlier.labels == self.data.labels]
            if not names:
                raise UsageError(
                    f"no layer of {self.settings.start_from} has the name and shape of one in this network"
                )
            self.listener.say(f"Starting from {', '.join(names)} of {self.settings.start_from}")
            arrays, mean = arrays | {name: earlier[name] for name in names}, earlier.mean
        return Weights(arrays, self.architecture, mean, self.settings.crop or "center", self.data.labels)

    def calibrated(self, model: Weights) -> Weights:
        training, validation = self._features(model, copies=0)
        kernel, bias = model["fc8"]
        factor = calibrating_factor(validation.rows @ kernel + bias, validation.truths)
        extras = {"fc8": (kernel * factor, bias * factor), FAMILIAR: familiarity(training, validation)}
        return replace(model, arrays=dict(model) | extras)

    def _features(self, model: Weights, copies: int) -> tuple[Features, Features]:
        """What fc8 reads. Each training photo also gives `copies` augmented rows."""
        settings, layer = self.settings, model.architecture.feature_layer
        photos = len(self.data.training.paths) * (1 + copies)
        classifier = Classifier(model, engine=settings.engine, threads=settings.threads, expected_images=photos)
        augment = Augmenter(classifier.protocol, settings.augment or (), settings.scales)

        def views(picture: Any) -> list[np.ndarray]:
            return [classifier.network_input(picture), *(augment(picture, settings.seed, n) for n in range(copies))]

        def extract(split: Split, varied: bool) -> Features:
            found = layer_outputs(
                classifier, split.paths, [layer], self.listener, views if varied else None, augment.sides[1]
            )
            return Features(
                np.concatenate([outputs[layer] for outputs in found]), split.truths.repeat(1 + copies * varied)
            )

        return extract(self.data.training, copies > 0), extract(self.data.validation, False)
