"""One self-contained HTML page for a run over many photos."""

import base64
import io
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from vgg16.errors import ImageError, UsageError
from vgg16.files import PathLike, claimed, refuse_inputs, replacing, writing
from vgg16.images.loading import load_picture
from vgg16.images.picture import Picture
from vgg16.images.sources import Source, file_of, require_several
from vgg16.inference.classifier import Classifier
from vgg16.inference.results import Result
from vgg16.text import printable, to_json
from vgg16.threads import usable_cores
from vgg16.weights import Weights

_THUMBNAIL_SIDE = 160
_ROWS_AT_ONCE = 256


def thumbnail(picture: Picture) -> bytes:
    """A small JPEG file of the whole picture."""
    data = io.BytesIO()
    picture.fitted(_THUMBNAIL_SIDE).save(data, "JPEG", quality=65, optimize=True)
    return data.getvalue()


class Report:
    """Rows go straight to the file, as JSON that the page's script shows as text."""

    def __init__(self, file: IO[str], title: str) -> None:
        self._file = file
        self._write({"title": printable(title)})

    def add(self, result: Result, jpeg: bytes | None, note: str = "") -> None:
        self._write(
            {
                "path": printable(result.path or ""),
                "error": result.error and printable(result.error),
                "unfamiliar": result.unfamiliar,
                "note": printable(note),
                "top": [[p.index, printable(p.label), round(p.probability, 4)] for p in result.predictions[:5]],
                "jpeg": jpeg and base64.b64encode(jpeg).decode(),
            }
        )

    def _write(self, record: dict[str, Any]) -> None:
        with writing("the report"):
            self._file.write(to_json(record).replace("<", "\\u003c") + "\n")  # nothing can close the script element


@contextmanager
def open_report(path: PathLike, title: str = "vgg16-classify") -> Iterator[Report]:
    """The page appears at `path` only once it is whole."""
    before, after = Path(__file__).with_name("report.html").read_text(encoding="utf-8").split("ROWS\n")
    with replacing(path) as partial, open(partial, "w", encoding="utf-8") as file:
        file.write(before)
        yield Report(file, title)
        file.write(after)


def classifier_report(classifier: Classifier, path: PathLike) -> AbstractContextManager[Report]:
    """An open report for this classifier's results."""
    return open_report(path)


def check_report_name(path: PathLike) -> None:
    """Raise UsageError if the name's ending promises something other than HTML."""
    if Path(path).suffix.lower() not in (".html", ".htm", ""):
        raise UsageError(f"a report's name must end in .html, and {path} doesn't")


def write_report(classifier: Classifier, images: Iterable[Source], path: PathLike, overwrite: bool = False) -> None:
    """Classify images and write one HTML page of thumbnails and answers, which needs no network.

    Args:
        classifier: The model and options to use.
        images: Any that `classify_many` takes. Those that fail are listed on the page.
        path: The page to write.
        overwrite: Replace an existing file, unless it is one of the inputs.

    Raises:
        UsageError: The file exists, is an input, or is being written by another run.
        StorageError: It can't be written.
    """

    def checked(image: Source) -> Source:
        refuse_inputs(path, [file_of(image)])
        return image

    require_several(images)
    check_report_name(path)
    with claimed(path, overwrite, [classifier.weights.file]), classifier_report(classifier, path) as report:
        for result, jpeg in classifier.classify_with_previews(map(checked, images), thumbnail):
            report.add(result, jpeg)


def write_listing(
    path: PathLike, weights: Weights, rows: Iterable[tuple[Result, str]], title: str, bit_depth: int | None = None
) -> None:
    """Write the report's page for results that are known already. The caller has claimed `path`.

    Args:
        path: The page to write.
        weights: The model that gave the results.
        rows: Each result with a note to show under its photo, in the order to show. A result may have no predictions.
            The thumbnail is made from its `path`, and if that can't be read the note says why.
        title: The page's heading.
        bit_depth: As for `Classifier`.

    Raises:
        StorageError: The page can't be written.
    """

    def with_thumbnail(row: tuple[Result, str]) -> tuple[Result, bytes | None, str]:
        result, note = row
        if result.error or result.path is None:
            return result, None, note
        try:
            return result, thumbnail(load_picture(result.path, _THUMBNAIL_SIDE, bit_depth)), note
        except ImageError as error:
            return result, None, f"{note} (no picture: {error})".lstrip()

    waiting = iter(rows)
    with open_report(path, title) as report, ThreadPoolExecutor(usable_cores()) as pool:
        while batch := list(islice(waiting, _ROWS_AT_ONCE)):
            for result, jpeg, note in pool.map(with_thumbnail, batch):
                report.add(result, jpeg, note)
