"""Each layer's time on one core in a full batch, and the share of the CPU's int16 peak that its products reach."""

import argparse
import time
from collections import defaultdict
from itertools import islice

import numpy as np

from vgg16 import Classifier, find_images
from vgg16.engines.native.engine import NativeEngine
from vgg16.engines.native.layout import divide_up, tile_for
from vgg16.engines.native.operations import Operations

ROUNDS = 9

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument(
    "--peak", type=float, required=True, help="G multiply-adds a second: GHz × 32 for AVX2, × 64 for Zen 5"
)
options = parser.parse_args()
classifier = Classifier(engine="native")
engine, layers = NativeEngine(classifier.weights), classifier.weights.architecture.layers
pixels = np.stack(
    [classifier.network_input(path) for path in islice(find_images(options.folder).paths, engine.batch_size)]
)
apply, run = NativeEngine._apply, Operations.run
times, layer_of_call, planning = defaultdict(lambda: np.zeros(ROUNDS)), {}, ["copying"]


def named(self, operations, layer, *arguments):
    planning.append(layer.weights)
    result = apply(self, operations, layer, *arguments)
    planning.pop()
    return result


def timed(self, call):
    """A call is planned once and then replayed, so its layer is remembered."""
    start = time.thread_time()
    run(self, call)
    times[layer_of_call.setdefault(call, planning[-1])][turn] += (time.thread_time() - start) * 1000 / len(pixels)


NativeEngine._apply, Operations.run = named, timed
for turn in range(ROUNDS):  # noqa: B007 - `timed` reads it
    engine.run(pixels, ["fc8"], 1)
print("| Layer | ms an image | Share of peak |\n|---|---|---|")
for name in classifier.weights:
    layer, rounds, share = layers[name], times[name], "-"
    if layer.kind == "conv" and not layer.is_first:
        positions = np.prod([divide_up(layer.shape[0], side) * (side + 2) for side in tile_for(layer)])
        products = positions * np.prod(layer.kernel_shape[2:])
        share = f"{products / np.median(rounds) / 1e6 / options.peak:.0%}"
    print(f"| {name} | {np.median(rounds):.1f} | {share} |")
print(f"| all | {sum(map(np.median, times.values())):.1f} | |")
