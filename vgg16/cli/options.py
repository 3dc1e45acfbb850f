"""Option types and options that need none of the library, so that light verbs start fast."""

from argparse import ArgumentTypeError
from typing import Any


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def scale_list(text: str) -> list[int]:
    return [positive(part.strip()) for part in text.split(",")]


def add_overwrite(parser: Any) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace existing outputs")


def add_resume_or_overwrite(parser: Any) -> None:
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="go on with an interrupted run")
    add_overwrite(existing)
