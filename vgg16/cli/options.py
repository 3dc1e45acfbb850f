"""The parser, option types and options that need none of the library, so that light verbs start fast."""

import argparse
import re
from typing import Any, NoReturn

from vgg16.model.architecture import ACTIVATIONS
from vgg16.text import printable

_LARGEST_NUMBER = 10**9


class Parser(argparse.ArgumentParser):
    """Refuses the options that argparse would drop in silence: empty ones, and all but the last of several."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **settings)
        self.register("action", None, _StoreOnce)

    def parse_words(self, words: list[str]) -> argparse.Namespace:
        """Options may come between paths, and every word after `--` is a path."""
        if "--" in words:  # the intermixed parser forgets a `--` that no path comes before
            options, left_over = self.parse_known_args(words)
            if not left_over:
                return options
        return self.parse_intermixed_args(words)

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # it may quote a file's name

    def with_flags(self, message: str) -> str:
        """Spell the library's `name` and `name=value` as this verb's flags."""

        def as_flag(match: re.Match[str]) -> str:
            flag = "--" + match[1].replace("_", "-")
            if flag not in self._option_string_actions:
                return match[0]
            return flag if match[2] in (None, "True") else f"{flag} {match[2]}"

        return re.sub(r"`([a-z][a-z_0-9]*)(?:=([^`]+))?`", as_flag, message)


class _StoreOnce(argparse.Action):
    def __call__(self, parser: Any, options: Any, value: Any, option_string: str | None = None) -> None:
        if value == "" and self.const != "":  # usually a shell variable that was never set
            raise argparse.ArgumentError(self, "its value is empty")
        given = vars(options).setdefault("options_given", set())
        if option_string:
            if self.dest in given and getattr(options, self.dest) != value:
                raise argparse.ArgumentError(self, "it takes one value, and was given two")
            given.add(self.dest)
        setattr(options, self.dest, value)


def positive(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text) or not 1 <= int(text) <= _LARGEST_NUMBER:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {_LARGEST_NUMBER:,}, not {text[:40]!r}")
    return int(text)


def probability(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a number such as 0.8 or 80%, not {text[:40]!r}") from None


def scale_list(text: str) -> list[int]:
    return [positive(part.strip()) for part in text.split(",")]


def named_outputs(options: argparse.Namespace) -> dict[str, str]:
    """The files that a run was asked to write, by their options' names."""
    names = "output", "plot", "report", "mistakes", "suspects"
    return {name: path for name in names if (path := getattr(options, name, None))}


def add_overwrite(parser: Any) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace existing outputs")


def add_no_store(parser: Any) -> None:
    parser.add_argument(
        "--no-store", dest="store", action="store_false", help="neither use nor keep what was computed from each photo"
    )


def add_resume_or_overwrite(parser: Any) -> None:
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="go on with an interrupted run")
    add_overwrite(existing)


def input_size(text: str) -> tuple[int, int]:
    sides = [positive(side.strip()) for side in re.split("[x×,]", text.lower())]
    if len(sides) > 2:
        raise argparse.ArgumentTypeError(f"must be one side, or ROWSxCOLUMNS, not {text[:40]!r}")
    return sides[0], sides[-1]


def add_import_options(parser: Any, with_size: bool = True) -> None:
    group = parser.add_argument_group("what a PyTorch or Keras file may not say")
    group.add_argument("--pixels", metavar="NAME", help="how pixels were prepared; leave it out to see the names")
    if with_size:
        group.add_argument("--size", type=input_size, metavar="PIXELS", help="the input's side, or ROWSxCOLUMNS")
    group.add_argument("--class-names", metavar="FILE|DIR", help="one name a line, or the training folder")
    group.add_argument("--activation", choices=ACTIVATIONS, help="sigmoid if the scores are independent labels")
