"""Label files from their bytes to a score, with the real weights."""

import os
import shutil
from pathlib import Path

import pytest

from vgg16 import Vgg16Error, evaluate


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
        (b"file,label\nother.png,cup", "none of the images"),
        ("file,label\ncafé.png,cup".encode("cp1252"), "CSV UTF-8"),
        ("file,label\ncup.png,cup".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_unclear_label_files_name_the_cause(real, photos, content, message):
    Path("labels.csv").write_bytes(content)
    with pytest.raises(Vgg16Error, match=message):
        evaluate(real, "photos", "labels.csv")


def test_each_public_layout_scores_as_the_clean_one(real, shared, workdir):
    os.mkdir("photos")
    for number in range(1, 13):
        shutil.copy(shared / "imagenet" / "images" / f"ILSVRC2012_val_{number:08}.JPEG", "photos")
    scores = {file.name: evaluate(real, "photos", file) for file in (shared / "cases" / "labels").iterdir()}
    assert len(scores) >= 11
    for name, score in scores.items():
        assert (score.images, score.in_top1, score.pairs) == (12, 7, scores["clean.txt"].pairs), name
