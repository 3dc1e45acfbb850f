"""A result file that grows a row at a time and can be resumed.

Beside it, a hidden record holds the weights and options that its rows came from.
"""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from vgg16.errors import UsageError
from vgg16.outputs import replacing, writing
from vgg16.results import Result
from vgg16.writers import Format


class ResultWriter:
    """Each row reaches the stream as it is made."""

    def __init__(self, stream: IO[bytes], name: str, form: Format) -> None:
        self._stream, self._name, self._format = stream, name, form
        self.earlier: Counter[str] = Counter()
        self.failed = 0

    def start(self) -> None:
        at_file_start = self._stream.seekable() and not self._stream.isatty() and not self._stream.tell()
        self._put(self._format.file_start * at_file_start + self._format.header())

    def write(self, result: Result) -> None:
        self._put(self._format.encode(result))
        self.failed += result.error is not None

    def remaining(self, paths: list[str]) -> list[str]:
        """The paths that have no row yet, however they are spelt this time."""
        if not self.earlier:
            return paths
        done, left = self.earlier.copy(), []
        for path in paths:
            key = os.path.abspath(self._format.written_path(path))
            done[key] -= 1
            if done[key] < 0:
                left.append(path)
        return left

    def read_back(self, file: IO[bytes]) -> int:
        """Note the whole rows in `file`, and return the offset at which the last one ends."""
        header = (self._format.file_start + self._format.header()).encode()
        start = file.read(len(header))
        if start != header:
            if header.startswith(start):
                return 0
            raise UsageError(f"can't resume {self._name}: its header has been changed")
        end, lines = len(header), []
        for line in file:
            if not line.endswith(b"\n"):
                break
            try:
                lines.append(line.decode().removesuffix("\n"))
                if record := self._format.decode(lines):
                    self.earlier[os.path.abspath(record[0])] += 1
                    self.failed += record[1]
                    end, lines = file.tell(), []
            except (ValueError, KeyError, TypeError) as error:
                row = self.earlier.total() + 1
                raise UsageError(f"can't resume {self._name}: row {row} is damaged; delete it first") from error
        return end

    def _put(self, text: str) -> None:
        with writing(self._name):
            self._stream.write(text.encode())
            self._stream.flush()


@contextmanager
def result_file(path: str, form: Format, settings: dict[str, Any], resume: bool) -> Iterator[ResultWriter]:
    """Replaces the file, or with `resume` goes on after its last whole row."""
    with writing(path), ExitStack() as stack:
        regular = os.path.isfile(path) or not os.path.exists(path)  # not /dev/null or a pipe
        record = Path(path).with_name(f".{Path(path).name}.run")
        if regular:
            stack.enter_context(exclusive(record.with_suffix(".lock"), path))
        resume = resume and os.path.isfile(path) and os.path.getsize(path) > 0
        if resume:
            require_recorded_settings(record, settings, path)
        stream = stack.enter_context(open(path, "rb+" if resume else "wb"))
        writer = ResultWriter(stream, path, form)
        if resume:
            stream.truncate(stream.seek(writer.read_back(stream)))
        elif regular:
            save_settings(record, settings)
        if not (resume and stream.tell()):
            writer.start()
        yield writer


@contextmanager
def exclusive(lock: Path, output: str) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise UsageError(f"another run is writing {output}") from None
    try:
        with held:
            yield
    finally:
        lock.unlink(missing_ok=True)


def save_settings(record: Path, settings: dict[str, Any]) -> None:
    with replacing(record) as partial:
        partial.write_text(json.dumps(settings))


def require_recorded_settings(record: Path, settings: dict[str, Any], output: str) -> None:
    try:
        earlier = json.loads(record.read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"can't resume {output}: {record.name}, which says how it was made, is missing") from error
    require_equal_settings(earlier, settings, output)


def require_equal_settings(earlier: dict[str, Any], settings: dict[str, Any], output: str) -> None:
    for name, value in json.loads(json.dumps(settings)).items():
        if earlier.get(name) != value:
            raise UsageError(
                f"can't resume {output}: it was made with other settings ({name}: {earlier.get(name)}, "
                f"now {value}); use the same ones, or start again with --overwrite"
            )
