"""Which photo gets which class. Matching reads no pixels, so the photos are empty files."""

import csv
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vgg16 import Vgg16Error
from vgg16.datasets.labelled import from_folders, from_label_file
from vgg16.evaluation.truths import class_indices
from vgg16.model.labels import imagenet_labels, named_labels

pytestmark = pytest.mark.usefixtures("workdir")

LETTERS = "a.jpg", "b.jpg", "c.jpg"
NUMBERS = "1.jpg", "2.jpg", "3.jpg"
PETS = named_labels(["cat", "dog", "sea snake"])


def make(names):
    for name in names:
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).touch()


def read(text, names=LETTERS, columns=None, classes=None, file="labels.csv"):
    """In `text`, a slash between spaces ends a line."""
    make(names)
    Path(file).write_text(text.replace(" / ", "\n"), encoding="utf-8")
    return from_label_file("photos", file, columns, classes and (lambda: classes))


def indices(labelled, classes=PETS):
    rows = [labelled.rows[path] for path in sorted(labelled.rows)]
    return class_indices(rows, classes).indices


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,dog / b.jpg,sea snake / c.jpg,dog",
        "a.jpg dog / b.jpg sea snake / c.jpg dog",
        "a.jpg: dog / b.jpg: sea snake / c.jpg: dog",
        "a.jpg = dog / b.jpg = sea snake / c.jpg = dog",
        'a.jpg: dog / b.jpg: "sea snake" / c.jpg: dog',
        "a.jpg - 1 / b.jpg - 2 / c.jpg - 1",
        "a.jpg,dog / b.jpg;sea snake / c.jpg dog",
        "| file | label | / |---|:-:| / | a.jpg | dog | / | b.jpg | sea snake | / | c.jpg | dog |",
        "file,label / a.jpg,dog / \ufefffile,label / b.jpg,sea snake / \ufeffc.jpg,dog",
        "file,label,truth / a.jpg,1,1 / b.jpg,2,2 / c.jpg,1,1",
        r"photos\a.jpg,dog / photos\b.jpg,sea snake / .\photos\c.jpg,dog",
        "dog;a / sea snake;b / dog;c",
        "a.jpg 1 / b.jpg,2 / c.jpg\t1",
        "My pets / # checked twice / a.jpg 1 / b.jpg 2 / c.jpg 1",
        "Bild,Tier / a,dog / b,sea snake / c,dog",
        "id,breed / a,dog / b,sea snake / c,dog",
        ",image,kind / 0,a.jpg,1 / 1,b.jpg,2 / 2,c.jpg,1",
        "file,id,category / a.jpg,0,1 / b.jpg,1,2 / c.jpg,2,1",
        "file,id,notes / a.jpg,dog,x / b.jpg,sea snake,y / c.jpg,dog,z",
        "file,label,category / a.jpg,dog,cat / b.jpg,sea snake,cat / c.jpg,dog,cat",
        "0\t1.000000\ta.jpg / 1\t2.000000\tb.jpg / 2\t1.000000\tc.jpg",
        "a.jpg dog 0 1 2 2 / b.jpg 2 0 1 2 2 / c.jpg dog 0 0 1 1",
        "a.jpg 1 30 5 60 50 / b.jpg 2 10 0 30 40 / c.jpg 1 50 2 70 9",
        "a.jpg,30,5,60,50,1 / b.jpg,10,20,30,40,2 / c.jpg,50,2,70,9,1",
        "filename,width,height,kind,xmin,ymin / a.jpg,1,1,1,0,0 / b.jpg,2,2,2,0,0 / c.jpg,0,0,1,0,0",
        "ImageId,PredictionString / a,dog 1 2 3 4 dog 5 6 7 8  / b,2 1 2 3 4 / c,dog 1 2 3 4",
        "image,cat,dog,sea snake / a,0,1,0 / b,0,0,1 / c,0,1.0,0",
        "a.jpg,train,dog / b.jpg,val,sea snake / c.jpg,test,dog",
        "a.jpg dog train / b.jpg 2 val / c.jpg dog train",
        "a.jpg,1,dog / b.jpg,2,sea snake / c.jpg,1,dog",
        "filename,path,label / a.jpg,photos/a.jpg,1 / b.jpg,photos/b.jpg,2 / c.jpg,photos/c.jpg,1",
        "image,0,1,2 / a,0,1,0 / b,0,0,1 / c,0,1,0",
        "image,label / a,1.000000e+00 / b,2E+00 / c,1 / z,n/a / Total,4",
        "dog / sea snake / dog",
        "label / 1 / 2 / 1 /  / ",
    ],
)
@pytest.mark.parametrize("classes", [PETS, None], ids=["evaluate", "train"])
def test_layouts(text, classes):
    labelled = read(text, classes=classes)
    assert (indices(labelled), labelled.absent, labelled.unlabelled) == ([1, 2, 1], {}, [])


