"""The package as a Python user meets it."""

import inspect
import re
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import pandas
import pytest
from helpers import CAT, photo_folder, run

import vgg16
from vgg16 import Classifier, ClassifierSettings, Prediction, Result, evaluate, summarise, to_dataframe, train
from vgg16.training.settings import Settings

SOURCE = Path(vgg16.__file__).parent


def test_a_bare_import_reaches_everything():
    script = "import vgg16; vgg16.plots.result_figure; print(*dir(vgg16)); print(vgg16.__version__)"
    names, version = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert {"Classifier", "train", "plots"} <= set(names.split()) and "import_module" not in names
    assert run("--version").out == f"vgg16-classify {version}\n"
    assert f"## {version}\n" in (SOURCE.parent / "CHANGELOG.md").read_text()


@pytest.mark.parametrize("name", vgg16.__all__)
def test_no_folder_shadows_a_public_name_and_each_function_documents_its_parameters(name):
    public = getattr(vgg16, name)
    assert public.__name__ == name and not (SOURCE / name).exists() and public.__doc__
    if inspect.isfunction(public) or public is Classifier:
        assert [word for word in inspect.signature(public).parameters if f"{word}: " not in public.__doc__] == []


@pytest.mark.parametrize("package", [vgg16, vgg16.plots, vgg16.distributed])
def test_every_public_signature_can_be_read(package):
    """`inspect` evaluates annotations, and raises NameError at a name that only the type checker imports."""
    things = [getattr(package, name) for name in package.__all__]
    members = [getattr(thing, name) for thing in things for name in vars(thing) if not name.startswith("_")]
    for thing in things + list(filter(inspect.isfunction, members)):
        if not (isinstance(thing, type) and issubclass(thing, Exception)):
            assert str(inspect.signature(thing)).startswith("(")


@pytest.mark.parametrize(("function", "settings"), [(Classifier, ClassifierSettings), (train, Settings)])
def test_a_signature_shows_every_setting_with_its_default(function, settings):
    parameters = inspect.signature(function).parameters
    assert {f.name: parameters[f.name].default for f in fields(settings)} == vars(settings())


def test_only_the_command_line_names_flags(tiny, workdir):
    library = [file for file in SOURCE.rglob("*.py") if "cli" not in file.parts]
    assert [file.name for file in library if re.search(r"(?<!ray start) --[a-z]", file.read_text())] == []
    Path("a.onnx").touch()
    with pytest.raises(vgg16.Vgg16Error, match="pass `overwrite=True` to"):
        vgg16.export("a.onnx")
    assert "pass --overwrite to" in run("export", "a.onnx").err


def test_things_print_as_the_commands_do(tiny, workdir):
    photo_folder(workdir / "photos" / "thing 1", 2)
    scores = evaluate(tiny, "photos")
    assert f"{tiny.classify(CAT)}\n" == run("classify", CAT).out
    assert f"{scores}\n" == run("evaluate", "photos").out
    assert f"{summarise()!r}\n" == run("summary").out
    assert repr(scores).startswith("<Evaluation of 2 images: top-1 ")
    assert "<td>thing 1 (1)</td>" in scores._repr_html_() and "<td>102,764,544</td>" in summarise()._repr_html_()


def test_a_results_text_stays_text():
    result = Result("<b>\x1b.jpg", (Prediction(3, "n3", "<i>", 0.5),), unfamiliar=True)
    assert repr(result) == "<Result for <b>\\x1b.jpg: <i> 50.00%, unfamiliar>"
    assert "&lt;b&gt;\\x1b.jpg" in result._repr_html_() and "<td>&lt;i&gt;</td><td>50.00%</td>" in result._repr_html_()


def test_a_data_frame_and_parquet_hold_what_the_csv_does(workdir):
    weights, paths = SOURCE.parent / "tests" / "version1.safetensors", ["missing.jpg", str(CAT)]
    for name in "r.csv", "r.parquet":
        assert run("classify", *paths, "-o", name, "--weights", weights).returncode == 1
    frame, expected = to_dataframe(Classifier(weights).classify_many(paths)), pandas.read_csv("r.csv")
    assert list(frame) == list(expected) and frame["index_1"].dtype == "Int64"
    assert frame["error"][0] == expected["error"][0]
    assert frame.drop(columns="error").iloc[1].to_dict() == pytest.approx(
        expected.drop(columns="error").iloc[1].to_dict(), abs=1e-6
    )
    table = pandas.read_parquet("r.parquet")
    assert list(table["path"]) == paths and table["predictions"][1][0]["label"] == expected["label_1"][1]
    assert "can't be resumed" in run("classify", CAT, "-o", "r.parquet", "--resume").err
    assert list(to_dataframe([])) == ["path", "error"]


def test_weights_compare_by_their_contents(tiny):
    assert tiny.weights == replace(tiny.weights) != replace(tiny.weights, crop="pad")
    assert tiny.weights != "something else"
