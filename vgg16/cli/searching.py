"""What `find` and `sort` share: their photos, the store, and the closing line."""

from argparse import Namespace

from vgg16.cli.messages import closing_summary, notice
from vgg16.cli.paths import named_paths
from vgg16.errors import UsageError
from vgg16.search.survey import Coverage


def photos_for(options: Namespace) -> list[str]:
    photos = named_paths(options)
    if "-" in photos:
        raise UsageError("an image on standard input has no path; for a list of paths, use --files-from -")
    return photos


def closing_status(verb: str, coverage: Coverage) -> int:
    for failure in coverage.failures:
        notice(f"{failure.path}: {failure.error}")
    if coverage.store_problem:
        notice(coverage.store_problem)
    return closing_summary(verb, coverage.images, len(coverage.failures), coverage.others)
