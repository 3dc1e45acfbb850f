import csv
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from helpers import CAT, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

from vgg16 import Classifier, Vgg16Error, evaluate
from vgg16.evaluation import Evaluation
from vgg16.inference.results import Prediction, Result
from vgg16.model.intervals import wilson_interval
from vgg16.model.labels import named_labels


def test_a_subset_of_class_folders_scores_by_name_or_id(real, workdir):
    for folder in "Egyptian_cat", "n02123045", "goldfish":  # right, in the top five, wrong
        os.mkdir(folder)
        shutil.copy(CAT, folder)
    shutil.copy(CAT, "loose.jpg")
    Path("goldfish/bad.jpg").touch()
    scores = evaluate(real, ".").as_dict()
    assert [scores[name] for name in ("images", "failed", "unlabelled", "top1", "top5")] == [3, 1, 1, 1 / 3, 2 / 3]
    os.rename("goldfish", "crane")
    with pytest.raises(Vgg16Error, match=r"crane.*n02012849.*n03126707"):
        evaluate(real, ".")


def test_the_command(photos):
    Path("val.txt").write_text("cup.png 3\ngone.png 4\nlost.png 4\n")
    done = run("evaluate", "photos", "--labels", "val.txt", "--format", "json", "--plot", "plot.png")
    assert (done.returncode, done.err) == (1, "2 listed files are absent, such as gone.png\n")
    assert json.loads(done.out).items() >= {"images": 1, "failed": 0, "absent": 2, "unlabelled": 2}.items()
    assert Image.open("plot.png").size == (1500, 800)
    assert (
        "1 images scored; 0 failed; 2 unlabelled; 2 absent\nTop-1"
        in run("evaluate", "photos", "--labels", "val.txt").out
    )


def test_scores_as_csv(photos):
    Path("val.txt").write_text("cup.png 3\nspare.png 3\n")
    scores = json.loads(run("evaluate", "photos", "--labels", "val.txt", "--format", "json").out)
    assert "Top-1" in run("evaluate", "photos", "--labels", "val.txt", "-o", "scores.csv").err
    with open("scores.csv", encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["index"], row["label"], row["images"], float(row["recall"])) == ("3", "thing 3", "2", scores["top1"])


def test_timms_counts(real, shared):
    scores = evaluate(real, shared / "imagenet" / "images", shared / "imagenet" / "expected.csv")
    assert abs(scores.in_top1 - 141) <= 3 and abs(scores.in_top5 - 181) <= 3


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_figures_equal_scikit_learns_and_scipys(pairs):
    scores = Evaluation(named_labels("abcd"))
    for truth, answer in pairs:
        scores.add(Result("", (Prediction(answer, "", "", 1.0),)), truth)
    truths, answers = zip(*pairs, strict=True)
    precision, recall, _, _ = precision_recall_fscore_support(
        truths, answers, labels=sorted(set(truths)), zero_division=0, average=None
    )
    assert [row["precision"] or 0 for row in scores.by_class()] == pytest.approx(precision)
    assert [row["recall"] for row in scores.by_class()] == pytest.approx(recall)
    expected = binomtest(scores.in_top1, len(pairs)).proportion_ci(method="wilson")
    assert wilson_interval(scores.in_top1, len(pairs)) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("truths", "were_indices", "hint"),
    [
        (range(1, 21), True, "count from 1: subtracting 1 gives top-1 100.00%"),
        ([*range(1, 16), 15, 500, 500, 500, 500], True, "subtracting 1 gives top-1 75.00%"),
        ([999, *range(19)], True, "adding 1 gives top-1 95.00%"),
        (range(500, 520), True, "A shift by one doesn't fix it.*devkit"),
        (range(1, 21), False, "at chance. Check that"),
        ([*range(10), *range(500, 510)], True, None),
        ([1, 2], True, None),
    ],
)
def test_a_score_at_chance_names_its_likely_cause(truths, were_indices, hint):
    scores = Evaluation(named_labels([f"class {index}" for index in range(1000)]), were_indices=were_indices)
    for answer, truth in enumerate(truths):
        scores.add(Result("", (Prediction(answer, "", "", 1.0),)), truth)
    if hint is None:
        assert scores.hint is None
    else:
        assert all(re.search(hint, text) for text in (scores.hint, str(scores), scores.as_dict()["hint"]))


def test_the_command_takes_columns_and_hints_at_a_shift(workdir):
    os.mkdir("cats")
    for number in range(5):
        shutil.copy(CAT, f"cats/{number}.jpg")
    answer = Classifier().classify(CAT).predictions[0].index
    shifted = answer + 1 if answer < 9 else answer - 1
    Path("a.csv").write_text("file,mine,yours\n" + "".join(f"{n}.jpg,{answer},{shifted}\n" for n in range(5)))
    words = "evaluate", "cats", "--labels", "a.csv", "--format", "json"
    assert "'mine' or 'yours' could be the class; choose with --columns FILE,CLASS" in run(*words).err
    done = run(*words, "--columns", "file,yours")
    assert done.returncode == 0 and "1 gives top-1 100.00%" in json.loads(done.out)["hint"]
    assert evaluate(Classifier(), "cats", "a.csv", columns=("file", 2)).top1 == 1
