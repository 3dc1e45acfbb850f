"""The command line: the only code that prints or exits."""

import argparse
import gc
import logging
import os
import sys
import warnings
from importlib import import_module
from typing import NoReturn

from vgg16.errors import Vgg16Error
from vgg16.writers import printable

VERBS = {
    "classify": "print the most likely labels of photos and folders",
    "summary": "print each layer's shape, parameters and cost",
    "evaluate": "measure accuracy on labelled photos",
    "embed": "save a layer's output for each photo",
    "train": "train on your own classes",
    "export": "write the weights for other tools",
    "download": "fetch and prepare the weights ahead of time",
}


def main() -> NoReturn:
    parser = argparse.ArgumentParser(
        prog="vgg16",
        description="VGG-16 with real weights. `vgg16 VERB --help` explains a verb.",
        epilog="verbs:\n" + "\n".join(f"  {verb:10}{purpose}" for verb, purpose in VERBS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("verb", choices=VERBS, metavar="VERB")
    verb = parser.parse_args(sys.argv[1:2]).verb
    _run(f"vgg16 {verb}", verb, sys.argv[2:])


def classify_main() -> NoReturn:
    _run("vgg16-classify", "classify", sys.argv[1:])


def _run(program: str, verb: str, words: list[str]) -> NoReturn:
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    logging.lastResort = None  # libraries' log lines are not results
    if verb != "train":
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin against the engine's
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        gc.disable()  # importing makes many objects and no garbage
        module = import_module(f"vgg16.cli.{verb}")
        gc.freeze()
        gc.enable()
        parser = argparse.ArgumentParser(
            prog=program, description=module.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        module.add_options(parser)
        status = module.run(parser.parse_intermixed_args(words))
        sys.stdout.flush()
    except KeyboardInterrupt:
        _leave(130)
    except BrokenPipeError:  # `| head` has seen enough
        _leave(0)
    except (Vgg16Error, OSError, MemoryError) as error:
        print(f"{program}: {printable(str(error) or 'out of memory')}", file=sys.stderr)
        _leave(2)
    sys.exit(status)


def _leave(status: int) -> NoReturn:
    """Exit without waiting for worker threads, or flushing to a stream that has already failed."""
    sys.stderr.flush()
    os._exit(status)
