import json
import subprocess
import sys
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import VGG16, blobs, random_weights, shares
from keras_models import (
    as_theano,
    body,
    conv,
    early_config,
    functional,
    randomised,
    sequential,
    stock_names,
    write_by_name,
    write_by_number,
)

from vgg16 import Architecture, Classifier, export, load_weights
from vgg16.engines.graph.frameworks import keras
from vgg16.engines.native.engine import NativeEngine
from vgg16.errors import UsageError, WeightsError
from vgg16.model.labels import imagenet_labels
from vgg16.weights.formats import read_architecture, read_weights
from vgg16.weights.model import OXFORD_MEAN
from vgg16.weights.options import ImportOptions

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

layers = keras.layers
PHOTO = blobs(0, (64, 64))
PIXELS = np.array(PHOTO, np.float32)[None]
STOCK = replace(
    random_weights(Architecture(classes=1000, size=64, width=1 / 16)),
    mean=OXFORD_MEAN,
    crop="square",
    labels=imagenet_labels(),
)
STOCK_NAMES = list(stock_names(STOCK))
ODD_NAMES = ["zulu", "yak", "xray", "wren", "vole", "uno", "tern", "sole", "rook", "quail", "pike", "owl", "newt"]


def save(model, file):
    model.save_weights(file) if file.name.endswith(".weights.h5") else model.save(file)
    return file


def assert_same_answers(weights, expected, photo=PHOTO):
    expected = np.ravel(expected)
    assert 0.01 < expected.max() < 0.99, "a saturated answer would hide errors"
    if len(expected) == 1:
        expected = [1 - expected[0], expected[0]]
    found = shares(Classifier(weights, crop="squash", top_k=len(expected)).classify(photo))
    assert [found[index] for index in range(len(expected))] == pytest.approx(expected, abs=2e-3)


def small_head():
    return [layers.GlobalAveragePooling2D(), layers.Dense(3, activation="softmax")]


@pytest.fixture(scope="module")
def fine_tuned():
    """A nested base whose last block is trainable, and an optimizer with state."""
    base = functional(keras, body(keras, names=ODD_NAMES))
    for layer in base.layers[:-4]:
        layer.trainable = False
    head = [layers.Flatten(), layers.Dense(9, "relu"), layers.Dropout(0.5), layers.Dense(3, "softmax")]
    model = randomised(sequential(keras, [base, *head]))
    model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])
    model.optimizer.build(model.trainable_variables)
    return model


@pytest.fixture(scope="module")
def tutorial():
    """Augmentation and preprocess_input inside a functional model."""
    augment = keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.1), layers.GaussianNoise(0.9)])
    base = functional(keras, body(keras))
    front = [
        augment,
        keras.applications.vgg16.preprocess_input,
        lambda x: 1 - x / 64,
        lambda x: base(x, training=False),
    ]
    head = [layers.GlobalMaxPooling2D(), layers.BatchNormalization(), layers.Dense(1, "sigmoid")]
    return randomised(functional(keras, [*front, *head]))


@pytest.mark.parametrize("ending", ["keras", "h5", "weights.h5"])
def test_a_fine_tuned_model_needs_its_pixels_and_then_answers_as_keras_does(fine_tuned, ending, tmp_path):
    file, size = save(fine_tuned, tmp_path / f"model.{ending}"), 64 if ending == "weights.h5" else None
    with pytest.raises(UsageError, match="`pixels`"):
        load_weights(file, size=size)
    weights = load_weights(file, pixels="rgb-0-1", size=size)
    assert weights.crop == "squash"
    assert_same_answers(weights, fine_tuned(PIXELS / 255))


def test_a_nested_weights_only_file_lists_its_trainable_layers_first(fine_tuned, tmp_path):
    with h5py.File(save(fine_tuned, tmp_path / "model.h5"), "a") as file:
        del file.attrs["model_config"]
        assert file["model_weights"][fine_tuned.layers[0].name].attrs["weight_names"][0] == "pike/kernel"
    assert_same_answers(load_weights(tmp_path / "model.h5", pixels="rgb-0-1", size=64), fine_tuned(PIXELS / 255))


@pytest.mark.parametrize("ending", ["keras", "h5"])
def test_preprocess_input_inside_the_model(tutorial, ending, tmp_path):
    assert_same_answers(load_weights(save(tutorial, tmp_path / f"model.{ending}")), tutorial(PIXELS, training=False))


