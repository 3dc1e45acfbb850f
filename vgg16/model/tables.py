"""Reading the files of labels/, which are installed as `vgg16_labels`."""

import os
from functools import cache
from importlib import import_module


@cache
def shipped_text(name: str) -> str:
    """Importing importlib.resources would take longer than a whole look-up."""
    folder = next(iter(import_module("vgg16_labels").__path__))
    with open(os.path.join(folder, name), encoding="utf-8") as file:
        return file.read()


@cache
def table(name: str) -> dict[str, str]:
    """From each line's first cell to the rest, which is left whole since a look-up needs few lines."""
    return dict(line.split("\t", 1) for line in shipped_text(name).splitlines() if line and line[0] != "#")
