"""What a classification returns."""

from dataclasses import dataclass
from typing import Any

from vgg16.text import html_table, printable

ERROR_LINE_START = "  error: "
_UNFAMILIAR_NOTE = "unfamiliar: unlike every trained class"


@dataclass(frozen=True)
class Prediction:
    """One class, and its probability from 0 to 1. `id` is its WordNet id, or its name in a trained model."""

    index: int
    id: str
    label: str
    probability: float

    def __str__(self) -> str:
        return f"{printable(self.label)} {self.probability:.2%}"


@dataclass(frozen=True, repr=False)
class Result:
    """One image's predictions, best first, or the reason that it has none. `print` shows it as the command does."""

    path: str | None  # None for an image that came from memory
    predictions: tuple[Prediction, ...] = ()
    error: str | None = None
    unfamiliar: bool | None = None  # None when the model can't tell

    def __repr__(self) -> str:
        parts = [f"error: {printable(self.error)}"] if self.error else [str(p) for p in self.predictions[:5]]
        if len(self.predictions) > 5:
            parts.append("...")
        if self.unfamiliar:
            parts.append("unfamiliar")
        return f"<Result for {printable(self.path or 'an image')}: {', '.join(parts)}>"

    def __str__(self) -> str:
        lines = self.answer_lines()
        return "\n".join([printable(self.path), *lines] if self.path else lines)

    def _repr_html_(self) -> str:
        caption = [self.path, self.error, _UNFAMILIAR_NOTE if self.unfamiliar else None]
        rows = [(p.label, f"{p.probability:.2%}", p.index) for p in self.predictions]
        return html_table([line for line in caption if line], ("Label", "Probability", "Index") if rows else (), rows)

    def answer_lines(self) -> list[str]:
        """The lines that follow the path in the text format."""
        if self.error:
            return [ERROR_LINE_START + printable(self.error)]
        names = [printable(prediction.label) for prediction in self.predictions]
        width, lines = max([10, *map(len, names)]), []
        for rank, (prediction, name) in enumerate(zip(self.predictions, names, strict=True), 1):
            lines.append(f"{rank:3} {prediction.probability:7.2%}  {name:{width}}  ({prediction.index})")
        if self.unfamiliar:
            lines[0] += f"  {_UNFAMILIAR_NOTE}"
        return lines

    def as_dict(self) -> dict[str, Any]:
        """The object that JSON Lines holds for this result."""
        predictions = [{**vars(p), "probability": round(p.probability, 6)} for p in self.predictions]
        record = {"path": self.path, "predictions": predictions, "error": self.error}
        return record if self.unfamiliar is None else {**record, "unfamiliar": self.unfamiliar}

    def as_row(self) -> dict[str, Any]:
        """A flat dictionary, with the CSV's columns for keys. A failed image has only `path` and `error`."""
        row: dict[str, Any] = {"path": self.path, "error": self.error}
        for rank, prediction in enumerate(self.predictions, 1):
            row |= {f"{name}_{rank}": value for name, value in vars(prediction).items()}
        return row if self.unfamiliar is None else {**row, "unfamiliar": self.unfamiliar}
