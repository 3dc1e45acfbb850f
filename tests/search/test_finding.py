import csv
import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import CAT, blobs, photo_folder, random_weights, rows, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from skimage import data

from vgg16 import Architecture, Classifier, find, find_like
from vgg16.errors import ImageError, UsageError
from vgg16.search import likeness


@pytest.fixture
def album(tmp_path):
    """Real photos, of which one is a cat."""
    folder = tmp_path / "album"
    folder.mkdir()
    shutil.copy(CAT, folder / "cat.jpg")
    for name in "astronaut", "coffee", "rocket":
        Image.fromarray(getattr(data, name)()).save(folder / f"{name}.jpg")
    return folder


def test_a_word_finds_its_photos_with_the_sum_of_its_classes(real, album):
    [match] = find(real, "Cats", album)
    assert Path(match).name == "cat.jpg"
    assert match.score == pytest.approx(0.9942, abs=0.006)  # timm gives its three likeliest cats that much
    assert find(real, "dog", album) == []


def test_altered_copies_find_their_original(real, album):
    for original in album.iterdir():
        image = Image.open(original)
        for copy in ImageOps.mirror(image), image.convert("L"), image.reduce(3):
            assert find_like(real, copy, album, top_k=1)[0].path == str(original)


def test_matches_agree_with_classify_and_are_computed_once(tiny, workdir):
    paths = photo_folder(workdir / "photos", 12)
    results = Classifier(tiny.weights, top_k=10).classify_many(paths)
    expected = {r.path: p.probability for r in results for p in r.predictions if p.index == 3}
    first = find(tiny, "thing 3", workdir / "photos", min_probability=0)
    assert {match.path: match.score for match in first} == pytest.approx(expected, rel=1e-3, abs=1e-7)
    assert [match.score for match in first] == sorted((match.score for match in first), reverse=True)
    assert find(tiny, "thing 3", workdir / "photos", min_probability=first[4].score) == first[:5]
    assert find(tiny, "thing 3", workdir / "photos", min_probability=0, top_k=2, store=False) == first[:2]
    blobs(99).save(paths[0])
    assert (first.coverage.computed, find_like(tiny, CAT, workdir / "photos").coverage.computed) == (12, 1)


def test_the_example_is_left_out_but_its_copy_comes_first(tiny, workdir):
    paths = photo_folder(workdir / "photos", 5)
    shutil.copy(paths[2], "photos/twin.png")
    matches = find_like(tiny, paths[2], ["photos", "photos/twin.png", "./photos"])
    assert len(matches) == 5 and (matches[0].path, matches[0].score) == ("photos/twin.png", pytest.approx(1, abs=1e-3))


def test_a_model_with_no_head_finds_by_example_only(workdir):
    classifier = Classifier(random_weights(Architecture(classes=0, head="none", size=64, width=1 / 8)))
    paths = photo_folder(workdir / "photos", 4)
    assert find_like(classifier, paths[1].read_bytes(), "photos")[0].path == "photos/001.png"
    with pytest.raises(UsageError):
        find(classifier, "dog", "photos")


@given(st.integers(0, 2**32), st.integers(1, 40))
def test_the_ranking_does_not_depend_on_how_rows_arrive(seed, size):
    rng = np.random.default_rng(seed)
    vectors = rng.random((120, 8))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)
    query, order = vectors[17].astype(np.float32), rng.permutation(120)
    whole = likeness.most_alike(query, [(np.arange(120), vectors)], 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(likeness, "_SPARE_CANDIDATES", 15)
        pieces = likeness.most_alike(query, [(part, vectors[part]) for part in np.array_split(order, size)], 3)
    assert whole[0][0] == 17 and list(pieces[0]) == list(whole[0])


def test_bad_questions_are_refused(tiny, workdir):
    photo_folder(workdir / "photos", 1)
    with pytest.raises(UsageError, match="from 0 to 1"):
        find(tiny, "thing 1", "photos", min_probability=50)
    with pytest.raises(ImageError, match=r"gone\.jpg"):
        find_like(tiny, "gone.jpg", "photos")
    assert "name a word and where to look" in run("find", "photos").err
    assert "choose how many" in run("find", "--like", CAT, "photos", "--min-probability", "0.5").err


def test_every_format_keeps_awkward_names_safe(workdir):
    names = ["-rf.png", "=1+1.png", "two\nlines.png", os.fsdecode(b"caf\xe9.png")]
    for seed, name in enumerate(names):
        blobs(seed).save(name)
    Path("broken.jpg").write_bytes(b"not a photo")

    def found(*options):
        done = run("find", "--min-probability", "0%", *options, "thing 0", "--", *names, "broken.jpg")
        assert done.returncode == 1 and "broken.jpg: " in done.err and "Searched 4 of 5" in done.err
        return done

    assert set(found("-0").stdout.split(b"\0")) == {b"./-rf.png", b"=1+1.png", b"two\nlines.png", b"caf\xe9.png", b""}
    assert set(found().stdout.splitlines()) == {b"./-rf.png", b"=1+1.png", b"two\\nlines.png", b"caf\xe9.png"}
    assert {row["path"] for row in rows(found("--format", "jsonl").out)} == set(names)
    table = list(csv.DictReader(io.StringIO(found("--format", "csv", "--report", "page.html").out)))
    assert {"./-rf.png", "./=1+1.png"} < {row["path"] for row in table} and 0 <= float(table[0]["probability"]) <= 1
    assert "=1+1.png" in Path("page.html").read_text()


def test_a_lower_probability_is_advised_only_if_a_photo_was_read(workdir):
    assert "No photo matches" in run("find", "thing 0", CAT, "--min-probability", "1").err
    assert "No photo matches" not in run("find", "thing 0", "misspelt").err
