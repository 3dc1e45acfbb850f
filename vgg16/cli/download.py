"""Fetch the default weights and prepare the cache, so that later runs are quick and need no network.

example:
  vgg16 download
"""

from argparse import ArgumentParser, Namespace

import numpy as np

from vgg16 import cache
from vgg16.cli import common


def add_options(parser: ArgumentParser) -> None:
    common.add_weights(parser)


def run(options: Namespace) -> int:
    classifier = common.classifier_for(options)
    classifier.trace(blank := np.zeros((1, 1, 3), np.uint8))  # these two compile the kernels
    classifier.classify(blank)
    common.notice(f"The weights are ready in {cache.root()}")
    return 0