def test_the_configs_of_earlier_versions_of_keras(tutorial, tmp_path):
    """tf.keras gives some layers an input shape that says nothing, and Keras 3 has marked random ones as training."""
    with h5py.File(save(tutorial, tmp_path / "model.h5"), "a") as file:
        config = json.loads(file.attrs["model_config"])
        augment = config["config"]["layers"][1]
        augment["class_name"], augment["config"] = "RandomFlip", {"batch_input_shape": [None] * 4}
        augment["inbound_nodes"][0]["kwargs"]["training"] = True
        file.attrs["model_config"] = json.dumps(config)
    assert_same_answers(load_weights(tmp_path / "model.h5"), tutorial(PIXELS, training=False))


@pytest.mark.parametrize("ending", ["keras", "h5"])
def test_every_part_as_a_layer_of_its_own(ending, tmp_path):
    def convolution(filters, name):
        unpadded = layers.Conv2D(filters, 3, use_bias=filters == 8)
        normalisation = layers.BatchNormalization(epsilon=0.1, scale=filters != 4, center=filters != 16)
        return [layers.ZeroPadding2D(), unpadded, normalisation, layers.ReLU()]

    front = [layers.Rescaling(1 / 255), layers.Normalization(mean=[0.4, 0.5, 0.6], variance=[2, 1, 3])]
    head = [layers.Reshape((-1,)), layers.Dense(7), layers.Activation("relu"), layers.Dense(4), layers.Softmax()]
    model = randomised(sequential(keras, [*front, *body(keras, convolution, padding="same"), *head]))
    assert_same_answers(load_weights(save(model, tmp_path / f"model.{ending}")), model(PIXELS))


@pytest.mark.parametrize(
    ("ending", "shape", "window", "strides"),
    [("h5", (224, 224), 4, None), ("keras", (224, 224), 7, None), ("keras", (128, 160), (3, 2), (1, 2))],
)
def test_a_head_that_begins_with_an_average_pool(ending, shape, window, strides, tmp_path):
    pool = [layers.AveragePooling2D(window, strides), layers.BatchNormalization(), layers.Flatten()]
    head = [*pool, layers.Dense(9, "relu"), layers.Dense(3, "softmax")]
    model = randomised(sequential(keras, [*body(keras), *head], (*shape, 3)))
    weights = load_weights(save(model, tmp_path / f"model.{ending}"), pixels="rgb-0-1")
    photo = blobs(0, shape[::-1])
    assert_same_answers(weights, model(np.array(photo, np.float32)[None] / 255), photo)


@pytest.mark.parametrize("ending", ["keras", "weights.h5"])
def test_an_adapted_normalization_and_a_head_in_a_model_of_its_own(ending, tmp_path):
    head = keras.Sequential([layers.GlobalAveragePooling2D(), layers.Dense(6, "relu")])
    model = randomised(sequential(keras, [layers.Normalization(), *body(keras), head, layers.Dense(3, "sigmoid")]))
    model.layers[0].adapt(PIXELS)
    weights = load_weights(save(model, tmp_path / f"model.{ending}"), size=64, activation="sigmoid")
    assert_same_answers(weights, model(PIXELS))


@pytest.mark.parametrize("ending", ["keras", "h5", "weights.h5"])
def test_a_notop_file_with_an_input_that_is_not_square(ending, tmp_path):
    model = randomised(functional(keras, body(keras), (64, 96, 3)))
    size = (64, 96) if ending == "weights.h5" else None
    weights = load_weights(save(model, tmp_path / f"model.{ending}"), pixels="rgb-signed", size=size)
    assert (weights.architecture.head, weights.architecture.input_shape) == ("none", (64, 96))
    pixels = np.array(blobs(1, (96, 64)), np.float32)[None]
    found = NativeEngine(weights).run(pixels, ["pool5"])["pool5"]
    np.testing.assert_allclose(found, model(pixels / 127.5 - 1), atol=5e-3)


