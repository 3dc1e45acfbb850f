"""Accuracy, its intervals, and which classes were confused."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from vgg16.evaluation import tables
from vgg16.evaluation.chance import chance_hint
from vgg16.files import Input
from vgg16.inference.provenance import Provenance
from vgg16.inference.results import Prediction, Result
from vgg16.model.intervals import wilson_interval
from vgg16.model.labels import Label


class Mistake(NamedTuple):
    """A wrong answer. `truth` and `answer` are class indices."""

    probability: float
    path: str
    truth: int
    answer: int
    top5: tuple[Prediction, ...] = ()


@dataclass(repr=False)
class Evaluation:
    """`images` counts those that were scored; failed, absent and unlabelled ones are in no score."""

    labels: Sequence[Label]
    unlabelled: list[str] = field(default_factory=list)
    failures: list[Result] = field(default_factory=list)
    pairs: Counter[tuple[int, int]] = field(default_factory=Counter)  # (truth, answer)
    mistakes: list[Mistake] = field(default_factory=list)
    in_top5: int = 0
    inputs: list[Input] = field(default_factory=list, repr=False)  # the files that were read
    absent: list[str] = field(default_factory=list)  # names in the label file that no file has
    were_indices: bool = False  # the true classes were given as indices
    provenance: Provenance = field(default_factory=dict)  # the weights, options and photos that were scored

    def __repr__(self) -> str:
        if not self.images:
            return "<Evaluation of no images>"
        hint = f". {self.hint}" if self.hint else ""
        shares = ", ".join(f"top-{rank} {share:.2%}" for rank, share in self.telling_scores().items())
        return f"<Evaluation of {self.images:,} images: {shares}{hint}>"

    def __str__(self) -> str:
        return tables.as_text(self.as_dict())

    def _repr_html_(self) -> str:
        return tables.as_html(self.as_dict())

    def add(self, result: Result, truth: int) -> None:
        """Count one image, whose class has the index `truth`."""
        if result.error:
            self.failures.append(result)
            return
        best, top5 = result.predictions[0], result.predictions[:5]
        self.pairs[truth, best.index] += 1
        if any(prediction.index == truth for prediction in top5):
            self.in_top5 += 1
        if best.index != truth:
            self.mistakes.append(Mistake(best.probability, result.path or "", truth, best.index, top5))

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

    @property
    def hint(self) -> str | None:
        """The likely cause of a score at chance, or None for any other score."""
        return chance_hint(self.pairs, len(self.labels), self.were_indices)

    def telling_scores(self) -> dict[int, float]:
        """Top-1 and top-5 by their ranks, without a top-5 that no model with so few classes could miss."""
        return {rank: {1: self.top1, 5: self.top5}[rank] for rank in tables.telling_ranks(len(self.labels))}

    def most_confused(self, count: int = 10) -> list[tuple[int, int, int]]:
        """The commonest mistakes, each as the true class's index, the answer's index, and how often it was made.

        Of two that are as common, the one that was made with more confidence comes first.
        """
        wrong = Counter((mistake.truth, mistake.answer) for mistake in self.worst_mistakes(None))
        return [(truth, answer, times) for (truth, answer), times in wrong.most_common(count)]

    def worst_mistakes(self, count: int | None = 10) -> list[Mistake]:
        """The wrong answers that had the highest probability, highest first. A `count` of None gives them all."""
        return sorted(self.mistakes, key=lambda mistake: -mistake.probability)[:count]

    def class_name(self, index: int) -> str:
        """A class's name, with its index if another class has that name too, as ImageNet's two cranes do."""
        name = self.labels[index].name
        return f"{name} ({index})" if self._name_counts[name] > 1 else name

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
        """All the figures, as the JSON output holds them."""
        return {
            "images": self.images,
            "failed": len(self.failures),
            "absent": len(self.absent),
            "unlabelled": len(self.unlabelled),
            "top1": self.top1,
            "top5": self.top5,
            "top1_interval": wilson_interval(self.in_top1, self.images),
            "top5_interval": wilson_interval(self.in_top5, self.images),
            "hint": self.hint,
            "classes": self.by_class(),
            "confused": [
                {"true": self._name(truth), "predicted": self._name(answer), "images": times}
                for truth, answer, times in self.most_confused()
            ],
            "failures": [{"path": result.path, "error": result.error} for result in self.failures],
            "class_count": len(self.labels),
            "provenance": self.provenance,
        }

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(label.name for label in self.labels)

    def _name(self, index: int) -> dict[str, Any]:
        return {"index": index, "id": self.labels[index].id, "label": self.labels[index].name}
