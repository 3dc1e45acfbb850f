"""A CSV file of photos for a person to look at, such as a model's mistakes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from vgg16.errors import UsageError
from vgg16.files import PathLike, replacing
from vgg16.output.formats import Csv
from vgg16.text import csv_line, text_cell


def check_csv_name(path: PathLike) -> None:
    """Raise UsageError if the name's ending promises something other than CSV."""
    if Path(path).suffix.lower() not in (".csv", ""):
        raise UsageError(f"a list's name must end in .csv, and {path} doesn't")


def write_photo_list(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> None:
    """Each row starts with a photo's path. Paths and text are written as in `classify`'s CSV."""
    form = Csv(top_k=1)
    with replacing(path) as partial, open(partial, "w", encoding="utf-8", newline="") as file:
        file.write(form.file_start + csv_line(header))
        for photo, *cells in rows:
            file.write(csv_line([form.written_path(str(photo)), *map(_cell, cells)]))


def _cell(value: str | float | None) -> object:
    if isinstance(value, str):
        return text_cell(value)
    return f"{value:.6f}" if isinstance(value, float) else value
