"""Models with other heads and inputs, through every verb, both engines and every export."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import blobs, convolve, max_pool, photo_folder, random_weights, rows, run, shares, softmax
from keras_models import stock_names, write_by_name
from PIL import Image

from vgg16 import Architecture, Classifier, Explainer, embed, evaluate, export, load_weights, summarise, train
from vgg16.errors import UsageError
from vgg16.weights import safetensors_file
from vgg16.weights.model import OXFORD_MEAN
from vgg16.weights.options import read_class_names

pytestmark = pytest.mark.usefixtures("workdir")

TESTS = Path(__file__).parents[1]
SHAPES = {
    "average": {"head": "average", "size": 64},
    "deep max": {"head": "max", "size": 70, "hidden": (9, 8, 7, 6)},
    "sigmoid": {"size": 64, "hidden": (9,), "activation": "sigmoid"},
    "oblong": {"size": 40, "columns": 100, "hidden": ()},
    "notop": {"head": "none", "classes": 0, "size": 64, "columns": 96},
}
WITH_HEADS = [name for name in SHAPES if name != "notop"]


def model(name="average", **changes):
    weights = random_weights(Architecture(**{"classes": 3, "width": 1 / 16, **SHAPES[name], **changes}), seed=1)
    return replace(weights, crop="squash", mean=OXFORD_MEAN)


def saved(weights):
    safetensors_file.write(weights, Path("mine.safetensors"))
    return "mine.safetensors"


def photo_for(weights):
    return np.asarray(blobs(3, weights.architecture.input_shape[::-1]))


def plain_outputs(weights, pixels):
    """Each layer's output for one image, from the names of the arrays alone."""
    x, outputs = pixels[None, ..., ::-1] - np.array(weights.mean), {}
    for block in "12345":
        for name in sorted(name for name in weights.arrays if name.startswith(f"conv{block}")):
            outputs[name] = x = np.maximum(convolve(x, *weights[name]), 0)
        outputs[f"pool{block}"] = x = max_pool(x)
    return outputs | plain_head(weights, x)


def plain_head(weights, pool5):
    x = {"average": pool5.mean(axis=(0, 1, 2)), "max": pool5.max(axis=(0, 1, 2))}.get(weights.architecture.head)
    x, outputs = pool5.ravel() if x is None else x, {}
    for name in (name for name in weights.arrays if name.startswith("fc")):
        outputs["scores"] = scores = x @ weights[name][0] + weights[name][1]
        outputs[name] = x = np.maximum(scores, 0)
    if not outputs:
        return {"answer": pool5[0]}
    is_sigmoid = weights.architecture.activation == "sigmoid"
    return outputs | {"answer": 1 / (1 + np.exp(-scores)) if is_sigmoid else softmax(scores)}


def assert_answers(classifier, weights):
    photo = photo_for(weights)
    expected = dict(enumerate(plain_outputs(weights, photo)["answer"]))
    assert shares(classifier.classify(photo)) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
@pytest.mark.parametrize("name", SHAPES)
def test_answers_embeddings_and_the_trace(name, engine):
    weights = model(name)
    classifier, photo = Classifier(weights, engine=engine), photo_for(weights)
    expected = plain_outputs(weights, photo)
    traced = {layer.name: layer.output for layer in classifier.trace(photo)}
    assert list(traced)[-1] == weights.architecture.output_layer
    np.testing.assert_allclose(traced["pool5"], expected["pool5"], atol=0.02)
    [joined] = embed(classifier, [photo], ["block5_pool", "relu3_3"], "average")
    means = [expected[layer].mean(axis=(0, 1, 2)) for layer in ("pool5", "conv3_3")]
    np.testing.assert_allclose(joined.vector, np.concatenate(means), atol=0.02)
    if weights.labels:
        assert_answers(classifier, weights)
        np.testing.assert_allclose(
            next(embed(classifier, [photo], "predictions")).vector, expected["answer"], atol=0.005
        )


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
def test_layer_outputs_answer_to_the_names_asked_for(engine):
    weights = model("sigmoid")
    photo = photo_for(weights)
    [outcome] = Classifier(weights, engine=engine).layer_outputs([photo], ["block1_conv2", "conv1_2", "fc1"])
    expected = plain_outputs(weights, photo)
    for asked, ours in ("block1_conv2", "conv1_2"), ("conv1_2", "conv1_2"), ("fc1", "fc6"):
        np.testing.assert_allclose(outcome.value[asked].ravel(), expected[ours].ravel(), atol=0.02)


