"""Links from a report to the original photos, which name no folder that the user's own paths don't."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from vgg16.files import PathLike


def url_text(path: str) -> str:
    return quote(os.fsencode(path.replace(os.sep, "/")))


class Links:
    """Makes the links for the page that is saved at `page`."""

    def __init__(self, page: PathLike) -> None:
        folder = os.path.dirname(os.path.abspath(page))
        self._folders = [folder, os.path.realpath(folder)]

    def fields_for(self, path: str | None) -> dict[str, Any]:
        """A row's `link`. With `needs_folder`, it starts from the working folder, which the reader has to give."""
        if path is None or path == "-" or not os.path.isfile(path):
            return {}
        if os.path.isabs(path):
            return {"link": Path(path).as_uri()}
        given = Path(os.path.normpath(path)).parts
        for folder in self._folders:
            try:
                route = os.path.relpath(path, folder)
            except ValueError:  # on Windows, no relative path leads to another drive
                continue
            # The route may go up, and may go down only by names that the given path ends with.
            named = tuple(part for part in Path(route).parts if part != os.pardir)
            if given[-len(named) :] == named:
                return {"link": url_text(route)}
        return {"link": url_text(path), "needs_folder": True}
