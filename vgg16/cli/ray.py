"""The --ray option of `classify` and `embed`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from vgg16.cli import streams
from vgg16.cli.messages import closing_summary, name_senses, with_progress
from vgg16.cli.models import classifier_settings, weights_for
from vgg16.cli.paths import named_paths
from vgg16.errors import UsageError
from vgg16.model.groups import groups_for
from vgg16.output.resuming import Changes

if TYPE_CHECKING:
    from vgg16.distributed import Classify, Embed


def add_options(parser: ArgumentParser) -> None:
    """Add --ray to a verb's `parser`."""
    parser.add_argument("--ray", metavar="ADDRESS", help="run on a Ray cluster (`local` starts one); -o names a folder")


def run(options: Namespace, task: Classify | Embed, verb: str) -> int:
    """Run `task` as `options` say, print a closing line that starts with `verb`, and return the exit status."""
    from vgg16.distributed import run_on_ray

    if not options.output:
        raise UsageError("--ray needs a folder for its part files: add -o FOLDER")
    _keep_standard_error_for_python()
    weights, settings = weights_for(options), classifier_settings(options)
    if settings.groups is not None:
        weights.require_head()
        name_senses(groups_for(weights.labels, settings.groups))
    totals = run_on_ray(
        options.ray,
        task,
        named_paths(options),
        options.output,
        weights=weights,
        resume=options.resume,
        overwrite=options.overwrite,
        progress=with_progress,
        settings=settings,
    )
    changes = None
    if options.resume and (totals.added < totals.images or totals.vanished):
        changes = Changes(totals.kept, totals.changed, totals.retried, totals.added, totals.vanished)
    return closing_summary(verb, totals.images, totals.failed, totals.others, changes)


def _keep_standard_error_for_python() -> None:
    """Ray's C++ core logs to descriptor 2 at any log level. Its own log files have the same lines."""
    sys.stderr = streams.forgiving(os.dup(2))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
