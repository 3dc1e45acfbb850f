"""Choosing a verb, running it, and turning how it ended into an exit status."""

import gc
import logging
import os
import sys
import warnings
from contextlib import ExitStack
from importlib import import_module
from typing import NoReturn

from vgg16 import __version__
from vgg16.cli import streams
from vgg16.cli.options import Parser, named_outputs
from vgg16.errors import MissingPackageError, UsageError, Vgg16Error
from vgg16.text import printable

VERBS = {
    "classify": "print the most likely labels of photos and folders",
    "labels": "list the classes that a word covers",
    "find": "print the photos that show something, or look like an example",
    "sort": "copy photos into a folder for each group",
    "summary": "print each layer's shape, parameters and cost",
    "evaluate": "measure accuracy on labelled photos",
    "embed": "save a layer's output for each photo",
    "train": "train on your own classes",
    "serve": "answer over HTTP, with a page for exploring the network",
    "export": "write the weights for other tools",
    "download": "fetch and prepare the weights ahead of time",
}
_VERBS_THAT_NEED_NO_READER = ("download", "serve", "sort")


def main() -> NoReturn:
    """The `vgg16` command."""
    has_output = streams.prepare()
    parser = Parser(
        prog="vgg16",
        description="VGG-16 with real weights. `vgg16 VERB --help` explains a verb.",
        epilog="verbs:\n" + "\n".join(f"  {verb:10}{purpose}" for verb, purpose in VERBS.items()),
    )
    parser.add_argument("--version", action="version", version=f"vgg16-classify {__version__}")
    parser.add_argument("verb", choices=VERBS, metavar="VERB")
    try:
        verb = parser.parse_args(sys.argv[1:2]).verb
    except streams.ReaderLeft:
        _leave(0)
    _run(f"vgg16 {verb}", verb, sys.argv[2:], has_output)


def classify_main() -> NoReturn:
    """The `vgg16-classify` command."""
    _run("vgg16-classify", "classify", sys.argv[1:], streams.prepare())


def _run(program: str, verb: str, words: list[str], has_output: bool) -> NoReturn:
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    logging.lastResort = logging.NullHandler()  # libraries' log lines are not results
    if verb != "train":
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin against the engine's
    parser = Parser(prog=program)
    try:
        gc.disable()  # importing makes many objects and no garbage
        module = import_module(f"vgg16.cli.{verb}")
        gc.freeze()
        gc.enable()
        parser.description = module.__doc__
        parser.add_argument("--version", action="version", version=f"vgg16-classify {__version__}")
        module.add_options(parser)
        options = parser.parse_words(words)
        if verb in _VERBS_THAT_NEED_NO_READER or named_outputs(options):
            streams.finish_without_reader()
        elif not has_output:
            raise UsageError("standard output is closed, so the answer would be lost")
        with ExitStack() as held:  # what a verb enters here, such as its outputs' locks, lasts until it ends
            status = module.run(options, held)
    except KeyboardInterrupt:
        _leave(130)
    except streams.ReaderLeft:
        _leave(0)
    except ModuleNotFoundError as error:
        print(f"{program}: {MissingPackageError.from_failure(error)}", file=sys.stderr)
        _leave(2)
    except (Vgg16Error, OSError, MemoryError) as error:
        lines = map(printable, _message_for(error, parser).split("\n  "))  # a message may end in an indented list
        print(f"{program}: " + "\n  ".join(lines), file=sys.stderr)
        _leave(2)
    if {"ray", "tensorflow"} & sys.modules.keys():  # they clean up as Python exits
        sys.exit(status)
    _leave(status)


def _message_for(error: Exception, parser: Parser) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        reason = error.strerror.lower()
        return f"{error.filename}: {reason}" if error.filename else reason
    return parser.with_flags(str(error))


def _leave(status: int) -> NoReturn:
    """Exit without waiting for worker threads, or for Python's teardown, which is a tenth of one photo's time."""
    os._exit(status)