@pytest.mark.parametrize(
    "text",
    [
        "3,1 / 2,2 / 1,1",
        "label,id / 1,3 / 1,1 / 2,2",
        "id,image_id,label / 1,2,2 / 2,3,1 / 3,1,1",
        ",Bild,label / 1,2,2 / 2,3,1 / 3,1,1",
        "1,2.jpg,2 / 2,3.jpg,1 / 3,1.jpg,1",
        "1 dog / 2 sea snake / 3 dog",
        "1 / 2 / 1",
    ],
)
@pytest.mark.parametrize("names", [NUMBERS, ["001.jpg", "002.jpg", "003.jpg"]])
def test_photos_named_by_numbers(text, names):
    text = text.replace("1.jpg", names[0]).replace("2.jpg", names[1]).replace("3.jpg", names[2])
    assert indices(read(text, names)) == [1, 2, 1]


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("1,2,dog / 2,3,cat / 3,1,dog", NUMBERS, "column 1 .* or column 2 .* could name the photos"),
        ("1,x.jpg,dog / 2,y.jpg,cat", NUMBERS, "none of the images"),
        ("id,image,label / 1,x,dog / 2,y,cat", NUMBERS, "none of the images"),
        ("1 a.jpg / 2 b.jpg / 3 c.jpg", LETTERS, "no column that looks like a class"),
        ("a.jpg,0,0,1,1 / b.jpg,1,1,2,2", LETTERS, "no column that looks like a class"),
        ("a.jpg,train / b.jpg,test", LETTERS, "no column that looks like a class"),
        ("a.jpg,dog,cat / b.jpg,cat,dog / c.jpg,cat,dog", LETTERS, "could be the class; choose with `columns"),
        ("a.jpg,0,dog / b.jpg,0,cat / c.jpg,1,cat", LETTERS, "could be the class"),
        ("image,class,target / a,1,2 / b,2,1", LETTERS, "'class' or 'target' could be the class"),
        ("image,cat,dog / a,1,0 / b,1,1", LETTERS, "line 3 marks 2 classes"),
        ("a,1,0 / b,0,1", LETTERS, "add a header"),
        ("a,cat 1 2 3 4 dog 1 2 3 4", LETTERS, "boxes of both cat and dog"),
        ("cat / dog", LETTERS, "2 lines for the 3"),
        ("cat / dog / cat / dog", LETTERS, "4 lines for the 3"),
        ("cat / dog / cat", ["1.jpg", "2.jpg", "10.jpg"], "whether 10.jpg or 2.jpg comes first"),
        ("cat / dog / cat", ["a.jpg", "a (1).jpg", "b.jpg"], r"whether a \(1\).jpg or a.jpg comes first"),
        ("cat / dog", ["sea/a.jpg", "sea side/a.jpg"], "programs differ"),
        ("Tier / cat / dog / cat", LETTERS, "4 lines for the 3.*change that to 'label'"),
        ("a.jpg / b.jpg / c.jpg", LETTERS, "each row needs a class"),
        ("a / b / c", LETTERS, "each row needs a class"),
        ("dog a.jpg / sea snake b.jpg", LETTERS, "line 2 has 3 cells but line 1 has 2"),
        ("image,id,kind / a,1,cat / b,1,dog / c,2,dog", LETTERS, "'kind' or 'id' could be the class"),
        ("a.jpg,0.25 / b.jpg,0.5", LETTERS, "no column that looks like a class"),
        (" / ".join(f"{3 * n},{'abcdefghijk'[n]}.jpg" for n in range(11)), LETTERS, "no column that looks like"),
        ("a.jpg,cat,val / b.jpg,dog,val / c.jpg;cat;val", LETTERS, "line 3 is not parted like"),
        ("(a.jpg) cat / (b.jpg) dog / (c.jpg) cat", LETTERS, "each row needs a class"),
        ("path,label,true_label / a.jpg,cat,dog / b.jpg,dog,dog", LETTERS, "'true_label' or 'label' could be"),
        ("path,class_index,Ground truth / a.jpg,0,dog / b.jpg,1,dog", LETTERS, "'Ground truth' or 'class_index'"),
        ('{ / "a.jpg": "cat", / "b.jpg": "dog" / }', LETTERS, "is JSON; save it as a CSV"),
        ('[{"file": "a.jpg", "label": "cat"}]', LETTERS, "is JSON"),
        ("a,cat", ["a.jpg", "a.png"], "a could be"),
    ],
)
@pytest.mark.parametrize("classes", [PETS, None], ids=["evaluate", "train"])
def test_doubt_is_an_error(text, names, message, classes):
    with pytest.raises(Vgg16Error, match=message):
        read(text, names, classes=classes)


