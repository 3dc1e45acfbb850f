"""A CSV file of photos for a person to look at, such as a model's mistakes."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from vgg16.errors import UsageError
from vgg16.files import PathLike, replacing
from vgg16.output.formats import Csv
from vgg16.text import csv_line, text_cell

type Rows = Iterable[Sequence[str | float | None]]  # each starts with a photo's path


def check_csv_name(path: PathLike) -> None:
    """Raise UsageError if the name's ending promises something other than CSV."""
    if Path(path).suffix.lower() not in (".csv", ""):
        raise UsageError(f"a list's name must end in .csv, and {path} doesn't")


def write_photo_list(path: PathLike, header: Sequence[str], rows: Rows) -> None:
    with replacing(path) as partial, open(partial, "wb") as file:
        stream_photo_list(file, header, rows)


def stream_photo_list(stream: IO[bytes], header: Sequence[str], rows: Rows, decimals: int = 6) -> None:
    """Paths and text are written as in `classify`'s CSV."""
    form = Csv(top_k=1)
    lines = [form.start_for(stream) + csv_line(header)]
    for photo, *values in rows:
        cells = [_cell(value, decimals) for value in values]
        lines.append(csv_line([form.written_path(str(photo)), *cells]))
    stream.write("".join(lines).encode())


def _cell(value: str | float | None, decimals: int) -> object:
    if isinstance(value, str):
        return text_cell(value)
    return f"{value:.{decimals}f}" if isinstance(value, float) else value
