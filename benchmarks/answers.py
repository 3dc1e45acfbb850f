"""How far the answers move, in percentage points over all 1,000 classes, between two ways of running.

engines: native against TensorFlow. npy: an exported vgg16.npy against its source.
shrinking: large photos against the same ones decoded in full.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from vgg16 import Classifier, export, find_images
from vgg16.images import loading

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("what", choices=("engines", "npy", "shrinking"))
parser.add_argument("paths", nargs="+")
options = parser.parse_args()
paths = find_images(options.paths).paths


def probabilities(**settings):
    results = Classifier(top_k=1000, **settings).classify_many(paths)
    return np.array([[p.probability for p in sorted(result.predictions, key=lambda p: p.index)] for result in results])


if options.what == "shrinking":
    paths = [path for path in paths if (picture := loading.load_picture(path, 256)).image.size != picture.size]
ours = probabilities(engine="native")
if options.what == "engines":
    other = probabilities(engine="tensorflow")
elif options.what == "npy":
    with tempfile.TemporaryDirectory() as scratch:
        export(file := Path(scratch, "vgg16.npy"))
        other = probabilities(weights=file, crop="center")
else:
    loading._OVERSAMPLING = 0
    other = probabilities(engine="native")
gaps, same = np.abs(ours - other).max(axis=1) * 100, (ours.argmax(axis=1) == other.argmax(axis=1)).sum()
print(f"{len(paths)} images; same top-1 on {same}; median {np.median(gaps):.3f}, largest {gaps.max():.3f} points")