def test_a_models_classes_or_columns_settle_the_class():
    text = "Bild,Wer,Tier / a,Ann,dog / b,Bo,sea snake / c,Bo,dog"
    assert indices(read(text, classes=PETS)) == [1, 2, 1]
    for columns in "bild, TIER", "1,3", ("Bild", 3):
        assert indices(read(text, columns=columns)) == [1, 2, 1]
    for columns, message in (None, "'Wer' or 'Tier'"), ("Bild,Art", "has 'Bild', 'Wer', 'Tier'"), ("Bild", "two"):
        with pytest.raises(Vgg16Error, match=message):
            read(text, columns=columns)


@pytest.mark.parametrize("first", ["z.jpg,cat", "z,dog", "z,top"])
def test_a_first_row_whose_photo_is_absent_is_no_header(first):
    ending = ".jpg" if ".jpg" in first else ""
    labelled = read(f"{first} / a{ending},dog / b{ending},top")
    assert list(labelled.absent) == [f"z{ending}"]


def test_one_hot_classes_may_be_named_like_other_columns():
    labelled = read("image,left,no,up / a,1,0,0 / b,0,1,0 / c,0,0,1")
    assert indices(labelled, named_labels(["up", "no", "left"])) == [2, 1, 0]


def test_a_shuffled_lst_begins_with_an_id():
    assert indices(read("70\t1\tc.jpg / 2\t1\ta.jpg / 31\t2\tb.jpg", file="val.lst")) == [1, 2, 1]


def test_imagenets_list_is_matched_by_the_photos_numbers():
    ids = ["n01440764"] * 50_000
    ids[6], ids[49_999] = "n01443537", "n15075141"
    labelled = read("\n".join(ids), [f"ILSVRC2012_val_{number:08}.JPEG" for number in (2, 7, 50_000)])
    assert (indices(labelled, imagenet_labels()), len(labelled.absent)) == ([0, 1, 999], 49_997)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([f"thing {index}" for index in range(11)], [1, 10, 2]),
        (["1", "10", "2", "3"], [0, 1, 2]),
        ([f"{number:02}" for number in range(1, 12)], [0, 9, 1]),
    ],
)
def test_numbered_folders_are_indices_unless_the_model_has_such_names(names, expected):
    make(["1/a.jpg", "10/a.jpg", "2/a.jpg"])
    assert indices(from_folders("photos"), named_labels(names)) == expected