@pytest.mark.parametrize("name", ["average", "deep max", "sigmoid"])
def test_the_dense_protocol_on_a_picture_of_the_models_size_is_a_flip(name):
    weights = model(name)
    photo = photo_for(weights)
    expected = np.mean([plain_outputs(weights, view)["answer"] for view in (photo, photo[:, ::-1])], axis=0)
    found = Classifier(weights, protocol="dense", scales=[len(photo)]).classify(photo)
    assert shares(found) == pytest.approx(dict(enumerate(expected)), abs=0.005)


@pytest.mark.parametrize("name", WITH_HEADS)
def test_a_heat_map_follows_the_numerical_gradient(name):
    import skimage

    weights = model(name)
    photo = photo_for(weights)
    outputs = plain_outputs(weights, photo)

    def evidence(index, pool5):
        scores = plain_head(weights, pool5)["scores"]
        return scores[index] - (scores.mean() if weights.architecture.activation == "softmax" else 0)

    heats = []
    for index in range(3):
        nudges = np.eye(outputs["pool5"].shape[-1]) * 1e-6
        gradient = [evidence(index, outputs["pool5"] + nudge) - evidence(index, outputs["pool5"]) for nudge in nudges]
        heat = np.maximum(outputs["conv5_3"][0] @ gradient, 0)
        heats.append(skimage.transform.resize(heat, photo.shape[:2], order=1, mode="edge"))
        found = Explainer(Classifier(weights), index).explain(photo).heat
        np.testing.assert_allclose(found, heats[-1] / (heats[-1].max() or 1), atol=0.05)
    assert np.any(heats)


@pytest.mark.parametrize("name", SHAPES)
def test_exports_run_in_their_own_tools_and_come_back(name):
    import keras

    weights = model(name)
    photo = photo_for(weights)
    for path in "a.keras", "a.onnx", "a.safetensors":
        export(path, weights, crop="pad")
    batch, expected = photo[None].astype(np.float32), plain_outputs(weights, photo)["answer"]
    session = onnxruntime.InferenceSession("a.onnx")
    for found in session.run(None, {"input": batch})[0], keras.saving.load_model("a.keras")(batch):
        np.testing.assert_allclose(np.asarray(found)[0], expected, atol=1e-4)
    described = session.get_modelmeta().custom_metadata_map
    assert (described["crop"], described["labels"].splitlines()) == ("pad", [label.name for label in weights.labels])
    assert load_weights("a.keras") == load_weights("a.safetensors") == replace(weights, crop="pad")


@pytest.mark.parametrize("head", ["fc", "average"])
@pytest.mark.parametrize("hidden", [(), (9,), (9, 8)])
def test_a_shorter_head_fills_the_three_layers_of_an_npy(head, hidden):
    weights = model(head=head, hidden=hidden)
    export("a.npy", weights)
    layers = np.load("a.npy", allow_pickle=True).item()
    assert list(layers)[-3:] == ["fc6", "fc7", "fc8"]
    assert {array.dtype for pair in layers.values() for array in pair} == {np.dtype("float32")}
    assert_answers(Classifier("a.npy"), weights)


def test_an_npy_with_no_head():
    export("a.npy", model("notop"))
    assert load_weights("a.npy", size=(64, 96)) == replace(model("notop"), crop="square")


@pytest.mark.parametrize(
    ("weights", "lack"),
    [
        (model("deep max"), "a global max pool"),
        (model(head="pooled"), "a head that pools several blocks"),
        (model(head="moments"), "a head that pools several blocks"),
        (model(hidden=(4, 4, 4)), "more than three dense layers"),
        (model("sigmoid"), "independent labels"),
        (model("oblong"), "an input of 40 × 100"),
        (model(size=150), "an input of 150 × 150"),
        (replace(model(), mean=(0, 0, 0)), "a model whose pixels aren't centred"),
    ],
)
def test_an_npy_says_what_it_cant_hold(weights, lack):
    with pytest.raises(UsageError, match=f"can't hold {lack}"):
        export("a.npy", weights)


def test_an_oblong_sigmoid_model_on_the_command_line(workdir):
    weights = model("oblong", activation="sigmoid")
    Image.fromarray(photo_for(weights)).save("a.png")
    given = "--weights", saved(weights)
    [row] = rows(run("classify", "a.png", *given, "--format", "jsonl").out)
    found = {item["index"]: item["probability"] for item in row["predictions"]}
    assert found == pytest.approx(dict(enumerate(plain_outputs(weights, photo_for(weights))["answer"])), abs=0.005)
    done = run("classify", "a.png", *given, "--trace", "--explain", "--plot", "plot.png")
    assert done.returncode == 0 and "[1, 40, 100, 4]" in done.out + done.err and Path("plot.png").exists()
    with pytest.raises(UsageError, match="needs a model with a square input"):
        Classifier(weights, protocol="ten-crop")


