"""Time `find` beside `classify` on PHOTOS, then a second question, and then questions about 100,000 photos.

The large set is hard links in SCRATCH, whose rows in the store repeat those of PHOTOS.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

from vgg16 import Classifier, find, find_images
from vgg16.inference.pipeline import Outcome
from vgg16.inference.store import Store, kind_for, store_file

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos")
parser.add_argument("scratch", type=Path)
parser.add_argument("--part", choices=("first", "later", "large"), required=True)
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
os.environ["VGG16_CACHE"] = str(options.scratch / "cache")
classifier = Classifier()
classifier.prepare()
paths = find_images(options.photos).paths


def run(*words):
    """Seconds, and the most memory in MB."""
    start = time.perf_counter()
    command = ["time", "--format", "%M", sys.executable, "-m", "vgg16", *words]  # GNU time
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024


def ask(folder):
    questions = {
        "find dog": ["find", "dog", folder],
        "find --like": ["find", "--like", paths[0], folder],
        "sort --dry-run": ["sort", folder, "--into", options.scratch / "sorted", "--link", "--dry-run"],
    }
    for name, words in questions.items():
        seconds, memory = zip(*(run(*words) for _ in range(options.rounds)), strict=True)
        print(f"{name}: {statistics.median(seconds):.2f} s, {max(memory):.0f} MB")


def make_large(folder):
    kinds = [kind_for(classifier, name) for name in ("scores", "likeness")]
    shutil.copytree(options.photos, options.scratch / "originals")
    originals = cycle(find_images(options.scratch / "originals").paths)
    links = [folder / f"{number // 500:03}" / f"IMG_{number:06}.jpg" for number in range(100_000)]
    for link in links:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(next(originals))
    with Store() as store:
        values = {kind: dict(store.values(kind, paths, None)) for kind in kinds}
        rows = cycle(Outcome(None, {kind: values[kind][n] for kind in kinds}) for n in range(len(paths)))
        list(store.values(kinds[0], list(map(str, links)), lambda missing: islice(rows, len(missing))))


if options.part == "first":
    for _ in range(options.rounds):
        store_file().unlink(missing_ok=True)
        classifying, finding = run("classify", options.photos)[0], run("find", "dog", options.photos)[0]
        print(f"classify {classifying:.2f} s, find {finding:.2f} s: {classifying / finding:.1%} of the rate")
else:
    find(classifier, "dog", options.photos)
    if options.part == "large" and not (options.scratch / "large").exists():
        make_large(options.scratch / "large")
    ask(options.photos if options.part == "later" else options.scratch / "large")
    print(f"the store takes {store_file().stat().st_size / 1e6:.0f} MB")
