"""Time each verb as a whole process, from the command line and from Python.

SETS is the folder that make_photos.py filled, and PHOTOS holds 200 photos.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from compare import timed

import vgg16

parser = argparse.ArgumentParser(description=__doc__)
for name in "sets", "photos":
    parser.add_argument(name, type=lambda text: Path(text).resolve())
parser.add_argument("--classes", type=lambda text: Path(text).resolve(), help="class folders to train on")
parser.add_argument("--only", nargs="+", metavar="WORD", help="run the cases whose names hold one of these")
options = parser.parse_args()
photos, sets, one = options.photos, options.sets, min(options.photos.iterdir())


def classify(path, weights=None):
    code = f"list(Classifier({weights!r}).classify_many(find_images({str(path)!r}).paths))"
    return ["classify", path, *["--weights", weights] * bool(weights)], code


def embed(path):
    code = f"save_embeddings(embed(Classifier(), find_images({str(path)!r}).paths), 'b.npz', overwrite=True)"
    return ["embed", path, "-o", "a.npz", "--overwrite"], code


def evaluate(path):
    """The labels are made up, since only the time matters."""
    files, labels = sorted(path.iterdir()) if path.is_dir() else [path], f"{path.name}.txt"
    Path(labels).write_text("".join(f"{file.name} {number % 1000}\n" for number, file in enumerate(files)))
    folder = str(files[0].parent)
    return ["evaluate", folder, "--labels", labels], f"evaluate(Classifier(), {folder!r}, {labels!r})"


def report(path):
    code = f"write_report(Classifier(), find_images({str(path)!r}).paths, 'b.html', overwrite=True)"
    return ["classify", path, "--report", "a.html", "--overwrite"], code


def plot(explained):
    code = f"import vgg16.plots as p; c, x = Classifier(), {str(one)!r}; "
    code += f"p.save_figure(p.result_figure(c, x, c.classify(x){', Explainer(c).explain(x)' * explained}), 'b.png')"
    return ["classify", one, "--plot", "a.png", "--overwrite", *["--explain"] * explained], code


def export(suffix):
    return ["export", f"a{suffix}"], f"export('b{suffix}')"


def move_ten_photos(folder):
    """To another class, as mending their labels would."""
    first, second, *_ = sorted((folder / "train" if (folder / "train").is_dir() else folder).iterdir())
    for photo in sorted(first.iterdir())[:10]:
        photo.rename(second / f"moved-{photo.name}")


def cases():
    """A name, the command's words, and the same in Python."""
    yield "summary", ["summary"], "summarise()"
    yield "download, cached", ["download"], "load_weights()"
    for path in one, photos, *sorted(sets.iterdir()):
        count = len(os.listdir(path)) if path.is_dir() else 1
        for verb in classify, evaluate, embed, report:
            yield f"{verb.__name__}, {count} of {path.name}", *verb(path)
    yield "plot", *plot(False)
    yield "plot with a heat map", *plot(True)
    for suffix in ".safetensors", ".onnx", ".keras", ".npy":
        yield f"export {suffix}", *export(suffix)
    for name, path in ("cold, 1", one), ("warm, 1", one), ("200", photos):
        yield f"your own .npy, {name}", classify(path, "a.npy")[0], classify(path, "b.npy")[1]
    if options.classes:
        for folder in "c", "d":  # copies, of which the store knows nothing
            shutil.copytree(options.classes, folder)
        again = ["train", "c", "-o", "c.safetensors", "--overwrite"], "train('d', 'd.safetensors', overwrite=True)"
        yield "train", *again
        yield "train again", *again
        for folder in "c", "d":
            move_ten_photos(Path(folder))
        yield "train again, 10 photos moved", *again


def with_imports(code):
    return f"from vgg16 import {', '.join(name for name in vgg16.__all__ if name + '(' in code)}; {code}"


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    print("| Case | Command, s | Python, s | Peak MB |\n|---|---|---|---|")
    for name, words, code in cases():
        if not options.only or any(word in name for word in options.only):
            seconds, megabytes, _ = timed([sys.executable, "-m", "vgg16", *words])
            python, _, _ = timed([sys.executable, "-c", with_imports(code)])
            print(f"| {name} | {seconds:.2f} | {python:.2f} | {megabytes:.0f} |", flush=True)
