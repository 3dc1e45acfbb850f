"""Training and validation sets, with everything wrong in them handled or named before the long work."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vgg16.datasets import labelled as datasets
from vgg16.datasets.headers import SPLITS
from vgg16.datasets.label_files import Columns, Row
from vgg16.errors import UsageError
from vgg16.files import PathLike
from vgg16.images.folders import is_hidden
from vgg16.inference.store import Store
from vgg16.model.labels import Label, LabelFinder, fold, named_labels, whole_number
from vgg16.training.history import Listener
from vgg16.training.repeats import mean_colour, photo_numbers, sketches_of, twins_in

_VALIDATION_SHARE = 0.2
_UNBALANCED = 3


class Split(NamedTuple):
    paths: list[str]
    truths: np.ndarray


@dataclass(frozen=True)
class Data:
    labels: tuple[Label, ...]
    training: Split
    validation: Split  # empty for a head that is measured by leaving out each training photo in turn
    mean: tuple[float, ...]  # BGR, of the training photos
    failed: int
    photos: np.ndarray  # a number for each training path, which repeats of one photo share
    absent: int = 0  # listed photos that were not found


def class_weights(truths: np.ndarray) -> np.ndarray:
    """One for each class, averaging 1 over the photos, so that every class counts alike."""
    counts = np.bincount(truths)
    return (len(truths) / len(counts) / counts).astype(np.float32)


def has_classmates(truths: np.ndarray, photos: np.ndarray) -> np.ndarray:
    """Whether each one's class has another photo than itself and its repeats, and so can do without it."""
    classes, _ = np.unique(np.stack([truths, photos]), axis=1)
    return np.bincount(classes)[truths] > 1


def load_data(
    source: PathLike,
    label_file: PathLike | None,
    seed: int,
    listener: Listener,
    columns: Columns | None = None,
    bit_depth: int | None = None,
    store: Store | None = None,
    hold_out: bool = True,
) -> Data:
    """Without `hold_out`, the only validation photos are those that the user supplied."""
    store = store or Store(enabled=False)
    source, label_file = _folder_and_label_file(source, label_file, columns)
    absent = []
    if label_file is None:
        training, validation = _in_folders(source, listener)
    else:
        labelled = datasets.from_label_file(source, label_file, columns)
        mention(listener, f"Left out photos with no class in {label_file}", labelled.unlabelled)
        training, validation = _listed(labelled)
        absent = [name for name, row in labelled.absent.items() if _split_of(row) != "test"]
        if absent:
            listener.say(datasets.describe_absent(absent))
    paths = [*training, *validation]
    store.drop_vanished([os.fspath(source)], paths)
    looked = sketches_of(paths, bit_depth, store, listener)
    sketches = {path: sketch for path, sketch in looked.items() if isinstance(sketch, np.ndarray)}
    for path in looked:
        if path not in sketches:
            listener.say(f"Left out {path}: {looked[path]}")

    names = sorted({name for path, name in training.items() if path in sketches})
    if all(name.isdecimal() for name in names):  # so that the classes 0 to 10 have the indices 0 to 10
        names.sort(key=int)
    mention(listener, "Left out classes with no readable photo", sorted(set(training.values()) - set(names)))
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
    held = supplied or (_hold_out(truths, seed) if hold_out else [])
    kept = sorted(set(sketches) - set(held))
    twins = twins_in(*([sketches[path] for path in part] for part in (kept, held)))
    repeats = {held[place]: f"{held[place]} = {kept[twin]}" for place, twin in twins.items()}
    mention(listener, "Left out of validation, as the same photo is in training", list(repeats.values()))
    held = [path for path in held if path not in repeats]
    learned, checked = (Split(part, np.array([truths[path] for path in part], int)) for part in (kept, held))
    photos = photo_numbers([sketches[path] for path in kept])
    scored = checked.truths if held or hold_out else learned.truths[has_classmates(learned.truths, photos)]
    if not len(scored):
        raise UsageError("no photos are left for validation; a class needs at least two different photos")
    _describe(names, learned, checked, set(scored.tolist()), listener)
    mean = mean_colour([sketches[path] for path in kept])[::-1]
    failed = len(looked) - len(sketches)
    return Data(labels, learned, checked, tuple(mean.round(3).tolist()), failed, photos, len(absent))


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
        mention(listener, "Left out photos that are in no class folder", labelled.unlabelled)
        found.append({path: row.classes["folder"] for path, row in labelled.rows.items()})
    mention(listener, "Left out empty classes", sorted(set(_subfolders(parts["train"])) - set(found[0].values())))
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


def _describe(names: list[str], training: Split, validation: Split, checked: set[int], listener: Listener) -> None:
    counts = Counter(training.truths.tolist())
    held = f" and {len(validation.paths):,} validation" if validation.paths else ""
    listener.say(f"{len(names)} classes: {len(training.paths):,} training{held} photos")
    mention(listener, "Classes with one training photo", [names[truth] for truth in counts if counts[truth] == 1])
    mention(listener, "Classes with no validation photo", [names[truth] for truth in counts if truth not in checked])
    (large, most), *_, (small, least) = counts.most_common()
    if most >= _UNBALANCED * least:
        listener.say(f"Classes are unbalanced ({names[large]}: {most}, {names[small]}: {least}); each will count alike")


def mention(listener: Listener, what: str, items: Iterable[str]) -> None:
    if items := list(items):
        more = f", and {len(items) - 5:,} more" if len(items) > 5 else ""
        listener.say(f"{what}: {', '.join(items[:5])}{more}")
