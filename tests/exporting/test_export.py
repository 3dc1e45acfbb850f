import os
import pickletools
import resource
import shutil
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
from helpers import CAT, convolve, photo_folder, plain_scores, random_weights, run, shares, softmax

from vgg16 import Architecture, Classifier, Vgg16Error, embed, export, load_weights, train
from vgg16.exporting.onnx_model import _Graph
from vgg16.model.architecture import NAMES

pytestmark = pytest.mark.usefixtures("workdir")


def in_own_runtime(path, pixels):
    if path.endswith(".keras"):
        return np.asarray(keras.saving.load_model(path)(pixels))
    return onnxruntime.InferenceSession(path).run(["probabilities"], {"input": pixels})[0]


def assert_same_answers(classifier, found):
    expected = shares(classifier.classify(CAT))
    assert {index: found[0, index] for index in expected} == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("path", ["model.keras", "model.onnx"])
@pytest.mark.parametrize(
    ("name", "head"), [*((name, "fc") for name in NAMES), ("dfrnn", "pooled"), ("vgg16", "moments")]
)
def test_every_architecture_runs_in_the_formats_own_runtime(name, head, path):
    classifier = Classifier(random_weights(Architecture(name, classes=6, size=64, width=1 / 8, head=head)))
    export(path, classifier.weights)
    assert_same_answers(classifier, in_own_runtime(path, classifier.network_input(CAT)[None].astype("f")))


def test_the_npy_is_right_for_a_program_that_subtracts_the_oxford_mean(real):
    export("vgg16.npy", real.weights)
    layers = np.load("vgg16.npy", allow_pickle=True).item()
    os.remove("vgg16.npy")
    oxford = replace(real.weights, arrays=layers, mean=(103.939, 116.779, 123.68))
    assert_same_answers(real, softmax(plain_scores(oxford, real.network_input(CAT)[None])))


def test_the_npy_names_nothing_that_numpy_1_lacks(tiny):
    export("a.npy", replace(tiny.weights, mean=(104.0, 117.0, 124.0)))
    names = {arg for op, arg, _ in pickletools.genops(Path("a.npy").read_bytes()[128:]) if op.name == "GLOBAL"}
    assert names == {"numpy ndarray", "numpy dtype"}
    assert (load_weights("a.npy")["fc6"][0] == tiny.weights["fc6"][0]).all()


def test_a_model_past_the_2_gib_of_an_onnx_file_is_refused(tiny):
    with pytest.raises(Vgg16Error, match=r"parameters; use \.keras"):
        export("a.onnx", replace(tiny.weights, architecture=Architecture(size=512)))
    assert not os.listdir()


def test_an_npy_that_would_be_wrong_is_refused(tiny):
    for weights in tiny.weights, random_weights(Architecture("dfrnn", classes=2, size=32, width=1 / 8)):
        with pytest.raises(Vgg16Error, match=r"\.keras or \.onnx"):
            export("a.npy", replace(weights, mean=(10.0, 10.0, 10.0)))
    assert not os.listdir()


def test_safetensors_keeps_everything_and_a_failed_write_keeps_the_old_file(tiny):
    assert run("export", "a.safetensors").returncode == 0
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))}
    done = run("export", "a.safetensors", "--overwrite", **limit)
    assert done.returncode == 2 and "can't write" in done.err
    assert "also an input" in run("export", "a.safetensors", "--overwrite", "--weights", "a.safetensors").err
    assert os.listdir() == ["a.safetensors"]
    assert load_weights("a.safetensors").fingerprint == tiny.weights.fingerprint


@pytest.mark.parametrize("named", [None, "~/base.safetensors"])
@pytest.mark.parametrize("write", [export, lambda path, **options: train("photos", path, **options)])
def test_python_never_replaces_the_weights_that_it_reads(write, named, tiny_file, workdir, monkeypatch):
    shutil.copy(tiny_file, "base.safetensors")
    monkeypatch.setenv("HOME", str(workdir))
    monkeypatch.setenv("VGG16_WEIGHTS", str(tiny_file) if named else "base.safetensors")
    with pytest.raises(Vgg16Error, match="also an input"):
        write("base.safetensors", weights=named, overwrite=True)


def test_embeddings_stay_aligned_when_images_fail(tiny, workdir):
    paths = photo_folder(workdir / "photos", 4)
    paths[1].write_bytes(b"")
    assert run("embed", "photos", "--layer", "conv1_1", "--pool", "average", "-o", "out.npz").returncode == 1
    saved = np.load("out.npz", allow_pickle=False)
    assert saved["paths"].tolist() == [f"photos/00{number}.png" for number in (0, 2, 3)]
    assert (saved["failed_paths"].tolist(), saved["errors"].tolist()) == (["photos/001.png"], ["file is empty"])
    pixels = np.stack([tiny.network_input(path) for path in saved["paths"]])[..., ::-1] - np.array(tiny.weights.mean)
    expected = np.maximum(convolve(pixels, *tiny.weights["conv1_1"]), 0)
    np.testing.assert_allclose(saved["features"], expected.mean(axis=(1, 2)), atol=1e-4)
    for pool, wanted in ("none", expected[0].ravel()), ("max", expected[0].max(axis=(0, 1))):
        np.testing.assert_allclose(next(embed(tiny, paths, "conv1_1", pool)).vector, wanted, atol=1e-4)
    assert "conv5_3" in run("embed", "photos", "--layer", "conv9", "-o", "other.npz").err


def test_an_unknown_kind_of_layer_is_never_taken_for_another(tiny):
    strange = replace(tiny.weights.architecture.layers["pool1"], kind="strange")
    with pytest.raises(ValueError, match="strange"):
        _Graph(tiny.weights)._operation(strange, ["input"])
