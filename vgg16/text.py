"""Users' text stays text: in a terminal, JSON, a spreadsheet and a page."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@", " ")

# Control characters, line separators, direction overrides, and the stand-ins for undecodable bytes.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line that a terminal, a plot or a page shows as it is."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def to_json(value: Any) -> str:
    """JSON that leaves letters of any script readable, yet is exact: a path comes back from json.loads as it was."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def text_cell(text: str) -> str:
    """A CSV cell that a spreadsheet won't take for a formula."""
    return printable("'" + text if text.startswith(FORMULA_STARTS) else text)


def csv_line(cells: Iterable[object], delimiter: str = ",") -> str:
    """One row of a CSV file, with its newline."""
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, lineterminator="\n").writerow(cells)
    return line.getvalue()


def shape_text(shape: Iterable[int]) -> str:
    """As in [1, 224, 224, 3]."""
    return str(list(shape))


def html_table(caption: Sequence[str], header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table for a notebook, under some lines of caption."""
    from html import escape

    def row_of(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(printable(str(cell)))}</{tag}>" for cell in cells) + "</tr>"

    lines = "<br>".join(escape(printable(line)) for line in caption)
    table = row_of("th", header) + "".join(row_of("td", row) for row in rows)
    # The classes stop Jupyter from reading the text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{lines}</p><table>{table}</table></div>'
