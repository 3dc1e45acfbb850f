"""Deciding which rows of an earlier run still hold, so that a resumed file equals a fresh one."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vgg16.files import file_state
from vgg16.images.folders import Found
from vgg16.inference.protocols import Protocol
from vgg16.model.groups import Group
from vgg16.output.formats import Format, StoredRow
from vgg16.output.run_record import States
from vgg16.weights import Weights

# Any other kind of file may hold deep samples, colour codes or sensor data, which version 0.2 misread.
_READ_AS_BEFORE = (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".webp", ".bmp", ".gif", ".pbm")


@dataclass
class Changes:
    """What a resume did about the named inputs, counted in rows."""

    kept: int = 0
    changed: int = 0  # done again, since the file or its row had changed
    retried: int = 0  # done again, since it had failed
    new: int = 0
    gone: int = 0
    unreachable: int = 0  # of those kept: their folder is missing or unreadable, so they couldn't be checked


def old_rows_that_hold(weights: Weights, protocol: Protocol) -> Callable[[str], bool]:
    """Tells for a path whether version 0.2, which recorded no file states, gave the answer that we give now."""
    pieces_were_wrong = protocol.is_dense and bool(weights.architecture.global_pools)
    return lambda path: not pieces_were_wrong and _is_read_as_before(path)


def _is_read_as_before(path: str) -> bool:
    if path.lower().endswith(".png"):  # most are ordinary, and a look at the header costs far less than a new row
        from vgg16.images.formats.png import is_plain_png

        return is_plain_png(path)
    return path.lower().endswith(_READ_AS_BEFORE)


def bit_depth_setting(bit_depth: int | None, resume: bool) -> dict[str, int | None]:
    """For a run's record, which has it only if it was given. A resume always compares it, in case it is dropped."""
    return {"bit-depth": bit_depth} if bit_depth or resume else {}


def groups_setting(groups: Sequence[Group], resume: bool) -> dict[str, list[str] | None]:
    """As `bit_depth_setting`. The name is in the rows, and the id says which sense of it."""
    return {"groups": [f"{group.name} ({group.id})" for group in groups] or None} if groups or resume else {}


class Inputs:
    """The paths that a run was asked for, each with the key that its row has however the path is spelt."""

    def __init__(self, found: Found, form: Format) -> None:
        self.paths = found.paths
        self.keys = [os.path.abspath(form.written_path(path)) for path in found.paths]
        self.folders = {os.path.abspath(form.written_path(folder)) for folder in found.folders}
        # Taken before any file is read, so that a change during the run shows at the next one.
        self.states: States = {}
        self.path_for: dict[str, str] = {}
        for path, key in zip(self.paths, self.keys, strict=True):
            first = self.path_for.setdefault(key, path)
            # Text and CSV write a few odd pairs of names alike, and such rows can't be told apart.
            is_ambiguous = path != first and os.path.abspath(path) != os.path.abspath(first)
            self.states[key] = None if path == "-" or is_ambiguous else file_state(path)


class Sieve:
    """Sees each earlier row once, and then knows which inputs are left to do."""

    def __init__(
        self, inputs: Inputs, earlier_states: States, started_ns: int, old_row_holds: Callable[[str], bool]
    ) -> None:
        """`started_ns`, when the first run began, and `old_row_holds` judge the rows that have no recorded state."""
        self._old_row_holds = old_row_holds
        self.changes = Changes()
        self.states: States = dict(inputs.states)  # to record for the next resume
        self._inputs, self._earlier_states, self._started_ns = inputs, earlier_states, started_ns
        self._without_row = Counter(inputs.keys)
        self._unseen = Counter(inputs.keys)

    def keeps(self, row: StoredRow) -> bool:
        key = os.path.abspath(row.path)
        if key in self._inputs.states:
            return self._keeps_named(key, row)
        if self._is_in_a_named_folder(key) and _has_vanished(key, row.failed):
            self.changes.gone += 1
            return False
        self._carry_state_over(key)
        return True

    def finish(self) -> list[str]:
        """Count the new inputs, and return all those that have no row."""
        self.changes.new = self._unseen.total()
        remaining = []
        for path, key in zip(self._inputs.paths, self._inputs.keys, strict=True):
            if self._without_row[key]:
                self._without_row[key] -= 1
                remaining.append(path)
        return remaining

    def _keeps_named(self, key: str, row: StoredRow) -> bool:
        if not self._unseen[key]:  # a second row for a path that is named once
            self.changes.gone += 1
            return False
        self._unseen[key] -= 1
        if row.failed:
            self.changes.retried += 1
            return False
        is_unreachable = self._inputs.states[key] is None and _is_out_of_reach(self._inputs.path_for[key])
        if not row.is_whole or not (is_unreachable or self._is_unchanged(key)):
            self.changes.changed += 1
            return False
        if is_unreachable:
            self.changes.unreachable += 1
            self._carry_state_over(key)
        self.changes.kept += 1
        self._without_row[key] -= 1
        return True

    def _is_unchanged(self, key: str) -> bool:
        state = self._inputs.states[key]
        if state is None:
            return False
        if key in self._earlier_states:
            return state == self._earlier_states[key]
        _, modified_ns, changed_ns = state
        return max(modified_ns, changed_ns) < self._started_ns and self._old_row_holds(key)

    def _carry_state_over(self, key: str) -> None:
        self.states.pop(key, None)
        if key in self._earlier_states:
            self.states[key] = self._earlier_states[key]

    def _is_in_a_named_folder(self, key: str) -> bool:
        return any(str(folder) in self._inputs.folders for folder in (key, *Path(key).parents))


def _has_vanished(path: str, failed: bool) -> bool:
    """For a row below a named folder whose file the search didn't find."""
    if os.path.lexists(path):
        return failed and os.path.isdir(path)  # the row said that it couldn't be listed, and now it can
    # If the nearest thing above it can't be entered, it is a locked folder or a link to a missing drive.
    nearest = next((folder for folder in Path(path).parents if os.path.lexists(folder)), Path())
    return nearest.is_file() or _can_enter(nearest)


def _is_out_of_reach(path: str) -> bool:
    """For a named file that can't be looked at: whether that is its folder's fault, or the drive's that it links to."""
    return path != "-" and not _can_enter(Path(os.path.realpath(path)).parent)


def _can_enter(folder: Path) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.X_OK)
