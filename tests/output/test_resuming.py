"""After a resume, the rows for the named inputs equal a fresh run's."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
from helpers import blobs, photo_folder, run

from vgg16 import Vgg16Error, find_images
from vgg16.inference.results import Prediction, Result
from vgg16.output.choice import LINE_FORMATS
from vgg16.output.result_file import result_file

pytestmark = pytest.mark.usefixtures("workdir")
every_format = pytest.mark.parametrize("form", LINE_FORMATS)


def write(output, form, *named, resume=True):
    """A run whose answer for a file is that file's text. Returns the bytes written and the paths that it ran."""
    with result_file(output, LINE_FORMATS[form](2), find_images(named), {}, resume, lambda path: True) as (
        writer,
        paths,
        _,
    ):
        for path in paths:
            text = Path(path).read_text() if os.path.isfile(path) else ""
            answer = (Prediction(1, "n1", f"猫 {text}", 0.75), Prediction(2, "n2", "=b", 0.25))
            writer.write(Result(path, answer) if text else Result(path, error="file is empty"))
    return Path(output).read_bytes(), paths


def make(*names):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).write_text("".join(filter(str.isalnum, name)))


def test_the_command_counts_each_kind_of_change(workdir):
    paths = photo_folder(workdir / "photos", 5)
    paths[4].write_bytes(b"")
    run("classify", "photos", "-o", "r.csv")
    blobs(10).save(paths[0])
    paths[1].unlink()
    paths[2].rename("photos/renamed.png")
    blobs(11).save(paths[4])
    done = run("classify", "photos", "-o", "r.csv", "--resume")
    assert done.returncode == 0 and "4 of 4 images" in done.err
    assert done.err.endswith("Resumed: 1 kept, 1 new, 1 changed, 1 tried again, 2 gone\n")
    run("classify", "photos", "-o", "fresh.csv")
    assert Path("r.csv").read_bytes() == Path("fresh.csv").read_bytes()


@every_format
def test_any_changes_give_a_fresh_runs_file(form):
    rng, names = random.Random(0), [f"top/{folder}{name}.jpg" for folder in ("", "sub/") for name in ("a", "=b", "c\n")]
    make("top/anchor.jpg", *names)
    for step in range(25):
        for path in map(Path, rng.sample(names, 2)):
            action = rng.choice(["delete", "empty", "rewrite"])
            path.write_text("x" * (step + 20) if action == "rewrite" else "")
            if action == "delete":
                path.unlink()
        resumed, ran = write("out", form, "top")
        assert resumed == write("fresh", form, "top", resume=False)[0]
        assert step == 0 or "top/anchor.jpg" not in ran


