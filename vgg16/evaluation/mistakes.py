"""Each wrong photo, most confidently wrong first: as a table, or as a page to look through."""

from vgg16.evaluation.scores import Evaluation, Mistake
from vgg16.files import PathLike, claimed
from vgg16.inference.classifier import Classifier
from vgg16.inference.results import Result
from vgg16.output.photo_list import check_csv_name, write_photo_list
from vgg16.output.report import check_report_name, labels_for_report, write_listing

_COLUMNS = ("path", "label", "predicted", "probability", "class_index", "predicted_index", "label_rank")


def save_mistakes(evaluation: Evaluation, path: PathLike, overwrite: bool = False) -> None:
    """Write a CSV file with a row for each wrong photo, most confidently wrong first.

    `label` and `class_index` are the true class, and `probability` is that of the `predicted` one. `label_rank` is the
    true class's place among the answers, and is empty past the fifth.

    Args:
        evaluation: As `evaluate` gives it.
        path: The file to write.
        overwrite: Replace an existing file, unless it is one of the inputs.

    Raises:
        UsageError: The name doesn't end in .csv, or the file exists, is an input or is being written by another run.
        StorageError: It can't be written.
    """
    check_csv_name(path)
    names = [label.name for label in evaluation.labels]
    rows = (
        (m.path, names[m.truth], names[m.answer], m.probability, m.truth, m.answer, _rank_of_truth(m))
        for m in evaluation.worst_mistakes(None)
    )
    with claimed(path, overwrite, evaluation.inputs):
        write_photo_list(path, _COLUMNS, rows)


def report_mistakes(classifier: Classifier, evaluation: Evaluation, path: PathLike, overwrite: bool = False) -> None:
    """Write one HTML page of the wrong photos with their answers and true classes, most confidently wrong first.

    Args:
        classifier: The one that was evaluated.
        evaluation: As `evaluate` gives it. Its unreadable images are listed too.
        path: The page to write.
        overwrite: Replace an existing file, unless it is one of the inputs.

    Raises:
        UsageError: The name doesn't end in .html, or the file exists, is an input or is being written by another run.
        StorageError: It can't be written.
    """
    check_report_name(path)
    rows = [
        (Result(mistake.path, mistake.top5), f"Labelled {evaluation.class_name(mistake.truth)}")
        for mistake in evaluation.worst_mistakes(None)
    ]
    title = f"Mistakes: {len(rows):,} of {evaluation.images:,} photos"
    rows += [(failure, "") for failure in evaluation.failures]
    with claimed(path, overwrite, evaluation.inputs):
        write_listing(path, labels_for_report(classifier), rows, title, classifier.settings.bit_depth)


def _rank_of_truth(mistake: Mistake) -> int | None:
    return next((rank for rank, answer in enumerate(mistake.top5, 1) if answer.index == mistake.truth), None)