@pytest.mark.parametrize(
    ("front", "pixels", "prepared"),
    [
        (
            lambda: [layers.Normalization(mean=[-4, 2, 5], variance=[4000] * 3)],
            "bgr-mean",
            PIXELS[..., ::-1] - OXFORD_MEAN,
        ),
        (
            lambda: [layers.Rescaling(255), layers.Normalization(mean=[120] * 3, variance=[4000] * 3)],
            "rgb-0-1",
            PIXELS / 255,
        ),
    ],
)
def test_layers_that_may_follow_other_preparation_dont_imply_the_pixels(base, front, pixels, prepared, tmp_path):
    model = functional(keras, [*front(), base, *small_head()])
    file = save(model, tmp_path / "model.keras")
    with pytest.raises(UsageError, match="doesn't say how its pixels"):
        load_weights(file)
    assert_same_answers(load_weights(file, pixels=pixels), model(prepared))


@pytest.mark.parametrize("ending", ["keras", "h5"])
@pytest.mark.parametrize(("loss", "activation"), [("Binary", "sigmoid"), ("Categorical", "softmax")])
def test_the_loss_says_what_bare_scores_are(base, loss, activation, ending, tmp_path):
    model = sequential(keras, [base, layers.GlobalAveragePooling2D(), layers.Dense(3)])
    model.compile("sgd", getattr(keras.losses, f"{loss}Crossentropy")(from_logits=True))
    weights = load_weights(save(model, tmp_path / f"model.{ending}"), pixels="rgb-0-1")
    assert_same_answers(weights, getattr(keras.ops, activation)(model(PIXELS / 255)))


def test_float16(tmp_path):
    def half(filters, name):
        return [conv(keras, filters, dtype="float16")]

    model = randomised(sequential(keras, [*body(keras, half), *small_head()]))
    exact = sequential(keras, [*body(keras), *small_head()])
    exact.set_weights(model.get_weights())
    assert model.get_weights()[0].dtype == np.float16
    assert_same_answers(load_weights(save(model, tmp_path / "model.keras"), pixels="rgb-0-1"), exact(PIXELS / 255))


@pytest.fixture(scope="module")
def base():
    return functional(keras, body(keras), (None, None, 3))


@pytest.mark.parametrize(
    ("front", "crop"),
    [
        (lambda: [layers.Resizing(56, 56)], "squash"),
        (lambda: [layers.Resizing(56, 56, crop_to_aspect_ratio=True)], "square"),
        (lambda: [layers.Resizing(56, 56, pad_to_aspect_ratio=True)], "pad"),
        (lambda: [layers.Resizing(64, 64), layers.CenterCrop(56, 56)], "center"),
    ],
)
def test_resizing_layers_give_the_size_and_the_crop(base, front, crop, tmp_path):
    file = save(functional(keras, [*front(), base], (100, 100, 3)), tmp_path / "model.keras")
    weights = read_weights(file, ImportOptions("rgb-0-1"))
    assert (weights.architecture.input_shape, weights.crop) == ((56, 56), crop)


class Dropout(layers.Layer):
    """A class of the user's, with the name of one that does nothing."""

    def call(self, x):
        return x * x


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (lambda: conv(keras, 4, strides=2, name="odd"), "strides"),
        (lambda: conv(keras, 4, dilation_rate=2, name="odd"), "dilation"),
        (lambda: conv(keras, 3, groups=3, name="odd"), "groups"),
        (lambda: conv(keras, 4, padding="valid", name="odd"), "padding"),
        (lambda: conv(keras, 4, activation="elu", name="odd"), "activation elu"),
        (lambda: layers.ReLU(6, name="odd"), "max_value"),
        (lambda: layers.ZeroPadding2D(name="odd"), "no convolution follows"),
        (lambda: layers.MaxPooling2D(3, name="odd"), "pool_size"),
        (lambda: layers.MaxPooling2D(padding="same", name="odd"), "odd"),
        (lambda: layers.AveragePooling2D(2, padding="same", name="odd"), "an AveragePooling2D with padding"),
        (lambda: layers.BatchNormalization(axis=1, name="odd"), "axis 1"),
        (lambda: layers.CenterCrop(9, 9, name="odd"), "a crop to 27%"),
        (lambda: layers.RandomCrop(30, 30, name="odd"), "changes the size"),
        (lambda: layers.Lambda(lambda x: x, name="odd"), "a Lambda"),
        (lambda: Dropout(name="odd"), "a custom Dropout"),
        (lambda: lambda x: layers.Dropout(0.5, name="odd")(x, training=True), "training mode"),
        (lambda: lambda x: layers.Add(name="odd")([x, conv(keras, 3)(x)]), "branch"),
    ],
)
def test_any_other_layer_is_refused_by_name(layer, reason, tmp_path):
    file = save(functional(keras, [layer()], (33, 33, 3)), tmp_path / "model.keras")
    with pytest.raises(WeightsError, match=rf"keras: layer odd is [^\n]*{reason}[^\n]{{0,70}}$"):
        read_weights(file)


