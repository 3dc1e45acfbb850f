import argparse
import json
import os
import struct
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
from fuzz_weights import count_refusals
from helpers import shares
from safetensors.numpy import save_file
from torch_files import WRITERS, Call, Instance, Numpy, View, write_older, write_tar, write_zip
from torch_models import (
    FLAT,
    SIZE,
    average_pool,
    body,
    conv,
    converted_scores,
    dropout,
    linear,
    module,
    norm,
    relu,
    scores,
    sequential,
    state_dict,
    usual_head,
    vgg,
)

from vgg16 import Classifier
from vgg16.errors import UsageError, WeightsError
from vgg16.weights.formats import read_architecture, read_weights
from vgg16.weights.options import ImportOptions

PIXELS = np.random.default_rng(0).integers(0, 256, (2, SIZE, SIZE, 3))
SIZED = ImportOptions(size=(SIZE, SIZE))
MODEL = vgg()
STATE = state_dict(MODEL)
OTHER_STATE = state_dict(vgg(body(seed=1)))


def write_safetensors(tensors, path):
    save_file(dict(tensors), path)


@pytest.fixture
def read(tmp_path):
    def write_and_read(item, write=write_zip, options=SIZED):
        write(item, tmp_path / "file")
        weights = read_weights(tmp_path / "file", options)
        assert read_architecture(tmp_path / "file", options) == weights.architecture
        return weights

    return write_and_read


def assert_computes(weights, model):
    expected = scores(model, PIXELS)
    assert np.abs(expected[0] - expected[1]).max() > 1e-3, "the model must depend on its input"
    np.testing.assert_allclose(converted_scores(weights, PIXELS), expected, atol=1e-4)


def assert_refused(read, item, message, write=write_zip):
    with pytest.raises(WeightsError, match=message) as refusal:
        read(item, write)
    assert not str(refusal.value).endswith("..."), "the reason must fit in its line"


def with_head(*layers, **options):
    return vgg(head=sequential(*layers), **options)


def with_named_head(**layers):
    return vgg(head=module("Sequential", layers))


def with_layer(place, layer):
    layers = body()
    layers[place] = layer
    return vgg(layers)


def with_settings(place, **settings):
    layer = body()[place]
    return with_layer(place, Instance(layer.maker, layer.state | settings))


def own_class(**children):
    return module("__main__.Net", children)


def named_layers(convolution="conv{}_{}", dense=("fc1", "fc2", "fc3"), with_norms=False):
    """A class whose forward() calls the ReLUs and pools as functions."""
    places = [(1, 1), (2, 1), (3, 1), (3, 2), (4, 1), (4, 2), (5, 1), (5, 2)]
    children = {}
    for kind, pattern in ("Conv2d", convolution), ("BatchNorm2d", "bn{}_{}"):
        layers = [layer for layer in body(with_norms) if layer.maker.endswith(kind)]
        children |= {pattern.format(*place): layer for place, layer in zip(places, layers, strict=False)}
    return own_class(**children, **dict(zip(dense, usual_head()[::3], strict=False)))


