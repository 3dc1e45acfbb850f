"""Results as text, JSON Lines and CSV, and reading them back far enough to resume."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable
from typing import Any

from vgg16.results import Result

# Control characters, line separators, direction overrides, and the stand-ins for undecodable bytes.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@", " ")


def printable(text: str) -> str:
    """One line that a terminal, a plot or a page shows as it is."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def to_json(value: Any) -> str:
    """Readable Chinese, yet exact: a path comes back from json.loads as it was."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def as_record(result: Result) -> dict[str, Any]:
    predictions = [{**vars(p), "probability": round(p.probability, 6)} for p in result.predictions]
    record = {"path": result.path, "predictions": predictions, "error": result.error}
    return record if result.unfamiliar is None else {**record, "unfamiliar": result.unfamiliar}


class Format:
    suffix = ".txt"
    file_start = ""  # only in a file, never in a pipe

    def __init__(self, top_k: int, marks_unfamiliar: bool = False) -> None:
        self.top_k, self.marks_unfamiliar = top_k, marks_unfamiliar

    def header(self) -> str:
        return ""

    def encode(self, result: Result) -> str:
        raise NotImplementedError

    def decode(self, lines: list[str]) -> tuple[str, bool] | None:
        """A record's written path and whether it failed, or None while it needs more lines."""
        raise NotImplementedError

    def written_path(self, path: str) -> str:
        """`./` stops a name being read as a formula, and leaves a path that still opens."""
        return printable(os.curdir + os.sep + path if path != "-" and path.startswith(_FORMULA_STARTS) else path)


class Text(Format):
    def encode(self, result: Result) -> str:
        lines = [self.written_path(result.path or "")]
        if result.error:
            lines.append(f"  error: {printable(result.error)}")
        names = [printable(prediction.label) for prediction in result.predictions]
        width = max([10, *map(len, names)])
        for rank, (prediction, name) in enumerate(zip(result.predictions, names, strict=True), 1):
            note = "  unfamiliar: unlike every trained class" if rank == 1 and result.unfamiliar else ""
            lines.append(f"{rank:3} {prediction.probability:7.2%}  {name:{width}}  ({prediction.index}){note}")
        return "\n".join(lines) + "\n"

    def decode(self, lines: list[str]) -> tuple[str, bool] | None:
        failed = len(lines) == 2 and lines[1].startswith("  error: ")
        return (lines[0], failed) if failed or len(lines) > self.top_k else None


class JsonLines(Format):
    suffix = ".jsonl"

    def encode(self, result: Result) -> str:
        return to_json(as_record(result)) + "\n"

    def decode(self, lines: list[str]) -> tuple[str, bool]:
        record = json.loads(lines[0])
        return record["path"], record["error"] is not None

    def written_path(self, path: str) -> str:
        return path


class Csv(Format):
    suffix = ".csv"
    file_start = "\ufeff"  # without it Excel reads UTF-8 as a legacy code page

    def header(self) -> str:
        parts = ("index", "id", "label", "probability")
        ranked = [f"{part}_{rank}" for rank in range(1, self.top_k + 1) for part in parts]
        return _csv_line(["path", "error", *ranked, *["unfamiliar"] * self.marks_unfamiliar])

    def encode(self, result: Result) -> str:
        cells = [self.written_path(result.path or ""), _cell(result.error or "")]
        for p in result.predictions:
            cells += [str(p.index), _cell(p.id), _cell(p.label), f"{p.probability:.6f}"]
        cells += [""] * (2 + 4 * self.top_k - len(cells))
        if self.marks_unfamiliar:
            cells.append("" if result.error else str(int(bool(result.unfamiliar))))
        return _csv_line(cells)

    def decode(self, lines: list[str]) -> tuple[str, bool]:
        [cells] = csv.reader(lines)
        if len(cells) != 2 + 4 * self.top_k + self.marks_unfamiliar:
            raise ValueError("it has the wrong number of cells")
        return cells[0], bool(cells[1])


FORMATS: dict[str, type[Format]] = {"text": Text, "jsonl": JsonLines, "csv": Csv}


def format_for(path: str | None) -> str:
    suffix = os.path.splitext(path or "")[1].lower()
    return {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}.get(
        suffix, "text"
    )


def shape_text(shape: Iterable[int]) -> str:
    return str(list(shape))


def _cell(text: str) -> str:
    return printable("'" + text if text.startswith(_FORMULA_STARTS) else text)


def _csv_line(cells: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(cells)
    return line.getvalue()
