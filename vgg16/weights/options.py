"""What a user can say about a weights file that doesn't say it itself."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vgg16.errors import UsageError, require_choice, require_within
from vgg16.files import PathLike, read_text
from vgg16.model.architecture import ACTIVATIONS, MAX_SIZE, STRIDE
from vgg16.weights.pixels import CONVENTIONS


@dataclass(frozen=True)
class ImportOptions:
    """The options that `load_weights` documents. Making one raises UsageError if any is wrong."""

    pixels: str | None = None
    size: tuple[int, int] | None = None
    class_names: tuple[str, ...] | None = None
    activation: str | None = None

    def __post_init__(self) -> None:
        if self.pixels is not None:
            require_choice("`pixels`", self.pixels, CONVENTIONS)
        if self.activation is not None:
            require_choice("`activation`", self.activation, ACTIVATIONS)
        if self.size is not None and len(self.size) != 2:
            raise UsageError(f"`size` must be one side, or the rows and the columns, not {self.size}")
        for side in self.size or ():
            require_within("`size`", side, STRIDE, MAX_SIZE)


NO_OPTIONS = ImportOptions()


def read_class_names(source: PathLike | Sequence[str]) -> tuple[str, ...]:
    """Names in the order of a model's outputs: from a list, a text file with one a line, or the training folder.

    Raises UsageError if they can't be read.
    """
    if not isinstance(source, str | os.PathLike):
        return tuple(map(str, source))
    if os.path.isdir(source):
        return _from_folder(os.fspath(source))
    return _from_text(source)


def _from_folder(folder: str) -> tuple[str, ...]:
    """Keras and torchvision both sort the subfolders by code point: Zebra comes before ant, and 10 before 2."""
    names = sorted(entry.name for entry in os.scandir(folder) if entry.is_dir())
    parts = {name.casefold(): name for name in names}
    if "train" in parts and set(parts) <= {"train", "val", "valid", "validation", "test"}:
        return _from_folder(os.path.join(folder, parts["train"]))
    if not names:
        raise UsageError(f"{folder} has no class folders")
    return tuple(names)


def _from_text(file: PathLike) -> tuple[str, ...]:
    text = read_text(file)
    if not text.strip():
        raise UsageError(f"{file} is empty; it should have one class name a line")
    return tuple(line.strip() for line in text.split("\n") if line.strip())


def import_options(
    pixels: str | None,
    size: int | tuple[int, int] | None,
    class_names: PathLike | Sequence[str] | None,
    activation: str | None,
) -> ImportOptions:
    """The options in the forms that `load_weights` takes them."""
    names = None if class_names is None else read_class_names(class_names)
    if size is None:
        return ImportOptions(pixels, None, names, activation)
    rows_and_columns: Any = tuple(size) if isinstance(size, Sequence) else (size, size)
    return ImportOptions(pixels, rows_and_columns, names, activation)
