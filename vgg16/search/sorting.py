"""Sorting photos into a folder for each group."""

import errno
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from vgg16.errors import StorageError, UsageError
from vgg16.files import PathLike, locked, writing
from vgg16.inference.classifier import Classifier
from vgg16.inference.pipeline import Progress
from vgg16.inference.ranking import Ranker
from vgg16.inference.results import Result
from vgg16.model.groups import OTHER, Group, everyday_groups, groups_for
from vgg16.search.finding import DEFAULT_PROBABILITY, require_probability
from vgg16.search.placing import UNFINISHED_COPY, Destination, Names, copy_new, link_new
from vgg16.search.survey import Coverage, Photos, Survey
from vgg16.text import printable

UNSURE = "unsure"
_BLOCK_BYTES = 4096  # the least that a file takes on most drives
_MOST_FOLDER_LETTERS = 60
_ERRORS_THAT_STOP = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)  # any other concerns one photo


@dataclass(frozen=True)
class Placement:
    """Where one photo goes."""

    path: str
    destination: Path
    group: str  # the folder's name
    probability: float  # of the most likely group
    was_there: bool  # an earlier run placed it


@dataclass(repr=False)
class SortedPhotos:
    """What a sort did, or would do."""

    coverage: Coverage
    placements: list[Placement] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """How many photos each folder got, the fullest first."""
        return dict(Counter(placement.group for placement in self.placements).most_common())

    def __repr__(self) -> str:
        return "\n".join(f"{count:7,}  {group}" for group, count in self.counts.items())


def sort_photos(
    classifier: Classifier,
    photos: Photos,
    into: PathLike,
    *,
    groups: Sequence[str] | str | None = None,
    min_probability: float = DEFAULT_PROBABILITY,
    link: bool = False,
    dry_run: bool = False,
    store: bool = True,
    progress: Progress | None = None,
) -> SortedPhotos:
    """Copy each photo into `into`/GROUP/. Nothing is moved, deleted or replaced, and a second run adds what is missing.

    Args:
        classifier: The model and crop to use.
        photos: One or several files and folders.
        into: The folder for the groups' folders, which is made if need be.
        groups: Words such as "dog". Photos of anything else go in other/. The default is the classifier's groups, a
            trained model's classes, or else the everyday groups.
        min_probability: Photos whose best group has less go in unsure/, as do unfamiliar ones.
        link: Make symbolic links instead of copies.
        dry_run: Only work out where each photo would go.
        store: As for `find`.
        progress: As for `find`. It is called again for the copying.

    Returns:
        The `placements`, the `counts` by folder, and in `coverage.failures` the photos that couldn't be read or copied.

    Raises:
        UsageError: An option is wrong, there are no photos, or another run is sorting into the folder.
        StorageError: The folder can't be written, or its drive has too little space.
    """
    require_probability(min_probability)
    weights, into = classifier.weights, Path(into)
    weights.require_head()
    chosen = classifier.groups if groups is None else groups_for(weights.labels, groups)
    chosen = chosen or everyday_groups(weights.labels)
    folders = _folder_names(chosen)
    _check_folders(into, folders)
    survey = Survey(classifier, photos, store, progress)
    _leave_out_earlier_output(survey, into, folders)
    if not link and not into.exists():  # all will be copied, so the answer is known before the long work
        _check_space(into, survey.paths)
    with ExitStack() as held:
        if not dry_run:
            with writing(into):
                into.mkdir(parents=True, exist_ok=True)
            held.enter_context(locked(into / "sorted photos"))
        answers = _answers(survey, Ranker(weights, 1, chosen), folders, min_probability)
        plan = _plan(answers, into, link, survey.coverage)
        if not link:
            _check_space(into, (placement.path for placement in plan if not placement.was_there))
        if not dry_run:
            plan = _carry_out(progress(plan, len(plan)) if progress else plan, link, survey.coverage)
    return SortedPhotos(survey.coverage, plan)