def test_a_gray_input_and_a_second_output_are_refused(tmp_path):
    gray, colour = keras.Input((32, 32, 1), name="gray"), keras.Input((32, 32, 3))
    with pytest.raises(WeightsError, match="layer gray is a gray input"):
        read_weights(save(keras.Model(gray, conv(keras, 4)(gray)), tmp_path / "model.keras"))
    early = conv(keras, 4, name="early")(colour)
    with pytest.raises(WeightsError, match="layer early is a second output"):
        read_weights(save(keras.Model(colour, [early, conv(keras, 4)(early)]), tmp_path / "model.keras"))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (layers.LeakyReLU, "odd is a leaky_re_lu"),
        (lambda name: layers.AveragePooling2D(2, name=name), "window of the average pool odd; save the whole model"),
        (layers.BatchNormalization, "odd normalises before its ReLU or after"),
    ],
)
def test_a_weights_only_file_is_refused_where_it_would_take_a_guess(layer, message, tmp_path):
    with pytest.raises(WeightsError, match=message):
        read_weights(save(sequential(keras, [conv(keras, 4), layer(name="odd")]), tmp_path / "model.weights.h5"))


@pytest.mark.parametrize("ending", ["h5", "weights.h5"])
@pytest.mark.parametrize(
    "front", [lambda base: body(keras)[:-1], lambda base: [base, layers.MaxPooling2D()]], ids=["four", "six"]
)
def test_a_weights_only_file_with_other_pools_is_refused(base, front, ending, tmp_path):
    file = save(sequential(keras, [*front(base), *small_head()]), tmp_path / f"model.{ending}")
    with h5py.File(file, "a") as archive:
        archive.attrs.pop("model_config", None)
    with pytest.raises(WeightsError, match="five max pools"):
        read_weights(file, ImportOptions("rgb-0-1", (64, 64)))


@pytest.mark.parametrize("ending", ["keras", "h5", "weights.h5"])
def test_only_the_stock_model_implies_its_pixels(ending, tmp_path):
    def build(front, last_name):
        head = [layers.Dense(256, "relu", name=name) for name in ("fc1", "fc2")]
        last = layers.Dense(1000, "softmax", name=last_name)
        model = sequential(keras, [*front, *body(keras, names=STOCK_NAMES), layers.Flatten(), *head, last])
        model.set_weights([array for pair in STOCK.values() for array in pair])
        return save(model, tmp_path / f"model.{ending}")

    assert read_weights(build([], "predictions")).fingerprint == STOCK.fingerprint
    for front, last_name in ([], "mine"), ([layers.Rescaling(2.0)], "predictions"):
        with pytest.raises(UsageError, match="`pixels`"):
            read_weights(build(front, last_name), ImportOptions(size=(64, 64)))


def test_the_stock_file_of_keras_1(tmp_path):
    write_by_name(tmp_path / "file", stock_names(STOCK), ("{}_W_1:0", "{}_b_1:0"))
    assert read_weights(tmp_path / "file").fingerprint == STOCK.fingerprint


def test_theanos_kernels_are_turned(tmp_path):
    file, turned = tmp_path / "file", as_theano(STOCK, channels_first=True)
    write_by_number(file, turned)
    assert read_weights(file).fingerprint == STOCK.fingerprint
    write_by_name(file, turned, ("{}_W", "{}_b"))
    assert read_weights(file).fingerprint == STOCK.fingerprint
    entries = early_config(turned, "Convolution2D", {"border_mode": "same"}, {"dim_ordering": "th"}, [None, 3, 64, 64])
    write_by_name(file, turned, ("{}_W", "{}_b"), {"class_name": "Sequential", "config": entries})
    assert read_weights(file).fingerprint == STOCK.fingerprint
    entries = early_config(turned, "Conv2D", {"padding": "same"}, {}, [None, 64, 64, 3])
    write_by_name(
        file, as_theano(STOCK, False), config={"class_name": "Sequential", "config": entries}, backend="theano"
    )
    assert read_weights(file).fingerprint == STOCK.fingerprint