# Models that both their state dict and their saved module describe.
MODELS = {
    "usual": MODEL,
    "batch norm, with no biases": vgg(body(with_norms=True)),
    "one dense layer with no bias": vgg(head=linear(FLAT, 3, bias=False)),
    "nested": with_head(*usual_head()[:6], sequential(linear(10, 8), relu(), dropout(), linear(8, 3))),
    "nested after a gap": with_head(linear(FLAT, 8), sequential(relu(), linear(8, 3))),
    "named": with_named_head(fc1=linear(FLAT, 8), relu=relu(), fc2=linear(8, 5), act=relu(), out=linear(5, 3)),
    "no activation": with_head(linear(FLAT, 8), linear(8, 5), relu(), linear(5, 3)),
    "only dense layers": with_head(linear(FLAT, 8), linear(8, 3)),
    "norm before relu": with_head(linear(FLAT, 8), norm(8, "BatchNorm1d"), relu(), linear(8, 3)),
    "norm after relu": with_head(linear(FLAT, 8), relu(), norm(8, "BatchNorm1d"), dropout(), linear(8, 3)),
    "norm first": with_head(norm(FLAT, "BatchNorm1d"), dropout(), linear(FLAT, 3)),
    "log softmax": with_head(linear(FLAT, 3), module("LogSoftmax", dim=1)),
    "global average": with_head(linear(16, 3), cells=1),
    "one sequential": sequential(*body(), module("Flatten", start_dim=1, end_dim=-1), *usual_head()),
    "own class": own_class(backbone=sequential(*body()), head=sequential(*usual_head())),
    "wrapped": module("torch.nn.parallel.data_parallel.DataParallel", {"module": MODEL}),
    "numbered from the second on": own_class(
        features=sequential(*body()), fc=sequential(dropout(), linear(FLAT, 8), relu()), fc1=sequential(linear(8, 3))
    ),
    "added by name": with_named_head(**{"0": linear(FLAT, 8), "1": relu(), "2": linear(8, 5)}, added=linear(5, 3)),
    "added with a relu": with_named_head(**{"0": linear(FLAT, 8)}, relu=relu(), added=linear(8, 3)),
    "head goes on": own_class(base=with_head(*usual_head()[:6]), fc=linear(10, 3)),
}
# Only the list of modules, which a safetensors file lacks, shows where these have a ReLU.
NEED_THE_LIST_OF_MODULES = ("numbered from the second on", "added by name", "added with a relu", "head goes on")


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("form", [state_dict, lambda model: model], ids=["state dict", "module"])
def test_each_format(read, write, form):
    model = vgg(body(with_norms=True))
    assert_computes(read(form(model), write), model)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_as_a_module_and_as_a_state_dict(read, name):
    assert_computes(read(MODELS[name]), MODELS[name])
    assert_computes(read(state_dict(MODELS[name])), MODELS[name])
    if name in NEED_THE_LIST_OF_MODULES:
        assert_refused(read, state_dict(MODELS[name]), "doesn't show if a ReLU is between", write_safetensors)
    else:
        assert_computes(read(state_dict(MODELS[name]), write_safetensors), MODELS[name])


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "model.", "module.backbone.0."])
def test_prefixes(read, prefix):
    assert_computes(read(state_dict(MODEL, prefix)), MODEL)


def test_a_dictionary_in_another_order(read):
    assert_computes(read(dict(reversed(STATE.items()))), MODEL)


@pytest.mark.parametrize("write", [write_zip, write_safetensors])
@pytest.mark.parametrize("with_norms", [False, True])
def test_named_convolutions(read, write, with_norms):
    assert_computes(read(state_dict(named_layers(with_norms=with_norms)), write), vgg(body(with_norms)))


def timm_state():
    tensors = {key: array for key, array in STATE.items() if key.startswith("features")}
    for index, name, shape in (0, "pre_logits.fc1", (12, 16, 2, 2)), (3, "pre_logits.fc2", (10, 12, 1, 1)):
        tensors[f"{name}.weight"] = STATE[f"classifier.{index}.weight"].reshape(shape)
        tensors[f"{name}.bias"] = STATE[f"classifier.{index}.bias"]
    return tensors | {f"head.fc.{part}": STATE[f"classifier.6.{part}"] for part in ("weight", "bias")}


@pytest.mark.parametrize("write", [write_zip, write_safetensors])
def test_timms_layout(read, write):
    assert_computes(read(timm_state(), write), MODEL)
    with pytest.raises(UsageError, match="9 cells"):  # timm slides fc6 over a larger map, where torchvision averages
        read(timm_state(), write, ImportOptions(size=(96, 96)))


def test_a_module_gives_its_epsilon_pool_and_sigmoid(read):
    head = sequential(linear(16, 3), module("Sigmoid"))
    model = own_class(body=sequential(*body(True, eps=0.1)), pool=module("AdaptiveMaxPool2d", output_size=1), head=head)
    weights = read(model)
    assert_computes(weights, model)
    assert weights.architecture.activation == "sigmoid"


def averaged(window, cells, **settings):
    return own_class(body=sequential(*body()), pool=average_pool(window, **settings), fc=linear(16 * cells, 3))


@pytest.mark.parametrize(
    ("model", "size"), [(averaged(7, 1), None), (averaged(4, 1), 224), (averaged((3, 2), 6, stride=(1, 2)), 160)]
)
def test_a_head_that_begins_with_an_average_pool(read, model, size):
    weights = read(model, options=ImportOptions(size=size and (size, size)))
    pixels = np.random.default_rng(0).integers(0, 256, (1, size or 224, size or 224, 3))
    np.testing.assert_allclose(converted_scores(weights, pixels), scores(model, pixels), atol=1e-4)


