"""Fetch the default weights and prepare the cache, so that later runs are quick and need no network.

example:
  vgg16 download
"""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from vgg16 import cache
from vgg16.cli import common
from vgg16.inference.classifier import Classifier


def add_options(parser: ArgumentParser) -> None:
    common.add_weights(parser)


def run(options: Namespace, held: ExitStack) -> int:
    Classifier(common.weights_for(options, verify=True)).prepare()
    common.notice(f"The weights are ready in {cache.root()}")
    return 0
