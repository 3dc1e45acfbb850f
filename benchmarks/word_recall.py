"""Recall and precision of words at a probability of 0.5, on photos whose ImageNet class is known.

usage: python benchmarks/word_recall.py FOLDER [--truth FILE.csv] [--words dog,bird]

Without --truth, each file's name starts with its class's WordNet id. The file has a column of file names, and then
one of class indices.
"""

import argparse
import csv
import os

import numpy as np

from vgg16 import Classifier, find_images, look_up


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--truth")
    parser.add_argument("--words", default="dog,bird")
    options = parser.parse_args()
    classifier, paths = Classifier(), find_images(options.folder).paths
    names = [os.path.basename(path) for path in paths]
    if options.truth:
        with open(options.truth, newline="") as file:
            index_of = {row[0]: row[1] for row in csv.reader(file)}
        truths = [int(index_of[name]) for name in names]
    else:
        ids = [label.id for label in classifier.weights.labels]
        truths = [ids.index(name[:9]) for name in names]
    probabilities = np.array([outcome.value.probabilities for outcome in classifier.score_many(paths)])
    for word in options.words.split(","):
        classes = list(look_up(word)[0].classes)
        wanted, found = np.isin(truths, classes), probabilities[:, classes].sum(axis=1) >= 0.5
        right = (wanted & found).sum()
        print(
            f"{word}: found {right} of {wanted.sum()} with {found.sum() - right} false;",
            f"recall {right / wanted.sum():.1%}, precision {right / found.sum():.1%}",
        )


if __name__ == "__main__":
    main()
