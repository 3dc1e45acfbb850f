"""What can be chosen about a training run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from vgg16.errors import UsageError, require_choice, require_positive, require_within
from vgg16.files import PathLike
from vgg16.inference.settings import ClassifierSettings
from vgg16.model.architecture import MAX_SIZE, STRIDE

METHODS = ("head", "finetune", "scratch")
OPTIMIZERS = ("sgd", "adam")
AUGMENTATIONS = ("crop", "hflip", "vflip", "shear", "zoom", "colour", "scale", "shift")

# `scratch` follows arXiv 1409.1556, section 3.1.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "head": {"copies": 0, "augment": ("crop", "hflip", "scale")},
    "finetune": {"epochs": 6, "optimizer": "adam", "batch_size": 64, "l2": 0.0, "dropout": 0.2, "unfreeze": 3}
    | {"augment": ("crop", "hflip", "shift")},
    "scratch": {"epochs": 74, "optimizer": "sgd", "batch_size": 256, "l2": 5e-4, "dropout": 0.5, "width": 1.0}
    | {"augment": ("crop", "hflip", "colour", "scale")},
}
_RATES = {("finetune", "adam"): 6e-4, ("finetune", "sgd"): 1e-3, ("scratch", "adam"): 1e-4, ("scratch", "sgd"): 1e-2}
_ONLY_FOR = {
    ("head",): ("copies", "refit"),
    ("finetune",): ("unfreeze",),
    ("scratch",): ("width", "start_from"),
    ("finetune", "scratch"): ("epochs", "optimizer", "learning_rate", "l2", "patience", "batch_size", "dropout"),
}


@dataclass(frozen=True)
class Settings:
    """The options that `train` documents."""

    method: str = "head"
    architecture: str | None = None
    steps: int | None = None
    size: int | None = None
    width: float | None = None
    crop: str | None = None
    seed: int = 0
    augment: Sequence[str] | None = None
    scales: Sequence[int] | None = None
    copies: int | None = None
    refit: bool | None = None
    block_updates: int = 2500
    epochs: int | None = None
    optimizer: str | None = None
    learning_rate: float | None = None
    patience: int | None = None
    batch_size: int | None = None
    l2: float | None = None
    dropout: float | None = None
    unfreeze: int | None = None
    start_from: PathLike | None = None
    engine: str = "auto"
    threads: int | None = None
    bit_depth: int | None = None

    @property
    def for_frozen_layers(self) -> ClassifierSettings:
        """The settings of the classifier that runs the layers that aren't trained."""
        return ClassifierSettings(self.engine, threads=self.threads, bit_depth=self.bit_depth)

    def __post_init__(self) -> None:
        ClassifierSettings(self.engine, self.crop, threads=self.threads, bit_depth=self.bit_depth)  # raises if wrong

    def resolved(self) -> Settings:
        """Checked, and with the method's defaults filled in."""
        require_choice("the method", self.method, METHODS)
        if self.size is not None:
            require_within("the input size", self.size, STRIDE, MAX_SIZE)
        for methods, names in _ONLY_FOR.items():
            for name in names:
                if getattr(self, name) is not None and self.method not in methods:
                    raise UsageError(f"`{name}` applies to the {' and '.join(methods)} method only")
        if self.method == "head" and (self.augment or self.scales) and not self.copies:
            raise UsageError("a head sees augmented photos only with copies above 0")
        defaults = _DEFAULTS[self.method]
        full = replace(self, **{name: value for name, value in defaults.items() if getattr(self, name) is None})
        for name in "learning_rate", "batch_size", "block_updates", "patience":
            require_positive(f"`{name}`", getattr(full, name))
        for name, most in ("dropout", 0.95), ("l2", 1), ("epochs", 10**6), ("copies", 100), ("seed", 2**31 - 1):
            if not 0 <= (getattr(full, name) or 0) <= most:
                raise UsageError(f"{name} must be from 0 to {most}, not {getattr(full, name)}")
        for name in full.augment or ():
            require_choice("an augmentation", name, AUGMENTATIONS)
        if full.unfreeze not in (None, 1, 2, 3, 4, 5):
            raise UsageError(f"unfreeze must be a block from 1 to 5, not {full.unfreeze}")
        if full.optimizer is None:
            return full
        require_choice("the optimizer", full.optimizer, OPTIMIZERS)
        rate = full.learning_rate or _RATES[full.method, full.optimizer]
        return replace(full, learning_rate=rate, patience=full.patience or 4)
