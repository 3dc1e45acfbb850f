"""What a classification returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prediction:
    index: int
    id: str
    label: str
    probability: float


@dataclass(frozen=True)
class Result:
    """One image's predictions, best first, or the reason that it has none."""

    path: str | None
    predictions: tuple[Prediction, ...] = ()
    error: str | None = None
    unfamiliar: bool | None = None  # None when the model can't tell
