import os
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import CAT, photo_folder, rows, run, shares
from hypothesis import given
from hypothesis import strategies as st

from vgg16 import Classifier, Explainer, look_up
from vgg16.distributed import Classify, cluster, run_on_ray
from vgg16.errors import UsageError
from vgg16.model.groups import Glossary, everyday_groups, group_for, groups_for
from vgg16.model.labels import imagenet_labels, named_labels
from vgg16.model.tables import table
from vgg16.model.vocabulary import senses_of
from vgg16.weights.assembly import labels_for

IMAGENET = imagenet_labels()
LABELS = Path(__file__).parents[2] / "labels"
DOGS, HOT_DOG = tuple(range(151, 269)), 934


def names(word):
    return {IMAGENET[index].name for index in group_for(IMAGENET, word).classes}


@pytest.mark.parametrize(
    ("word", "inside", "outside"),
    [
        ("cat", "tabby", "cougar"),
        ("car", "sports car", "freight car"),
        ("food", "pizza", "menu"),
        ("food", "banana", "hay"),
        ("fruit", "banana", "acorn"),
        ("boat", "liner", "beaker"),
        ("plane", "warplane", "plane"),
        ("bike", "mountain bike", "unicycle"),
        ("clothes", "sandal", "seat belt"),
        ("computer", "laptop", "slide rule"),
        ("building", "castle", "home theater"),
        ("beach", "seashore", "beach wagon"),
        ("bug", "tarantula", "hermit crab"),
        ("plant", "daisy", "lumbermill"),
        ("pet", "hamster", "lion"),
        ("vehicle", "school bus", "missile"),
        ("cows", "water buffalo", "zebra"),
    ],
)
def test_a_word_has_the_sense_that_an_owner_of_photos_means(word, inside, outside):
    assert inside in names(word) and outside not in names(word)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (" DOGS ", "dog"),
        ("Puppies", "puppy"),
        ("geese", "goose"),
        ("wolves", "wolf"),
        ("buses", "bus"),
        ("oxen", "ox"),
        ("Timber_Wolves", "timber wolf"),
        ("lady-bugs", "ladybug"),
        ("t shirts", "T-shirt"),
        ("glasses", "glasses"),
        ("n02084071", "dog"),
    ],
)
def test_spelling_doesnt_matter(typed, name):
    group = group_for(IMAGENET, typed)
    assert (group.name, group.classes) == (name, group_for(IMAGENET, name).classes)


def test_dogs_are_the_breeds_and_an_id_picks_another_sense():
    assert group_for(IMAGENET, "dog").classes == DOGS and group_for(IMAGENET, "hot dog").classes == (HOT_DOG,)
    assert [sense.classes for sense in look_up("crane")] == [(134,), (517,)]
    both = groups_for(IMAGENET, "crane,n03126707")
    assert [(group.name, group.classes) for group in both] == [("crane 134", (134,)), ("crane 517", (517,))]


def test_every_class_is_found_by_each_of_its_names():
    glossary = Glossary(IMAGENET)
    for index, label in enumerate(IMAGENET):
        for word in label.id, *label.synonyms:
            if not senses_of(word)[0].classes:
                assert word != label.name
            else:
                assert any(index in group.classes for group in glossary.senses(word)), word


