"""Running a classifier over photos whose classes are known."""

import os

from vgg16.datasets.class_column import Classes
from vgg16.datasets.label_files import Columns
from vgg16.datasets.labelled import Labelled, from_folders, from_label_file, require_label_file
from vgg16.errors import UsageError
from vgg16.evaluation.scores import Evaluation
from vgg16.evaluation.truths import class_indices, group_indices, group_labels
from vgg16.files import PathLike
from vgg16.inference.classifier import Classifier
from vgg16.inference.pipeline import Progress
from vgg16.inference.provenance import provenance_of


def evaluate(
    classifier: Classifier,
    folder: PathLike,
    labels: PathLike | None = None,
    progress: Progress | None = None,
    *,
    columns: Columns | None = None,
) -> Evaluation:
    """Measure how often a classifier is right.

    Args:
        classifier: The model and options to measure. Its `top_k` must be at least 5. With `groups`, those and
            "other" are scored, and an image's class is a group, or a class or word that lies within one.
        folder: The images. Without `labels`, each one's class is the name of its first folder.
        labels: A file that gives each image's class.
        progress: Wraps the results as they come, given their number, to show progress.
        columns: The label file's columns for the file and the class, as in ("image", "breed") or (1, 3). Each is a
            header or a position from 1. By default they are found.

    Returns:
        The scores, which print as a table. Unreadable, absent and unlabelled images are listed, and are in no score.
        If the score is at chance, `hint` gives the likely cause.

    Raises:
        UsageError: A class is unknown or unclear, the label file can't be read, or no image could be scored.
    """
    labelled = find_labelled(folder, labels, columns, lambda: classifier.weights.labels)
    return evaluate_labelled(classifier, labelled, progress, folder, labels)


def find_labelled(folder: PathLike, labels: PathLike | None, columns: Columns | None, classes: Classes) -> Labelled:
    """The first half of `evaluate`, which seldom needs the model."""
    require_label_file(columns, labels)
    labelled = from_label_file(folder, labels, columns, classes) if labels is not None else from_folders(folder)
    if not labelled.rows:
        raise UsageError(f"{folder} has no class folders; name a label file with `labels`")
    return labelled


def evaluate_labelled(
    classifier: Classifier, labelled: Labelled, progress: Progress | None, folder: PathLike, labels: PathLike | None
) -> Evaluation:
    """The second half of `evaluate`. `folder` and `labels` are where `labelled` was found."""
    classifier.weights.require_head()
    classes, groups = classifier.weights.labels, classifier.groups
    answers = group_labels(groups) if groups else classes
    if classifier.top_k < min(5, len(answers)):
        raise UsageError("top-5 accuracy needs a classifier with top_k of 5 or more")
    # The rows of absent files are checked too, since they may be the ones that show a wrong numbering.
    rows = [*labelled.rows.values(), *labelled.absent.values()]
    indices, were_indices = group_indices(rows, classes, groups) if groups else class_indices(rows, classes)
    truths = indices[: len(labelled.rows)]
    evaluation = Evaluation(answers, labelled.unlabelled, absent=list(labelled.absent), were_indices=were_indices)
    evaluation.inputs = [*labelled.rows, *labelled.unlabelled, labels, classifier.weights.file]
    photos = {"folder": os.fspath(folder), "labels": None if labels is None else os.fspath(labels)}
    evaluation.provenance = provenance_of(classifier) | {"groups": [group.name for group in groups]} | photos
    results = classifier.classify_many(labelled.rows)
    for result, truth in zip(progress(results, len(truths)) if progress else results, truths, strict=True):
        evaluation.add(result, truth)
    if not evaluation.images:
        raise UsageError(f"no image could be scored; {result.path}: {result.error}")
    return evaluation