@pytest.mark.parametrize(("size", "message"), [(None, "from 128 to 255"), ((256, 256), "its average pool 4 cells")])
def test_an_average_pool_needs_a_size_that_fits(read, size, message):
    with pytest.raises(UsageError, match=message):
        read(averaged(4, 1), options=ImportOptions(size=size))


def pooled(**pools):
    children = {name: module(f"Adaptive{kind}Pool2d", output_size=1) for name, kind in pools.items()}
    return own_class(body=sequential(*body()), **children, fc=linear(16, 3))


@pytest.mark.parametrize("pool", [{"maxpool": "Max"}, {"global_max_pool": "Max"}, {"GMP": "Max"}, {"pool": "Avg"}])
def test_a_state_dict_gives_its_global_pool_by_name(read, pool):
    assert_computes(read(state_dict(pooled(**pool))), pooled(**pool))


def test_a_max_pool_that_the_body_shares_is_no_global_pool(read):
    model = own_class(**named_layers(dense=()).state["_modules"], maxpool=body()[2], fc=linear(16, 3))
    assert_computes(read(state_dict(model)), pooled(pool="Avg"))


@pytest.mark.parametrize(
    ("endings", "activation"),
    [({"sigmoid": "Sigmoid"}, "sigmoid"), ({"sigmoid": "Sigmoid", "softmax": "Softmax"}, "softmax"), ({}, "softmax")],
)
def test_a_state_dict_gives_its_sigmoid_by_name(read, endings, activation):
    model = own_class(base=MODEL, **{name: module(kind) for name, kind in endings.items()})
    assert read(state_dict(model)).architecture.activation == activation


@pytest.mark.parametrize(
    ("item", "advice"),
    [
        (own_class(body=sequential(*body()), fc=linear(16, 3)), "If it has a global pool"),
        (state_dict(own_class(body=sequential(*body()), fc=linear(32, 3))), "an average and a max pool"),
    ],
)
def test_a_pool_that_the_file_hides_is_not_blamed_on_the_size_alone(read, item, advice):
    with pytest.raises(UsageError, match=advice):
        read(item)


def test_torchvisions_class_never_runs_an_added_layer(read):
    model = vgg()
    model.state["_modules"]["fc"] = linear(3, 2)
    assert_computes(read(model), MODEL)


@pytest.mark.parametrize("form", [state_dict, lambda model: model], ids=["state dict", "module"])
def test_a_body_with_no_head(read, form):
    weights = read({"body": form(sequential(*body())), "classes": ["a", "b"]})
    assert weights.architecture.head == "none"
    assert (weights["conv5_2"][0] == STATE["features.18.weight"].transpose(2, 3, 1, 0)).all()


@pytest.mark.parametrize(
    "model",
    [
        with_head(dropout(), *usual_head()[:5], linear(10, 3)),
        named_layers(dense=("fc6", "fc7", "fc8")),
        named_layers(dense=()),
    ],
)
def test_layouts_converted_from_caffe_ask_for_their_pixels(read, model):
    with pytest.raises(UsageError, match="`pixels`"):
        read(state_dict(model))
    weights = read(state_dict(model), options=ImportOptions("bgr-mean", (SIZE, SIZE)))
    assert weights.mean == (103.939, 116.779, 123.68)


def write_bfloat16_safetensors(tensors, path):
    """NumPy has no such type, so the header is changed afterwards."""
    write_safetensors(tensors, path)
    data = path.read_bytes()
    end = 8 + struct.unpack("<Q", data[:8])[0]
    header = data[8:end].replace(b'"U16"', b'"BF16"')
    path.write_bytes(struct.pack("<Q", len(header)) + header + data[end:])


@pytest.mark.parametrize("write", [write_zip, write_older, write_bfloat16_safetensors])
def test_bfloat16(read, write):
    bits = {key: (array.view(np.uint32) >> 16).astype(np.uint16) for key, array in STATE.items()}
    rounded = {key: (array.view(np.uint32) & 0xFFFF0000).view(np.float32) for key, array in STATE.items()}
    assert read(bits, write).fingerprint == read(rounded).fingerprint


