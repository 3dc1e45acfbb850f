"""One self-contained HTML page for a run over many photos."""

import base64
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from vgg16.errors import UsageError
from vgg16.files import PathLike, claimed, refuse_inputs, replacing, writing
from vgg16.images.picture import Picture
from vgg16.images.sources import Source, file_of, require_several
from vgg16.inference.classifier import Classifier
from vgg16.inference.results import Result
from vgg16.text import printable, to_json

_THUMBNAIL_SIDE = 160


def thumbnail(picture: Picture) -> bytes:
    """A small JPEG file of the whole picture."""
    data = io.BytesIO()
    picture.fitted(_THUMBNAIL_SIDE).save(data, "JPEG", quality=65, optimize=True)
    return data.getvalue()


class Report:
    """Rows go straight to the file, as JSON that the page's script shows as text."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def add(self, result: Result, jpeg: bytes | None) -> None:
        row = {
            "path": printable(result.path or ""),
            "error": result.error and printable(result.error),
            "unfamiliar": result.unfamiliar,
            "top": [[p.index, printable(p.label), round(p.probability, 4)] for p in result.predictions[:5]],
            "jpeg": jpeg and base64.b64encode(jpeg).decode(),
        }
        with writing("the report"):
            self._file.write(to_json(row).replace("<", "\\u003c") + "\n")  # nothing can close the script element


@contextmanager
def open_report(path: PathLike) -> Iterator[Report]:
    """The page appears at `path` only once it is whole."""
    before, after = Path(__file__).with_name("report.html").read_text(encoding="utf-8").split("ROWS\n")
    with replacing(path) as partial, open(partial, "w", encoding="utf-8") as file:
        file.write(before)
        yield Report(file)
        file.write(after)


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
    with claimed(path, overwrite, [classifier.weights.file]), open_report(path) as report:
        for result, jpeg in classifier.classify_with_previews(map(checked, images), thumbnail):
            report.add(result, jpeg)
