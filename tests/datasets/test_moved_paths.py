"""Label files that hold another machine's paths. Matching reads no pixels, so the photos are empty files."""

from pathlib import Path

import pytest

from vgg16.datasets.labelled import from_label_file
from vgg16.errors import UsageError

pytestmark = pytest.mark.usefixtures("workdir")


def read(folder, files, *lines):
    """Each photo's class by its path below `folder`, and the listed names that are absent."""
    for file in files.split():
        Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, file).touch()
    Path("labels.csv").write_text("\n".join(lines), encoding="utf-8")
    labelled = from_label_file(folder, "labels.csv")
    classes = {
        Path(path).relative_to(folder).as_posix(): "".join(row.classes.values()) for path, row in labelled.rows.items()
    }
    return classes, list(labelled.absent)


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("wrapper", ["", "archive/"])
@pytest.mark.parametrize(
    "start", ["/content/drive/My Drive/data/", "C:\\Users\\Zoë B\\data\\", "\\\\nas\\data\\", "../input/", "~/data/"]
)
def test_a_path_finds_the_photo_that_it_ends_in(start, wrapper, separator):
    rows = [f"{start}{name}{start[-1]}1.jpg{separator}{label}" for name, label in [("dog", "pug"), ("Cat", "manx")]]
    found = read("photos", f"{wrapper}cat/1.jpg {wrapper}dog/1.jpg", *rows)
    assert found == ({f"{wrapper}cat/1.jpg": "manx", f"{wrapper}dog/1.jpg": "pug"}, [])


@pytest.mark.parametrize(
    ("folder", "files", "ours", "other"),
    [
        ("photos", "cat/1.jpg cat/2.jpg", "/x/cat/1.jpg", "/x/dog/2.jpg"),
        ("photos", "cat/1.jpg 1.jpg", "/x/cat/1.jpg", "/x/dog/1.jpg"),
        ("cat", "1.jpg 2.jpg", "/x/cat/1.jpg", "/x/dog/2.jpg"),
        ("valid", "cat/1.jpg", "/x/val/cat/1.jpg", "/x/train/cat/1.jpg"),
        ("2024/images", "1.jpg", "/x/2024/images/1.jpg", "/x/2023/images/1.jpg"),
    ],
)
def test_a_namesake_in_another_folder_is_absent(folder, files, ours, other):
    assert read(folder, files, f"{other},pug", f"{ours},manx") == ({files.split()[0]: "manx"}, [other])


def test_photos_that_were_gathered_in_one_folder():
    found = read("photos", "a.jpg b.jpg", "/x/cat/a.jpg,manx", "/x/dog/b.jpg,pug")
    assert found == ({"a.jpg": "manx", "b.jpg": "pug"}, [])


@pytest.mark.parametrize(
    ("folder", "files", "paths", "message"),
    [
        ("photos", "1.jpg", ["/x/cat/1.jpg", "/x/dog/1.jpg"], "line 2: .*could be /x/dog/1.jpg or /x/cat/1.jpg"),
        ("val", "cat/1.jpg", ["/x/train/cat/1.jpg"], "line 1: .* another folder's photo"),
        ("cat", "1.jpg ../dog/1.jpg", ["/x/dog/1.jpg"], "another folder's photo"),
        ("photos", "cat/1.jpg", ["/x/dog/1.jpg"], "such as cat.1.jpg, or a full path that ends so"),
    ],
)
def test_doubt_is_an_error(folder, files, paths, message):
    with pytest.raises(UsageError, match=message):
        read(folder, files, *(f"{path},pet" for path in paths))


def test_old_paths_count_only_where_names_fall_short():
    header = "filename,path,label"
    renamed = read("flat", "1.jpg 2.jpg", header, "1.jpg,/x/2.jpg,manx", "2.jpg,/x/1.jpg,pug")
    assert renamed == ({"1.jpg": "manx", "2.jpg": "pug"}, [])
    namesakes = read("sorted", "a/1.jpg b/1.jpg", header, "1.jpg,/x/a/1.jpg,manx", "1.jpg,/x/b/1.jpg,pug")
    assert namesakes == ({"a/1.jpg": "manx", "b/1.jpg": "pug"}, [])