@pytest.mark.parametrize("write", [write_zip, write_older, write_safetensors])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_floats(read, write, dtype):
    stored = {key: array.astype(dtype) for key, array in STATE.items()}
    widened = {key: array.astype(np.float32) for key, array in stored.items()}
    assert read(stored, write).fingerprint == read(widened).fingerprint


@pytest.mark.parametrize("write", [write_zip, write_older, write_tar])
def test_tensors_that_share_a_storage_in_another_order(read, write):
    numbers = np.concatenate([array.flatten("F") for array in STATE.values()])
    views, offset = {}, 0
    for key, array in STATE.items():
        views[key] = View(numbers, offset, array.shape, tuple(np.cumprod([1, *array.shape[:-1]]).tolist()))
        offset += array.size
    assert_computes(read(views, write), MODEL)


def test_weights_outlive_their_file(read, tmp_path):
    weights = read(STATE)
    (tmp_path / "file").write_bytes(bytes((tmp_path / "file").stat().st_size))
    assert_computes(weights, MODEL)


@pytest.mark.parametrize("write", [write_zip, write_older, write_tar])
@pytest.mark.parametrize(
    ("offset", "shape", "strides", "message"),
    [
        (1, (3,), (1,), "past its storage"),
        (0, (3,), (2,), "past its storage"),
        (-1, (3,), (1,), "impossible shape"),
        (2, (3,), (-1,), "impossible shape"),
        (0, (2**40,), (0,), "past the limit"),
    ],
)
def test_a_view_stays_inside_its_storage(read, write, offset, shape, strides, message):
    view = View(np.ones(3, np.float32), offset, shape, strides)
    assert_refused(read, STATE | {"classifier.6.bias": view}, message, write)


@pytest.mark.parametrize("write", [write_zip, write_older])
def test_a_checkpoint_with_everything_beside_the_model(read, write):
    checkpoint = {
        "args": argparse.Namespace(rate=0.1, classes=3),
        "best": np.float64(0.9),
        "history": Numpy(np.arange(3.0)),
        "optimizer": {"state": {0: {"exp_avg": STATE["features.0.weight"]}}, "param_groups": [{"params": [0]}]},
        "seen": {1, 2},
        "device": Call("torch.device", ("cuda", 0)),
        "critic": state_dict(sequential(conv(3, 2))),
        "run": [{"any key": STATE | {"epoch": 3, "criterion.weight": np.ones(3, np.float32)}}],
    }
    assert_computes(read(checkpoint, write), MODEL)


def test_a_model_that_is_there_twice_is_read_from_its_module(read):
    model = with_head(linear(FLAT, 3), module("Sigmoid"))
    assert read({"state_dict": state_dict(model, "module."), "model": model}).architecture.activation == "sigmoid"


def test_different_models_are_named(read):
    assert_refused(read, {"model": STATE, "model_ema": OTHER_STATE}, r"2 different models \(model, model_ema\)")
    both = state_dict(MODEL, "net.") | {f"ema.{key}": array for key, array in OTHER_STATE.items()}
    assert_refused(read, {"state_dict": both}, r"2 different models \(state_dict.net, state_dict.ema\)")


@pytest.mark.parametrize(
    "checkpoint",
    [
        {"model": STATE, "class_to_idx": {"ant": 1, "moth": 2, "wasp": 0}, "classes": ["ant", "moth", "wasp"]},
        {"model": STATE, "class_to_idx": {"ant": np.int64(1), "moth": np.int64(2), "wasp": np.int64(0)}},
        {"model": STATE, "idx_to_class": {2: "moth", 1: "ant", 0: "wasp"}},
        {"model": STATE, "meta": {"idx_to_class": {"2": "moth", "1": "ant", "0": "wasp"}}},
        {"model": STATE, "args": argparse.Namespace(classes=3), "classes": ("wasp", "ant", "moth")},
        {"model": STATE, "classes": Numpy(np.array(["wasp", "ant", "moth"]))},
        vgg(class_to_idx={"ant": 1, "moth": 2, "wasp": 0}),
        own_class(module=vgg(classes=["wasp", "ant", "moth"])),
    ],
)
def test_class_names(read, checkpoint):
    assert [label.name for label in read(checkpoint).labels] == ["wasp", "ant", "moth"]


