"""Time each verb as a whole process, from the command line and from Python.

SETS is the folder that make_photos.py filled. PHOTOS holds 200 photos, and LABELS is their label file.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from compare import timed

import vgg16

parser = argparse.ArgumentParser(description=__doc__)
for name in "sets", "photos", "labels":
    parser.add_argument(name, type=lambda text: Path(text).resolve())
parser.add_argument("--only", nargs="+", metavar="WORD", help="run the cases whose names hold one of these")
options = parser.parse_args()
photos, labels, sets, one = options.photos, options.labels, options.sets, min(options.photos.iterdir())


def classify(path, *words, settings=""):
    return ["classify", path, *words], f"list(Classifier({settings}).classify_many(find_images({str(path)!r}).paths))"


def embed(path):
    code = f"save_embeddings(embed(Classifier(), find_images({str(path)!r}).paths), 'b.npz', overwrite=True)"
    return ["embed", path, "-o", "a.npz", "--overwrite"], code


def with_imports(code):
    return f"from vgg16 import {', '.join(name for name in vgg16.__all__ if name + '(' in code)}; {code}"


# The command's words, then the same in Python.
CASES = {
    "summary": (["summary"], "summarise()"),
    "classify, 1 photo": classify(one),
    "classify, 200": classify(photos),
    "classify, 200, with a report": (
        ["classify", photos, "--report", "a.html"],
        f"write_report(Classifier(), find_images({str(photos)!r}).paths, 'b.html')",
    ),
    "evaluate, 200": (
        ["evaluate", photos, "--labels", labels],
        f"evaluate(Classifier(), {str(photos)!r}, {str(labels)!r})",
    ),
    "embed, 1 photo": embed(one),
    "embed, 200": embed(photos),
    "classify, 200 thumbnails": classify(sets / "thumbnails"),
    "classify, 100 JPEGs of 12 MP": classify(sets / "12mp-jpg"),
    "classify, 24 PNGs of 12 MP": classify(sets / "12mp-png"),
    "classify, 12 HEICs of 12 MP": classify(sets / "12mp-heic"),
    "plot, 1 photo": (["classify", one, "--plot", "a.png"], None),
    "plot with a heat map, 1 photo": (["classify", one, "--plot", "b.png", "--explain"], None),
    "export own.npy": (["export", "own.npy"], "export('other.npy')"),
    "own.npy, cold, 1 photo": (["classify", one, "--weights", "own.npy"], None),
    "own.npy, warm, 1 photo": classify(one, "--weights", "own.npy", settings="'own.npy'"),
    "own.npy, 200": classify(photos, "--weights", "own.npy", settings="'own.npy'"),
}

with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    print("| Case | Command, s | Python, s | Peak MB |\n|---|---|---|---|")
    for name, (words, code) in CASES.items():
        if not options.only or any(word in name for word in options.only):
            seconds, megabytes, _ = timed([sys.executable, "-m", "vgg16", *words])
            python = f"{timed([sys.executable, '-c', with_imports(code)])[0]:.2f}" if code else ""
            print(f"| {name} | {seconds:.2f} | {python} | {megabytes:.0f} |", flush=True)
