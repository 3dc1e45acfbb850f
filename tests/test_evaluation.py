import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from helpers import CAT, blobs, plain_pooled_scores, plain_scores, random_weights, run, shares, softmax
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

from vgg16 import Architecture, Classifier, Vgg16Error, evaluate
from vgg16.evaluation import Evaluation
from vgg16.evaluation.scores import wilson_interval
from vgg16.inference.protocols import PROTOCOLS
from vgg16.inference.results import Prediction, Result
from vgg16.model.labels import named_labels


@pytest.fixture
def photos(workdir):
    os.mkdir("photos")
    shutil.copy(CAT, "photos/猫 1.jpg")
    Image.fromarray(skimage.data.coffee()).save("photos/cup.png")
    blobs(0).save("photos/spare.png")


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


@pytest.mark.parametrize(
    "text",
    [
        "file,class_index\n猫 1.jpg,285\ncup.png,967\n",
        "\ufeffMy labels;;\r\n\r\nFile ; Notes;LABEL\r\n猫 1.JPG;a, b;egyptian cat \r\n;;\r\ncup.png;; Espresso\r\n",
        'sep=\t\nid\tfile\n"n02124075"\tphotos/猫 1.jpg\nN07920052\t.\\cup\n\tspare.png\n',
        "id,filename,label\n1,猫 1.jpg,285\n2,cup.png,espresso\n2,cup.png,espresso",
        "file,class_index,label\n猫 1.jpg,285.0,a cat of mine\ncup.png,967,espresso",
        "猫 1.jpg 285\r\n\r\ncup.png\t967\r\n",
    ],
)
def test_label_files_as_people_save_them(real, photos, text):
    Path("labels.csv").write_bytes(text.encode())
    scores = evaluate(real, "photos", "labels.csv")
    assert (scores.pairs, scores.unlabelled) == ({(285, 285): 1, (967, 967): 1}, ["photos/spare.png"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file,label\ncup.png,expresso", r"line 2.*espresso"),
        (b"file,class_index\ncup.png,1000", "outside 0 to 999"),
        (b"file,class_index\ncup.png,9.67", "whole number"),
        (b"file,class_index,label\ncup.png,968,espresso", "class_index means 'cup', but label is 'espresso'"),
        (b"file,label\ncup.png,cup\ncup.png,espresso", r"line 3.*another class.*line 2"),
        (b"file,label\ncup.png,tabby, tabby cat", "more cells"),
        (b'file,label,notes\ncup.png,cup,"5 inch\nspare.png,cup,', "unclosed quote"),
        (b"image,kind\ncup.png,cup", "header"),
        (b"file,label\nother.png,cup", "none of the images"),
        ("file,label\ncafé.png,cup".encode("cp1252"), "CSV UTF-8"),
        ("file,label\ncup.png,cup".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_unclear_label_files_name_the_cause(real, photos, content, message):
    Path("labels.csv").write_bytes(content)
    with pytest.raises(Vgg16Error, match=message):
        evaluate(real, "photos", "labels.csv")


def test_the_command(photos):
    Path("val.txt").write_text("cup.png 3\ngone.png 4\n")
    done = run("evaluate", "photos", "--labels", "val.txt", "--format", "json", "--plot", "plot.png")
    assert (done.returncode, done.err) == (1, "photos/gone.png: no such file or directory\n")
    assert json.loads(done.out).items() >= {"images": 1, "failed": 1, "unlabelled": 2}.items()
    assert Image.open("plot.png").size == (1500, 800)
    assert "1 images scored; 1 failed; 2 unlabelled\nTop-1" in run("evaluate", "photos", "--labels", "val.txt").out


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


def test_ten_crop_is_the_mean_over_ten_crops(tiny):
    whole = np.asarray(blobs(0, (90, 80)))
    crops = [whole[top : top + 64, left : left + 64] for left, top in ((0, 0), (26, 0), (0, 16), (26, 16), (13, 8))]
    expected = softmax(plain_scores(tiny.weights, np.array(crops + [crop[:, ::-1] for crop in crops]))).mean(axis=0)
    result = Classifier(tiny.weights, protocol="ten-crop", scales=[80], top_k=10).classify(whole)
    assert shares(result) == pytest.approx(dict(enumerate(expected)), abs=1e-3)


@pytest.mark.parametrize("size", [(130, 100), (2500, 100), (100, 1700)])
def test_dense_slides_the_fc_layers_over_the_whole_picture(tiny, size):
    """The long ones run in pieces, which must not show."""
    whole, weights = np.asarray(blobs(0, size)), tiny.weights
    expected = []
    [outcome] = tiny.layer_outputs([whole], ["pool5"], views=lambda picture: [whole, whole[:, ::-1]])
    for x in outcome.value["pool5"]:
        x = np.array([x[r : r + 2, c : c + 2].ravel() for r in range(len(x) - 1) for c in range(x.shape[1] - 1)])
        for name in "fc6", "fc7":
            x = np.maximum(x @ weights[name][0] + weights[name][1], 0)
        expected.append(softmax((x @ weights["fc8"][0] + weights["fc8"][1]).mean(axis=0)))
    classifier = Classifier(weights, protocol="dense", scales=[100], top_k=10)
    assert shares(classifier.classify(whole)) == pytest.approx(dict(enumerate(np.mean(expected, axis=0))), abs=5e-4)


@pytest.mark.parametrize(("protocol", "views"), list(zip(PROTOCOLS, (1, 2, 10, 2, 6, 150), strict=True)))
def test_engines_agree_on_each_protocol(tiny, protocol, views):
    native, graph = (
        Classifier(tiny.weights, engine=name, protocol=protocol, top_k=10) for name in ("native", "tensorflow")
    )
    [(result, count)] = native.classify_with_previews(
        [CAT], lambda picture: len(native.protocol.views(picture, tiny.weights.architecture))
    )
    assert count == views
    assert shares(result) == pytest.approx(shares(graph.classify(CAT)), abs=2e-3)


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
@pytest.mark.parametrize("size", [(130, 100), (790, 100), (100, 1700)])
def test_a_pooled_head_sees_a_long_picture_whole(engine, size):
    weights = random_weights(Architecture(classes=10, size=64, width=1 / 8, head="pooled"))
    weights["fc8"][0][...] *= 30  # so that a small change in the features shows
    whole = np.array(blobs(0, size))
    whole[-300:, -300:] = np.random.default_rng(0).integers(0, 256, whole[-300:, -300:].shape)  # unlike the rest
    expected = softmax(plain_pooled_scores(weights, np.stack([whole, whole[:, ::-1]]))).mean(axis=0)
    classifier = Classifier(weights, engine=engine, protocol="dense", scales=[100], top_k=10)
    assert shares(classifier.classify(whole)) == pytest.approx(dict(enumerate(expected)), abs=2e-3)


def test_dense_refuses_a_strip(tiny):
    with pytest.raises(Vgg16Error, match="32 times"):
        Classifier(tiny.weights, protocol="dense").classify(np.zeros((1, 60_000, 3), np.uint8))
