"""Print the paths of the photos that show something, or that look like an example, best first.

examples:
  vgg16 find dog photos/
  vgg16 find --like query.jpg photos/ -k 10
  vgg16 find birds photos/ -0 | xargs -0 cp -t birds/
"""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from vgg16.cli.messages import notice, with_progress
from vgg16.cli.models import add_engine, classifier_for
from vgg16.cli.options import add_no_store, add_overwrite, positive, probability
from vgg16.cli.outputs import claim_outputs
from vgg16.cli.paths import add_paths, sources
from vgg16.cli.searching import closing_status, photos_for
from vgg16.errors import UsageError
from vgg16.files import writing
from vgg16.images.folders import find_images
from vgg16.inference.classifier import Classifier
from vgg16.inference.results import Prediction, Result
from vgg16.model.groups import group_for
from vgg16.output.photo_list import stream_photo_list
from vgg16.output.report import write_listing
from vgg16.search import Matches, find, find_like
from vgg16.search.finding import DEFAULT_LIKE_COUNT, DEFAULT_PROBABILITY
from vgg16.text import printable, to_json

_DECIMALS = 4  # of a score; the store keeps no more


def add_options(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s WORD PATH... [options]\n       %(prog)s --like IMAGE PATH... [options]"
    add_paths(parser)
    parser.add_argument("--like", metavar="IMAGE", help="search by this example instead of a word")
    parser.add_argument(
        "--min-probability", type=probability, metavar="P", help=f"for a word (default: {DEFAULT_PROBABILITY})"
    )
    parser.add_argument(
        "-k",
        "--top-k",
        dest="count",
        type=positive,
        metavar="N",
        help=f"default: all matches, or {DEFAULT_LIKE_COUNT} with --like",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("-0", "--null", action="store_true", help="end each path with a zero byte, for xargs -0")
    form.add_argument("--format", choices=("text", "jsonl", "csv"), help="jsonl and csv add each match's score")
    parser.add_argument("--report", metavar="FILE.html", help="one page with the matches")
    add_overwrite(parser)
    add_no_store(parser)
    add_engine(parser)


def run(options: Namespace, held: ExitStack) -> int:
    word = _take_word(options)
    if options.like == options.files_from == "-":
        raise UsageError("standard input can be read only once")
    photos = photos_for(options)
    at_risk = find_images(photos).paths if options.report and os.path.exists(options.report) else []
    claim_outputs(options, held, [*at_risk, options.like])
    classifier = classifier_for(options)
    matches = _search(classifier, word, photos, options)
    with writing("standard output"):
        _print_matches(matches, options)
    if options.report:
        _write_report(classifier, matches, options)
    status = closing_status("Searched", matches.coverage)
    if word is not None and not matches and matches.coverage.images > len(matches.coverage.failures):
        notice("No photo matches; a lower --min-probability takes less certain ones")
    return status


def _take_word(options: Namespace) -> str | None:
    if options.like:
        if options.min_probability is not None:
            raise UsageError("--like ranks by similarity, which is no probability; choose how many with -k")
        return None
    if len(options.paths) < (1 if options.files_from else 2):
        raise UsageError("name a word and where to look, as in `vgg16 find dog photos/`, or use --like IMAGE")
    return options.paths.pop(0)


def _search(classifier: Classifier, word: str | None, photos: list[str], options: Namespace) -> Matches:
    if word is None:
        [example] = sources([options.like])
        count = options.count or DEFAULT_LIKE_COUNT
        return find_like(classifier, example, photos, top_k=count, store=options.store, progress=with_progress)
    classifier.weights.require_head()
    notice(group_for(classifier.weights.labels, word).meaning)
    least = DEFAULT_PROBABILITY if options.min_probability is None else options.min_probability
    return find(
        classifier,
        word,
        photos,
        min_probability=least,
        top_k=options.count,
        store=options.store,
        progress=with_progress,
    )


def _print_matches(matches: Matches, options: Namespace) -> None:
    column = "probability" if matches.group else "similarity"
    if options.format == "csv":
        stream_photo_list(sys.stdout.buffer, ("path", column), ((m.path, m.score) for m in matches), _DECIMALS)
    elif options.format == "jsonl":
        lines = (to_json({"path": m.path, column: round(m.score, _DECIMALS)}) + "\n" for m in matches)
        sys.stdout.buffer.write("".join(lines).encode())
    else:
        sys.stdout.buffer.write(_path_list(matches, options.null))


def _path_list(matches: Matches, null_ended: bool) -> bytes:
    # The next command in a pipe would take a name that starts with a dash for an option.
    paths = [os.path.join(os.curdir, m.path) if m.path.startswith("-") else m.path for m in matches]
    if null_ended:
        return b"".join(os.fsencode(path) + b"\0" for path in paths)
    return b"".join(_as_line(path, sys.stdout.isatty()) + b"\n" for path in paths)


def _as_line(path: str, on_terminal: bool) -> bytes:
    """A pipe gets the name's own bytes, unless they could break the line or reach a terminal as commands."""
    if on_terminal or re.search("[\0-\x1f\x7f-\x9f]", path):
        return printable(path).encode()
    return os.fsencode(path)


def _write_report(classifier: Classifier, matches: Matches, options: Namespace) -> None:
    group = matches.group
    if group:
        rows = [(Result(m.path, (Prediction(0, group.id, group.name, m.score),)), "") for m in matches]
    else:
        rows = [(Result(match.path), f"similarity {match.score:.3f}") for match in matches]
    rows += [(failure, "") for failure in matches.coverage.failures]
    title = f"Photos of: {group.name}" if group else f"Photos like {options.like}"
    write_listing(options.report, classifier.weights.labels, rows, title, options.bit_depth)
