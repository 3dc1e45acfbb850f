"""The photos that look mislabelled, worst first: as a table, or as a page to look through."""

from vgg16.files import PathLike, claimed
from vgg16.inference.results import Result
from vgg16.output.photo_list import check_csv_name, write_photo_list
from vgg16.output.report import check_report_name, write_listing
from vgg16.training.trained import Trained


def save_suspects(trained: Trained, path: PathLike, overwrite: bool = False) -> None:
    """Write a CSV file with the columns path, label, suggested and score, and a row for each of `trained.suspects`.

    Args:
        trained: As `train` gives it.
        path: The file to write.
        overwrite: Replace an existing file, unless it is one of the inputs.

    Raises:
        UsageError: The model was trained from scratch, the name doesn't end in .csv, or the file exists, is an input or
            is being written by another run.
        StorageError: It can't be written.
    """
    check_csv_name(path)
    rows = [(check.path, check.label.label, check.suggested.label, check.score) for check in trained.suspects]
    with claimed(path, overwrite, trained.inputs):
        write_photo_list(path, ("path", "label", "suggested", "score"), rows)


def report_suspects(trained: Trained, path: PathLike, overwrite: bool = False) -> None:
    """Write one HTML page, which needs no network, with a thumbnail and both classes for each of `trained.suspects`.

    Args:
        trained: As `train` gives it.
        path: The page to write.
        overwrite: Replace an existing file, unless it is one of the inputs.

    Raises:
        UsageError: The model was trained from scratch, the name doesn't end in .html, or the file exists, is an input
            or is being written by another run.
        StorageError: It can't be written.
    """
    check_report_name(path)
    rows = [
        (Result(check.path, (check.suggested, check.label)), f"Labelled {check.label.label}")
        for check in trained.suspects
    ]
    with claimed(path, overwrite, trained.inputs):
        write_listing(path, trained.weights.labels, rows, "Photos that look mislabelled", trained.bit_depth)
