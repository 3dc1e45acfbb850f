"""Lay out Flowers-102 as class folders of links, in the two splits that docs/training.md reports.

SPLIT is a CSV with the columns file, name and official_split (train, valid or test).
"""

import argparse
import csv
from pathlib import Path

LAYOUTS = {
    "official": {"train": "train", "valid": "val", "test": "test"},
    "large": {"train": "test", "valid": "val", "test": "train"},  # the official test set trains
}

parser = argparse.ArgumentParser(description=__doc__)
for name in "photos", "split", "into":
    parser.add_argument(name, type=Path)
options = parser.parse_args()
photos = {path.name: path.resolve() for path in options.photos.rglob("*.jpg")}
with open(options.split, newline="") as file:
    for row in csv.DictReader(file):
        for layout, parts in LAYOUTS.items():
            folder = options.into / layout / parts[row["official_split"]] / row["name"]
            folder.mkdir(parents=True, exist_ok=True)
            (folder / row["file"]).symlink_to(photos[row["file"]])
