"""A label file as columns, without the titles, header and comments around them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile, zip_longest

from vgg16.datasets.cells import Cells, Line
from vgg16.datasets.headers import role_of
from vgg16.datasets.photos import Photos, has_image_ending
from vgg16.errors import UsageError
from vgg16.files import PathLike
from vgg16.model.labels import whole_number

TITLE_LINES = 20
# What spreadsheets, databases, R and NumPy write for an empty cell. "None" is left out, as it is often a class.
MISSING = {"N/A", "n/a", "#N/A", "NULL", "\\N", "NA", "<NA>", "NaN", "nan"}


@dataclass(eq=False)
class Column:
    position: int  # from 1, as people count
    header: str | None  # None if the table has no header
    cells: list[str]

    def __str__(self) -> str:
        return repr(self.header) if self.header else f"column {self.position} ({next(filter(None, self.cells), '')!r})"

    @cached_property
    def role(self) -> str | None:
        if self.header in ("", "#") and self.position == 1 and self.is_whole_numbers:  # as pandas and R write it
            return "row_number"
        return role_of(self.header or "")

    @cached_property
    def values(self) -> set[str]:
        return set(self.cells) - {""}

    @cached_property
    def is_whole_numbers(self) -> bool:
        return all(whole_number(value) is not None for value in self.values)

    @property
    def has_repeats(self) -> bool:
        return len(self.values) < len(self.cells) - self.cells.count("")


@dataclass
class Table:
    path: PathLike
    line_numbers: list[int]
    columns: list[Column]

    def column(self, name: str | int) -> Column:
        """The column that a user means by a header, or by a position from 1."""
        text = str(name).strip()
        if text.isdecimal():
            found = [column for column in self.columns if column.position == int(text)]
        else:
            found = [column for column in self.columns if (column.header or "").casefold() == text.casefold()]
        if len(found) != 1:
            known = ", ".join(map(str, self.columns))
            raise UsageError(
                f"`columns` needs a unique header or a position from 1, not {text!r}; {self.path} has {known}"
            )
        return found[0]

    def with_role(self, role: str) -> Column | None:
        found = [column for column in self.columns if column.role == role]
        if len(found) > 1:
            raise UsageError(f"{self.path} has two {role} columns; keep one, or give their positions in `columns`")
        return found[0] if found else None


def as_table(path: PathLike, cut: Cells, photos: Photos) -> Table:
    header, lines = _header_and_rows(cut.lines, photos)
    rows = []
    for line in lines:
        if line.cells == header or _is_remark(line, photos):  # files that were joined repeat their header
            continue
        _check(f"{path}, line {line.number}", line.cells, header, cut.delimiter)
        rows.append(line)
    if cut.delimiter == " ":
        _require_even(path, [row for row in rows if len(row.cells) > 1])
    columns = []
    for index, cells in enumerate(zip_longest(*(row.cells for row in rows), fillvalue="")):
        name = header[index] if header and index < len(header) else None
        columns.append(Column(index + 1, name, ["" if cell in MISSING else cell for cell in cells]))
    return Table(path, [row.number for row in rows], columns)


def _header_and_rows(lines: list[Line], photos: Photos) -> tuple[list[str] | None, list[Line]]:
    """The header is the line above the rows that has the most known words, or else the last such line."""
    above: list[Line] = []
    for line in lines[: TITLE_LINES + 1]:
        if any(has_image_ending(cell) and photos.matches(cell) for cell in line.cells):
            break
        above.append(line)
    wide = [line for line in above if any(line.cells[1:])]
    best = max(wide, key=_known_words, default=None)
    if best is None or _known_words(best) < 2:
        first = next((line for line in lines if _is_row(line, photos)), lines[0])
        above = list(takewhile(lambda line: line is not first and not _is_like(line, first, lines, photos), above))
        wide = [line for line in above if any(line.cells[1:]) and len(line.cells) >= len(first.cells)]
        if not wide:
            return None, lines[len(above) :]
        best = wide[-1]
    return best.cells, lines[lines.index(best) + 1 :]


def _known_words(line: Line) -> int:
    roles = [role for cell in line.cells if (role := role_of(cell))]
    # Words such as "top" and "no" can be classes, so they count only beside a surer one.
    return len(roles) if set(roles) - {"other", "row_number"} else 0


def _is_row(line: Line, photos: Photos) -> bool:
    return any(line.cells[1:]) and any(photos.matches(cell) for cell in line.cells)


def _is_remark(line: Line, photos: Photos) -> bool:
    """A comment, the rule under a Markdown header, or the sum that a spreadsheet puts under a column."""
    start = line.cells[0]
    if set("".join(line.cells)) <= set("-:"):
        return True
    return (start.startswith("#") or start.casefold() in ("total", "sum")) and not _is_row(line, photos)


def _is_like(line: Line, row: Line, lines: list[Line], photos: Photos) -> bool:
    """Whether `line` is the row of an absent photo, and not a title or a header, going by a true `row`."""
    if not any(line.cells[1:]) or len(line.cells) < len(row.cells):
        return any(map(has_image_ending, line.cells))
    pairs = list(zip(line.cells, row.cells, strict=False))
    names = [(cell, name) for cell, name in pairs if photos.matches(name)]
    if any(has_image_ending(name) for _, name in names):
        return any(has_image_ending(cell) for cell, _ in names)
    if any(role_of(cell) in ("file", "photo", "id") for cell, _ in names):
        return False
    if any(character.isdecimal() for cell, _ in names for character in cell):
        return True
    # A row's class is a number like the others, or comes again. A header's is neither.
    if any(cell.isdecimal() and other.isdecimal() for cell, other in pairs):
        return True
    later = {cell for other in lines if other.cells != line.cells for cell in other.cells}
    return any(cell in later for cell in line.cells if cell)


def _require_even(path: PathLike, rows: list[Line]) -> None:
    """Where spaces part the cells, a name with a space in it would move the cells after it."""
    for row in rows:
        if len(row.cells) != len(rows[0].cells):
            raise UsageError(
                f"{path}, line {row.number} has {len(row.cells)} cells but line {rows[0].number} has "
                f"{len(rows[0].cells)}; put quotes round a name that holds a space, or part the cells with commas"
            )


def _check(where: str, cells: list[str], header: list[str] | None, delimiter: str) -> None:
    if header and any(cells[len(header) :]):
        raise UsageError(f"{where} has more cells than the header; put quotes round a name that holds {delimiter!r}")
    # A quote left open swallows the rows after it. A note of several lines looks different.
    for cell in cells:
        if "\n" in cell and delimiter in cell.partition("\n")[2]:
            raise UsageError(f"{where} has an unclosed quote, or a cell of several lines that looks like more rows")
