import csv
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from helpers import CAT, VGG16, photo_folder, random_weights, rows, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from vgg16 import Classifier, Vgg16Error
from vgg16.cli.program import VERBS
from vgg16.errors import UsageError
from vgg16.images.folders import find_images, read_path_list
from vgg16.inference.results import Result
from vgg16.output.choice import FORMATS
from vgg16.weights import safetensors_file

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
def test_text_and_trace_and_nothing_else(engine):
    done = run("classify", CAT, "--trace", "--engine", engine)
    assert (done.returncode, done.err) == (0, "")
    assert re.search(r"^input +\[1, 64, 64, 3\] +[\d.]+ ms\nconv1_1 +\[1, 64, 64, 8\]", done.out)
    assert re.search(r"fc8 +\[1, 10\].*\n.*cat.jpg\n(  \d +\d+\.\d\d%  thing \d +\(\d\)\n){5}$", done.out)


@pytest.mark.parametrize("recipe", ["center", "square"])
def test_a_plain_run_imports_nothing_heavy(recipe):
    done = run("classify", CAT, "--crop", recipe, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in done.err.splitlines()}
    assert "numpy" in imported
    assert not imported & {"tensorflow", "keras", "matplotlib", "skimage", "sklearn", "huggingface_hub", "scipy"}


@pytest.mark.parametrize("verb", VERBS)
def test_help_has_an_example(verb):
    assert re.search(rf"examples?:\n  vgg16.{verb}", run(verb, "--help").out)


def test_a_messy_folder(workdir):
    names = ["a b [1].JPG", "no-extension", "sub/猫.jpg", os.fsdecode(b"z\xff.jpg")]
    os.makedirs("train/sub")
    os.mkdir("train/.hidden")
    for name in [*names, "._a.jpg", ".hidden/a.jpg"]:
        shutil.copy(CAT, f"train/{name}")
    Path("train/notes.txt").write_text("not a photo")
    Path("train/broken.jpg").write_bytes(CAT.read_bytes()[:3000])
    os.symlink("..", "train/sub/loop")
    os.symlink("nowhere", "train/gone.jpg")
    os.mkfifo("train/pipe")
    os.mkfifo("train/pipe.jpg")
    done = run("classify", "train", "--format", "jsonl", "-k", "99")
    errors = {
        "broken.jpg": "file is cut short",
        "gone.jpg": "no such file or directory",
        "pipe.jpg": "not a regular file",
    }
    assert [(row["path"], row["error"]) for row in rows(done.out)] == [
        (f"train/{name}", errors.get(name)) for name in sorted([*names, *errors])
    ]
    assert {len(row["predictions"]) for row in rows(done.out)} == {0, 10}
    others = "5 other files passed over (2 hidden, 1 .txt, 1 already searched, 1 with no ending)"
    assert (done.returncode, done.err) == (1, f"Classified 4 of 7 images; 3 failed; {others}\n")


def test_an_unreadable_folder_gets_a_row(tiny, workdir, monkeypatch):
    photo_folder(workdir / "top" / "open", 1)
    photo_folder(workdir / "top" / "locked", 1)
    scandir = os.scandir

    def refuse(path):  # permissions don't bind root, who runs CI
        if "locked" in path:
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        results = list(tiny.classify_many(find_images("top").paths))
    assert [(result.path, result.error) for result in results] == [
        ("top/locked", "permission denied"),
        ("top/open/000.png", None),
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["."], "no images found in ."),
        ([], "name a photo"),
        ([CAT, "--weights", "nothing.npy"], "nothing.npy: No such file"),
        ([CAT, "--resume"], "-o FILE"),
        ([CAT, "-o", "no/such.csv"], "no folder"),
        ([CAT, "-o", "/dev/full"], "no space left"),
        (["--files-from", "list.txt"], "classify: list.txt: no such file or directory"),
    ],
)
def test_a_run_that_cannot_go_on_says_why_in_one_line(words, message):
    done = run("classify", *words)
    assert (done.returncode, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


def test_a_local_npy_is_picked_up_and_named(monkeypatch):
    monkeypatch.delenv("VGG16_WEIGHTS")
    Path("vgg16.npy").write_text("<html>")
    done = run("classify", CAT)
    assert done.returncode == 2 and "Using the weights in vgg16.npy" in done.err and "HTML page" in done.err


def test_standard_input(workdir):
    shutil.copy(CAT, "猫 1.jpg")
    [piped] = rows(run("classify", "-", "--format", "jsonl", input=CAT.read_bytes()).out)
    listed = rows(
        run(
            "classify", "--files-from", "-", "--format", "jsonl", input='\ufeff猫 1.jpg\r\n\r\n"猫 1.jpg" \r\n'.encode()
        ).out
    )
    assert piped["path"] == "-"
    assert listed == [piped | {"path": "猫 1.jpg"}] * 2
    with pytest.raises(UsageError, match="UTF-8"):
        read_path_list("a.jpg".encode("utf-16"))


def test_a_path_list_in_an_ascii_locale():
    shutil.copy(CAT, "猫.jpg")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run("classify", "--files-from", "-", input="猫.jpg".encode(), env=ascii_only).returncode == 0


@pytest.mark.parametrize("typed", ["my cat.jpg", "'my cat.jpg' ", "my\\ cat.jpg"])
def test_the_prompt(typed):
    shutil.copy(CAT, "my cat.jpg")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed.encode() + b"\n")
    done = run("classify", stdin=terminal, input=None)
    assert done.err.startswith("Path of") and done.out.startswith("my cat.jpg\n  1 ")


