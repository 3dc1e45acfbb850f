"""Train a head on DIR/train and DIR/val, with and without refit, and score both on DIR/test.

The two models share every layer but the last, so one pass over the test photos serves both.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from vgg16 import Classifier, find_images, train
from vgg16.model.intervals import wilson_interval

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, metavar="DIR")
parser.add_argument("--unrelated", metavar="PHOTOS", help="a folder of photos that should be marked unfamiliar")
options = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    default, refitted = (train(options.folder, Path(scratch, f"{n}.safetensors"), refit=n) for n in (None, True))
print(default, f"{len(default.suspects)} of {len(default.checks)} photos look mislabelled", sep="\n", flush=True)

classifier, architecture = Classifier(default.weights), default.weights.architecture
[layer] = architecture.layers[architecture.output_layer].sources
kernel, bias = refitted.weights[architecture.output_layer]
paths, names = find_images(options.folder / "test").paths, [label.name for label in default.weights.labels]
truths = np.array([names.index(Path(path).parent.name) for path in paths])
outcomes = classifier.score_many(paths, layers=[layer], describe=lambda rows: np.einsum("f,fc", rows[layer], kernel))
scores = [outcome.value for outcome in outcomes]
answers = {"default": [s.probabilities for s in scores], "--refit": [s.description + bias for s in scores]}
for name, rows in answers.items():
    right = int((np.argmax(rows, axis=1) == truths).sum())
    low, high = wilson_interval(right, len(paths))
    print(f"{name}: {right:,} of {len(paths):,}, {right / len(paths):.1%} ({low:.1%} to {high:.1%})")
print(f"Mean top percentage {np.max(answers['default'], axis=1).mean():.1%}")
print(f"Unfamiliar: {np.mean([s.unfamiliar for s in scores]):.1%} of the test photos")
if options.unrelated:
    results = classifier.classify_many(find_images(options.unrelated).paths)
    print(f"Unfamiliar: {np.mean([result.unfamiliar for result in results]):.1%} of the unrelated photos")