@every_format
def test_from_every_byte_that_a_kill_could_stop_at(form, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    named = ["=猫.jpg", "missing\nfile", "  error: c", "=猫.jpg"]
    make(named[0], named[2])
    whole, _ = write("out", form, *named)
    for length in range(len(whole)):
        os.truncate("out", length)
        assert write("out", form, *named)[0] == whole, length


def test_a_file_swapped_for_one_of_the_same_size_and_date_is_done_again():
    make("top/a.jpg", "b/a.jpg")
    Path("b/a.jpg").write_text("others!")
    shutil.copystat("top/a.jpg", "b/a.jpg")
    write("out", "csv", "top")
    while os.stat("b/a.jpg").st_ctime_ns == os.stat("top/a.jpg").st_ctime_ns:  # the clock is coarse
        os.chmod("b/a.jpg", 0o644)
    os.replace("b/a.jpg", "top/a.jpg")
    assert b"others!" in write("out", "csv", "top")[0]


@every_format
def test_rows_outside_the_named_inputs_stay(form):
    make("a/1.jpg", "ab/1.jpg", "ab/2.jpg", "a/.hidden.jpg")
    whole, _ = write("out", form, "a", "ab", "a/.hidden.jpg")
    shutil.rmtree("ab")
    assert write("out", form, "./a/") == (whole, [])


@pytest.mark.parametrize("named", [["drive"], ["top"], ["drive/1.jpg"], ["top/link/1.jpg"]])
def test_a_missing_folder_drops_nothing(named):
    make("drive/1.jpg", "top/2.jpg")
    os.symlink("../drive", "top/link")
    whole, _ = write("out", "jsonl", *named)
    os.rename("drive", "unplugged")
    assert set(whole.splitlines()) <= set(write("out", "jsonl", *named)[0].splitlines())
    os.rename("unplugged", "drive")
    assert write("out", "jsonl", *named) == (whole, [])


def test_an_unreadable_folder_drops_nothing(monkeypatch):
    make("top/locked/1.jpg", "top/2.jpg")
    whole, scandir = write("out", "jsonl", "top")[0], os.scandir

    def refuse(path):  # permissions don't bind root, who runs CI
        if "locked" in path:
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        assert set(whole.splitlines()) < set(write("out", "jsonl", "top")[0].splitlines())
    assert write("out", "jsonl", "top") == (whole, [])


@every_format
def test_deleting_any_line_doubles_nothing(form):
    make("top/a.jpg", "top/c.jpg")
    Path("top/b.jpg").touch()
    whole, _ = write("out", form, "top")
    lines = whole.splitlines(keepends=True)
    for place in range(1 if form in ("csv", "tsv") else 0, len(lines)):
        Path("out").write_bytes(b"".join(lines[:place] + lines[place + 1 :]))
        assert write("out", form, "top")[0] == whole


@every_format
@pytest.mark.parametrize("name", ["", "\u3000", "1 50.00%  cat  (3)"])
def test_a_name_that_looks_like_no_path_harms_no_other_row(form, name):
    make("a.jpg", "b.jpg", "c.jpg")
    write("out", form, "b.jpg")
    named = "a.jpg", name, "b.jpg", "c.jpg"
    assert write("out", form, *named)[0] == write("fresh", form, *named)[0]


@every_format
def test_the_zeros_that_a_power_cut_leaves_are_dropped(form):
    make("top/a.jpg", "top/b.jpg")
    whole, _ = write("out", form, "top")
    Path("out").write_bytes(whole + bytes(200_000))
    assert write("out", form, "top") == (whole, [])


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.removeprefix(b"\xef\xbb\xbf"),
        lambda data: data.removesuffix(b"\n"),
        lambda data: data.replace(b"path,", b'"path",').replace(b"top/a.jpg", b'"top/a.jpg"') + b"\r\n,,,\r\n",
    ],
)
def test_a_csv_saved_again_resumes(save):
    make("top/a.jpg", "top/b.jpg")
    whole, _ = write("out", "csv", "top")
    Path("out").write_bytes(save(whole))
    assert write("out", "csv", "top") == (whole, [])


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda data: data.decode("utf-8-sig").encode("shift_jis"), "CSV UTF-8"),
        (lambda data: data.replace(b",", b";"), "header has been changed"),
        (lambda data: data.replace(b",,", b",", 1), "line 2 has 9 cells"),
    ],
)
def test_a_csv_that_cannot_be_read_back_is_left_alone(save, message):
    make("top/a.jpg", "top/b.jpg")
    Path("out").write_bytes(saved := save(write("out", "csv", "top")[0]))
    with pytest.raises(Vgg16Error, match=message):
        write("out", "csv", "top")
    assert Path("out").read_bytes() == saved


@pytest.mark.parametrize("name", ["old.csv", "old.jsonl", "old.dat"])
def test_a_file_from_version_0_2_resumes(workdir, name):
    """The stored files are what that version wrote for the first three of these photos."""
    stored = json.loads(Path(__file__).with_name("results-0.2.json").read_text())[name]
    paths = photo_folder(workdir / "photos", 4)
    Path(name).write_text(stored["rows"])
    Path(f".{name}.run").write_text(json.dumps(stored["record"] | {"working folder": str(workdir)}))
    began = paths[-1].stat().st_ctime_ns + 10**9
    os.utime(f".{name}.run", ns=(began, began))
    os.utime(paths[1], ns=(began + 1, began + 1))
    done = run(
        "classify", "photos", "-o", name, "--resume", "--weights", Path(__file__).parents[1] / "version1.safetensors"
    )
    assert done.err.endswith("Resumed: 2 kept, 1 new, 1 changed, 0 tried again, 0 gone\n")
    assert Path(name).read_text().count("photos/") == 4
