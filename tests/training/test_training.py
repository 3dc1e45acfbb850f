import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import CAT, VGG16, blobs, convolve, max_pool, random_weights, rows, run, shares, softmax
from PIL import Image
from scipy.special import expit

from vgg16 import Architecture, Classifier, Vgg16Error, evaluate, load_weights, train
from vgg16.errors import TrainingError
from vgg16.images.loading import load_picture
from vgg16.training.augment import Augmenter
from vgg16.training.data import load_data
from vgg16.training.descent import Descent
from vgg16.training.history import Listener, calibrating_factor
from vgg16.training.settings import AUGMENTATIONS

pytestmark = pytest.mark.usefixtures("workdir")
TINTS = {"red": (150, 0, 0), "green": (0, 150, 0), "蓝色": (0, 0, 150)}
SCRATCH = {"method": "scratch", "architecture": "vgg11", "width": 1 / 8, "size": 32, "batch_size": 8}


def make_classes(folder, count, first_seed=0):
    for place, (name, tint) in enumerate(TINTS.items()):
        os.makedirs(f"{folder}/{name}")
        for seed in range(first_seed + 100 * place, first_seed + 100 * place + count):
            Image.fromarray((np.asarray(blobs(seed)) * 0.4 + tint).astype(np.uint8)).save(f"{folder}/{name}/{seed}.png")


@pytest.fixture
def data(workdir):
    make_classes("data/train", 12)
    make_classes("data/val", 6, 1000)
    make_classes("data/test", 5, 2000)


def test_a_head_learns_and_every_verb_takes_it(data):
    done = run("train", "data", "-o", "model.safetensors", "--copies", 1, "--plot", "curves.png")
    assert done.returncode == 0 and "3 classes: 36 training and 18 validation" in done.err
    model = ("--weights", "model.safetensors")
    assert "Top-1 100.00%" in run("evaluate", "data/test", *model).out
    noise = np.random.default_rng(0).integers(0, 2, (73, 73, 1), np.uint8).repeat(3, 2) * 255
    Image.fromarray(noise).save("noise.png")
    known, strange = rows(run("classify", "data/train/蓝色/200.png", "noise.png", "--format", "jsonl", *model).out)
    assert (known["predictions"][0]["label"], known["unfamiliar"], strange["unfamiliar"]) == ("蓝色", False, True)
    for words in (
        ["embed", CAT, "-o", "a.npz"],
        ["summary"],
        ["export", "a.onnx"],
        ["classify", CAT, "--explain", "蓝色", "--plot", "a.png"],
    ):
        assert run(*words, *model).returncode == 0


def test_a_version_1_file_always_opens():
    classifier = Classifier(Path(__file__).parents[1] / "version1.safetensors")
    assert [label.name for label in classifier.weights.labels] == ["green", "red", "蓝色"]
    assert (classifier.weights.architecture.head, classifier.marks_unfamiliar) == ("pooled", True)
    # From ONNX Runtime, on this file's export.
    assert shares(classifier.classify(blobs(0))) == pytest.approx({0: 0.1361, 1: 0.5693, 2: 0.2946}, abs=0.005)


def test_a_later_format_asks_for_an_upgrade():
    content = (Path(__file__).parents[1] / "version1.safetensors").read_bytes()
    Path("later").write_bytes(content.replace(b'version\\": 1', b'version\\": 9'))
    with pytest.raises(Vgg16Error, match="version 9; upgrade"):
        load_weights("later")


def test_faults_in_the_data_are_named_first(data):
    os.mkdir("data/train/empty")
    os.mkdir("data/train/single")
    shutil.copy(CAT, "data/train/single")
    Path("data/train/red/bad.jpg").write_bytes(b"junk")
    Image.open("data/train/red/0.png").resize((120, 90)).save("data/val/red/again.jpg", quality=95)
    said = []
    found = load_data("data", None, 0, Listener(said.append))
    for part in (
        "empty classes: empty",
        "bad.jpg: not an image",
        "again.jpg = data/train/red/0.png",
        "one training photo: single",
        "unbalanced",
    ):
        assert part in "\n".join(said)
    assert (len(found.training.paths), len(found.validation.paths), found.failed) == (37, 18, 1)
    shutil.copytree("data/val/red", "data/val/pink")
    with pytest.raises(Vgg16Error, match="'pink' has validation photos but no training"):
        load_data("data", None, 0, Listener())


def test_flat_folders_and_a_csv_give_the_same_seeded_split():
    make_classes("flat", 10)
    os.rename("flat/red", "flat/train")  # a class, not a split
    lines = [f"{path.relative_to('flat')};{path.parent.name}" for path in Path("flat").rglob("*.png")]
    Path("flat/labels.csv").write_text("\r\n".join(["File;Label", *lines]), encoding="utf-8-sig")
    folders, listed, other = (
        load_data(source, None, seed, Listener()) for source, seed in (("flat", 0), ("flat/labels.csv", 0), ("flat", 1))
    )
    assert folders.validation.paths == listed.validation.paths != other.validation.paths
    assert folders.validation.truths.tolist() == [0, 0, 1, 1, 2, 2]
    assert not set(folders.training.paths) & set(folders.validation.paths)


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (5000, 4))
    truths = np.array([rng.choice(4, p=row) for row in softmax(logits)])
    assert calibrating_factor(logits / 7, truths) == pytest.approx(7, rel=0.05)


