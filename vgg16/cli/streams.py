"""Standard streams that may be closed, full, or piped to a reader that leaves early."""

import io
import os
import sys
from typing import Any, TextIO

_ENCODING_ERRORS = "backslashreplace"


class ReaderLeft(Exception):
    """Nobody reads standard output any more, as after `| head`, and the run has no file to finish."""


class _Stream(io.BufferedIOBase):
    """Passes bytes on to `descriptor` at once, and goes quiet for good after a failure that it forgives."""

    def __init__(self, descriptor: int, forgives: type[OSError]) -> None:
        # Python's own stream is raw under $PYTHONUNBUFFERED, and then may take only some of the bytes in silence.
        self._target = open(descriptor, "wb", closefd=False)  # noqa: SIM115 - open until the process ends
        self._forgives = forgives
        self.is_the_only_output = False
        self.is_gone = False

    def write(self, data: Any) -> int:
        if not self.is_gone:
            try:
                self._target.write(data)
                self._target.flush()
            except self._forgives:
                self.is_gone = True
                _point_at_nothing(self.fileno())  # or Python's own flush would fail as it exits
        if self.is_gone and self.is_the_only_output:
            raise ReaderLeft
        return len(data)

    @property
    def name(self) -> str | int:
        return self._target.name

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._target.fileno()

    def isatty(self) -> bool:
        return self._target.isatty()

    def seekable(self) -> bool:
        return self._target.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._target.seek(offset, whence)


def prepare() -> bool:
    """Make the three streams safe to use. Returns whether standard output was open."""
    has_output = sys.stdout is not None
    # A closed stream's number must be taken, or the next file opened would get it, and libraries' messages too.
    for number, name, mode in (0, "stdin", "r"), (1, "stdout", "w"), (2, "stderr", "w"):
        if getattr(sys, name) is None:
            _point_at_nothing(number)
            setattr(sys, name, open(number, mode, closefd=False))  # noqa: SIM115 - open until the process ends
    output = _Stream(sys.stdout.fileno(), forgives=BrokenPipeError)
    output.is_the_only_output = True
    sys.stdout = io.TextIOWrapper(output, "utf-8", _ENCODING_ERRORS, write_through=True)
    sys.stderr = forgiving(sys.stderr.fileno())
    return has_output


def forgiving(descriptor: int) -> TextIO:
    """A stream for messages, whose loss is never a reason to stop."""
    stream = _Stream(descriptor, forgives=OSError)
    return io.TextIOWrapper(stream, sys.stderr.encoding, _ENCODING_ERRORS, write_through=True)


def finish_without_reader() -> None:
    """Say that the run writes a file, and so must go on if standard output's reader leaves."""
    if isinstance(sys.stdout.buffer, _Stream):
        sys.stdout.buffer.is_the_only_output = False


def _point_at_nothing(number: int) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    if nothing != number:
        os.dup2(nothing, number)
        os.close(nothing)
