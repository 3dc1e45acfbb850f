"""Finding the images in files, folders and path lists."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from vgg16.errors import UsageError
from vgg16.files import identity
from vgg16.images.decoders import HEAD_BYTES, decoder_for

# A file with one of these endings is meant to be an image, so it gets a row even when it is broken.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".heic", ".heif", ".hif"),
    *(".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".pbm", ".pnm", ".jxl", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx"),
    *(".dng", ".nef", ".nrw", ".cr2", ".cr3", ".crw", ".arw", ".raf", ".orf", ".rw2", ".rwl", ".pef", ".srw"),
)
_MOST_KINDS_NAMED = 20


@dataclass
class Found:
    """What `find_images` found."""

    paths: list[str] = field(default_factory=list)
    others: Counter[str] = field(default_factory=Counter)  # what was passed over, by ending or other kind
    folders: list[str] = field(default_factory=list)  # the named folders that hold images
    empty_folders: list[str] = field(default_factory=list)  # the named folders that hold none

    @property
    def passed_over(self) -> int:
        """How many hidden entries, repeated folders and files that are not images there were."""
        return self.others.total()


def find_images(paths: Iterable[str | os.PathLike[str]] | str | os.PathLike[str]) -> Found:
    """List the images in files and folders.

    Args:
        paths: One path or several. Folders are searched recursively, in sorted order. Anything else is kept, to
            succeed or fail later.

    Returns:
        The images' `paths`, a count of the files that were `passed_over`, and in `others` a count for each ending.

    Raises:
        UsageError: No image was found.
    """
    found = Found()
    for named in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = os.fspath(named)
        before = len(found.paths)
        if not os.path.isdir(path):
            found.paths.append(path)
            continue
        _walk(path, found)
        if len(found.paths) > before:
            found.folders.append(path)
        else:
            found.empty_folders.append(path)
    if not found.paths:
        where = f" in {', '.join(found.empty_folders)}" if found.empty_folders else ""
        raise UsageError(f"no images found{where}; {passed_over_text(found.others)}")
    return found


def kind_of(name: str) -> str:
    """What a file that is passed over is counted as."""
    return "hidden" if is_hidden(name) else os.path.splitext(name)[1].lower() or "with no ending"


def passed_over_text(others: Counter[str]) -> str:
    """Such as "3 other files passed over (2 .psd, 1 hidden)"."""
    ranked = sorted(others, key=lambda kind: (-others[kind], kind))
    parts = [f"{others[kind]:,} {kind}" for kind in ranked[:_MOST_KINDS_NAMED]]
    if rest := sum(others[kind] for kind in ranked[_MOST_KINDS_NAMED:]):
        parts.append(f"{rest:,} with rarer endings")
    text = f"{others.total():,} other files passed over"
    return f"{text} ({', '.join(parts)})" if parts else text


def read_path_list(data: bytes) -> list[str]:
    """One path a line, in UTF-8. Bytes that aren't UTF-8 stay as they are, as they do in file names."""
    text = data.decode("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise UsageError("the path list is not UTF-8 text with one path a line; save it as UTF-8")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return [typed_path(as_file_name(line)) for line in lines if line.strip()]


def as_file_name(text: str) -> str:
    """A name from a UTF-8 file, in the form that opens it even where the locale is plain ASCII."""
    return os.fsdecode(text.encode(errors="surrogateescape"))


def typed_path(text: str) -> str:
    """A path as people type, paste or drag it. A file with exactly that name always wins."""
    if os.path.lexists(text):
        return text
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    return os.path.expanduser(text)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _walk(top: str, found: Found) -> None:
    seen: set[object] = set()
    stack = [(top, True)]
    while stack:
        path, is_folder = stack.pop()
        if not is_folder:
            found.paths.append(path)
            continue
        try:
            folder = identity(path)
            with os.scandir(path) as listing:
                entries = sorted(listing, key=lambda entry: entry.name, reverse=True)
        except OSError:
            found.paths.append(path)  # its row will say why it can't be read
            continue
        if folder in seen:  # a link loop, or a second way into one folder
            found.others["already searched"] += 1
            continue
        seen.add(folder)
        for entry in entries:
            is_folder = _is_folder(entry)
            if not is_hidden(entry.name) and (is_folder or _is_image(entry.path)):
                stack.append((entry.path, is_folder))
            else:
                found.others[kind_of(entry.name)] += 1


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()  # the listing already knows, which spares asking about each file
    except OSError:  # a link that leads to itself
        return False


def _is_image(path: str) -> bool:
    if path.lower().endswith(IMAGE_SUFFIXES):
        return True
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return decoder_for(file.read(HEAD_BYTES)) is not None
    except OSError:
        return False