@pytest.mark.parametrize("kind", AUGMENTATIONS)
def test_each_augmentation_varies_and_is_seeded(tiny, kind):
    picture, augment = load_picture(CAT), Augmenter(tiny.protocol, [kind], None)
    assert len({augment(picture, seed).tobytes() for seed in range(8)}) > 1
    assert (augment(picture, 3) == augment(picture, 3)).all()
    assert (Augmenter(tiny.protocol, [], None)(picture, 3) == tiny.network_input(picture)).all()


def test_finetune_changes_only_the_chosen_blocks(data, tiny, monkeypatch):
    monkeypatch.setattr(Descent, "best_step", property(lambda run: run.state.history[-1]))  # or it may keep the start
    trained = train(
        "data", "model.safetensors", method="finetune", epochs=3, unfreeze=4, learning_rate=1e-4, batch_size=12
    )
    names = [name for name in tiny.weights if name.startswith("conv")]
    changed = [name for name in names if not np.allclose(trained.weights[name][0], tiny.weights[name][0], atol=1e-7)]
    assert changed == ["conv4_1", "conv4_2", "conv4_3", "conv5_1", "conv5_2", "conv5_3"]
    assert evaluate(Classifier("model.safetensors"), "data/val").top1 == trained.best.validation.accuracy


def test_finetune_keeps_its_start_when_every_epoch_is_worse(data, tiny):
    trained = train("data", "model.safetensors", method="finetune", epochs=1, learning_rate=0.03, batch_size=12)
    assert trained.history[1].validation.accuracy < trained.history[0].validation.accuracy
    assert (trained.weights["conv5_1"][0] == tiny.weights["conv5_1"][0]).all()


def test_supplied_validation_photos_are_learned_from_only_on_request(data):
    """These are unlike any training photo, so learning from them turns the head."""
    shutil.rmtree("data/val")
    os.makedirs("data/val/red")
    for seed in range(12):
        blobs(seed + 5000).convert("L").convert("1").save(f"data/val/red/{seed}.png")

    def direction(**options):
        kernel = train("data", "model.safetensors", overwrite=True, **options).weights["fc8"][0]
        return kernel / np.linalg.norm(kernel)

    default, refitted = direction(), direction(refit=True)
    assert (default == direction(refit=False)).all() and not np.allclose(default, refitted, atol=1e-3)
    assert "Fitted again" in run("train", "data", "-o", "model.safetensors", "--overwrite", "--refit").err
    shutil.rmtree("data/val")
    assert (direction() == direction(refit=True)).all()
    held_out = run("train", "data", "-o", "model.safetensors", "--overwrite", "--no-refit")
    assert "30 training and 6 validation" in held_out.err and "Fitted again" not in held_out.err


def test_a_stated_bit_depth_reaches_training():
    """Dark 12-bit frames would be brightened if each were judged alone."""
    for name, peak in ("dark", 50), ("light", 255):
        for folder in "deep", "plain":
            os.makedirs(f"{folder}/{name}")
        for seed in range(5):
            levels = np.asarray(blobs(seed + peak).convert("L"), int) * peak // 255
            Image.fromarray(levels.astype(np.uint8)).save(f"plain/{name}/{seed}.png")
            Image.fromarray(np.rint(levels * 4095 / 255).astype(np.uint16)).save(f"deep/{name}/{seed}.png")
    plain = train("plain", "plain.safetensors").weights
    assert train("deep", "a.safetensors", bit_depth=12).weights == plain != train("deep", "b.safetensors").weights


