"""One self-contained HTML page for a run over many photos."""

import base64
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from vgg16.classifier import Classifier
from vgg16.images import Picture, Source
from vgg16.outputs import PathLike, check_output, replacing, writing
from vgg16.results import Result
from vgg16.writers import printable, to_json

_THUMBNAIL_SIDE = 160


def thumbnail(picture: Picture) -> bytes:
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
    before, after = Path(__file__).with_name("report.html").read_text(encoding="utf-8").split("ROWS\n")
    with replacing(path) as partial, open(partial, "w", encoding="utf-8") as file:
        file.write(before)
        yield Report(file)
        file.write(after)


def write_report(classifier: Classifier, images: Iterable[Source], path: PathLike, overwrite: bool = False) -> None:
    check_output(path, overwrite)
    with open_report(path) as report:
        for result, jpeg in classifier.classify_and_look(images, thumbnail):
            report.add(result, jpeg)