def test_a_last_layer_may_have_more_units_than_the_checkpoint_names_but_not_fewer(read):
    labels = read({"model": STATE, "class_to_idx": {"b": 1, "a": 0}}).labels
    assert [label.name for label in labels] == ["a", "b", "class 2"]
    with pytest.raises(UsageError, match="it names 4 classes but has 3"):
        read({"model": STATE, "classes": list("abcd")})


def test_class_names_with_a_missing_index_are_not_used(read):
    assert read({"model": STATE, "class_to_idx": {"a": 1, "b": 2, "c": 3}}).labels[0].name == "class 0"


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (with_layer(1, module("LeakyReLU")), "layer features.1 is a LeakyReLU"),
        (with_layer(2, average_pool(2)), r"features.2 \(average pool\) stands where a VGG has a pool"),
        (averaged(2, 1, padding=1), "pool is a AvgPool2d with padding=1"),
        (averaged(2, 1, ceil_mode=True), "pool is a AvgPool2d with ceil_mode=True"),
        (averaged(2, 1, divisor_override=1), "pool is a AvgPool2d with divisor_override=1"),
        (averaged(0, 1), "pool is a pool with an empty window"),
        (with_layer(1, module("__main__.Swish")), "layer features.1 is a Swish"),
        (with_layer(1, module("Identity")), "features.2 .* where a VGG has a ReLU"),
        (with_settings(3, stride=(2, 2)), r"features.3 is a Conv2d with stride=\(2, 2\)"),
        (with_settings(3, padding=(0, 0)), "features.3 is a Conv2d with padding="),
        (with_settings(3, dilation=(2, 2)), "features.3 is a Conv2d with dilation="),
        (with_settings(3, padding_mode="reflect"), "features.3 is a Conv2d with padding_mode=reflect"),
        (with_settings(2, ceil_mode=True), "features.2 is a MaxPool2d with ceil_mode=True"),
        (with_settings(3, _forward_hooks={0: Call("__main__.hook", ())}), "features.3 is a layer with a hook"),
        (with_head(linear(FLAT, 3), module("Softmax", dim=0)), "classifier.1 is a softmax across images"),
        (named_layers(), r"forward\(\) of Net says what comes before layer conv2_1"),
        (own_class(base=MODEL, fc=linear(3, 2)), r"forward\(\) of Net says what comes before layer fc"),
        (
            own_class(base=sequential(*body()), a=linear(FLAT, 8), r=relu(), bn=norm(8, "BatchNorm1d"), b=linear(8, 3)),
            r"forward\(\) of Net says what comes before layer bn",
        ),
        (module("__main__.Net", {"base": MODEL}, {"mean": np.ones(3, np.float32)}), "Net with tensors of its own"),
        (with_layer(0, module("torch.ao.nn.quantized.modules.conv.Conv2d")), "quantised"),
        (STATE | {"features.0.zero_point": np.array(0)}, "quantised"),
        (STATE | {"mean": np.ones(3, np.float32)}, "it holds mean"),
        (STATE | {"features.1.weight": np.ones(1, np.float32)}, "layer features.1 is something other than"),
        (STATE | {"features.0.weight_mask": np.ones(1, np.float32)}, "layer features.0 holds weight_mask"),
        (STATE | {"features.0.bias": np.ones(2, np.int8)}, "features.0.bias doesn't hold float32"),
        (STATE | {"features.0.bias": Call("torch._utils._rebuild_sparse_tensor", ())}, "bias is not a plain tensor"),
        (state_dict(vgg([*body()[:2], dropout(), *body()[2:]])), "features.4 follows 3 layers without weights"),
        (state_dict(with_layer(2, norm(2))), "features.2 is a normalisation that doesn't directly follow"),
        (state_dict(vgg(body()[:-1])), "features.18 has no ReLU and pool after it"),
        (state_dict(with_head(*usual_head()[:6])), "classifier.3 is a last layer with a ReLU"),
        ({key: array for key, array in timm_state().items() if "head" not in key}, "fc2 is a last layer with a ReLU"),
        (state_dict(own_class(base=MODEL, fc=linear(3, 2))), "ReLU is between layers base.classifier.6 and fc"),
        (
            state_dict(with_named_head(fc1=linear(FLAT, 8), relu=relu(), fc2=linear(8, 5), fc3=linear(5, 3))),
            "ReLU is between layers classifier.fc2 and classifier.fc3",
        ),
        (state_dict(own_class(base=MODEL, leaky_relu=module("LeakyReLU"))), "layer leaky_relu stands where"),
        (
            state_dict(with_named_head(fc1=linear(FLAT, 8), sigmoid1=module("Sigmoid"), fc2=linear(8, 3))),
            "layer classifier.sigmoid1 stands where",
        ),
        (
            state_dict(own_class(body=sequential(*body()), layers=sequential(linear(FLAT, 8), linear(8, 3)))),
            "if a ReLU follows layer layers.0",
        ),
        (state_dict(pooled(avg_pool="Avg", max_pool="Max")), "if avg_pool or max_pool is used"),
        (STATE | state_dict(norm(10), "bn."), "if layer bn is before a ReLU"),
        (state_dict(sequential(conv(3, 4), relu(), conv(4, 4))), "it has 2 convolutions"),
        ({"embeddings": np.ones((3, 3), np.float32)}, "no state dict or module with convolutions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_is_refused_by_name(read, item, message):
    assert_refused(read, item, message)


@pytest.mark.parametrize(("member", "message"), [("constants.pkl", "TorchScript"), ("archive_format", "torch.export")])
def test_programs_are_called_what_they_are(read, member, message):
    def write(item, path):
        write_zip(item, path)
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr(f"model/{member}", "")

    assert_refused(read, STATE, message, write)


@pytest.mark.parametrize("write", [*WRITERS, write_safetensors])
def test_a_cut_short_file_says_so(write, tmp_path):
    write(STATE, tmp_path / "file")
    os.truncate(tmp_path / "file", (tmp_path / "file").stat().st_size // 2)
    for reader in read_weights, read_architecture:
        with pytest.raises(WeightsError, match="cut short"):
            reader(tmp_path / "file", SIZED)


def test_a_changed_number_in_a_zip_is_noticed(tmp_path):
    write_zip(STATE, file := tmp_path / "file")
    file.write_bytes(file.read_bytes().replace(STATE["classifier.6.bias"].tobytes(), bytes(12)))
    with pytest.raises(WeightsError, match="wrong checksum"):
        read_weights(file, SIZED)


@pytest.mark.parametrize("write", [write_zip, write_older, write_tar])
def test_nothing_that_a_pickle_names_is_called_or_imported(read, write, tmp_path, monkeypatch):
    (tmp_path / "training_script.py").write_text("class Settings: pass")
    monkeypatch.syspath_prepend(tmp_path)
    extras = [Call("os.mkdir", (str(tmp_path / "made"),)), Instance("training_script.Settings", {"rate": 1})]
    assert_computes(read({"extras": extras, "model": STATE}, write), MODEL)
    assert not (tmp_path / "made").exists() and "training_script" not in sys.modules


@pytest.mark.parametrize("write", [*WRITERS, write_safetensors])
def test_the_architecture_is_read_without_the_numbers(write, tmp_path):
    write(state_dict(with_head(linear(FLAT, 16_000), relu(), linear(16_000, 3))), tmp_path / "file")
    read_architecture(tmp_path / "file")  # so that imports aren't counted
    tracemalloc.start()
    architecture, (_, peak) = read_architecture(tmp_path / "file"), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert architecture.hidden == (16_000,) and peak < 4 * architecture.parameters / 5


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_fuzzed_files_give_weights_or_a_short_refusal(tmp_path):
    for number, (write, item) in enumerate(
        [(write_zip, STATE), (write_older, STATE), (write_older, MODEL), (write_tar, STATE), (write_safetensors, STATE)]
    ):
        write(item, tmp_path / f"{number}.seed")
    assert count_refusals(tmp_path, 200, SIZE) > 400, "most changes should be noticed"


@pytest.mark.parametrize(
    "name", ["state_dict_old_format.pth", "own_head.pth", "checkpoint.pt", "whole_module.pt", "batch_norm.pth"]
)
def test_samples_give_pytorchs_answers(shared, name):
    folder = shared / "cases" / "models"
    expected = json.loads((folder / "expected.json").read_text())[name]
    answers = shares(Classifier(folder / name, crop="squash", top_k=3).classify(folder / expected["photo"]))
    assert [answers[index] for index in range(3)] == pytest.approx(expected["probabilities"], abs=0.005)