def test_a_resume_never_replaces_a_model_that_appeared_since(data):
    def stop(text):
        if text.startswith("Epoch 1"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("data", "model.safetensors", epochs=1, listener=Listener(stop), **SCRATCH)
    Path("model.safetensors").write_text("another run's")
    with pytest.raises(Vgg16Error, match="written after this run began"):
        train("data", "model.safetensors", epochs=1, resume=True, **SCRATCH)
    assert Path("model.safetensors").read_text() == "another run's"


def test_scratch_learns_and_a_killed_run_resumes_to_the_same_model(data):
    words = [
        "train",
        "data",
        "--epochs",
        "10",
        *(f"--{name.replace('_', '-')}={value}" for name, value in SCRATCH.items()),
    ]
    whole = train("data", "whole.safetensors", epochs=10, **SCRATCH)
    assert evaluate(Classifier(whole.weights), "data/test").top1 > 0.9
    process = subprocess.Popen([*VGG16, *words, "-o", "killed.safetensors"], stderr=subprocess.PIPE, text=True)
    next(line for line in process.stderr if line.startswith("Epoch 3"))
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert "unfinished run" in run(*words, "-o", "killed.safetensors").err
    assert "seed: 0, now 1" in run(*words, "-o", "killed.safetensors", "--resume", "--seed", 1).err
    resumed = run(*words, "-o", "killed.safetensors", "--resume", "--plot", "curves.png")
    assert all(
        line.startswith(("3 classes", "Epoch", "Valid", "Keeping", "Saved")) for line in resumed.err.splitlines()
    )
    assert "Epoch 1:" not in resumed.err and not os.path.exists("killed.safetensors.checkpoint")
    np.testing.assert_allclose(load_weights("killed.safetensors")["conv3_1"][0], whole.weights["conv3_1"][0], atol=1e-5)
    deeper = train(
        "data", "deeper.safetensors", epochs=0, **SCRATCH | {"architecture": "vgg16", "start_from": "whole.safetensors"}
    )
    assert (deeper.weights["conv2_1"][0] == whole.weights["conv2_1"][0]).all()


def test_accumulating_a_batch_changes_nothing(data, monkeypatch):
    monkeypatch.setattr("vgg16.training.network.bfloat16_is_fast", lambda: False)  # which rounds each pass's gradient
    options = SCRATCH | {"epochs": 2, "dropout": 0, "batch_size": 18}
    whole = train("data", "a.safetensors", **options)
    monkeypatch.setattr("vgg16.training.descent._PASS_FLOATS", 100_000)
    pieces = train("data", "b.safetensors", **options)
    assert pieces.history[-1].validation.loss == pytest.approx(whole.history[-1].validation.loss, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "reason"), [({"learning_rate": 1e9}, "NaN"), ({"l2": 1, "learning_rate": 0.02}, "collapsed")]
)
def test_a_ruined_run_stops_and_explains(data, options, reason):
    with pytest.raises(TrainingError, match=f"{reason}.*learning rate"):
        train("data", "model.safetensors", epochs=30, **SCRATCH | options)
    assert not os.path.exists("model.safetensors")


def test_the_rate_drops_on_a_plateau(data):
    said = []
    train("data", "a.safetensors", epochs=2, patience=1, learning_rate=1e-30, listener=Listener(said.append), **SCRATCH)
    assert sum("dividing the learning rate" in line for line in said) == 2


def test_dfrnn_follows_its_equation():
    weights = random_weights(Architecture("dfrnn", classes=2, size=32, steps=3, width=1 / 8))
    traces = {trace.name: trace.output for trace in Classifier(weights).trace(CAT)}
    u, states = convolve(traces["input"][..., ::-1] - np.array(weights.mean), *weights["conv1_u"]), []
    for _ in range(3):
        states.append(convolve(u + sum(expit(state) for state in states), *weights["conv1_w"]))
    np.testing.assert_allclose(traces["conv1_h3"], np.maximum(states[-1], 0), atol=0.03)


@pytest.mark.parametrize("name", ["residual", "dense"])
def test_the_other_blocks_follow_their_descriptions(name):
    weights = random_weights(Architecture(name, classes=2, size=32, width=1 / 8))
    traces = {trace.name: trace.output for trace in Classifier(weights).trace(CAT)}

    def unit(x, number):
        return np.maximum(convolve(x, *weights[f"conv1_{number}"]), 0)

    x = unit(traces["input"][..., ::-1] - np.array(weights.mean), 1)
    if name == "residual":
        for first in 2, 4:
            x = np.maximum(x + convolve(unit(x, first), *weights[f"conv1_{first + 1}"]), 0)
    else:
        for number in 2, 3, 4:
            x = np.concatenate([x, unit(x, number)], axis=-1)
        x = unit(x, 5)
    np.testing.assert_allclose(traces["pool1"], max_pool(x), atol=0.01 * x.max())


@pytest.mark.parametrize("name", ["dfrnn", "residual", "dense"])
def test_a_new_block_learns_to_give_the_pretrained_pool1(data, tiny, name):
    model = train("data", "model.safetensors", architecture=name, block_updates=400).weights
    old, new = (
        next(Classifier(weights).layer_outputs(["data/test/red/2000.png"], ["pool1"])).value["pool1"]
        for weights in (tiny.weights, model)
    )
    assert np.mean((new - old) ** 2) < 0.1 * old.var()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 3}, "finetune and scratch"),
        ({"architecture": "vgg19"}, "supply its weights"),
        ({"steps": 2}, "dfrnn"),
        ({"augment": ["blur"], "copies": 1}, "hflip"),
    ],
)
def test_options_that_would_do_nothing_are_refused(data, options, message):
    with pytest.raises(Vgg16Error, match=message):
        train("data", "model.safetensors", **options)
