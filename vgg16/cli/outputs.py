"""Checking and locking a verb's output files before its long work."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack

from vgg16.cli.options import named_outputs
from vgg16.errors import UsageError
from vgg16.files import Input, claimed, is_device_or_pipe
from vgg16.output.photo_list import check_csv_name
from vgg16.weights.loading import chosen_file


def claim_outputs(options: Namespace, held: ExitStack, inputs: Sequence[Input], resuming: bool = False) -> None:
    """Check and lock every output that the verb has and the user named, before the long work."""
    require_different_outputs(options)
    inputs = [*inputs, *other_inputs(options)]
    for name, path in named_outputs(options).items():
        _check_name(name, path)
        if is_device_or_pipe(path):  # these files appear whole, by renaming, which would fail only after the work
            raise UsageError(f"the output {path} is not a regular file")
        held.enter_context(claimed(path, options.overwrite or (resuming and name == "output"), inputs))


def other_inputs(options: Namespace) -> list[Input]:
    """The files besides photos that a run reads."""
    named = [getattr(options, name, None) for name in ("files_from", "labels", "class_names")]
    return [*named, chosen_file(options.weights), sys.stdin.fileno()]


def require_different_outputs(options: Namespace) -> None:
    taken: dict[str, str] = {}
    for name, path in named_outputs(options).items():
        if taken.setdefault(real := os.path.realpath(path), name) != name:
            raise UsageError(f"--{taken[real]} and --{name} need different names")


def _check_name(option: str, path: str) -> None:
    if option == "plot":
        from vgg16.plots import check_plot_name

        check_plot_name(path)
    elif option == "report":
        from vgg16.output.report import check_report_name

        check_report_name(path)
    elif option in ("mistakes", "suspects"):
        check_csv_name(path)
