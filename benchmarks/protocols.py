"""Accuracy and cost of test protocols. Each is a name, or a name and its scales, as in dense:288."""

import argparse
import time

from vgg16 import Classifier, evaluate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("labels")
parser.add_argument("protocols", nargs="+")
parser.add_argument("--engine", default="native")
options = parser.parse_args()
print("| Protocol | Scales | Images | Top-1 | Top-5 | ms an image |\n|---|---|---|---|---|---|")
for text in options.protocols:
    name, _, scales = text.partition(":")
    classifier = Classifier(engine=options.engine, protocol=name, scales=[int(q) for q in scales.split(",") if q])
    start = time.perf_counter()
    scores = evaluate(classifier, options.folder, options.labels)
    cost = (time.perf_counter() - start) / scores.images * 1000
    used = ", ".join(map(str, classifier.protocol.scales))
    print(f"| {name} | {used} | {scores.images} | {scores.top1:.1%} | {scores.top5:.1%} | {cost:.0f} |", flush=True)
