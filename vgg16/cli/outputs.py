"""Checking and locking a verb's output files before its long work."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack

from vgg16.errors import UsageError
from vgg16.files import Input, claimed
from vgg16.weights.loading import chosen_file


def claim_outputs(options: Namespace, held: ExitStack, inputs: Sequence[Input], resuming: bool = False) -> None:
    """Check and lock the output and the one plot, where the verb has them, before the long work."""
    require_different_outputs(options)
    inputs = [*inputs, *other_inputs(options)]
    if options.output:
        held.enter_context(claimed(options.output, options.overwrite or resuming, inputs))
    if getattr(options, "plot", None):
        from vgg16.plots import check_plot_name

        check_plot_name(options.plot)
        held.enter_context(claimed(options.plot, options.overwrite, inputs))


def other_inputs(options: Namespace) -> list[Input]:
    """The files besides photos that a run reads."""
    named = [getattr(options, name, None) for name in ("files_from", "labels", "class_names")]
    return [*named, chosen_file(options.weights), sys.stdin.fileno()]


def require_different_outputs(options: Namespace) -> None:
    taken: dict[str, str] = {}
    for name in "output", "plot", "report":
        if (path := getattr(options, name, None)) and taken.setdefault(real := os.path.realpath(path), name) != name:
            raise UsageError(f"--{taken[real]} and --{name} need different names")
