"""A path list that is answered line by line."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, repeat
from pathlib import Path

import pytest
from helpers import VGG16, photo_folder, rows, run
from hypothesis import given
from hypothesis import strategies as st

from vgg16.cli.pipe import listed_paths
from vgg16.errors import UsageError
from vgg16.images.folders import read_path_list

pytestmark = pytest.mark.usefixtures("workdir")
PIECES = [b"\n", b"\r", b"\r\n", b" ", b'"', b"a.jpg", "猫".encode(), "\ufeff".encode(), b"\xe9"]


@pytest.mark.parametrize("name", ["-", "fifo"])
def test_each_line_is_answered_before_the_next_is_sent(workdir, tiny, name):
    photos = photo_folder(workdir / "photos", 2)
    os.mkfifo("fifo")
    command = [*VGG16, "classify", "--files-from", name, "--format", "jsonl"]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    with process, ThreadPoolExecutor(1) as reader:
        try:
            with process.stdin if name == "-" else open(name, "w") as listing:

                def answer_to(line):
                    print(line, file=listing, flush=True)
                    return json.loads(reader.submit(process.stdout.readline).result(120))

                assert answer_to(photos[0]) == tiny.classify(photos[0]).as_dict()
                assert answer_to("missing.jpg")["error"] == "no such file or directory"
                assert "standard input" in answer_to("-")["error"]
                assert answer_to(photos[1]) == tiny.classify(photos[1]).as_dict()
            assert process.wait(120) == 1 and "Classified 2 of 4 images; 2 failed" in process.stderr.read()
        finally:
            process.kill()


def test_a_piped_list_gives_what_a_saved_one_does(workdir):
    photos = photo_folder(workdir / "photos", 40)
    Path("photos/notes.txt").touch()
    Path("list.txt").write_text("\n".join(map(str, [*photos, "photos", "missing.jpg", *photos] * 2)))
    words = "classify", photos[3], "--format", "csv", "--files-from"
    piped, saved = run(*words, "-", input=Path("list.txt").read_bytes()), run(*words, "list.txt")
    assert (piped.returncode, piped.out, piped.err) == (1, saved.out, saved.err) and saved.out.count("\n") == 244


@given(st.lists(st.sampled_from(PIECES), max_size=20).map(b"".join), st.sets(st.integers(1, 40), max_size=15))
def test_the_paths_do_not_depend_on_where_the_chunks_end(data, cuts):
    chunks = [data[start:end] for start, end in pairwise([0, *sorted(cuts), 999])]
    assert list(listed_paths(chunks)) == read_path_list(data)


@pytest.mark.parametrize(("chunk", "message"), [(b"a.jpg\0", "UTF-8"), (b"a" * 9999, "limit of 1 MiB")], ids=len)
def test_an_endless_line_is_refused(chunk, message):
    with pytest.raises(UsageError, match=message):
        list(listed_paths(repeat(chunk)))


def test_a_list_with_no_images_and_an_output_that_it_names(workdir):
    [photo] = photo_folder(workdir / "photos", 1)
    os.mkdir("empty")
    done = run("classify", "--files-from", "-", input=b"empty\n")
    assert (done.returncode, done.out) == (2, "") and "No images found in empty" in done.err
    before, listing = photo.read_bytes(), f"empty\n{photo}".encode()
    assert len(rows(run("classify", "--files-from", "-", "--format", "jsonl", input=listing).out)) == 1
    done = run("classify", "--files-from", "-", "--format", "text", "-o", photo, "--overwrite", input=listing)
    assert "also an input" in done.err and photo.read_bytes() == before


def test_answers_are_never_added_to_the_list_that_is_being_read():
    Path("list.txt").write_text("a.jpg\n")
    with open("list.txt") as listing, open("list.txt", "a") as output:
        done = subprocess.run([*VGG16, "classify", "--files-from", "-"], stdin=listing, stdout=output, timeout=60)
    assert (done.returncode, Path("list.txt").read_text()) == (2, "a.jpg\n")
