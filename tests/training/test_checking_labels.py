"""Wrong labels, small sets, and training again."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs, run
from PIL import Image

from vgg16 import Classifier, Vgg16Error, train
from vgg16.engines.native import packing
from vgg16.engines.native.engine import NativeEngine
from vgg16.inference.store import store_file
from vgg16.plots import save_figure, training_figure
from vgg16.training import Trained, report_suspects, save_suspects
from vgg16.training.history import Listener, Score, Step

pytestmark = pytest.mark.usefixtures("workdir")
TINTS = {"=red": (150, 0, 0), "green": (0, 150, 0), "blue": (0, 0, 150), "yellow": (150, 150, 0)}


def make_class(name, count, folder="data"):
    os.makedirs(f"{folder}/{name}")
    for number in range(count):
        picture = blobs([list(TINTS).index(name), number, len(folder)])
        pixels = np.asarray(picture) * 0.4 + TINTS[name]
        Image.fromarray(pixels.astype(np.uint8)).save(f"{folder}/{name}/{number}.png")


def trained_again(**options):
    return train("data", "model.safetensors", overwrite=True, **options)


@pytest.fixture
def data(workdir):
    for name in "=red", "green", "blue":
        make_class(name, 10)


@pytest.fixture
def views_run(monkeypatch):
    counts, real = [], NativeEngine.run

    def counted(engine, pixels, *others):
        counts.append(len(pixels))
        return real(engine, pixels, *others)

    monkeypatch.setattr(NativeEngine, "run", counted)
    return counts


def test_the_command_names_a_photo_in_the_wrong_folder(data):
    assert trained_again().suspects == []
    os.rename("data/=red/3.png", "data/green/stray.png")
    done = run("train", "data", "-o", "a.safetensors", "--suspects", "a.csv", "--report", "a.html", "--plot", "a.svg")
    # The interval is Wilson's for 29 of 30, from scipy.stats.binomtest.
    assert "Leave-one-out accuracy 96.67% on 30 photos (95% interval 83.3% to 99.4%)\n" in done.out
    assert "1 of 30 photos looks mislabelled\n" in done.out
    header, (*cells, score) = csv.reader(Path("a.csv").read_text(encoding="utf-8-sig").splitlines())
    assert header == ["path", "label", "suggested", "score"]
    assert cells == ["data/green/stray.png", "green", "'=red"] and 0.75 < float(score) <= 1
    page = Path("a.html").read_text()
    assert "data/green/stray.png" in page and "Labelled green" in page and "data/green/0.png" not in page
    assert "data/green/stray.png" in Path("a.svg").read_text()


@pytest.mark.parametrize("options", [{}, {"copies": 2}])
def test_repeats_and_copies_do_not_vouch_for_a_wrong_label(data, options):
    os.rename("data/blue/3.png", "data/green/stray.png")
    Image.open("data/green/stray.png").resize((120, 90)).save("data/green/again.jpg", quality=95)
    found = {(Path(suspect.path).name, suspect.suggested.label) for suspect in trained_again(**options).suspects}
    assert found == {("stray.png", "blue"), ("again.jpg", "blue")}


def test_validation_photos_are_checked_too_and_a_few_are_called_few():
    for name in "green", "blue":
        make_class(name, 10, "data/train")
        make_class(name, 2, "data/val")
    os.rename("data/val/blue/1.png", "data/val/green/stray.png")
    trained = trained_again()
    assert [suspect.path for suspect in trained.suspects] == ["data/val/green/stray.png"]
    assert str(trained) == (
        "Validation accuracy 75.00% on 4 photos (95% interval 30.1% to 95.4%), which is too few to say much"
    )
    bars = training_figure(trained).axes[0]
    assert [label.get_text() for label in bars.get_yticklabels()] == ["green", "blue"]
    assert [bar.get_width() for bar in bars.patches] == pytest.approx([2 / 3, 1])


def test_a_photo_that_is_alone_in_its_class_is_learned_but_not_scored(data):
    make_class("yellow", 1)
    shutil.copy("data/yellow/0.png", "data/yellow/same.png")
    trained = trained_again()
    assert (trained.scored, trained.accuracy, trained.suspects) == (30, 1, [])
    assert Classifier(trained.weights).classify("data/yellow/0.png").predictions[0].label == "yellow"


def test_one_photo_a_class_is_refused_and_two_are_enough():
    for name in "green", "blue":
        make_class(name, 1, "single")
        make_class(name, 2)
    with pytest.raises(Vgg16Error, match="at least two different photos"):
        train("single", "a.safetensors")
    trained = trained_again()
    assert (trained.scored, trained.accuracy) == (4, 1)


def test_no_list_or_plot_replaces_an_input(data):
    Path("labels.csv").write_text("file,label\n" + "".join(f"{p},{p.parent.name}\n" for p in Path("data").glob("*/*")))
    trained = train("labels.csv", "model.safetensors")
    with pytest.raises(Vgg16Error, match="also an input"):
        save_suspects(trained, "labels.csv", overwrite=True)
    with pytest.raises(Vgg16Error, match="also an input"):
        save_figure(training_figure(trained), "data/green/0.png")
    report_suspects(trained, "a.html")
    with pytest.raises(Vgg16Error, match="already exists"):
        report_suspects(trained, "a.html")
    refused = run("train", "data", "-o", "b.safetensors", "--method", "scratch", "--suspects", "a.csv")
    assert refused.returncode == 2 and "only the head and finetune" in refused.err


def test_training_again_runs_only_new_and_changed_photos(data, views_run):
    first = trained_again()
    assert trained_again().weights == first.weights and sum(views_run) == 30
    make_class("yellow", 4)
    blobs(0).save("data/green/0.png")
    views_run.clear()
    second = trained_again()
    assert sum(views_run) == 5
    assert trained_again(store=False).weights == second.weights and sum(views_run) == 5 + 34


@pytest.mark.parametrize("options", [{"size": 32}, {"crop": "pad"}, {"copies": 1, "seed": 1}])
def test_other_options_get_their_own_features(data, options):
    trained_again(copies=1)
    trained_again()
    assert trained_again(**options).weights == trained_again(store=False, **options).weights


def test_training_again_reads_no_photo_and_packs_no_convolution(data, tiny, monkeypatch):
    first = trained_again()
    monkeypatch.delattr("vgg16.training.repeats.load_picture")
    monkeypatch.delattr("vgg16.inference.pipeline.load_picture")
    monkeypatch.delattr(packing, "pack_convolution")
    assert trained_again().weights == first.weights


def test_a_head_imports_no_slow_library(data):
    code = "import sys, vgg16; vgg16.train('data', 'a.safetensors'); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "vgg16.training.ridge" in modules and not modules & {"sklearn", "tensorflow", "matplotlib", "scipy.optimize"}


def test_the_store_is_left_alone_on_request_and_done_without_if_it_fails(data, monkeypatch):
    monkeypatch.setenv("VGG16_CACHE", "cache")
    assert run("train", "data", "-o", "a.safetensors", "--no-store").returncode == 0
    assert not store_file().parent.exists()
    store_file().parent.write_text("in the way")
    said = []
    assert trained_again(listener=Listener(said.append)).accuracy == 1
    assert sum("will read these photos again" in line for line in said) == 1


def test_starting_from_a_trained_model_names_the_classes_that_are_lost(data):
    train("data", "first.safetensors")
    said = []
    trained_again(weights="first.safetensors", listener=Listener(said.append))
    assert not any("loses" in line for line in said)
    shutil.rmtree("data/blue")
    make_class("yellow", 3)
    trained_again(weights="first.safetensors", listener=Listener(said.append))
    assert "loses these classes: blue\nTo add a class" in "\n".join(said)


def test_past_the_limit_a_head_reads_only_the_averages(data, monkeypatch):
    assert trained_again().weights.architecture.head == "moments"
    monkeypatch.setattr("vgg16.training.trainer.MOST_ROWS_FOR_MOMENTS", 59)
    trained = trained_again(copies=1)
    assert (trained.weights.architecture.head, trained.accuracy) == ("pooled", 1)


def test_the_curves_mark_the_epoch_that_was_kept(tiny):
    history = [Step("epoch", epoch, Score(1, 0.5), Score(1, share)) for epoch, share in enumerate([0.5, 0.6, 0.8, 0.7])]
    figure = training_figure(Trained(tiny.weights, history, history[2], failed=0, scored=10))
    for axes in figure.axes:
        assert [list(line.get_xdata()) for line in axes.lines if line.get_label() == "kept: epoch 2"] == [[2, 2]]
