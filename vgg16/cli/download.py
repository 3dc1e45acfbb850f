"""Fetch the default weights and prepare the cache, so that later runs are quick and need no network.

example:
  vgg16 download
"""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from vgg16 import cache
from vgg16.cli.messages import notice
from vgg16.cli.models import add_weights, weights_for
from vgg16.inference.classifier import Classifier


def add_options(parser: ArgumentParser) -> None:
    add_weights(parser)


def run(options: Namespace, held: ExitStack) -> int:
    Classifier(weights_for(options, verify=True)).prepare()
    notice(f"The weights are ready in {cache.root()}")
    return 0