def test_every_everyday_word_resolves_and_its_id_means_the_same():
    for words, rest in table("everyday.tsv").items():
        for word in words.split("|"):
            sense = senses_of(word)[0]
            assert (sense.word, bool(sense.classes)) == (word, not rest.startswith("\t"))
            assert senses_of(sense.id)[0].classes == sense.classes


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("People", "can't see 'People'.*ballplayer, groom and scuba diver"),
        ("trees", "can't see 'trees'"),
        ("dgo", "nearest words are dog"),
        ("retreiver", "nearest words are retriever"),
        ("dog,Dogs", "dog twice"),
        ("dog,puppy", "dog and puppy, which cover the same"),
        ("bike,bicycle,motorcycle", "no class is left for the group bike"),
        (" , other", "at least one word"),
        ([], "at least one word"),
        ("x" * 100_000, "no class for"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_words_that_make_no_groups(words, message):
    with pytest.raises(UsageError, match=message):
        groups_for(IMAGENET, words)


def test_the_narrower_group_keeps_its_classes():
    animal, dog = groups_for(IMAGENET, "Animals, dog, other,")
    assert dog.classes == DOGS and set(animal.classes) == set(range(398)) - set(DOGS)
    assert groups_for(IMAGENET, ["animal", "dog"]) == [animal, dog]


@given(st.lists(st.sampled_from(["dog", "pet", "animal", "bird", "food", "fruit", "car"]), min_size=1, unique=True))
def test_groups_share_no_class_and_lose_none(words):
    groups = groups_for(IMAGENET, words)
    assert [group.name for group in groups] == words
    covered = {index for word in words for index in group_for(IMAGENET, word).classes}
    assert sorted(index for group in groups for index in group.classes) == sorted(covered)


def test_the_everyday_groups_are_disjoint_and_can_be_typed():
    groups = everyday_groups(IMAGENET)
    classes = [index for group in groups for index in group.classes]
    assert 18 <= len(groups) <= 25 and len(classes) == len(set(classes)) > 700
    assert groups_for(IMAGENET, [group.name for group in groups]) == groups


def test_a_trained_models_classes_are_its_only_words():
    labels = named_labels(["Roses", "daisy", "person", "A", "A-", "Other", "salt, coarse", "leaf"])
    groups = groups_for(labels, "rose,DAISIES,person,A-,salt, coarse,leaves")
    assert [group.classes for group in groups] == [(0,), (1,), (2,), (4,), (6,), (7,)] and groups[0].name == "Roses"
    assert [group.classes[0] for group in everyday_groups(labels)] == [0, 1, 2, 3, 4, 6, 7]
    assert group_for(labels, "other").classes == (5,)
    with pytest.raises(UsageError, match="no class for 'dog'; it has Roses, daisy"):
        group_for(labels, "dog")


@pytest.mark.parametrize("line", ["{id}", "{name}", "{all}", "{id} {all}"])
def test_imagenets_classes_are_known_however_a_names_file_spells_them(line):
    lines = [line.format(id=label.id, name=label.name, all=", ".join(label.synonyms)) for label in IMAGENET]
    assert group_for(labels_for(1000, lines), "dog").classes == DOGS


def test_some_of_imagenets_classes_in_another_order():
    labels = named_labels(["n03126707", "n02102040", "n01440764", "n02085620"])
    assert [group.classes for group in groups_for(labels, "dog,fish,crane")] == [(1, 3), (2,), (0,)]


def test_the_tables_are_what_the_script_derives(tmp_path):
    if not os.path.isfile("/usr/share/wordnet/data.noun"):
        pytest.skip("WordNet is not installed")
    subprocess.run([sys.executable, LABELS / "derive_wordnet.py", "/usr/share/wordnet", tmp_path], check=True)
    assert {f.name: f.read_bytes() for f in tmp_path.iterdir()} == {
        f.name: f.read_bytes() for f in LABELS.glob("wordnet_*")
    }


def test_the_labels_verb_needs_no_download(tiny_file, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "VGG16_CACHE": str(tmp_path)}
    lines = run("labels", "cranes", env=offline).out.splitlines()
    assert lines[1].split() == ["134", "n02012849", "crane"] and "n03126707" in lines[-1]
    assert "\nlandscape " in run("labels", env=offline).out
    assert run("labels", "--weights", tiny_file).out.splitlines() == [f"thing {index}" for index in range(10)]


@pytest.fixture(scope="module")
def ten_of_imagenet(tiny):
    return replace(tiny.weights, labels=tuple(IMAGENET[i] for i in (151, 0, 152, 281, 153, 1, 282, 934, 517, 7)))


def test_a_groups_probability_is_its_classes_sum(ten_of_imagenet):
    each = shares(Classifier(ten_of_imagenet, top_k=10).classify(CAT))
    result = Classifier(ten_of_imagenet, groups="dogs,cat").classify(CAT)
    dog, cat = each[0] + each[2] + each[4], each[3] + each[6]
    expected = {"dog": dog, "cat": cat, "other": 1 - dog - cat}
    assert {p.label: p.probability for p in result.predictions} == pytest.approx(expected, abs=1e-5)


def test_a_group_is_explained_by_its_most_likely_class(ten_of_imagenet):
    plain = Classifier(ten_of_imagenet, top_k=10)
    best = max((3, 6), key=shares(plain.classify(CAT)).get)
    grouped = Classifier(ten_of_imagenet, groups="dog,cat")
    for explanation in Explainer(grouped).explain(CAT, 1), Explainer(grouped, "Cat").explain(CAT):
        assert explanation.index == best
        np.testing.assert_allclose(explanation.heat, Explainer(plain, best).explain(CAT).heat)


@pytest.mark.parametrize("output", ["out.csv", "out.txt"])
def test_a_resume_needs_the_same_groups(workdir, output):
    photo_folder(workdir / "photos", 2)
    command = ["classify", "photos", "-o", output, "--resume", "-k", "2"]
    assert "thing 1: the model's class 1" in run(*command, "--groups", "thing 1,thing 2").err
    for changed in [], ["--groups", "thing 1,thing 3"]:
        assert "other settings (groups" in run(*command, *changed).err
    assert "2 kept" in run(*command, "--groups", "Thing-1, thing 2").err


def test_groups_keep_the_unfamiliar_mark(workdir):
    weights = Path(__file__).parents[1] / "version1.safetensors"
    plain = Classifier(weights).classify(CAT)
    top = plain.predictions[0].label
    [row] = rows(run("classify", CAT, "--weights", weights, "--groups", top, "--format", "jsonl").out)
    assert row["unfamiliar"] is plain.unfamiliar and {p["label"] for p in row["predictions"]} == {top, "other"}


def test_a_ray_run_records_its_groups(workdir, tiny, monkeypatch):
    def run_shards(address, task, shards, weights, settings):
        for number, items in shards.items():
            yield number, *task(Classifier.with_settings(weights, settings), [item.source() for item in items])

    monkeypatch.setattr(cluster, "connected", lambda *_: nullcontext())
    monkeypatch.setattr("vgg16.distributed.run.run_shards", run_shards)
    photo_folder(workdir / "photos", 1)
    job = partial(run_on_ray, "auto", Classify(), "photos", "out", weights=tiny.weights, resume=True)
    job(groups="thing 1")
    [row] = rows(next(Path("out").glob("part-*")).read_text())
    assert {p["label"] for p in row["predictions"]} == {"thing 1", "other"}
    for groups, message in (None, "other settings"), ("thing 2", "other settings"), ("dog", "no class for"):
        with pytest.raises(UsageError, match=message):
            job(groups=groups)
    assert job(groups=["Thing 1"]).kept == 1
