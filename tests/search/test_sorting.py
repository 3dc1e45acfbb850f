import errno
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import CAT, VGG16, blobs, photo_folder, run
from PIL import Image
from skimage import data

from vgg16 import Classifier, sort_photos
from vgg16.errors import StorageError, UsageError
from vgg16.model.labels import named_labels


def contents(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def namesakes(workdir):
    """Photos with one name, size and time, of which two are equal."""
    for number, seed in enumerate([0, 1, 2, 2]):
        (workdir / "photos" / str(number)).mkdir(parents=True)
        path = f"photos/{number}/{'IMG' if number % 2 else 'img'}.bmp"
        blobs(seed).save(path)
        os.utime(path, (10**9, 10**9))
    return contents("photos")


def into_one_folder(classifier, photos="photos", into="sorted", **options):
    return sort_photos(classifier, photos, into, min_probability=1, groups=["thing 0"], **options)


def test_real_photos_land_in_their_groups(real, workdir):
    os.mkdir("photos")
    shutil.copy(CAT, "photos")
    Image.fromarray(data.coffee()).save("photos/coffee.jpg")
    sort_photos(real, "photos", "sorted", groups="dogs, cats")
    assert set(contents("sorted")) == {"sorted/cat/cat.jpg", "sorted/other/coffee.jpg"}
    assert sort_photos(real, "photos/cat.jpg", "strict", min_probability=0.99999).counts == {"unsure": 1}
    assert sort_photos(real, "photos/cat.jpg", "everyday").counts == {"cat": 1}


def test_each_photo_goes_where_classify_says(tiny, workdir):
    results = list(tiny.classify_many(photo_folder(workdir / "photos", 10)))
    sort_photos(tiny, "photos", "a/b", min_probability=0)
    assert set(contents("a")) == {f"a/b/{r.predictions[0].label}/{Path(r.path).name}" for r in results}


def test_nothing_is_replaced_and_a_second_run_adds_only_what_is_new(tiny, namesakes):
    Path("sorted/unsure").mkdir(parents=True)
    Path("sorted/unsure/img.bmp").write_bytes(b"the user's own")
    done = into_one_folder(tiny)
    assert contents("photos") == namesakes
    assert sorted(contents("sorted").values()) == sorted([*namesakes.values(), b"the user's own"])
    assert len({name.lower() for name in contents("sorted")}) == 5
    assert all(p.destination.read_bytes() == namesakes[p.path] for p in done.placements)
    assert {p.destination.stat().st_mtime for p in done.placements} == {10**9}

    before = contents("sorted")
    os.mkdir("photos/+")  # which sorts before the others
    blobs(7).save("photos/+/img.bmp")
    os.utime("photos/+/img.bmp", (10**9, 10**9))
    assert [p.was_there for p in into_one_folder(tiny).placements] == [False, True, True, True, True]
    assert before.items() < contents("sorted").items() and len(contents("sorted")) == 6


def test_a_run_that_was_cut_off_is_finished(tiny, namesakes, monkeypatch):
    into_one_folder(tiny, into="whole")
    copy = shutil.copyfile

    def fill_up(source, destination):
        if source.startswith("photos/2"):
            raise OSError(errno.ENOSPC, "No space left on device")
        copy(source, destination)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="run this again"):
        patch.setattr(shutil, "copyfile", fill_up)
        into_one_folder(tiny)
    Path("sorted/unsure/.partial-copy").write_bytes(b"what a kill leaves")
    into_one_folder(tiny)
    assert {name.replace("sorted", "whole"): data for name, data in contents("sorted").items()} == contents("whole")


def test_links_are_made_once_and_never_stand_in_for_copies(tiny, namesakes):
    links = into_one_folder(tiny, link=True).placements
    assert [os.readlink(p.destination) for p in links] == [os.path.abspath(p.path) for p in links]
    assert {p.destination.lstat().st_mtime for p in links} == {10**9}
    assert all(p.was_there for p in into_one_folder(tiny, link=True).placements)
    copies = into_one_folder(tiny).placements
    shutil.rmtree("photos")
    assert [p.destination.read_bytes() for p in copies] == [namesakes[p.path] for p in copies]


def test_a_drive_without_hard_links(tiny, namesakes, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    into_one_folder(tiny)
    assert sorted(contents("sorted").values()) == sorted(namesakes.values())


def test_its_own_output_is_skipped_however_it_is_named(tiny, namesakes):
    into_one_folder(tiny, into="photos/sorted")
    before = contents("photos")
    for photos in "photos", sorted(Path("photos").iterdir()), list(before):
        done = into_one_folder(tiny, photos, "./photos/sorted/")
        assert contents("photos") == before and done.coverage.others["in the output"] == 4
    with pytest.raises(UsageError, match="a folder of its own"):
        into_one_folder(tiny, into="photos")
    assert len(into_one_folder(tiny, "photos/0", ".").placements) == 1


@pytest.mark.parametrize("exists", [False, True])
def test_too_little_space_is_refused_before_any_copy(tiny, namesakes, monkeypatch, exists):
    if exists:
        os.mkdir("sorted")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=sum(map(len, namesakes.values())) - 1))
    with pytest.raises(StorageError, match="MB free"):
        into_one_folder(tiny)
    assert not contents("sorted")
    assert len(into_one_folder(tiny, link=True).placements) == 4


@pytest.mark.parametrize("name", ["../up", "/root", "..", ".hidden", "unsure", "a\nb", "é" * 300])
def test_a_class_of_any_name_gets_a_folder_inside_the_output(tiny, workdir, name):
    [path] = photo_folder(workdir / "photos", 1)
    names = [label.name for label in tiny.weights.labels]
    names[tiny.classify(path).predictions[0].index] = name
    classifier = Classifier(replace(tiny.weights, labels=named_labels(names)))
    [placed] = sort_photos(classifier, "photos", "sorted", min_probability=0).placements
    assert placed.destination.resolve().parents[1] == workdir / "sorted" and placed.destination.is_file()
    assert not placed.group.startswith(".")


def test_the_command_shows_its_plan_and_names_what_it_could_not_read(namesakes):
    Path("photos/broken.jpg").write_bytes(b"")
    words = "sort", "photos", "--into", "sorted", "--groups", "thing 1,thing 2"
    planned = run(*words, "--dry-run")
    assert not os.path.exists("sorted")
    done = run(*words)
    assert done.returncode == 1 and "photos/broken.jpg: " in done.err and "Sorted 4 of 5" in done.err
    moves = dict(line.split(" -> ") for line in planned.out.splitlines() if " -> " in line)
    assert {to: namesakes[source] for source, to in moves.items()} == contents("sorted")
    Path("file").touch()
    assert "file is not a folder" in run("sort", "photos", "--into", "file/sorted").err


def test_a_failure_is_told_though_nobody_reads_the_counts(namesakes):
    Path("photos/broken.jpg").write_bytes(b"")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*VGG16, "sort", "photos", "--into", "sorted"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode == 1 and b"photos/broken.jpg: " in done.stderr
