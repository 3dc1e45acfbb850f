"""Training and validation sets, with everything wrong in them handled or named before the long work."""

import os
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from vgg16.datasets import labelled as datasets
from vgg16.datasets.headers import SPLITS
from vgg16.datasets.label_files import Columns, Row
from vgg16.errors import ImageError, UsageError
from vgg16.files import PathLike
from vgg16.images.folders import is_hidden
from vgg16.images.loading import load_picture
from vgg16.model.labels import Label, LabelFinder, fold, named_labels, whole_number
from vgg16.threads import usable_cores
from vgg16.training.history import Listener

_VALIDATION_SHARE = 0.2
_SKETCH = (16, 16)
_SAME_PHOTO = 2.0  # RMS difference of two sketches, in 8-bit levels
_UNBALANCED = 3


class Split(NamedTuple):
    paths: list[str]
    truths: np.ndarray


@dataclass(frozen=True)
class Data:
    labels: tuple[Label, ...]
    training: Split
    validation: Split
    mean: tuple[float, ...]  # BGR, of the training photos
    failed: int
    is_held_out: bool  # the validation photos were chosen by us, not supplied
    absent: int = 0  # listed photos that were not found


def class_weights(truths: np.ndarray) -> np.ndarray:
    """One for each class, averaging 1 over the photos, so that every class counts alike."""
    counts = np.bincount(truths)
    return (len(truths) / len(counts) / counts).astype(np.float32)


def load_data(
    source: PathLike,
    label_file: PathLike | None,
    seed: int,
    listener: Listener,
    columns: Columns | None = None,
    bit_depth: int | None = None,
) -> Data:
    source, label_file = _folder_and_label_file(source, label_file, columns)
    absent = []
    if label_file is None:
        training, validation = _in_folders(source, listener)
    else:
        labelled = datasets.from_label_file(source, label_file, columns)
        _mention(listener, f"Left out photos with no class in {label_file}", labelled.unlabelled)
        training, validation = _listed(labelled)
        absent = [name for name, row in labelled.absent.items() if _split_of(row) != "test"]
        if absent:
            listener.say(datasets.describe_absent(absent))
    paths = [*training, *validation]
    with ThreadPoolExecutor(usable_cores()) as pool:
        found = pool.map(partial(_sketch, bit_depth=bit_depth), paths)
        looked = dict(zip(paths, listener.progress(found, len(paths)), strict=True))
    sketches = {path: sketch for path, sketch in looked.items() if isinstance(sketch, np.ndarray)}
    for path in looked:
        if path not in sketches:
            listener.say(f"Left out {path}: {looked[path]}")

    names = sorted({name for path, name in training.items() if path in sketches})
    if all(name.isdecimal() for name in names):  # so that the classes 0 to 10 have the indices 0 to 10
        names.sort(key=int)
    _mention(listener, "Left out classes with no readable photo", sorted(set(training.values()) - set(names)))
    if len(names) < 2:
        raise UsageError(f"training needs photos of at least two classes, and {source} has {len(names)}")
    labels = named_labels(names)
    finder, truths = LabelFinder(labels), {}
    for path in sketches:
        try:
            truths[path] = finder.find(training.get(path) or validation[path])
        except UsageError:
            raise UsageError(f"the class {validation[path]!r} has validation photos but no training photos") from None

    supplied = [path for path in validation if path in sketches]
    held = supplied or _hold_out(truths, seed)
    kept = sorted(set(sketches) - set(held))
    repeats = _repeats(held, kept, sketches)
    _mention(listener, "Left out of validation, as the same photo is in training", list(repeats.values()))
    if not (held := [path for path in held if path not in repeats]):
        raise UsageError("no photos are left for validation; a class needs at least two different photos")
    learned, checked = (Split(part, np.array([truths[path] for path in part])) for part in (kept, held))
    _describe(names, learned, checked, listener)
    mean = np.mean([sketches[path].mean(axis=(0, 1)) for path in kept], axis=0)[::-1]
    failed = len(looked) - len(sketches)
    return Data(labels, learned, checked, tuple(mean.round(3).tolist()), failed, not supplied, len(absent))


def photo_files(source: PathLike, label_file: PathLike | None, columns: Columns | None) -> list[str]:
    """Every photo in the data set, whether or not training uses it."""
    folder, label_file = _folder_and_label_file(source, label_file, columns)
    labelled = (
        datasets.from_folders(folder) if label_file is None else datasets.from_label_file(folder, label_file, columns)
    )
    return [*labelled.rows, *labelled.unlabelled]


def _folder_and_label_file(
    source: PathLike, label_file: PathLike | None, columns: Columns | None
) -> tuple[PathLike, PathLike | None]:
    if label_file is None and os.path.isfile(source):
        return os.path.dirname(source) or os.curdir, source
    datasets.require_label_file(columns, label_file)
    return source, label_file


