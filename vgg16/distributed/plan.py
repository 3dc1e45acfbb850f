"""Getting from the parts that a folder holds to those that a fresh run would write.

The inputs are always cut into the same shards, one for each part. Rows that are still right are copied from the
earlier parts, and only the other images go to the workers. A fresh run is the case with no earlier parts.
Answers for images outside the inputs are carried over as they are, and come first.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

from vgg16.distributed.inputs import Inputs, Item
from vgg16.distributed.layouts import Row
from vgg16.distributed.parts import Entry, Part, PartFolder
from vgg16.errors import UsageError

# A shard is whole batches, and about a minute of one core at most. It grows a unit for every 2,048 images.
_SHARD_UNIT, _MOST_UNITS, _IMAGES_A_UNIT = 18, 56, 2048


class _Place(NamedTuple):
    """Where an earlier row is."""

    part: Part
    row: int


class Plan:
    """Call `start`, then `complete` for each shard of `work`, then `finish`. These may raise StorageError.

    A kill between any two steps leaves every reusable row in the folder, and none in two visible parts.

    Args:
        folder: The output folder. Making the plan changes nothing in it.
        parts: Those of its parts whose rows may be reused.
        inputs: The images that it should have rows for.

    Attributes:
        work: The images that the workers must do, by shard number.
        counts: How many images are "kept", "changed", "retried", "added" and "vanished".
        failed: How many images have failed in the shards completed so far.

    Raises:
        UsageError: Rows would be lost for images that may still exist.
    """

    def __init__(self, folder: PartFolder, parts: list[Part], inputs: Inputs) -> None:
        self._folder = folder
        self._parts = parts
        earlier = {entry.path: entry for part in parts for entry in part.entries}
        try:
            carried = _carried_over(earlier, inputs)
        except UsageError as doubt:
            raise UsageError(
                f"can't resume {folder.path} without losing rows: {doubt}, or start again with `overwrite=True`"
            ) from None
        self._shards = _cut_into_shards([*carried.values(), *inputs.items])
        self.failed = 0

        # A part that already has its shard's paths stays in view until it is replaced. The others must move.
        self._staying: dict[int, Part] = {}
        self._moving: list[Part] = []
        for part in self._parts:
            if part.number is not None and self._has_paths_of_shard(part, part.number):
                self._staying[part.number] = part
            else:
                self._moving.append(part)
        self._digests = {number: part.digest for number, part in self._staying.items()}

        self._places: dict[int, list[_Place | None]] = {}  # for each image of a shard, the row to reuse
        self.work: dict[int, list[Item]] = {}
        moving_rows = _good_rows(self._moving)
        for number, shard in enumerate(self._shards):
            own_rows = _good_rows([self._staying[number]]) if number in self._staying else {}
            keys = [(item.path, item.state) for item in shard]
            self._places[number] = places = [own_rows.get(key) or moving_rows.get(key) for key in keys]
            if None in places:
                self.work[number] = [item for item, place in zip(shard, places, strict=True) if place is None]

        self.counts = self._count({path: entry for path, entry in earlier.items() if path not in carried}, inputs)

    def start(self) -> None:
        """Set aside the parts whose rows must move, and write the parts that need no worker."""
        self._folder.save_inferred_records(self._parts)
        for part in self._moving:
            if part.number is not None:
                self._folder.set_aside(part)
        for number, places in self._places.items():
            is_up_to_date = all(place and place.part is self._staying.get(number) for place in places)
            if number not in self.work and not is_up_to_date:
                self._write_mixed(number, [])

    def complete(self, number: int, data: bytes, failed: list[bool]) -> None:
        """Write part `number`, given the part file `data` of the images in `work[number]` and whether each `failed`."""
        if len(failed) == len(self._shards[number]):
            self._write(number, data, failed)
        else:
            self._write_mixed(number, self._folder.rows(data, failed))
        self.failed += failed.count(True)

    def finish(self) -> None:
        """Delete what only an unfinished run needs."""
        self._folder.tidy(set(self._digests.values()))

    def _has_paths_of_shard(self, part: Part, number: int) -> bool:
        if number >= len(self._shards):
            return False
        return [entry.path for entry in part.entries] == [item.path for item in self._shards[number]]

    def _write_mixed(self, number: int, new_rows: list[Row]) -> None:
        """Write a part from earlier rows, with `new_rows` filling the gaps in order."""
        places, unused = self._places[number], iter(new_rows)
        rows: dict[int, Row] = {}
        wanted: dict[Part, list[tuple[int, int]]] = {}
        for position, place in enumerate(places):
            if place is None:
                rows[position] = next(unused)
            else:
                wanted.setdefault(place.part, []).append((position, place.row))
        for part, moves in wanted.items():
            earlier_rows = self._folder.rows(part.file.read_bytes(), [entry.failed for entry in part.entries])
            for position, row in moves:
                rows[position] = earlier_rows[row]
        ordered = [rows[position] for position in range(len(places))]
        self._write(number, self._folder.layout.join(ordered), [row.failed for row in ordered])

    def _write(self, number: int, data: bytes, failed: list[bool]) -> None:
        outcomes = zip(self._shards[number], failed, strict=True)
        entries = [Entry(item.path, item.state, has_failed) for item, has_failed in outcomes]
        self._digests[number] = self._folder.write(number, data, entries)

    def _count(self, earlier: dict[str, Entry], inputs: Inputs) -> dict[str, int]:
        counts = {"kept": len(inputs.items), "changed": 0, "retried": 0, "added": 0}
        for items in self.work.values():
            counts["kept"] -= len(items)
            for item in items:
                if item.path not in earlier:
                    counts["added"] += 1
                elif earlier[item.path].failed:
                    counts["retried"] += 1
                else:
                    counts["changed"] += 1
        counts["vanished"] = len(earlier.keys() - {item.path for item in inputs.items})
        return counts


def _carried_over(earlier: dict[str, Entry], inputs: Inputs) -> dict[str, Item]:
    """By path, the images outside the inputs that have rows. Raises UsageError if a row would be lost wrongly."""
    present = {item.path for item in inputs.items if item.state is not None}
    absent = [path for path, entry in earlier.items() if path not in present and not entry.failed]
    carried = {}
    # They are sorted as a folder's listing is, since parts that a kill left set aside have lost their order.
    for path in sorted(inputs.outside(absent), key=lambda path: path.split(os.sep)):
        if earlier[path].state is None:
            raise UsageError(f"{path} is not among the inputs, and its part is old or edited; name it too")
        carried[path] = Item(path, path, state=earlier[path].state)
    return carried


def _cut_into_shards(items: list[Item]) -> list[list[Item]]:
    size = _SHARD_UNIT * min(_MOST_UNITS, 1 + len(items) // _IMAGES_A_UNIT)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _good_rows(parts: Iterable[Part]) -> dict[tuple[str, str | None], _Place]:
    """The rows that can be reused, by the path and file state that they were made from."""
    return {
        (entry.path, entry.state): _Place(part, row)
        for part in parts
        for row, entry in enumerate(part.entries)
        if entry.state is not None and not entry.failed
    }
