"""Results as text, JSON Lines and CSV, and reading them back far enough to resume."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from vgg16.errors import UsageError
from vgg16.inference.results import Result

# Control characters, line separators, direction overrides, and the stand-ins for undecodable bytes.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@", " ")
_ERROR_START, _ERROR_RANK = "  error: ", 0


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


class StoredRow(NamedTuple):
    """A row read back from a result file."""

    path: str  # as it is written there
    text: str  # the whole row, ending in a newline
    failed: bool
    is_whole: bool = True  # False if some of it has been deleted, or may never have been written


class Format:
    """A way of writing results a row at a time, and of reading the rows back."""

    suffix = ".txt"
    file_start = ""  # only in a file, never in a pipe

    def __init__(self, top_k: int, marks_unfamiliar: bool = False) -> None:
        self.top_k, self.marks_unfamiliar = top_k, marks_unfamiliar

    def header(self) -> str:
        return ""

    def encode(self, result: Result) -> str:
        raise NotImplementedError

    def read(self, lines: Iterator[str]) -> Iterator[StoredRow]:
        """The rows in a file's lines, without a last one that a kill tore. Raises ValueError for other damage."""
        raise NotImplementedError

    def written_path(self, path: str) -> str:
        """`./` stops a name being read as a formula, and leaves a path that still opens."""
        if path != "-" and path.startswith(_FORMULA_STARTS):
            path = os.curdir + os.sep + path
        return printable(path)


class Text(Format):
    def encode(self, result: Result) -> str:
        lines = [self.written_path(result.path or "")]
        if result.error:
            lines.append(f"{_ERROR_START}{printable(result.error)}")
        names = [printable(prediction.label) for prediction in result.predictions]
        width = max([10, *map(len, names)])
        for rank, (prediction, name) in enumerate(zip(result.predictions, names, strict=True), 1):
            note = "  unfamiliar: unlike every trained class" if rank == 1 and result.unfamiliar else ""
            lines.append(f"{rank:3} {prediction.probability:7.2%}  {name:{width}}  ({prediction.index}){note}")
        return "\n".join(lines) + "\n"

    def read(self, lines: Iterator[str]) -> Iterator[StoredRow]:
        path, answers = None, []
        for line in lines:
            if _rank_of(line) is not None:
                answers.append(line)
            elif line.strip():
                if path is not None:
                    yield self._row(path, answers)
                path, answers = line.removesuffix("\n"), []
        # Only the last row can be torn, and then it has too few lines.
        if path is not None and answers and (len(answers) >= self.top_k or _rank_of(answers[0]) == _ERROR_RANK):
            yield self._row(path, answers)

    def _row(self, path: str, answers: list[str]) -> StoredRow:
        failed = bool(answers) and _rank_of(answers[0]) == _ERROR_RANK
        expected = [_ERROR_RANK] if failed else list(range(1, self.top_k + 1))
        answers = answers[: len(expected)]  # any more belong to a path that has been deleted
        text = "".join(line.removesuffix("\n") + "\n" for line in [path, *answers])
        is_whole = list(map(_rank_of, answers)) == expected and answers[-1].endswith("\n")
        return StoredRow(path, text, failed, is_whole)


class JsonLines(Format):
    suffix = ".jsonl"

    def encode(self, result: Result) -> str:
        return to_json(as_record(result)) + "\n"

    def read(self, lines: Iterator[str]) -> Iterator[StoredRow]:
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line)
                yield StoredRow(os.fspath(record["path"]), line.removesuffix("\n") + "\n", record["error"] is not None)
            except (ValueError, KeyError, TypeError) as error:
                if line.strip() and line.endswith("\n"):
                    raise ValueError(f"line {number} is damaged; delete it first") from error

    def written_path(self, path: str) -> str:
        return path


class Csv(Format):
    suffix = ".csv"
    file_start = "\ufeff"  # without it Excel reads UTF-8 as a legacy code page
    delimiter = ","

    def header(self) -> str:
        return csv_line(self._columns(), self.delimiter)

    def encode(self, result: Result) -> str:
        cells = [self.written_path(result.path or ""), text_cell(result.error or "")]
        for prediction in result.predictions:
            cells += [str(prediction.index), text_cell(prediction.id), text_cell(prediction.label)]
            cells.append(f"{prediction.probability:.6f}")
        if self.marks_unfamiliar and not result.error:
            cells.append("1" if result.unfamiliar else "0")
        cells += [""] * (len(self._columns()) - len(cells))
        return csv_line(cells, self.delimiter)

    def read(self, lines: Iterator[str]) -> Iterator[StoredRow]:
        header, columns = next(lines, ""), self._columns()
        if self._cells(header) != columns and not self.header().startswith(header):
            raise ValueError("its header has been changed")
        for number, line in enumerate(lines, 2):
            cells, has_end = self._cells(line), line.endswith("\n")
            if not any(cells):
                continue
            if len(cells) != len(columns):
                if has_end:
                    raise ValueError(f"line {number} has {len(cells)} cells, not {len(columns)}; delete it first")
                continue
            # A last line with no end was either saved that way or torn, perhaps inside its last number.
            is_whole = has_end or bool(re.fullmatch(r"[01]" if self.marks_unfamiliar else r"\d\.\d{6}", cells[-1]))
            yield StoredRow(cells[0], csv_line(cells, self.delimiter), bool(cells[1]), is_whole)

    def _columns(self) -> list[str]:
        parts = ("index", "id", "label", "probability")
        columns = ["path", "error", *(f"{part}_{rank}" for rank in range(1, self.top_k + 1) for part in parts)]
        return [*columns, "unfamiliar"] if self.marks_unfamiliar else columns

    def _cells(self, line: str) -> list[str]:
        return next(csv.reader([line.removesuffix("\n")], delimiter=self.delimiter), [])


class Tsv(Csv):
    suffix = ".tsv"
    delimiter = "\t"


FORMATS: dict[str, type[Format]] = {"text": Text, "jsonl": JsonLines, "csv": Csv, "tsv": Tsv}
TEXT_ENDINGS = dict.fromkeys(("", ".txt", ".text", ".log", ".out"), "text")
ENDINGS = TEXT_ENDINGS | {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet"}
ENDINGS |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl")


def format_for(path: str | None, endings: dict[str, str] = ENDINGS) -> str:
    """The format that an output's name asks for. Raises UsageError for an ending that promises some other."""
    ending = os.path.splitext(path or "")[1].lower()
    if ending not in endings:
        known = ", ".join(filter(None, endings))
        raise UsageError(f"can't write a {ending} file; end the name in {known}, or say what to write with `format`")
    return endings[ending]


def shape_text(shape: Iterable[int]) -> str:
    return str(list(shape))


def text_cell(text: str) -> str:
    """A CSV cell that a spreadsheet won't take for a formula."""
    return printable("'" + text if text.startswith(_FORMULA_STARTS) else text)


def csv_line(cells: Iterable[object], delimiter: str = ",") -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, lineterminator="\n").writerow(cells)
    return line.getvalue()


def _rank_of(line: str) -> int | None:
    """The rank on one of the text format's answer lines, or None for any other line."""
    if line.startswith(_ERROR_START):
        return _ERROR_RANK
    match = re.match(r" *(\d+) +\d+\.\d\d%  .*  \(\d+\)", line)
    return int(match[1]) if match else None