def _in_folders(top: PathLike, listener: Listener) -> tuple[dict[str, str], dict[str, str]]:
    """Each part maps a path to its class's name."""
    parts = {SPLITS.get(name.casefold()): os.path.join(top, name) for name in _subfolders(top)}
    if "train" not in parts or not _subfolders(parts["train"]):  # or else `train` is the vehicle
        parts = {"train": os.fspath(top)}
    found = []
    for folder in parts["train"], parts.get("val"):
        labelled = datasets.from_folders(folder) if folder else datasets.Labelled()
        _mention(listener, "Left out photos that are in no class folder", labelled.unlabelled)
        found.append({path: row.classes["folder"] for path, row in labelled.rows.items()})
    _mention(listener, "Left out empty classes", sorted(set(_subfolders(parts["train"])) - set(found[0].values())))
    return found[0], found[1]


def _subfolders(folder: PathLike) -> list[str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [name for name in names if not is_hidden(name) and os.path.isdir(os.path.join(folder, name))]


def _listed(labelled: datasets.Labelled) -> tuple[dict[str, str], dict[str, str]]:
    kinds = {kind for row in labelled.rows.values() for kind in row.classes}
    kind = next(kind for kind in ("label", "class_index", "id", "bare") if kind in kinds)
    names = {}
    for path, row in labelled.rows.items():
        if kind not in row.classes:
            raise UsageError(f"{row.where} has no {kind}")
        names[path] = row.classes[kind]
    if all(whole_number(name) is not None for name in names.values()):  # a spreadsheet's 7.0 is the class 7
        names = {path: name if name.isdecimal() else str(whole_number(name)) for path, name in names.items()}
    parts: dict[str, dict[str, str]] = {"train": {}, "val": {}, "test": {}}
    spellings: dict[str, str] = {}
    for path, row in labelled.rows.items():
        first = spellings.setdefault(fold(names[path]), path)
        if names[first] != names[path]:
            raise UsageError(
                f"{row.where} has {names[path]!r} but {labelled.rows[first].where} has {names[first]!r}; "
                "spell a class one way"
            )
        parts[_split_of(row)][path] = names[path]
    return parts["train"], parts["val"]


def _split_of(row: Row) -> str:
    if not (split := SPLITS.get(row.split.casefold() or "train")):
        raise UsageError(f"{row.where}: the split must be train, val or test, not {row.split!r}")
    return split


def _sketch(path: str, bit_depth: int | None) -> np.ndarray | ImageError:
    try:
        return np.asarray(load_picture(path, _SKETCH[0], bit_depth).resample(_SKETCH))
    except ImageError as error:
        return error


def _hold_out(truths: dict[str, int], seed: int) -> list[str]:
    """A fifth of each class, and at least one photo of any class that has two."""
    by_class: dict[int, list[str]] = {}
    for path in map(str, np.random.default_rng(seed).permutation(sorted(truths))):
        by_class.setdefault(truths[path], []).append(path)
    held = []
    for paths in by_class.values():
        if len(paths) > 1:
            held += paths[: max(1, round(len(paths) * _VALIDATION_SHARE))]
    return sorted(held)


def _repeats(held: list[str], kept: list[str], sketches: dict[str, np.ndarray]) -> dict[str, str]:
    """Validation photos that are also in training, even if resized or saved again."""
    if not held:
        return {}
    rows = [np.array([sketches[path].ravel() for path in part], np.float32) - 128 for part in (held, kept)]
    nearest, _ = pairwise_distances_argmin_min(*rows)
    gaps = np.sqrt(((rows[0] - rows[1][nearest]) ** 2).mean(axis=1))
    # From a fixed camera most photos look alike, and only an exact match means anything.
    limit = _SAME_PHOTO if np.median(gaps) > _SAME_PHOTO else 0
    return {path: f"{path} = {kept[twin]}" for path, twin, gap in zip(held, nearest, gaps, strict=True) if gap <= limit}


def _describe(names: list[str], training: Split, validation: Split, listener: Listener) -> None:
    counts, checked = Counter(training.truths.tolist()), set(validation.truths.tolist())
    listener.say(
        f"{len(names)} classes: {len(training.paths):,} training and {len(validation.paths):,} validation photos"
    )
    _mention(listener, "Classes with one training photo", [names[truth] for truth in counts if counts[truth] == 1])
    _mention(listener, "Classes with no validation photo", [names[truth] for truth in counts if truth not in checked])
    (large, most), *_, (small, least) = counts.most_common()
    if most >= _UNBALANCED * least:
        listener.say(f"Classes are unbalanced ({names[large]}: {most}, {names[small]}: {least}); each will count alike")


def _mention(listener: Listener, what: str, items: Iterable[str]) -> None:
    if items := list(items):
        more = f", and {len(items) - 5:,} more" if len(items) > 5 else ""
        listener.say(f"{what}: {', '.join(items[:5])}{more}")
