from pathlib import Path

import pytest
from helpers import photo_folder, run

from vgg16 import Vgg16Error, load_weights
from vgg16.training.data import load_data
from vgg16.training.history import Listener


@pytest.mark.parametrize(
    ("header", "train", "val"),
    [
        ("image,kind,split", "train", "val"),
        ("", "Training", "valid"),
        ("name,kind,is_valid", "False", "True"),
        ("name,kind,is_valid", "0.0", "1.0"),
    ],
)
def test_a_split_column_is_kept_and_is_not_the_class(workdir, header, train, val):
    photo_folder(Path("photos"), 6)
    rows = [f"00{n},{('bus', 'train')[n % 2]},{val if n > 3 else train}" for n in range(6)]
    Path("a.csv").write_text("\n".join([header, *rows]))
    data = load_data("photos", "a.csv", 0, Listener())
    assert [label.name for label in data.labels] == ["bus", "train"]
    assert (data.validation.paths, data.validation.truths.tolist()) == (["photos/004.png", "photos/005.png"], [0, 1])


def test_photos_marked_for_testing_are_not_trained_on(workdir):
    photo_folder(Path("photos"), 6)
    Path("a.csv").write_text("image,label,is_test\n" + "".join(f"00{n},{'ab'[n % 2]},{n > 3}\n" for n in range(6)))
    data = load_data("photos", "a.csv", 0, Listener())
    assert sorted(data.training.paths + data.validation.paths) == [f"photos/00{n}.png" for n in range(4)]


@pytest.mark.parametrize("marks", ["is_valid,is_test", "is_train,is_test", "is_train,is_valid,is_test"])
def test_a_test_column_counts_beside_the_other_marks(workdir, marks):
    photo_folder(Path("photos"), 6)
    splits = ["is_train", "is_valid", "is_test"]
    rows = [f"00{n},{'ab'[n % 2]}," + ",".join(str(splits[n // 2] == m) for m in marks.split(",")) for n in range(6)]
    Path("a.csv").write_text("\n".join([f"image,label,{marks}", *rows]))
    data = load_data("photos", "a.csv", 0, Listener())
    assert data.training.paths == ["photos/000.png", "photos/001.png"]
    assert data.validation.paths == ["photos/002.png", "photos/003.png"]


@pytest.mark.parametrize("header", ["subset", "phase", "Usage"])
def test_an_unknown_split_is_named(workdir, header):
    photo_folder(Path("photos"), 2)
    Path("a.csv").write_text(f"image,label,{header}\n000,a,train\n001,b,dev")
    with pytest.raises(Vgg16Error, match=r"line 3.*not 'dev'"):
        load_data("photos", "a.csv", 0, Listener())


def test_numbered_classes_are_in_the_order_of_their_numbers(workdir):
    photo_folder(Path("photos"), 6)
    Path("a.txt").write_text("".join(f"00{n}.png {(10, 2, 1)[n % 3]}.0\n" for n in range(6)))
    assert [label.name for label in load_data("photos", "a.txt", 0, Listener()).labels] == ["1", "2", "10"]
    with pytest.raises(Vgg16Error, match="`columns` describes a label file"):
        load_data("photos", None, 0, Listener(), "1,2")


def test_the_command_takes_columns_and_counts_absent_files_in_one_line(workdir):
    photo_folder(Path("photos"), 6)
    Path("a.csv").write_text("".join(f"{n:03}.png,{'xyz'[n % 3]},{'ab'[n % 2]}\n" for n in range(106)))
    done = run("train", "photos", "--labels", "a.csv", "--columns", "1,3", "-o", "model.safetensors")
    assert done.returncode == 1
    assert [line for line in done.err.splitlines() if ".png" in line] == [
        "100 listed files are absent, such as 006.png"
    ]
    assert [label.name for label in load_weights("model.safetensors").labels] == ["a", "b"]
