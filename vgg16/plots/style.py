"""Users' text in figures, and saving them."""

import textwrap
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

from vgg16.errors import UsageError
from vgg16.outputs import PathLike, check_output, replacing
from vgg16.writers import printable

SUFFIXES = (".png", ".svg", ".pdf")
BLUE, ORANGE = "#2f6fb0", "#d9822b"
_MAIN_FONT = "DejaVu Sans"


def fitted(text: str, width: int, lines: int = 2) -> str:
    return "\n".join(textwrap.wrap(printable(text), width, max_lines=lines, placeholder="…"))


def path_tail(path: str | None, width: int = 70) -> str:
    text = printable(path or "")
    return text if len(text) <= width else "…" + text[1 - width :]


def literal(*texts: str) -> dict[str, Any]:
    """Text properties that draw `$` as it is, in fonts that have every character."""
    families = [_MAIN_FONT, *(_family_with(char) for char in "".join(texts) if not char.isascii())]
    return {"parse_math": False, "usetex": False, "fontfamily": list(dict.fromkeys(families))}


def check_plot_file(path: PathLike, overwrite: bool, inputs: Iterable[PathLike | None] = ()) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise UsageError(f"a plot's name must end in {', '.join(SUFFIXES)}, and {path} doesn't")
    check_output(path, overwrite, inputs)


def save_figure(figure: Figure, path: PathLike) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)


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
        except (OSError, RuntimeError):  # uninstalled since matplotlib listed it
            continue
    return fonts
