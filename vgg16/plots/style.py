"""Users' text in figures, and saving them."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

from vgg16.errors import UsageError
from vgg16.files import Input, PathLike, claimed, replacing
from vgg16.text import printable

SUFFIXES = (".png", ".svg", ".pdf")
BLUE, ORANGE = "#2f6fb0", "#d9822b"
MUTED = "#555b63"  # for captions
_MAIN_FONT = "DejaVu Sans"
_ORDINARY_EMS = 0.55  # the average width of a letter in English text
_PLACEHOLDER_EMS = 1.15  # the width of the box that matplotlib draws for a character that no font has

_inputs: WeakKeyDictionary[Figure, list[Input]] = WeakKeyDictionary()


def fitted(text: str, width: int, lines: int = 2) -> str:
    """The text on at most `lines` lines of about `width` ordinary letters, with an ellipsis for what is left out."""
    rest, done = printable(text), list[str]()
    while len(done) < lines - 1 and (line := _start_of(rest, width)) != rest:
        line = line.rpartition(" ")[0] or line
        done.append(line)
        rest = rest[len(line) :].lstrip()
    last = rest if _start_of(rest, width) == rest else _start_of(rest, width - 2).rstrip() + "…"
    return "\n".join([*done, last])


def path_tail(path: str | None, width: int = 70) -> str:
    text = printable(path or "")
    return text if _start_of(text, width) == text else "…" + _start_of(text[::-1], width - 1)[::-1]


def literal(*texts: str) -> dict[str, Any]:
    """Text properties that draw `$` as it is, in fonts that have every character."""
    families = [_MAIN_FONT, *(_family_with(char) for char in "".join(texts) if not char.isascii())]
    return {"parse_math": False, "usetex": False, "fontfamily": list(dict.fromkeys(families))}


def check_plot_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise UsageError(f"a plot's name must end in {', '.join(SUFFIXES)}, and {path} doesn't")


def note_inputs(figure: Figure, inputs: Iterable[Input]) -> None:
    """Remember the files that a figure was made from, so that saving it never replaces one."""
    _inputs[figure] = list(inputs)


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure as PNG, SVG or PDF, by the name's ending, replacing any earlier file of that name.

    Raises UsageError for another ending or for a file that the figure was made from, and StorageError if it
    can't be written.
    """
    check_plot_name(path)
    with claimed(path, overwrite=True, inputs=_inputs.get(figure, ())), replacing(path) as partial:
        figure.savefig(partial, dpi=100, format=Path(path).suffix[1:].lower())


def _start_of(text: str, width: int) -> str:
    """As much as fits in the room of `width` ordinary letters."""
    return text[: bisect_right(list(accumulate(map(_ems_of, text))), width * _ORDINARY_EMS)]


@cache
def _ems_of(character: str) -> float:
    """A character's width. One that the main font lacks is taken to be square, as Chinese ones are."""
    font = FT2Font(font_manager.findfont(_MAIN_FONT))
    font.set_size(1, 72)  # so that an em is one pixel
    if not font.get_char_index(ord(character)):
        return _PLACEHOLDER_EMS if _family_with(character) == _MAIN_FONT else 1
    return font.load_char(ord(character)).linearHoriAdvance / 65536


@cache
def _family_with(character: str) -> str:
    return next((name for name, font in _fonts() if font.get_char_index(ord(character))), _MAIN_FONT)


@cache
def _fonts() -> list[tuple[str, FT2Font]]:
    """The main font first, then sans-serif ones. Last Resort has a placeholder box for everything."""
    files = {font.name: font.fname for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name}
    names = sorted(files, key=lambda name: (name != _MAIN_FONT, "Sans" not in name, "Mono" in name, name))
    fonts = []
    for name in names:
        try:
            fonts.append((name, FT2Font(files[name])))
        except OSError, RuntimeError:  # uninstalled since matplotlib listed it
            continue
    return fonts
