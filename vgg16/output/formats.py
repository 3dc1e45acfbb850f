"""Results as text, JSON Lines and CSV, and reading them back far enough to resume."""

import csv
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, NamedTuple

from vgg16.files import writing
from vgg16.inference.results import ERROR_LINE_START, Result
from vgg16.text import FORMULA_STARTS, csv_line, printable, text_cell, to_json

_ERROR_RANK = 0  # stands for the line that a failed image has instead of ranked classes


class StoredRow(NamedTuple):
    """A row read back from a result file."""

    path: str  # as it is written there
    text: str  # the whole row, ending in a newline
    failed: bool
    is_whole: bool = True  # False if some of it has been deleted, or may never have been written


class ResultWriter:
    """Hands each result to `add`, and counts the failures."""

    def __init__(self, add: Callable[[Result], None]) -> None:
        self._add = add
        self.failed = 0

    def write(self, result: Result) -> None:
        self._add(result)
        if result.error is not None:
            self.failed += 1


class Format(ABC):
    """A way of writing results that have `top_k` predictions each."""

    suffix: str

    def __init__(self, top_k: int, marks_unfamiliar: bool = False) -> None:
        self.top_k, self.marks_unfamiliar = top_k, marks_unfamiliar

    @abstractmethod
    def writer(self, stream: IO[bytes], name: str) -> AbstractContextManager[ResultWriter]:
        """Begin an output on `stream`. A failure to write raises a StorageError that calls it `name`."""

    @abstractmethod
    def written_path(self, path: str) -> str:
        """A path as this format holds it."""


class LineFormat(Format):
    """A format whose rows reach the stream as they are made, and can be read back in order to resume."""

    file_start = ""  # only in a file, never in a pipe

    @contextmanager
    def writer(self, stream: IO[bytes], name: str, is_continued: bool = False) -> Iterator[ResultWriter]:
        def put(text: str) -> None:
            with writing(name):
                stream.write(text.encode())
                stream.flush()

        if not is_continued:
            put(self.start_for(stream) + self.header())
        yield ResultWriter(lambda result: put(self.encode(result)))

    def start_for(self, stream: IO[bytes]) -> str:
        """`file_start` for an empty file. It looks at the end, since a file opened by `>>` claims to be at 0."""
        is_new_file = stream.seekable() and not stream.isatty() and stream.seek(0, os.SEEK_END) == 0
        return self.file_start if is_new_file else ""

    @classmethod
    def fitting(cls, lines: list[str]) -> LineFormat:
        """The format that reads these lines of a whole, unedited file, whose options aren't known."""
        return cls(top_k=1)

    def header(self) -> str:
        return ""

    @abstractmethod
    def encode(self, result: Result) -> str:
        """One row, ending in a newline."""

    @abstractmethod
    def read(self, lines: Iterator[str]) -> Iterator[StoredRow]:
        """The rows in a file's lines, without a last one that a kill tore. Raises ValueError for other damage."""

    def written_path(self, path: str) -> str:
        """`./` stops a name being read as a formula, and leaves a path that still opens."""
        if path != "-" and path.startswith(FORMULA_STARTS):
            path = os.curdir + os.sep + path
        return printable(path)


class Text(LineFormat):
    suffix = ".txt"

    @classmethod
    def fitting(cls, lines: list[str]) -> LineFormat:
        return cls(top_k=max(_rank_of(line) or 1 for line in lines))

    def written_path(self, path: str) -> str:
        """No path's line may be read back as a blank line or an answer."""
        written = super().written_path(path) or '""'
        is_mistakable = written.isspace() or _rank_of(written) is not None
        return os.curdir + os.sep + written if is_mistakable else written

    def encode(self, result: Result) -> str:
        return "\n".join([self.written_path(result.path or ""), *result.answer_lines()]) + "\n"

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


class JsonLines(LineFormat):
    suffix = ".jsonl"

    def encode(self, result: Result) -> str:
        return to_json(result.as_dict()) + "\n"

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


class Csv(LineFormat):
    suffix = ".csv"
    file_start = "\ufeff"  # without it Excel reads UTF-8 as a legacy code page
    delimiter = ","

    @classmethod
    def fitting(cls, lines: list[str]) -> LineFormat:
        return cls(top_k=lines[0].count("probability_"), marks_unfamiliar="unfamiliar" in lines[0])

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
        try:
            return next(csv.reader([line.removesuffix("\n")], delimiter=self.delimiter), [])
        except csv.Error:  # a cell is too long, as are the zeros that a power cut can leave at a file's end
            return [line]


class Tsv(Csv):
    suffix = ".tsv"
    delimiter = "\t"


def _rank_of(line: str) -> int | None:
    """The rank on one of the text format's answer lines, or None for any other line."""
    if line.startswith(ERROR_LINE_START):
        return _ERROR_RANK
    match = re.match(r" *(\d+) +\d+\.\d\d%  .*  \(\d+\)", line)
    return int(match[1]) if match else None
