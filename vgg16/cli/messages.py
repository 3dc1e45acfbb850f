"""What the command line says on standard error: notices, progress and the closing line."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from vgg16.images.folders import passed_over_text
from vgg16.model.groups import Group
from vgg16.output.resuming import Changes
from vgg16.text import printable


def notice(text: str) -> None:
    print(printable(text), file=sys.stderr)


def name_senses(groups: Iterable[Group]) -> None:
    """Say in which sense each word was taken."""
    for group in groups:
        if group.meaning:
            notice(group.meaning)


class ProgressBar:
    """A bar on a terminal, and nothing anywhere else."""

    def __init__(self, total: int) -> None:
        self._bar = None
        if total > 1 and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(total=total, unit="image", leave=False, dynamic_ncols=True)

    def over[T](self, items: Iterable[T]) -> Iterator[T]:
        try:
            for item in items:
                yield item
                if self._bar is not None:
                    self._bar.update()
        finally:
            if self._bar is not None:
                self._bar.close()

    @contextmanager
    def hidden(self, on_screen: bool) -> Iterator[None]:
        """For printing to the terminal that the bar is on."""
        if self._bar is not None and on_screen:
            with self._bar.external_write_mode():
                yield
        else:
            yield


def with_progress[T](items: Iterable[T], total: int) -> Iterator[T]:
    return ProgressBar(total).over(items)


def closing_summary(verb: str, images: int, failed: int, others: Counter[str], changes: Changes | None = None) -> int:
    """Say how a run over several files went, and return its exit status."""
    line = f"{verb} {images - failed:,} of {images:,} images; {failed:,} failed"
    line += f"; {passed_over_text(others)}"
    if changes:
        line += f". Resumed: {changes.kept:,} kept, {changes.new:,} new, {changes.changed:,} changed"
        line += f", {changes.retried:,} tried again, {changes.gone:,} gone"
    unreachable = changes.unreachable if changes else 0
    if unreachable:
        line += f"; {unreachable:,} of those kept are in folders that can't be reached now"
    if images > 1 or others or changes:
        notice(line)
    return 1 if failed or unreachable else 0
