"""A whole training run: checking it, choosing its steps, and writing the model."""

import os
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from vgg16 import cache
from vgg16.datasets.label_files import Columns
from vgg16.errors import UsageError
from vgg16.exporting.exporter import export
from vgg16.files import PathLike, check_output, claimed, file_state, refuse_inputs
from vgg16.inference.protocols import Protocol
from vgg16.inference.store import Store
from vgg16.model.architecture import FIRST_BLOCKS, Architecture
from vgg16.model.labels import fold
from vgg16.training.augment import Augmenter
from vgg16.training.checkpoint import Checkpoint, State
from vgg16.training.data import Data, load_data, mention
from vgg16.training.head import MOST_ROWS_FOR_MOMENTS
from vgg16.training.history import Listener
from vgg16.training.settings import Settings
from vgg16.training.steps import Run
from vgg16.training.trained import Trained
from vgg16.weights import Weights, WeightsSource, as_weights, chosen_file
from vgg16.weights.model import FAMILIAR


def train(
    photos: PathLike,
    output: PathLike,
    *,
    labels: PathLike | None = None,
    columns: Columns | None = None,
    weights: WeightsSource = None,
    overwrite: bool = False,
    resume: bool = False,
    listener: Listener | None = None,
    store: bool = True,
    method: str = "head",
    architecture: str | None = None,
    steps: int | None = None,
    size: int | None = None,
    width: float | None = None,
    crop: str | None = None,
    seed: int = 0,
    augment: Sequence[str] | None = None,
    scales: Sequence[int] | None = None,
    copies: int | None = None,
    refit: bool | None = None,
    block_updates: int = 2500,
    epochs: int | None = None,
    optimizer: str | None = None,
    learning_rate: float | None = None,
    patience: int | None = None,
    batch_size: int | None = None,
    l2: float | None = None,
    dropout: float | None = None,
    unfreeze: int | None = None,
    start_from: PathLike | None = None,
    engine: str = "auto",
    threads: int | None = None,
    bit_depth: int | None = None,
) -> Trained:
    """Train on your own classes, and write the model. None means the method's default, as in docs/fine-tuning.md.

    Args:
        photos: A folder of class folders, one that holds train/ and val/, or a label file.
        output: The model's file, whose name ends in .safetensors.
        labels: A label file for the folder `photos`.
        columns: The label file's columns for the file and the class, as for `evaluate`.
        weights: The model to start from. The default is as for `load_weights`.
        overwrite: Replace an existing model or unfinished run.
        resume: Go on with an unfinished run, if there is one.
        listener: Receives messages and progress.
        store: Keep what the frozen layers make of each photo, so that the next run reads only new and changed ones.
        method: "head", "finetune" or "scratch".
        architecture: A configuration's name. The default is that of the weights.
        steps: Of the dfrnn block.
        size: The input's side, in pixels.
        width: For scratch: multiplies every channel count.
        crop: The recipe that the model will use.
        seed: Fixes the split, the order and the augmentation.
        augment: Some of "crop", "hflip", "vflip", "shear", "zoom", "colour", "scale" and "shift".
        scales: The short side to crop from, or the least and the most.
        copies: For head: augmented copies of each photo.
        refit: For head: True also learns from the validation photos, at the end. False holds some out if there are
            none. By default, a head with no validation photos is measured by leaving out each photo in turn.
        block_updates: Steps of fitting a new first block to the pretrained one.
        epochs: For finetune and scratch, as are the next six.
        optimizer: "adam" or "sgd".
        learning_rate: The peak for finetune, and the start for scratch.
        patience: Epochs without progress before the rate drops.
        batch_size: Photos in one update.
        l2: The penalty on kernels.
        dropout: The share that is dropped: of the features for finetune, and of the hidden dense units for scratch.
        unfreeze: For finetune: the first block to train.
        start_from: For scratch: a model whose matching layers are copied.
        engine: Runs the frozen layers, as for `Classifier`.
        threads: As for `Classifier`.
        bit_depth: As for `Classifier`. Give the same one when using the model.

    Returns:
        The model's `weights`, its `accuracy` with an `interval`, and the `suspects` among the labels.

    Raises:
        UsageError: An option or the photos' layout is wrong, or the output may not be replaced.
        TrainingError: The run diverged, or a photo vanished.
        WeightsError: The starting weights can't be fetched, read or used.
        StorageError: The model or its checkpoint can't be written.
    """
    arguments = locals()
    settings = Settings(**{field.name: arguments[field.name] for field in fields(Settings)}).resolved()
    listener = listener or Listener()
    if Path(output).suffix != ".safetensors":
        raise UsageError(f"the model's name must end in .safetensors, and {output} doesn't")
    if settings.method == "scratch" and weights is not None:
        raise UsageError("the scratch method uses no `weights`; to copy an earlier model's layers, use `start_from`")
    read = [labels, photos, chosen_file(weights), settings.start_from and chosen_file(settings.start_from)]
    with claimed(output, overwrite or resume, read), Store(store) as kept:
        saved = Path(f"{output}.checkpoint")
        if saved.exists() and not (resume or overwrite):
            raise UsageError(
                f"{saved} holds an unfinished run; pass `resume=True` to go on, or `overwrite=True` to start again"
            )
        resume = resume and saved.exists()
        if not resume:
            check_output(output, overwrite)
        base = None if settings.method == "scratch" else as_weights(weights)
        network = _architecture(settings, base)
        _check_augmenting(settings, network, base)
        hold_out = settings.method != "head" or settings.refit is False
        data = load_data(photos, labels, settings.seed, listener, columns, settings.bit_depth, kept, hold_out)
        read += [*data.training.paths, *data.validation.paths]
        refuse_inputs(output, read)
        if base:
            _mention_dropped_classes(base, data, listener)
            network = replace(network, head=_head_for(settings, data))
        run = Run(settings, data, replace(network, classes=len(data.labels)), listener, kept)
        checkpoint = Checkpoint(saved, _identity(settings, data, base), file_state(output))
        state = checkpoint.load(overwrite) if resume else None
        headed = run.with_head(base) if base else None
        if kept.problem:
            listener.say(kept.problem)
        if headed and settings.method == "head":
            model, history, best = headed.weights, headed.history, headed.best
        else:
            from vgg16.training.descent import Descent

            state = state or State(headed.weights if headed else run.untrained())
            descent = Descent(state, data, settings, listener)
            model = run.calibrated(descent.run(checkpoint))
            history, best = state.history, descent.best_step
        export(output, model, overwrite=True)
        saved.unlink(missing_ok=True)
    checks = headed.checks if headed else None
    scored = len(data.validation.paths) or len(checks or ())
    facts = data.failed, data.absent, scored, not data.validation.paths, checks
    return Trained(model, history, best, *facts, inputs=[*read, output], bit_depth=bit_depth)


