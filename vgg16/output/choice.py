"""The result formats by name, and which one an output's name asks for."""

import os

from vgg16.errors import UsageError
from vgg16.output.formats import Csv, Format, JsonLines, LineFormat, Text, Tsv
from vgg16.output.parquet import Parquet

LINE_FORMATS: dict[str, type[LineFormat]] = {"text": Text, "jsonl": JsonLines, "csv": Csv, "tsv": Tsv}
FORMATS: dict[str, type[Format]] = {**LINE_FORMATS, "parquet": Parquet}

TEXT_ENDINGS = dict.fromkeys(("", ".txt", ".text", ".log", ".out"), "text")
ENDINGS = TEXT_ENDINGS | {".ndjson": "jsonl", ".json": "jsonl"} | {form.suffix: name for name, form in FORMATS.items()}


def format_for(path: str | None, endings: dict[str, str] = ENDINGS) -> str:
    """The format that an output's name asks for. Raises UsageError for an ending that promises some other."""
    ending = os.path.splitext(path or "")[1].lower()
    if ending not in endings:
        known = ", ".join(filter(None, endings))
        raise UsageError(f"can't write a {ending} file; end the name in {known}, or say what to write with `format`")
    return endings[ending]
