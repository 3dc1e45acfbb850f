"""Lay out Fashion-MNIST (Xiao, Rasul and Vollgraf 2017) as the class folders that docs/fine-tuning.md reports.

SOURCE holds the four idx files, as Debian's dataset-fashion-mnist does in /usr/share/datasets/fashion-mnist.
Training and validation get a seeded 500 and 100 of each class's training photos, and test gets all 10,000.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot")
TRAINING, VALIDATION = 500, 100


def read(source: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    pixels = gzip.decompress((source / f"{part}-images-idx3-ubyte.gz").read_bytes())
    truths = gzip.decompress((source / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28), np.frombuffer(truths, np.uint8, offset=8)


def write(folder: Path, photos: np.ndarray, numbers: np.ndarray) -> None:
    folder.mkdir(parents=True)
    for number in numbers:
        Image.fromarray(photos[number]).save(folder / f"{number:05}.png")


parser = argparse.ArgumentParser(description=__doc__)
for name in "source", "into":
    parser.add_argument(name, type=Path)
options = parser.parse_args()
(photos, truths), (test_photos, test_truths) = (read(options.source, part) for part in ("train", "t10k"))
rng = np.random.default_rng(0)
for truth, name in enumerate(CLASSES):
    numbers = rng.permutation(np.flatnonzero(truths == truth))
    write(options.into / "train" / name, photos, numbers[:TRAINING])
    write(options.into / "val" / name, photos, numbers[TRAINING : TRAINING + VALIDATION])
    write(options.into / "test" / name, test_photos, np.flatnonzero(test_truths == truth))
