"""The output folder. A part appears whole or not at all, and its number says which images it holds."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vgg16.errors import UsageError
from vgg16.outputs import PathLike, replacing, writing
from vgg16.result_file import exclusive, require_recorded_settings, save_settings

_PART = re.compile(r"part-(\d{6,})\.(txt|jsonl|csv|npz|parquet)")


class PartFolder:
    def __init__(self, folder: Path, suffix: str) -> None:
        self._folder, self._suffix = folder, suffix

    def files(self) -> dict[Path, int]:
        return {file: int(match[1]) for file in self._folder.iterdir() if (match := _PART.fullmatch(file.name))}

    def add(self, number: int, data: bytes, failed: int) -> None:
        # Noted first, so that a part on disk always has its count. A torn note spoils only its own line.
        with writing(self._folder), open(self._folder / ".failed", "a") as journal:
            journal.write(f"\n{number} {failed}.")
        with replacing(self._folder / f"part-{number:06}{self._suffix}") as partial:
            partial.write_bytes(data)

    def failed(self) -> int:
        return sum(map(int, dict(re.findall(r"(\d+) (\d+)\.", (self._folder / ".failed").read_text())).values()))


@contextmanager
def part_folder(
    path: PathLike, suffix: str, settings: dict[str, Any], resume: bool, overwrite: bool
) -> Iterator[PartFolder]:
    folder = Path(path)
    if "://" in str(path) or (folder.exists() and not folder.is_dir()):
        raise UsageError("with --ray, -o must name a folder on this machine")
    with writing(folder):
        folder.mkdir(exist_ok=True)
    with exclusive(folder / ".lock", str(folder)):
        parts = PartFolder(folder, suffix)
        if parts.files() and resume:
            require_recorded_settings(folder / ".run", settings, str(folder))
        elif parts.files() and not overwrite:
            raise UsageError(f"{folder} already holds parts; pass --resume to go on, or --overwrite to replace them")
        else:
            for file in (*parts.files(), folder / ".failed"):
                file.unlink(missing_ok=True)
            save_settings(folder / ".run", settings)
        yield parts
