"""Train on a few photos a class from DIR/train, and see how honest the model is about DIR/test and unrelated photos."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from vgg16 import Classifier, find_images, train
from vgg16.inference.familiarity import is_unfamiliar
from vgg16.weights.model import FAMILIAR

DRAWS = {2: 24, 5: 10, 17: 3}  # by the number of classes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, metavar="DIR")
parser.add_argument("unrelated", metavar="PHOTOS")
options = parser.parse_args()
top, rng = options.folder / "train", np.random.default_rng(0)
names = sorted(path.name for path in top.iterdir())
tests, unrelated = (find_images(folder).paths for folder in (options.folder / "test", options.unrelated))
test_names = np.array([Path(path).parent.name for path in tests])


def trained_on(classes, photos):
    chosen = rng.choice(names, classes, replace=False)
    files = [file for name in chosen for file in rng.choice(sorted((top / name).iterdir()), photos, replace=False)]
    with tempfile.TemporaryDirectory() as scratch:
        labels = Path(scratch, "labels.csv")
        labels.write_text("file,label\n" + "".join(f"{file.relative_to(top)},{file.parent.name}\n" for file in files))
        return train(top, Path(scratch, "model.safetensors"), labels=labels)


# Every model has the same frozen layers, so each photo goes through them once.
frozen = Classifier(trained_on(2, 3).weights)
outputs = [outcome.value for outcome in frozen.layer_outputs([*tests, *unrelated], ["features", "joined"])]
test_rows = np.concatenate([output["joined"] for output in outputs[: len(tests)]])


def measure(trained):
    known = np.array([label.name for label in trained.weights.labels])
    (kernel, bias), is_known = trained.weights["fc8"], np.isin(test_names, known)
    is_right = known[(test_rows @ kernel + bias).argmax(axis=1)] == test_names
    marked = np.array([is_unfamiliar(trained.weights[FAMILIAR], output["features"]) for output in outputs])
    own, others = np.split(marked, [len(tests)])
    return trained.accuracy, is_right[is_known].mean(), own[is_right].mean(), others.mean()


print("| Photos a class | Classes | Leave-one-out | Test | Right answers marked | Unrelated photos marked |")
print("|---|---|---|---|---|---|")
for photos in 3, 5, 10:
    for classes, draws in DRAWS.items():
        means = np.mean([measure(trained_on(classes, photos)) for _ in range(draws)], axis=0)
        print(f"| {photos} | {classes} | {' | '.join(f'{mean:.1%}' for mean in means)} |", flush=True)