def _mention_dropped_classes(base: Weights, data: Data, listener: Listener) -> None:
    ours = {fold(label.name) for label in data.labels}
    dropped = [label.name for label in base.labels if fold(label.name) not in ours]
    if dropped and (FAMILIAR in base.arrays or (base.file and len(base.labels) != Architecture.classes)):
        mention(listener, "Only the convolutions of the starting model are kept, so it loses these classes", dropped)
        listener.say("To add a class to a model, put the new photos beside the earlier ones, and train on them all")


def _head_for(settings: Settings, data: Data) -> str:
    rows = len(data.training.paths) * (1 + (settings.copies or 0)) + len(data.validation.paths) * bool(settings.refit)
    return "moments" if rows <= MOST_ROWS_FOR_MOMENTS else "pooled"


def _check_augmenting(settings: Settings, architecture: Architecture, base: Weights | None) -> None:
    """Refuse wrong scales now, and not after every photo has been read."""
    recipe = settings.crop or (base.crop if base else "center")
    Augmenter(Protocol("single", recipe, architecture.size, (0, 0, 0), ()), settings.augment or (), settings.scales)


def _architecture(settings: Settings, base: Weights | None) -> Architecture:
    if base:  # only its convolutions are used
        body = base.architecture
        start = Architecture(body.name, size=max(body.input_shape), steps=body.steps, width=body.width, head="pooled")
    else:
        start = Architecture(width=settings.width or 1)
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
    names = [label.id for label in data.labels]
    if names != sorted(names):  # the order of the outputs, where the names alone don't give it
        fixed["classes"] = names
    return fixed | {"photos": cache.key(photos), "weights": base and base.fingerprint}