@pytest.mark.parametrize(
    ("channels_first", "parts", "attributes", "message"),
    [
        (True, ("{}_W:0", "{}_b:0"), {}, "whether layer block1_conv1 has Theano's flipped kernel"),
        (False, ("{}_W", "{}_b"), {}, "whether layer block1_conv1 has Theano's flipped kernel"),
        (False, ("{}/kernel", "{}/bias"), {"backend": "theano"}, "in what order layer fc1 reads pool5"),
    ],
)
def test_a_theano_file_that_is_unclear_is_refused(channels_first, parts, attributes, message, tmp_path):
    write_by_name(tmp_path / "file", as_theano(STOCK, channels_first), parts, **attributes)
    with pytest.raises(WeightsError, match=message):
        read_weights(tmp_path / "file")


def test_numbered_names_give_the_order_whichever_layers_are_frozen(tmp_path):
    pairs = list(STOCK.values())
    nested = {f"conv2d_{number}": pairs[number] for number in (8, 11, 0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 12)}
    write_by_name(tmp_path / "file", {"base": nested, "z": pairs[13], "y": pairs[14], "x": pairs[15]})
    weights = read_weights(tmp_path / "file", ImportOptions("bgr-mean", (64, 64)))
    assert weights.fingerprint == replace(STOCK, crop="squash").fingerprint


def test_a_global_pool_is_known_only_by_its_name_in_an_older_weights_only_file(tmp_path):
    nested, dense = dict(list(stock_names(STOCK).items())[:13]), (np.ones((32, 3)), np.ones(3))
    write_by_name(tmp_path / "file", {"vgg16": nested, "global_max_pooling2d_1": {}, "dense": dense})
    assert read_architecture(tmp_path / "file").head == "max"
    write_by_name(tmp_path / "file", {"vgg16": nested, "dense": dense})
    with pytest.raises(WeightsError, match="how pool5 is pooled for layer dense"):
        read_architecture(tmp_path / "file")


def test_preprocess_input_as_tf_keras_writes_it(tmp_path):
    def operation(kind, function, source, **named):
        call = [source, 0, 0, named]
        return {"class_name": kind, "name": function, "config": {"function": function}, "inbound_nodes": [call]}

    reverse = [{"class_name": "__ellipsis__"}, {"start": None, "stop": None, "step": -1}]
    entries = [
        {"class_name": "InputLayer", "config": {"name": "input", "batch_input_shape": [None, 64, 64, 3]}},
        operation("SlicingOpLambda", "__operators__.getitem", "input", slice_spec=reverse),
        operation("TFOpLambda", "nn.bias_add", "__operators__.getitem", bias=[-value for value in OXFORD_MEAN]),
        {
            "class_name": "Sequential",
            "config": {"name": "vgg", "layers": early_config(STOCK_NAMES, "Conv2D", {"padding": "same"}, {}, None)},
            "inbound_nodes": [[["nn.bias_add", 0, 0, {"training": False}]]],
        },
    ]
    config = {"class_name": "Functional", "config": {"layers": entries, "output_layers": [["vgg", 1, 0]]}}
    write_by_name(tmp_path / "file", {"vgg": stock_names(STOCK)}, config=config, backend="tensorflow")
    assert read_weights(tmp_path / "file").fingerprint == replace(STOCK, crop="squash").fingerprint


@pytest.mark.parametrize("options", [{"name": "dfrnn"}, {"name": "vgg11-lrn"}, {"head": "moments"}])
def test_our_own_export_comes_back_whole(options, tmp_path):
    original = random_weights(Architecture(classes=3, size=32, width=1 / 16, **options))
    export(tmp_path / "model.keras", original)
    assert read_weights(tmp_path / "model.keras").fingerprint == original.fingerprint


