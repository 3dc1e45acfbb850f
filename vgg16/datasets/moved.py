"""Label files that were written elsewhere: which of their folders is the user's folder of photos."""

import os
from collections.abc import Iterable
from itertools import takewhile

from vgg16.datasets.headers import SPLITS
from vgg16.datasets.label_files import Row
from vgg16.datasets.photos import Photos, Root
from vgg16.errors import UsageError


def rows_of_other_folders(rows: Iterable[Row], photos: Photos) -> dict[str, Row]:
    """By name, the rows whose path ends like a photo's but means its namesake, as train/1.jpg is of val/1.jpg.

    Raises UsageError if paths in two folders could mean one photo.
    """
    claims: dict[Root, dict[str, Row]] = {}
    for row in rows:
        if tail := photos.by_tail(row.file):
            claims.setdefault(tail.root, {})[row.file] = row
    ours = os.path.abspath(photos.top).split(os.sep)
    alike = {root: _names_in_common(root, ours) for root in claims}
    most = max(alike.values(), default=0)
    best = {root for root in claims if alike[root] == most}
    others: dict[str, Row] = {}
    owners: dict[str, tuple[Root, Row]] = {}
    for root, named in claims.items():
        is_inside_another = any(root[:depth] in best for depth in range(len(root)))
        moved = {name: row for name, row in named.items() if not photos.named(name)}
        if root not in best or is_inside_another or _is_another_folder(root, ours, most, moved, photos):
            others |= moved
            continue
        for name, row in moved.items():
            photo = photos.matches(name)[0]
            earlier_root, earlier = owners.setdefault(photo, (root, row))
            if earlier_root != root:
                raise UsageError(
                    f"{row.where}: {photo} could be {name} or {earlier.file}; "
                    "give the folder of photos the name that it has in the right one of these paths"
                )
    return others


def _names_in_common(theirs: Root, ours: list[str]) -> int:
    """Counted from the end."""
    pairs = zip(reversed(theirs), reversed(ours), strict=False)
    return len(list(takewhile(lambda pair: pair[0].casefold() == pair[1].casefold(), pairs)))


def _is_another_folder(theirs: Root, ours: list[str], alike: int, names: Iterable[str], photos: Photos) -> bool:
    """Where the two paths part, they name different splits, or this machine has their folder too, with a namesake."""
    if alike >= min(len(theirs), len(ours)):
        return False
    place = -alike - 1
    splits = {SPLITS.get(path[place].casefold()) for path in (theirs, ours)}
    if len(splits - {None}) == 2:
        return True
    beside = os.sep.join([*ours[:place], *theirs[place:]])
    return os.path.isdir(beside) and any(
        os.path.isfile(os.path.join(beside, os.path.relpath(photos.matches(name)[0], photos.top))) for name in names
    )