def _folder_names(groups: Sequence[Group]) -> list[str]:
    """For the groups, then "other", then "unsure". A trained model's class may be called anything, such as ../a."""
    names, folders = Names([]), []
    for name in [*(group.name for group in groups), OTHER, UNSURE]:
        safe = re.sub(r'[\\/:*?"<>|]', "_", printable(name))[:_MOST_FOLDER_LETTERS].strip(". ")
        folders.append(names.new(safe or "_"))
    return folders


def _check_folders(into: Path, folders: list[str]) -> None:
    for folder in [*into.parents, into, *(into / name for name in folders)]:
        if os.path.lexists(folder) and not folder.is_dir():
            raise UsageError(f"can't sort into {into}: {folder} is not a folder")


def _leave_out_earlier_output(survey: Survey, into: Path, folders: list[str]) -> None:
    real_into = into.resolve()
    # Inside a searched folder, all of it is output. Above one, as "." is above an inbox, only the groups' folders are.
    is_searched = any(os.path.isdir(path) and real_into.is_relative_to(Path(path).resolve()) for path in survey.named)
    outputs = [real_into] if is_searched else [(into / name).resolve() for name in folders]

    @cache
    def is_output(folder: str) -> bool:
        return os.path.isdir(folder) and any(map(Path(folder).resolve().is_relative_to, outputs))

    paths = [path for path in survey.paths if not is_output(os.path.dirname(path) or os.curdir)]
    if not paths:
        raise UsageError(f"all the photos are in the output, {into}; give `into` a folder of its own")
    if len(paths) < len(survey.paths):
        survey.coverage.others["in the output"] += len(survey.paths) - len(paths)
    survey.paths = paths


def _check_space(into: Path, paths: Iterable[str]) -> None:
    needed = sum(os.path.getsize(path) + _BLOCK_BYTES for path in paths if os.path.isfile(path))
    existing = next(folder for folder in [into.absolute(), *into.absolute().parents] if folder.exists())
    free = shutil.disk_usage(existing).free
    if needed > free:
        raise StorageError(
            f"the copies need {needed / 1e6:,.1f} MB, and {into} has {free / 1e6:,.1f} MB free; "
            "make room, or pass `link=True`"
        )


def _answers(survey: Survey, ranker: Ranker, folders: list[str], least: float) -> list[tuple[str, str, float]]:
    """Each readable photo's path, folder and probability, in the order of the paths."""
    found = {}
    for positions, probabilities, unfamiliar in survey.probabilities():
        shares = ranker.shares(probabilities)
        for position, best, share, is_unfamiliar in zip(
            positions.tolist(), shares.argmax(axis=1).tolist(), shares.max(axis=1).tolist(), unfamiliar, strict=True
        ):
            folder = folders[-1] if share < least or is_unfamiliar else folders[best]
            found[position] = survey.paths[position], folder, share
    return [found[position] for position in sorted(found)]


def _plan(answers: list[tuple[str, str, float]], into: Path, link: bool, coverage: Coverage) -> list[Placement]:
    with writing(into):
        destinations = {folder: Destination(into / folder) for folder in {folder for _, folder, _ in answers}}
    plan = []
    for path, folder, probability in answers:
        try:
            destination, was_there = destinations[folder].place_for(path, link)
        except OSError as error:
            coverage.failures.append(Result(path, error=_reason(error)))
        else:
            plan.append(Placement(path, destination, folder, probability, was_there))
    return plan


def _carry_out(plan: Iterable[Placement], link: bool, coverage: Coverage) -> list[Placement]:
    """Returns the placements that succeeded."""
    done, ready = [], set()
    for placement in plan:
        folder = placement.destination.parent
        if folder not in ready:
            with writing(folder):
                folder.mkdir(exist_ok=True)
                (folder / UNFINISHED_COPY).unlink(missing_ok=True)
            ready.add(folder)
        try:
            if not placement.was_there:
                (link_new if link else copy_new)(placement.path, placement.destination)
        except OSError as error:
            problem = f"can't write {placement.destination}: {_reason(error)}"
            if error.errno in _ERRORS_THAT_STOP:
                raise StorageError(f"{problem}; run this again to finish") from error
            coverage.failures.append(Result(placement.path, error=problem))
        else:
            done.append(placement)
    return done


def _reason(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