def test_names_stay_text():
    names = ["=SUM(1).jpg", "a\nb.jpg", "\x1b[31m.jpg", '猫,"x".jpg']
    for name in names:
        shutil.copy(CAT, name)
    run("classify", *names, "-o", "out.csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfpath,error,index_1,id_1,label_1,probability_1,index_2")
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        assert [row["path"] for row in csv.DictReader(file)] == [
            "./=SUM(1).jpg",
            "a\\nb.jpg",
            "\\x1b[31m.jpg",
            '猫,"x".jpg',
        ]
    text = run("classify", *names).out
    assert "\x1b" not in text and text.count("\n") == 24
    assert [row["path"] for row in rows(run("classify", *names, "--format", "jsonl").out)] == names


def test_nothing_is_overwritten_unasked_and_never_an_input():
    shutil.copy(CAT, "cat.jpg")
    os.link("cat.jpg", "alias.csv")
    Path("out.csv").write_text("precious")
    assert "already exists" in run("classify", "cat.jpg", "-o", "out.csv").err
    assert "is missing" in run("classify", "cat.jpg", "-o", "out.csv", "--resume").err
    assert run("classify", "cat.jpg", "-o", "out.csv", "--overwrite", "--weights", "nothing").returncode == 2
    assert "also an input" in run("classify", "cat.jpg", "-o", "alias.csv", "--overwrite").err
    assert (Path("out.csv").read_text(), Path("cat.jpg").read_bytes()) == ("precious", CAT.read_bytes())


@given(st.text(st.characters(), min_size=1))
def test_any_name_is_one_safe_line(name):
    for form in FORMATS["csv"](1), FORMATS["jsonl"](1):
        [line] = form.encode(Result(name, error="x")).encode().decode().splitlines()
        [row] = form.read(iter([*form.header().splitlines(keepends=True), line + "\n"]))
        assert (row.path, row.failed) == (form.written_path(name), True)
        assert line[0] not in "=+@" and "\x1b" not in line


def start_long_run(*words):
    photos = photo_folder(Path("photos"), 3)
    for number in range(1500):
        if not os.path.exists(link := f"photos/{number}.jpg"):
            os.link(photos[number % 3], link)
    return subprocess.Popen(
        [*VGG16, "classify", "photos", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )


def test_interrupted_killed_and_resumed():
    for stop, status in (signal.SIGINT, 130), (signal.SIGKILL, -9):
        size = os.path.getsize("out.jsonl") if os.path.exists("out.jsonl") else 0
        process = start_long_run("-o", "out.jsonl", "--resume", "--threads", "1")
        while process.poll() is None and not (os.path.exists("out.jsonl") and os.path.getsize("out.jsonl") > size):
            time.sleep(0.005)
        process.send_signal(stop)
        assert (process.communicate()[1], process.returncode) == (b"", status)
    assert run("classify", "./photos/", "-o", "out.jsonl", "--resume").returncode == 0
    assert [os.path.basename(row["path"]) for row in rows(Path("out.jsonl").read_text())] == sorted(
        os.listdir("photos")
    )


def test_resume_refuses_other_weights_and_options(tiny):
    safetensors_file.write(random_weights(tiny.weights.architecture, seed=1), Path("other"))
    run("classify", CAT, "-o", "out.csv")
    before = Path("out.csv").read_bytes()
    for option, value in ("--weights", "other"), ("--crop", "pad"), ("--top-k", 3), ("--format", "jsonl"):
        done = run("classify", CAT, "-o", "out.csv", "--resume", option, value)
        assert done.returncode == 2 and f"({option[2:]}:" in done.err
    assert Path("out.csv").read_bytes() == before


def test_head_ends_quietly():
    process = start_long_run()
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_the_short_command_is_the_same():
    short = subprocess.run([Path(sys.executable).with_name("vgg16-classify"), CAT], capture_output=True)
    assert short.stdout == run("classify", CAT).stdout != b""


@pytest.mark.parametrize(
    "words",
    [
        ["classify", CAT, "-o", "a.png", "--plot", "./a.png"],
        ["classify", CAT, "-o", "a.html", "--report", "a.html"],
        ["evaluate", "photos", "-o", "a.png", "--plot", "a.png"],
    ],
)
def test_two_outputs_cannot_share_a_name(words, workdir):
    photo_folder(workdir / "photos" / "thing 1", 1)
    done = run(*words, "--format", "text")
    assert done.returncode == 2 and "need different names" in done.err


def test_an_empty_weights_name_is_not_taken_for_the_default():
    done = run("classify", CAT, "--weights", "")
    assert (done.returncode, done.out) == (2, "") and "--weights: its value is empty" in done.err
    with pytest.raises(Vgg16Error, match="name is empty"):
        Classifier("")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["classify", CAT, "--files-from", "a", "--files-from", "b"], "--files-from: it takes one value"),
        (["classify", CAT, "--protocol", "ten-crop", "--crop", "pad"], "takes --scales, not --crop"),
        (["classify", CAT, "-o", ""], "empty"),
        (["classify", CAT, "-o", "r.xlsx"], "can't write a .xlsx file"),
        (["classify", CAT, "--report", "r.pdf"], "must end in .html"),
        (["classify", CAT, "--threads", "9" * 20], "whole number"),
        (["classify", CAT, "--threads", "5000"], "--threads must be a whole number from 1 to 1,024"),
        (["evaluate", ".", "-o", "scores.xlsx"], "can't write a .xlsx file"),
        (["find", "dog", CAT, "--report", "/dev/null", "--weights", "never-read"], "not a regular file"),
        (["summary", "--weights", ""], "empty"),
        (["summary", "--steps", "3"], "dfrnn"),
        (["train", ".", "-o", "m.safetensors", "--method", "scratch", "--weights", "w.npy"], "uses no --weights"),
        (["train", "no-such-folder", "-o", "m.safetensors", "--size", "4000"], "from 32 to 1,024"),
    ],
)
def test_an_option_is_honoured_or_refused(words, message):
    done = run(*words)
    assert (done.returncode, done.out) == (2, "") and message in done.err
    assert not os.listdir()