def test_numbers_for_a_model_whose_classes_are_numbers():
    classes = named_labels("123")
    assert indices(read("file label / a.jpg 1 / b.jpg 2"), classes) == [0, 1]
    assert indices(read("file class_index / a.jpg 1 / b.jpg 2"), classes) == [1, 2]
    assert indices(read("a.jpg 1 / b.jpg 3"), classes) == [0, 2]
    assert indices(read("a.jpg 0 / b.jpg 2"), classes) == [0, 2]
    for text, message in ("a.jpg 1 / b.jpg 2", "add the header"), ("file,label / a,0 / b,1", "no class '0'"):
        with pytest.raises(Vgg16Error, match=message):
            indices(read(text), classes)


@given(
    truths=st.lists(st.integers(0, 2), min_size=3, max_size=12),
    order=st.permutations(range(4)),
    delimiter=st.sampled_from(",;\t| "),
    header=st.sampled_from([None, ("file", "label"), ("ImageId", "Class"), ("Bild", "Tier")]),
    ending=st.sampled_from(["", ".jpg"]),
    by_name=st.booleans(),
)
def test_column_order_delimiter_and_header_change_nothing(truths, order, delimiter, header, ending, by_name):
    rows = [[*header, "split", "score"]] if header else []
    with tempfile.TemporaryDirectory() as folder:
        for number, truth in enumerate([*truths, truths[0]]):
            Path(folder, f"p{number:02}.jpg").touch()
            rows.append([f"p{number:02}{ending}", PETS[truth].id if by_name else truth, "val", 0.5])
        with open(f"{folder}/labels.csv", "w", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([row[index] for index in order] for row in rows)
        labelled = from_label_file(folder, f"{folder}/labels.csv")
    assert (indices(labelled), labelled.absent) == ([*truths, truths[0]], {})


@pytest.mark.parametrize("missing", ['""', "NA", "nan", "#N/A", "N/A", "NULL", "\\N"])
@pytest.mark.parametrize("layout", ["file,label / a,dog / b,{} / c,cat", "label / dog / {} / cat"])
def test_a_missing_value_is_no_class(layout, missing):
    labelled = read(layout.format(missing))
    assert (indices(labelled), labelled.unlabelled) == ([1, 0], [str(Path("photos/b.jpg"))])


@pytest.mark.parametrize("text", ["Tier / cat / dog", "Tier / 0 / 1"])
def test_an_unknown_header_does_not_make_up_for_a_missing_line(text):
    with pytest.raises(Vgg16Error, match=r"line 1: 'Tier'.*may be a header"):
        read(text)
    with pytest.raises(Vgg16Error, match="line 1: the model has no class 'Tier'"):
        indices(read(text, classes=PETS))


def test_a_first_class_may_come_once_under_a_header_or_for_a_model():
    assert indices(read("label / cat / dog / dog")) == indices(read("cat / dog / dog", classes=PETS)) == [0, 1, 1]


def test_a_typed_class_may_end_in_a_number():
    labelled = read("a.jpg room 1 / b.jpg room 2 / c.jpg hall")
    assert indices(labelled, named_labels(["hall", "room 1", "room 2"])) == [1, 2, 0]


@pytest.mark.parametrize("sign", [":", " ="])
def test_a_typed_class_may_be_the_name_of_a_split(sign):
    labelled = read(f"a.jpg{sign} train / b.jpg{sign} car / c.jpg{sign} tram")
    assert indices(labelled, named_labels(["car", "train", "tram"])) == [1, 0, 2]


def test_a_namesake_outside_the_folder_does_not_stand_in_for_its_photo():
    Path("a.jpg").touch()
    labelled = read("a.jpg,cat / b.jpg,dog", ["val/a.jpg", "val/b.jpg"])
    assert list(labelled.rows) == [str(Path("photos/val", name)) for name in ("a.jpg", "b.jpg")]
