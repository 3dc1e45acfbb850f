import csv
import json
import os
import re
from pathlib import Path

import pytest
from helpers import photo_folder, run

from vgg16 import Classifier, Vgg16Error, evaluate
from vgg16.datasets.label_files import Row
from vgg16.evaluation import Evaluation, report_mistakes, save_mistakes
from vgg16.evaluation.truths import group_indices
from vgg16.files import locked
from vgg16.inference.results import Prediction, Result
from vgg16.model.groups import groups_for
from vgg16.model.labels import imagenet_labels, named_labels


@pytest.fixture
def photos(workdir):
    """Twelve photos and a label file, which gives them each of the ten classes in turn."""
    paths = [os.path.relpath(path) for path in photo_folder(workdir / "photos", 12)]
    Path("labels.csv").write_text("file,label\n" + "".join(f"{p},thing {n % 10}\n" for n, p in enumerate(paths)))
    return paths


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_list_and_the_page_hold_each_wrong_photo_worst_first(photos, tiny):
    done = run("evaluate", "photos", "--labels", "labels.csv", "--mistakes", "wrong.csv", "--report", "wrong.html")
    assert (done.returncode, done.err) == (0, "")
    expected = []
    for number, result in enumerate(tiny.classify_many(photos)):
        names, label = [prediction.label for prediction in result.predictions], f"thing {number % 10}"
        if names[0] != label:
            rank = str(names.index(label) + 1) if label in names else ""
            expected.append((result.predictions[0].probability, result.path, label, names[0], rank))
    expected.sort(reverse=True)
    listed = read("wrong.csv")
    assert len(listed) >= 9
    assert [(r["path"], r["label"], r["predicted"], r["label_rank"]) for r in listed] == [row[1:] for row in expected]
    assert [float(row["probability"]) for row in listed] == pytest.approx([row[0] for row in expected], abs=1e-5)
    page = [json.loads(line) for line in re.findall(r'^\{"path".*', Path("wrong.html").read_text(), re.MULTILINE)]
    assert [(row["path"], row["note"]) for row in page] == [(row[1], f"Labelled {row[2]}") for row in expected]
    assert all(row["jpeg"] for row in page)
    again = evaluate(tiny, "photos", "wrong.csv")  # the list is a label file too
    assert (again.images, again.top1) == (len(listed), 0)


def test_names_in_the_list_are_not_formulas(workdir):
    evaluation = Evaluation(named_labels(["=1+1", '猫,"b"']))
    save_mistakes(evaluation, "none.csv")
    assert Path("none.csv").read_text("utf-8-sig").startswith("path,label,predicted,probability,")
    evaluation.add(Result("@a.jpg", (Prediction(1, "", "", 0.5),)), 0)
    save_mistakes(evaluation, "one.csv")
    [row] = read("one.csv")
    assert (row["path"], row["label"], row["predicted"]) == ("./@a.jpg", "'=1+1", '猫,"b"')


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--mistakes old.csv", "already exists"),
        ("--mistakes labels.csv --overwrite", "also an input"),
        ("--mistakes a.csv -o a.csv", "different names"),
        ("--mistakes a.xlsx", "must end in .csv"),
        ("--report a.pdf", "must end in .html"),
        ("--report busy.html", "another run is writing"),
    ],
)
def test_outputs_are_checked_before_the_weights_are_read(photos, words, message):
    Path("old.csv").write_text("mine")
    with locked("busy.html"):
        done = run("evaluate", "photos", "--labels", "labels.csv", "--weights", "absent.npy", *words.split())
    assert done.returncode == 2 and message in done.err
    assert sorted(os.listdir()) == ["labels.csv", "old.csv", "photos"]


def test_python_replaces_no_input_and_nothing_unasked(photos, tiny):
    evaluation = evaluate(tiny, "photos", "labels.csv")
    with pytest.raises(Vgg16Error, match="also an input"):
        save_mistakes(evaluation, "labels.csv", overwrite=True)
    report_mistakes(tiny, evaluation, "a.html")
    with pytest.raises(Vgg16Error, match="already exists"):
        report_mistakes(tiny, evaluation, "a.html")


@pytest.mark.parametrize("classes", [2, 5, 6])
def test_top_5_is_printed_only_where_it_could_be_missed(classes):
    evaluation = Evaluation(named_labels("abcdef"[:classes]))
    evaluation.add(Result("", (Prediction(0, "", "", 1.0),)), 0)
    for text in str(evaluation), repr(evaluation), evaluation._repr_html_():
        assert "top-1" in text.lower() and ("top-5" in text.lower()) == (classes > 5)
    assert evaluation.as_dict()["top5"] == 1


def test_groups_are_scored_by_their_names_or_by_their_classes(photos, tiny):
    words = ["thing 3", tiny.classify(photos[0]).predictions[0].label]
    assert words[0] != words[1]
    grouped = Classifier(tiny.weights, groups=words)
    truths = [name if (name := f"thing {n % 10}") in words else "other" for n in range(12)]
    answers = [result.predictions[0].label for result in grouped.classify_many(photos)]
    Path("groups.csv").write_text("file,label\n" + "".join(f"{p},{t}\n" for p, t in zip(photos, truths, strict=True)))
    Path("indices.txt").write_text("".join(f"{path} {n % 10}\n" for n, path in enumerate(photos)))
    names = [*words, "other"]
    expected = sorted((names.index(t), names.index(a)) for t, a in zip(truths, answers, strict=True))
    for labels in "labels.csv", "groups.csv", "indices.txt":
        assert sorted(evaluate(grouped, "photos", labels).pairs.elements()) == expected
    done = run("evaluate", "photos", "--labels", "labels.csv", "--groups", ",".join(words), "--format", "json")
    assert [row["label"] for row in json.loads(done.out)["classes"]] == names
    report_mistakes(grouped, evaluate(grouped, "photos", "labels.csv"), "wrong.html")
    assert Path("wrong.html").read_text().count('"note": "Labelled ') == sum(t != a for t, a in expected) > 0


def test_everyday_words_count_as_the_group_that_holds_them():
    classes = imagenet_labels()
    groups = groups_for(classes, "dog,cat")

    def truths(*names):
        return group_indices([Row("here", "a.jpg", {"folder": name}) for name in names], classes, groups).indices

    assert truths("Dogs", "terrier", "beagle", "cats", "n02123045", "bird", "other", "281") == [0, 0, 0, 1, 1, 2, 2, 1]
    with pytest.raises(Vgg16Error, match="spans several"):
        truths("animal")
    with pytest.raises(Vgg16Error, match="no class 'qwzx'"):
        truths("qwzx")
