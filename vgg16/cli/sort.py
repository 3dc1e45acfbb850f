"""Copy photos into a folder for each group. Nothing is moved, deleted or replaced.

examples:
  vgg16 sort photos/ --into sorted/
  vgg16 sort photos/ --into sorted/ --groups dog,bird,vehicle --dry-run
  vgg16 sort photos/ --into sorted/ --weights flowers.safetensors --link
"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from vgg16.cli.messages import name_senses, notice, with_progress
from vgg16.cli.models import add_engine, classifier_for
from vgg16.cli.options import add_no_store, probability
from vgg16.cli.paths import add_paths
from vgg16.cli.searching import closing_status, photos_for
from vgg16.search import sort_photos
from vgg16.search.finding import DEFAULT_PROBABILITY
from vgg16.text import printable


def add_options(parser: ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("--into", metavar="DIR", required=True, help="gets a folder for each group")
    parser.add_argument(
        "--groups", metavar="WORD,WORD", help="default: a trained model's classes, or those of `vgg16 labels`"
    )
    parser.add_argument(
        "--min-probability",
        type=probability,
        default=DEFAULT_PROBABILITY,
        metavar="P",
        help="photos below it go in unsure/ (default: %(default)s)",
    )
    parser.add_argument("--link", action="store_true", help="make symbolic links instead of copies")
    parser.add_argument("--dry-run", action="store_true", help="print where each photo would go, and copy nothing")
    add_no_store(parser)
    add_engine(parser)


def run(options: Namespace, held: ExitStack) -> int:
    photos = photos_for(options)
    classifier = classifier_for(options)
    name_senses(classifier.groups)
    done = sort_photos(
        classifier,
        photos,
        options.into,
        min_probability=options.min_probability,
        link=options.link,
        dry_run=options.dry_run,
        store=options.store,
        progress=with_progress,
    )
    if options.dry_run:
        new = (placement for placement in done.placements if not placement.was_there)
        sys.stdout.write("".join(printable(f"{each.path} -> {each.destination}") + "\n" for each in new))
    if done.placements:
        print(done)
    if earlier := sum(1 for placement in done.placements if placement.was_there):
        notice(f"{earlier:,} of these were there already")
    return closing_status("Would sort" if options.dry_run else "Sorted", done.coverage)