def test_an_export_with_no_description_opens_even_when_it_is_zipped_again(tmp_path):
    export(tmp_path / "new.keras", STOCK)
    with zipfile.ZipFile(tmp_path / "new.keras") as new, zipfile.ZipFile(tmp_path / "old.keras", "w") as old:
        for name in "config.json", "model.weights.h5":
            old.writestr(name, new.read(name), zipfile.ZIP_DEFLATED)
    assert read_weights(tmp_path / "old.keras").fingerprint == replace(STOCK, crop="squash").fingerprint


@pytest.mark.parametrize("name", ["own_head.keras", "own_head.h5", "own_head.weights.h5", "two_classes.keras"])
def test_the_samples_are_within_half_a_point(shared, name):
    folder = shared / "cases" / "models"
    expected = json.loads((folder / "expected.json").read_text())[name]
    weights = load_weights(folder / name, pixels=expected["pixels"], size=150 if "weights" in name else None)
    found = shares(Classifier(weights).classify(folder / expected["photo"]))
    assert [found[index] for index in sorted(found)] == pytest.approx(expected["probabilities"], abs=0.005)


def test_the_architecture_is_read_without_the_numbers(base, tmp_path):
    file = save(
        sequential(keras, [base, layers.Flatten(), layers.Dense(40_000, "relu"), layers.Dense(3)]),
        tmp_path / "model.keras",
    )
    tracemalloc.start()
    architecture, (_, peak) = read_architecture(file), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert architecture.hidden == (40_000,) and peak < file.stat().st_size / 10


@pytest.mark.parametrize("way", ["link", "external", "virtual"])
def test_nothing_is_read_from_another_file(way, tmp_path):
    write_by_name(other := tmp_path / "other.h5", stock_names(STOCK))
    with h5py.File(tmp_path / "file", "w") as file:
        if way == "link":
            file["model_weights"] = h5py.ExternalLink(other, "/")
        elif way == "external":
            file.create_dataset("fc1/bias", (4,), "f4", external=[(other, 0, 16)])
        else:
            layout = h5py.VirtualLayout((256,), "f4")
            layout[:] = h5py.VirtualSource(other, "fc1/fc1/bias:0", (256,))
            file.create_virtual_dataset("fc1/bias", layout)
    with pytest.raises(WeightsError, match="points into another file"):
        read_weights(tmp_path / "file")


@pytest.mark.parametrize(
    ("member", "size", "message"), [("model.weights.h5", 5 << 30, "4 GiB"), ("config.json", 1 << 30, "64 MiB")]
)
def test_a_zip_that_declares_a_huge_member_is_refused(member, size, message, tmp_path):
    with zipfile.ZipFile(tmp_path / "file", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "config.json", "model.weights.h5":
            archive.writestr(name, "{}")
        archive.getinfo(member).file_size = size
    with pytest.raises(WeightsError, match=f"past the limit of {message}"):
        read_weights(tmp_path / "file")


@pytest.mark.parametrize(
    ("landmark", "distance", "damage", "message"),
    [(b"GCOL", 16, bytes(16), "a heap of text"), (b"backend", 9, b"\x0e", "the attribute backend")],
)
def test_damage_that_hangs_or_crashes_hdf5_is_an_error(landmark, distance, damage, message, tmp_path):
    with h5py.File(file := tmp_path / "file", "w") as archive:
        archive.attrs["backend"] = "tensorflow"
    data = file.read_bytes()
    start = data.index(landmark) + distance
    file.write_bytes(data[:start] + damage + data[start + len(damage) :])
    done = subprocess.run([*VGG16, "summary", "--weights", file], capture_output=True, text=True, timeout=20)
    assert done.returncode == 2 and f"damaged ({message}" in done.stderr


def test_reading_imports_no_framework(tutorial, tmp_path):
    code = "import sys, vgg16; vgg16.load_weights(sys.argv[1]); assert not {'keras', 'tensorflow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code, save(tutorial, tmp_path / "model.keras")], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_fuzzed_files_give_weights_or_one_of_our_errors(tutorial, fine_tuned, tmp_path):
    files = [save(tutorial, tmp_path / "a.keras"), save(tutorial, tmp_path / "a.h5")]
    files.append(save(fine_tuned, tmp_path / "a.weights.h5"))
    fuzzer = Path(__file__).with_name("fuzz_keras.py")
    done = subprocess.run([sys.executable, fuzzer, "60", *files], capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    assert 60 < int(done.stdout) < 240, "many changes should be noticed, and some are harmless"