def test_evaluating_under_names_from_the_training_folder(workdir):
    weights, names = model("sigmoid"), ["Zebra", "ant", "bee"]
    for name in names:
        photo_folder(workdir / "data" / "train" / name, 2)
    named = load_weights(saved(weights), class_names="data")
    assert [label.name for label in named.labels] == names
    assert evaluate(Classifier(named), "data/train").top1 == pytest.approx(1 / 3)  # the classes have the same photos


@pytest.fixture
def colours(workdir):
    for name, colour in ("red", (200, 0, 0)), ("blue", (0, 0, 200)):
        (workdir / "data" / name).mkdir(parents=True)
        for number in range(6):
            Image.blend(blobs(number), Image.new("RGB", (96, 72), colour), 0.8).save(f"data/{name}/{number}.png")


def test_a_weights_only_file_is_asked_for_what_it_lacks(colours):
    write_by_name("own.h5", stock_names(model(head="fc", size=70)))
    with pytest.raises(UsageError, match="from 64 to 95 if it is square; give it as `size`"):
        load_weights("own.h5", pixels="bgr-mean")
    with pytest.raises(UsageError, match=r"no class 'blue'.*`class_names`"):
        evaluate(Classifier(load_weights("own.h5", pixels="bgr-mean", size=70)), "data")
    done = run("train", "data", "-o", "new.safetensors", "--weights", "own.h5", "--pixels", "bgr-mean", "--size", 70)
    assert done.returncode == 0 and load_weights("new.safetensors").architecture.size == 70


def test_the_summary_of_an_oblong_file_that_lacks_its_size():
    write_by_name("own.h5", stock_names(model("oblong")))
    assert "give it as --size" in run("summary", "own.h5").err
    assert "[1, 1, 3, 32]" in run("summary", "own.h5", "--size", "40x100").out


def test_a_model_with_no_head_embeds_and_trains_but_names_no_class(colours):
    file = saved(model("notop"))
    assert "fc6" not in summarise(load_weights(file).architecture)
    layers = "--layer", "flatten", "--layer", "pool4"
    assert run("embed", "data", "--weights", file, *layers, "-o", "a.npz").returncode == 0
    assert np.load("a.npz")["features"].shape == (12, (2 * 3 + 4 * 6) * 32)
    for verb in "classify", "evaluate":
        done = run(verb, "data", "--weights", file)
        assert (done.returncode, done.out) == (2, "") and "has no head" in done.err and done.err.count("\n") == 1
    train("data", "new.safetensors", weights=file)
    assert Classifier("new.safetensors").classify("data/red/0.png").predictions[0].label == "red"


def test_the_options_are_given_once(shared):
    folder = shared / "cases" / "models"
    Path("names.txt").write_text("cat\ndog\neel\n")
    options = "--pixels", "rgb-0-1", "--size", "150", "--class-names", "names.txt"
    shutil.copy(folder / "own_head.weights.h5", "own.h5")
    assert run("export", "mine.safetensors", "--weights", "own.h5", *options).returncode == 0
    [row] = rows(run("classify", folder / "photo150.png", "--weights", "mine.safetensors", "--format", "jsonl").out)
    expected = json.loads((folder / "expected.json").read_text())["own_head.weights.h5"]["probabilities"]
    found = {item["label"]: item["probability"] for item in row["predictions"]}
    assert found == pytest.approx(dict(zip(["cat", "dog", "eel"], expected, strict=True)), abs=0.005)


def test_version_2_opens():
    weights = load_weights(TESTS / "version2.safetensors")
    shape = {"head": "max", "size": 40, "columns": 70, "hidden": (5,), "activation": "sigmoid"}
    assert weights.architecture == Architecture("vgg11", classes=3, width=1 / 32, **shape)
    assert [label.name for label in weights.labels] == ["indoors", "people", "夜"]
    # From ONNX Runtime, on this file's export.
    assert shares(Classifier(weights).classify(blobs(0))) == pytest.approx({0: 0.4358, 1: 0.5063, 2: 0.6889}, abs=0.005)


def test_a_file_has_the_oldest_version_that_holds_it():
    assert load_weights(TESTS / "version1.safetensors").versioned_description()["version"] == 1
    assert [model(name).versioned_description()["version"] for name in SHAPES] == [2] * len(SHAPES)


@pytest.mark.parametrize("text", ["cat\ngreat dane\n", "\ufeffcat \r\n\r\ngreat dane"])
def test_class_names_in_a_text_file(text):
    Path("names.txt").write_bytes(text.encode())
    assert read_class_names("names.txt") == ("cat", "great dane")
