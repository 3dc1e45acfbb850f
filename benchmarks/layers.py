"""Each layer's time on one core in a full batch, and the share of the CPU's int16 peak that its products reach."""

import argparse
import time
from collections import defaultdict
from itertools import islice

import numpy as np

from vgg16 import Classifier, find_images
from vgg16.engines.native.engine import NativeEngine
from vgg16.engines.native.layout import divide_up, tile_for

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
apply, times = NativeEngine._apply, defaultdict(list)


def timed(self, operations, layer, *arguments):
    start = time.perf_counter()
    result = apply(self, operations, layer, *arguments)
    times[layer.weights][-1] += (time.perf_counter() - start) * 1000 / len(pixels)
    return result


NativeEngine._apply = timed
for _ in range(7):
    for name in classifier.weights:
        times[name].append(0)
    engine.run(pixels, ["fc8"], 1)
print("| Layer | ms an image | Share of peak |\n|---|---|---|")
for name, rounds in times.items():
    layer, share = layers[name], "-"
    if layer.kind == "conv" and not layer.is_first:
        positions = np.prod([divide_up(layer.shape[0], side) * (side + 2) for side in tile_for(layer)])
        products = positions * np.prod(layer.kernel_shape[2:])
        share = f"{products / np.median(rounds) / 1e6 / options.peak:.0%}"
    print(f"| {name} | {np.median(rounds):.1f} | {share} |")
print(f"| all | {sum(map(np.median, times.values())):.1f} | |")
