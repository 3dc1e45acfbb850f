"""No writer loses a file: not an input, not another run's output, and not by being killed."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import CAT, blobs, photo_folder, run
from PIL import Image

from vgg16 import (
    Classifier,
    Vgg16Error,
    embed,
    evaluate,
    export,
    find_images,
    load_weights,
    save_embeddings,
    write_report,
)
from vgg16.files import check_output, locked, replacing
from vgg16.plots import evaluation_figure, result_figure, save_figure

pytestmark = pytest.mark.usefixtures("workdir")


def test_a_report_holds_each_photos_answer_and_thumbnail(tiny):
    blobs(0, (320, 240)).save("a.png")
    write_report(tiny, ["a.png", "missing.jpg"], "report.html")
    data = re.search(r'type="application/jsonl">\n(.*?)</script>', Path("report.html").read_text(), re.DOTALL)[1]
    _, good, bad = map(json.loads, data.splitlines())
    assert [row[0] for row in good["top"]] == [p.index for p in tiny.classify("a.png").predictions]
    thumbnail = Image.open(io.BytesIO(base64.b64decode(good["jpeg"])))
    assert np.abs(np.asarray(thumbnail, int) - np.asarray(blobs(0, (160, 120)))).mean() < 4
    assert (bad["path"], bad["error"]) == ("missing.jpg", "no such file or directory")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("photo", lambda c, name: write_report(c, [name], name, overwrite=True)),
        ("p.html", lambda c, name: write_report(c, iter([CAT, Image.open(name)]), name, overwrite=True)),
        ("p.html", lambda c, name: write_report(c, [open(name, "rb")], f"./{name}", overwrite=True)),  # noqa: SIM115
        ("p.npz", lambda c, name: save_embeddings(embed(c, [name]), name, overwrite=True)),
        ("p.png", lambda c, name: save_figure(result_figure(c, name, c.classify(name)), name)),
        ("set/thing 1/p.png", lambda c, name: save_figure(evaluation_figure(evaluate(c, "set")), name)),
    ],
)
def test_no_writer_replaces_a_photo_that_it_read(tiny, name, write):
    os.makedirs("set/thing 1")
    shutil.copy(CAT, name)
    with pytest.raises(Vgg16Error, match="also an input"):
        write(tiny, name)
    assert Path(name).read_bytes() == CAT.read_bytes() and not list(Path().rglob(".partial-*"))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("w.safetensors", lambda name: export(name, load_weights(name), overwrite=True)),
        ("w.npz", lambda name: save_embeddings(embed(Classifier(name), [CAT]), name, overwrite=True)),
        ("w.html", lambda name: write_report(Classifier(name), [CAT], name, overwrite=True)),
    ],
)
def test_no_writer_replaces_the_weights_that_it_ran(tiny_file, name, write):
    shutil.copy(tiny_file, name)
    with pytest.raises(Vgg16Error, match="also an input"):
        write(name)


def test_the_command_line_protects_training_photos_and_standard_input(workdir):
    [photo] = photo_folder(workdir / "photos" / "a", 1)
    assert "also an input" in run("train", "photos", "-o", "m.safetensors", "--plot", photo, "--overwrite").err
    Path("list.txt").write_text(str(photo))
    with open("list.txt") as listing:
        done = run("classify", "--files-from", "-", "-o", "list.txt", "--overwrite", stdin=listing, input=None)
    assert "also an input" in done.err


@pytest.mark.parametrize(
    "words",
    [
        "classify photos --resume -o busy.csv",
        "classify photos --report busy.html",
        "classify photos --plot busy",
        "embed photos -o busy.npz",
        "evaluate photos -o busy.json",
        "export busy.safetensors",
        "summary --plot busy.png",
        "train photos --resume -o busy.safetensors",
    ],
)
def test_every_output_has_one_writer_at_a_time(workdir, words):
    photo_folder(workdir / "photos" / "thing 1", 2)
    with locked(words.split()[-1]):
        done = run(*words.split())
    assert done.returncode == 2 and "another run is writing" in done.err
    assert os.listdir() == ["photos"]


def test_what_a_kill_left_goes_with_the_next_output_but_a_live_runs_stays():
    script = "import os; from vgg16.files import replacing\n"
    script += "with replacing('a.npz') as p: p.touch(); os.kill(os.getpid(), 9)"
    with replacing("live.txt") as partial:
        partial.write_text("whole")
        subprocess.run([sys.executable, "-c", script])
        assert list(Path().glob(".partial-*a.npz"))
        assert run("embed", CAT, "-o", "b.npz").returncode == 0
    assert sorted(os.listdir()) == ["b.npz", "live.txt"] and Path("live.txt").read_text() == "whole"


def test_a_private_file_stays_private():
    Path("a.npz").touch(0o600)
    run("embed", CAT, "-o", "a.npz", "--overwrite")
    assert Path("a.npz").stat().st_mode & 0o777 == 0o600


def test_a_drive_that_numbers_every_file_0(workdir, monkeypatch):
    for name in "a", "b/c":
        photo_folder(workdir / "top" / name, 1)
    os.symlink("..", "top/b/loop")
    Path("out.csv").touch()
    stat = os.stat
    monkeypatch.setattr(os, "stat", lambda *a, **k: os.stat_result((stat(*a, **k).st_mode, 0, *stat(*a, **k)[2:])))
    paths = find_images("top").paths
    assert paths == ["top/a/000.png", "top/b/c/000.png"]
    check_output("out.csv", True, paths)
    with pytest.raises(Vgg16Error, match="also an input"):
        check_output("top/b/loop/a/000.png", True, paths)
