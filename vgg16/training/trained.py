"""What a training run gives back."""

from dataclasses import dataclass, field

from vgg16.errors import UsageError
from vgg16.files import Input
from vgg16.model.intervals import wilson_interval
from vgg16.training.checks import Check
from vgg16.training.history import Step
from vgg16.weights import Weights

NO_CHECKS = "only the head and finetune methods check labels, as they have pretrained features to judge by"
_FEW_PHOTOS = 30


@dataclass(frozen=True)
class Trained:
    """A model, the scores along the way to it, and the step that was kept. `print` shows its accuracy."""

    weights: Weights
    history: list[Step] = field(repr=False)
    best: Step
    failed: int  # unreadable photos that were left out
    absent: int = 0  # photos that the label file lists, but that were not found
    scored: int = 0  # the photos that `accuracy` was measured on
    leave_one_out: bool = False  # they are the training photos, each scored by a fit without it
    checks: list[Check] | None = field(default=None, repr=False)  # each photo, worst first; None from scratch
    inputs: list[Input] = field(default_factory=list, repr=False)  # the files that were read
    bit_depth: int | None = field(default=None, repr=False)

    def __str__(self) -> str:
        low, high = self.interval
        measure = "Leave-one-out" if self.leave_one_out else "Validation"
        photos = "1 photo" if self.scored == 1 else f"{self.scored:,} photos"
        line = f"{measure} accuracy {self.accuracy:.2%} on {photos} (95% interval {low:.1%} to {high:.1%})"
        if self.scored < _FEW_PHOTOS:
            line += ", which is too few to say much"
        return line

    @property
    def accuracy(self) -> float:
        """On photos that the model had not learned from."""
        return self.best.validation.accuracy

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `accuracy`."""
        return wilson_interval(round(self.accuracy * self.scored), self.scored)

    @property
    def suspects(self) -> list[Check]:
        """The photos that look mislabelled, worst first. Raises UsageError for a model trained from scratch."""
        if self.checks is None:
            raise UsageError(NO_CHECKS)
        return [check for check in self.checks if check.is_suspect]
