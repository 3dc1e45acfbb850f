"""One self-contained HTML page for a run over many photos."""

import base64
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from itertools import batched
from pathlib import Path
from typing import IO

from vgg16.errors import ImageError, UsageError
from vgg16.files import PathLike, claimed, refuse_inputs, replacing, writing
from vgg16.images.loading import load_picture
from vgg16.images.picture import Picture
from vgg16.images.sources import Source, file_of, require_several
from vgg16.inference.classifier import Classifier
from vgg16.inference.results import Prediction, Result
from vgg16.model.groups import OTHER, Glossary, Group, everyday_groups
from vgg16.model.labels import Label
from vgg16.model.spelling import word_key
from vgg16.output.report_links import Links, url_text
from vgg16.text import printable, to_json
from vgg16.threads import usable_cores

_THUMBNAIL_SIDE = 160
_ROWS_AT_ONCE = 256


def thumbnail(picture: Picture) -> bytes:
    """A small JPEG file of the whole picture, with none of the photo's metadata."""
    small, data = picture.fitted(_THUMBNAIL_SIDE).copy(), io.BytesIO()
    small.info = {}  # Pillow would copy the photo's comment into a page that gets sent to others
    small.save(data, "JPEG", quality=65, optimize=True)
    return data.getvalue()


class Report:
    """Rows go straight to the file, as JSON that the page's script shows as text."""

    def __init__(self, file: IO[str], links: Links, labels: Sequence[Label]) -> None:
        self._file, self._links, self._labels = file, links, labels
        self._glossary = Glossary(labels)
        groups = everyday_groups(labels) if self._glossary.has_all_of_imagenet else []
        self._group_of: dict[int, str] = {}
        for group in groups:
            self._group_of |= dict.fromkeys(group.classes, self._heading(group, groups))
        self._top_classes: set[int] = set()

    def add(self, result: Result, jpeg: bytes | None, note: str = "") -> None:
        path = result.path or ""
        row = {
            "path": printable(path),
            "error": result.error and printable(result.error),
            "unfamiliar": result.unfamiliar,
            "note": printable(note),
            "top": [[p.index, printable(p.label), round(p.probability, 6)] for p in result.predictions[:5]],
            "jpeg": jpeg and base64.b64encode(jpeg).decode(),
        }
        if printable(path) != path:
            row["exact"] = url_text(path)
        if not result.error:
            row |= self._links.fields_for(result.path)
        if self._group_of and result.predictions and self._is_class(best := result.predictions[0]):
            row["group"] = self._group_of.get(best.index, OTHER)
            self._top_classes.add(best.index)
        _write_json(self._file, row)

    def words(self) -> dict[str, list[int]]:
        """For the search: each word's key, with the classes that it covers among the top answers."""
        known = self._glossary.words() if self._top_classes else []
        return {
            word_key(word): sorted(self._top_classes.intersection(self._glossary.classes_of(word))) for word in known
        }

    def _heading(self, group: Group, groups: list[Group]) -> str:
        """Beside a count of dogs, a count of animals that leaves them out needs to say so."""
        given_up = set(self._glossary.classes_of(group.name)).difference(group.classes)
        return f"{OTHER} {group.name}" if any(given_up.issuperset(one.classes) for one in groups) else group.name

    def _is_class(self, prediction: Prediction) -> bool:
        """A prediction may be for a group, and then its index is no class's."""
        return prediction.index < len(self._labels) and self._labels[prediction.index].id == prediction.id


def _write_json(file: IO[str], value: object) -> None:
    with writing("the report"):
        file.write(to_json(value).replace("<", "\\u003c") + "\n")  # nothing can close the script element


@contextmanager
def open_report(path: PathLike, labels: Sequence[Label] = (), title: str = "vgg16-classify") -> Iterator[Report]:
    """The page appears at `path` only once it is whole. If `labels` are ImageNet's, it counts by everyday word."""
    page = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    before, between, after = re.split("^(?:ROWS|WORDS)\n", page, flags=re.MULTILINE)
    with replacing(path) as partial, open(partial, "w", encoding="utf-8") as file:
        file.write(before)
        _write_json(file, {"title": printable(title)})
        yield (report := Report(file, Links(path), labels))
        file.write(between)
        _write_json(file, report.words())
        file.write(after)


def classifier_report(classifier: Classifier, path: PathLike) -> AbstractContextManager[Report]:
    """An open report for this classifier's results."""
    return open_report(path, labels_for_report(classifier))


def labels_for_report(classifier: Classifier) -> Sequence[Label]:
    """Answers that are by group already aren't grouped again."""
    return () if classifier.groups else classifier.weights.labels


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
    path: PathLike,
    labels: Sequence[Label],
    rows: Iterable[tuple[Result, str]],
    title: str,
    bit_depth: int | None = None,
) -> None:
    """Write the report's page for results that are known already. The caller has claimed `path`.

    Args:
        path: The page to write.
        labels: The classes of the model that gave the results, as for `open_report`.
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

    with open_report(path, labels, title) as report, ThreadPoolExecutor(usable_cores()) as pool:
        for batch in batched(rows, _ROWS_AT_ONCE, strict=False):
            for result, jpeg, note in pool.map(with_thumbnail, batch):
                report.add(result, jpeg, note)
