"""How large a picture may be, and how many pixels threads may decode at once."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from vgg16.errors import ImageError

MAX_PIXELS = 260_000_000
MAX_DEEP_BYTES = 2 * MAX_PIXELS  # of samples deeper than 8 bits, which are held beside their 8-bit copy


def check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise ImageError(f"{width:,} × {height:,} pixels is outside the limit of {MAX_PIXELS // 10**6} megapixels")


def check_deep_bytes(size: int) -> None:
    if size > MAX_DEEP_BYTES:
        raise ImageError(
            f"its {size / 10**6:,.0f} MB of deep samples are past the limit of {MAX_DEEP_BYTES // 10**6} MB"
        )


def deep_cost(size: int) -> int:
    """The share of the budget for `size` bytes of deep samples and their 8-bit copies. Refuses too many."""
    check_deep_bytes(size)
    return size // 2


class PixelBudget:
    """Lets threads decode together only while their pixels add up to little. A larger picture runs alone."""

    LIMIT = 100_000_000

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed, self._used = threading.Condition(), 0

    @contextmanager
    def reserve(self, pixels: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._used or self._used + pixels <= self.LIMIT)
            self._used += pixels
        try:
            yield
        finally:
            with self._changed:
                self._used -= pixels
                self._changed.notify_all()


pixel_budget = PixelBudget()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pixel_budget.reset)  # the threads that held shares don't follow a fork
