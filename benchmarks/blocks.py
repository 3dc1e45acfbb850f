"""Compare the four first blocks on DIR/train, DIR/val and DIR/test."""

import argparse
import tempfile
from pathlib import Path

from vgg16 import Classifier, evaluate, train
from vgg16.model.intervals import wilson_interval
from vgg16.training.history import Listener

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, metavar="DIR")
parser.add_argument("--steps", type=int, nargs="+", default=[4], metavar="T", help="a DF-RNN row for each")
options = parser.parse_args()
folder = options.folder
variants = [("vgg16", None), ("residual", None), ("dense", None), *(("dfrnn", steps) for steps in options.steps)]
print("| First block | Parameters | pool1 variance unexplained | Validation | Test (95% interval) |")
print("|---|---|---|---|---|")
for name, steps in variants:
    said = []
    with tempfile.TemporaryDirectory() as scratch:
        trained = train(
            folder, Path(scratch, "model.safetensors"), architecture=name, steps=steps, listener=Listener(said.append)
        )
    scores = evaluate(Classifier(trained.weights), folder / "test")
    low, high = wilson_interval(scores.in_top1, scores.images)
    block = sum(layer.parameters for key, layer in trained.weights.architecture.weighted.items() if "conv1" in key)
    unexplained = next((word for line in said if "variance" in line for word in line.split() if "%" in word), "-")
    print(
        f"| {name}{f', t = {steps}' if steps else ''} | {block:,} | {unexplained} "
        f"| {trained.best.validation.accuracy:.1%} | {scores.top1:.1%} ({low:.1%} to {high:.1%}) |",
        flush=True,
    )
