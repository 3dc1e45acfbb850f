"""Scoring a model against known classes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import sqrt
from typing import Any, NamedTuple

from vgg16.datasets import labelled as datasets
from vgg16.datasets.label_files import Row
from vgg16.errors import UsageError
from vgg16.files import Input, PathLike
from vgg16.inference.classifier import Classifier
from vgg16.inference.pipeline import Watch
from vgg16.inference.results import Result
from vgg16.model.labels import Label, LabelFinder

_Z_95 = 1.959964


class Mistake(NamedTuple):
    probability: float
    path: str
    truth: int
    answer: int


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """At 95%. Unlike the normal approximation, it holds for few images and near 100%."""
    centre, half = right + _Z_95**2 / 2, _Z_95 * sqrt(right * (total - right) / total + _Z_95**2 / 4)
    return max(0, (centre - half) / (total + _Z_95**2)), min(1, (centre + half) / (total + _Z_95**2))


@dataclass
class Evaluation:
    """`images` counts those that were scored; failed and unlabelled ones are in no score."""

    labels: Sequence[Label]
    unlabelled: list[str] = field(default_factory=list)
    failures: list[Result] = field(default_factory=list)
    pairs: Counter[tuple[int, int]] = field(default_factory=Counter)  # (truth, answer)
    mistakes: list[Mistake] = field(default_factory=list)
    in_top5: int = 0
    inputs: list[Input] = field(default_factory=list, repr=False)  # the files that were read

    def add(self, result: Result, truth: int) -> None:
        if result.error:
            self.failures.append(result)
            return
        best = result.predictions[0]
        self.pairs[truth, best.index] += 1
        self.in_top5 += any(prediction.index == truth for prediction in result.predictions[:5])
        if best.index != truth:
            self.mistakes.append(Mistake(best.probability, result.path or "", truth, best.index))

    @property
    def images(self) -> int:
        return self.pairs.total()

    @property
    def in_top1(self) -> int:
        return self.images - len(self.mistakes)

    @property
    def top1(self) -> float:
        return self.in_top1 / self.images

    @property
    def top5(self) -> float:
        return self.in_top5 / self.images

    def most_confused(self, count: int = 10) -> list[tuple[int, int, int]]:
        """(truth, answer, times)"""
        return [(truth, answer, times) for (truth, answer), times in self.pairs.most_common() if truth != answer][
            :count
        ]

    def worst_mistakes(self, count: int = 10) -> list[Mistake]:
        return sorted(self.mistakes, reverse=True)[:count]

    def by_class(self) -> list[dict[str, Any]]:
        """For each class that has images. Precision is None where the class was never the answer."""
        images, answers = Counter[int](), Counter[int]()
        for (truth, answer), times in self.pairs.items():
            images[truth] += times
            answers[answer] += times
        return [
            self._name(index)
            | {"images": count, "precision": self.pairs[index, index] / answers[index] if answers[index] else None}
            | {"recall": self.pairs[index, index] / count}
            for index, count in sorted(images.items())
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            "images": self.images,
            "failed": len(self.failures),
            "unlabelled": len(self.unlabelled),
            "top1": self.top1,
            "top5": self.top5,
            "top1_interval": wilson_interval(self.in_top1, self.images),
            "top5_interval": wilson_interval(self.in_top5, self.images),
            "classes": self.by_class(),
            "confused": [
                {"true": self._name(truth), "predicted": self._name(answer), "images": times}
                for truth, answer, times in self.most_confused()
            ],
            "failures": [{"path": result.path, "error": result.error} for result in self.failures],
        }

    def _name(self, index: int) -> dict[str, Any]:
        return {"index": index, "id": self.labels[index].id, "label": self.labels[index].name}


def evaluate(
    classifier: Classifier, folder: PathLike, labels: PathLike | None = None, watch: Watch | None = None
) -> Evaluation:
    """Score the images under `folder`. Their classes come from the `labels` file, or else from class folders."""
    return evaluate_labelled(classifier, find_labelled(folder, labels), watch)


def find_labelled(folder: PathLike, labels: PathLike | None) -> datasets.Labelled:
    labelled = datasets.from_label_file(folder, labels) if labels is not None else datasets.from_folders(folder)
    if not labelled.rows:
        raise UsageError(f"{folder} has no class folders; name a label file with `labels`")
    return labelled


def evaluate_labelled(classifier: Classifier, labelled: datasets.Labelled, watch: Watch | None) -> Evaluation:
    classes = classifier.weights.labels
    if classifier.top_k < min(5, len(classes)):
        raise UsageError("top-5 accuracy needs a classifier with top_k of 5 or more")
    truths = _truths(labelled.rows.values(), classes)
    evaluation = Evaluation(classes, labelled.unlabelled)
    evaluation.inputs = [*labelled.rows, *labelled.unlabelled, classifier.weights.file]
    results = classifier.classify_many(labelled.rows)
    for result, truth in zip(watch(results, len(truths)) if watch else results, truths, strict=True):
        evaluation.add(result, truth)
    if not evaluation.images:
        raise UsageError(f"no image could be scored; {result.path}: {result.error}")
    return evaluation


def _truths(rows: Iterable[Row], classes: Sequence[Label]) -> list[int]:
    finder = LabelFinder(classes)

    @cache
    def find(column: str, text: str) -> int:
        if column == "class_index":
            if not (match := re.fullmatch(r"(\d+)([.,]0{1,2})?", text)):
                raise UsageError(f"the class index {text!r} is not a whole number")
            return finder.check_index(int(match[1]))
        # A number under `label` is an index, but as a folder's name it may count in any order.
        return finder.find_typed(text) if column == "label" else finder.find(text)

    truths = []
    for row in rows:
        # `id` comes last unless it is a class's id, since many tables number their rows under that name.
        order = ["folder", "class_index", *["id"] * finder.is_id(row.cells.get("id", "")), "label", "id"]
        column = next(name for name in order if name in row.cells)
        try:
            truth = find(column, row.cells[column])
            for other in {"id", "label"} & set(row.cells) - {column}:
                if (
                    (named := finder.matches(row.cells[other]))
                    and truth not in named
                    and not row.cells[other].isdecimal()
                ):
                    raise UsageError(f"{column} means {classes[truth].name!r}, but {other} is {row.cells[other]!r}")
        except UsageError as error:
            raise UsageError(f"{row.where}: {error}") from None
        truths.append(truth)
    return truths