def test_tab_separated_output():
    run("classify", CAT, "-o", "r.tsv")
    with open("r.tsv", encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file, delimiter="\t")
    [expected] = rows(run("classify", CAT, "--format", "jsonl").out)
    assert (row["path"], row["label_1"]) == (str(CAT), expected["predictions"][0]["label"])


@pytest.mark.parametrize(
    ("words", "made"),
    [
        ("classify photos -o r.csv", "r.csv"),
        ("classify photos --report r.html", "r.html"),
        ("train photos -o m.safetensors", "m.safetensors"),
    ],
)
def test_a_job_that_writes_a_file_finishes_when_its_reader_has_left(workdir, words, made):
    for name in "ab":
        photo_folder(workdir / "photos" / name, 6)
    for path in Path("photos/b").iterdir():
        Image.open(path).rotate(90).save(path)
    Path("photos/a/0.jpg").touch()  # its message is the first thing that can't be written
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*VGG16, *words.split()], stdout=writer, stderr=writer).returncode == 1
    expected = Path(made).read_bytes()
    assert run(*words.split(), "--overwrite").returncode == 1
    assert Path(made).read_bytes() == expected


@pytest.mark.parametrize(
    ("redirection", "status", "message"),
    [
        ("-o r.csv <&- >&- 2>&-", 0, ""),
        ("missing.jpg -o r.csv 2>/dev/full", 1, ""),
        (">&-", 2, "standard output is closed"),
        (">/dev/full", 2, "no space left"),
        ("- <&-", 1, "1 failed"),
    ],
)
def test_closed_and_full_streams(redirection, status, message):
    done = subprocess.run(["sh", "-c", f'"$@" {redirection}', "-", *VGG16, "classify", CAT], capture_output=True)
    assert done.returncode == status and message in done.stderr.decode() and b"Traceback" not in done.stderr
    if "r.csv" in redirection:
        assert "cat.jpg,," in Path("r.csv").read_text()


def test_a_csv_that_is_added_to_has_one_byte_order_mark():
    twice = ["sh", "-c", '"$@" >> all.csv && "$@" >> all.csv', "-", *VGG16, "classify", CAT, "--format", "csv"]
    subprocess.run(twice, check=True)
    text = Path("all.csv").read_text(encoding="utf-8")
    assert (text.count("cat.jpg"), text.rfind("\ufeff")) == (2, 0)


@pytest.mark.parametrize(("before", "paths"), [([], []), (["a.jpg", "-k", "1"], ["a.jpg"])])
def test_every_word_after_two_dashes_is_a_path(before, paths):
    names = ["-b.jpg", "-omine.txt", "--overwrite"]
    for name in "a.jpg", "mine.txt", *names:
        shutil.copy(CAT, f"./{name}")
    done = run("classify", "--format", "jsonl", *before, "--", *names)
    assert done.returncode == 0 and [row["path"] for row in rows(done.out)] == paths + names
    assert Path("mine.txt").read_bytes() == CAT.read_bytes()


def test_an_unknown_option_stays_text():
    assert "unrecognized arguments: --\\x1b[31m" in run("summary", "--\x1b[31m").err


def test_unbuffered_output_that_is_cut_short_is_no_success(workdir, monkeypatch):
    photo_folder(workdir / "photos", 3)
    words = ["find", "thing 1", "photos", "--min-probability", "0", "--no-store"]
    assert len(run(*words).out) > 20  # which also fills the cache
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # the limit would cut those files short too
    with open("found.txt", "wb") as file:
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20, 20))
        done = subprocess.run([*VGG16, *words], stdout=file, stderr=subprocess.PIPE, preexec_fn=limit)
    assert done.returncode == 2 and b"can't write standard output: file too large" in done.stderr
