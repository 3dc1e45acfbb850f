import json
import os
import pickle
import struct
import sys
import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pytest
from fuzz_weights import count_refusals
from helpers import CAT, memory_cap, random_weights, run, shares
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from vgg16 import Architecture, Classifier, load_weights
from vgg16.errors import UsageError, WeightsError
from vgg16.model.architecture import CONFIGURATIONS
from vgg16.model.labels import Label
from vgg16.weights import safetensors_file, stored
from vgg16.weights.formats import read_architecture, read_weights

OBJECT_HEADER = (
    b"\x93NUMPY\x01\x00\x46\x00" + b"{'descr': '|O', 'fortran_order': False, 'shape': (), }".ljust(69) + b"\n"
)
SMALL = random_weights(Architecture(classes=3, size=32, width=1 / 32))


def write_python2_npy(layers, path):
    """The opcodes that Python 2 wrote into the circulating vgg16.npy. Kernels go in Fortran order."""

    def text(value):
        return b"T" + struct.pack("<i", len(value)) + value

    def array(shape, code, order, flags, fortran, data):
        sizes = b"(" + b"".join(b"J" + struct.pack("<i", size) for size in shape) + b"t"
        dtype = (
            b"cnumpy\ndtype\n"
            + text(code)
            + b"K\x00K\x01\x87R(K\x03"
            + text(order)
            + b"NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK"
            + flags
            + b"tb"
        )
        start = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01"
        return b"".join([start, sizes, dtype, b"\x88" if fortran else b"\x89", data, b"tb"])

    items = [
        text(name.encode())
        + b"]("
        + b"".join(array(a.shape, b"f4", b"<", b"\0", True, text(a.tobytes("F"))) for a in pair)
        + b"e"
        for name, pair in reversed(layers.items())
    ]
    path.write_bytes(
        OBJECT_HEADER + b"\x80\x02" + array((), b"O8", b"|", b"?", False, b"]}(" + b"".join(items) + b"ua") + b"."
    )


def write_npy(layers, path):
    with open(path, "wb") as file:
        np.save(file, {name: list(pair) for name, pair in layers.items()})


def write_numbered_npy(layers, path):
    with open(path, "wb") as file:
        np.save(file, {name: dict(enumerate(pair)) for name, pair in layers.items()})


def write_keyed_npy(layers, path):
    keyed = {name.encode(): {"weights": kernel, "biases": bias} for name, (kernel, bias) in layers.items()}
    path.write_bytes(OBJECT_HEADER + pickle.dumps(np.array(keyed), protocol=2))


def write_npz(layers, path):
    arrays = {f"{name}_{part}": array for name, pair in layers.items() for part, array in zip("Wb", pair, strict=True)}
    with open(path, "wb") as file:
        np.savez(file, **arrays | {"conv1_1_W": arrays["conv1_1_W"][:, :, ::-1]})


def write_h5(layers, path):
    with h5py.File(path, "w") as file:
        for name, (kernel, bias) in layers.items():
            keras = {"fc6": "fc1", "fc7": "fc2", "fc8": "predictions"}.get(name) or f"block{name[4]}_conv{name[6]}"
            file[f"{keras}/{keras}_W_1:0"], file[f"{keras}/{keras}_b_1:0"] = kernel, bias


def write_own(layers, path):
    safetensors_file.write(replace(SMALL, arrays=layers), path)


CLASSIC = [write_python2_npy, write_npy, write_numbered_npy, write_keyed_npy, write_npz, write_h5]


def options_for(write, size):
    """A Keras file of weights with its own classes says neither how pixels are prepared nor its input's size."""
    return {"pixels": "bgr-mean", "size": size} if write is write_h5 else {}


def test_the_python2_fixture_is_what_numpy_reads(tmp_path):
    write_python2_npy(dict(SMALL), tmp_path / "a.npy")
    assert (np.load(tmp_path / "a.npy", allow_pickle=True, encoding="latin1").item()["fc6"][0] == SMALL["fc6"][0]).all()


@pytest.mark.parametrize("write", [write_python2_npy, write_keyed_npy, write_npz, write_h5])
def test_the_default_weights_give_the_same_answers_in_each_classic_layout(real, write, tmp_path):
    write(dict(real.weights), tmp_path / "file")
    weights = read_weights(tmp_path / "file")
    (tmp_path / "file").unlink()
    assert (weights.mean, weights.crop) == ((103.939, 116.779, 123.68), "square")
    rewritten = Classifier(replace(weights, mean=real.weights.mean), crop="center")
    assert shares(rewritten.classify(CAT)) == shares(real.classify(CAT))


def test_torchvision_names_give_the_same_weights_as_timms(real, default_file, tmp_path):
    tensors = load_file(default_file)
    for timm, torchvision in (
        ("pre_logits.fc1", "classifier.0"),
        ("pre_logits.fc2", "classifier.3"),
        ("head.fc", "classifier.6"),
    ):
        kernel = tensors.pop(f"{timm}.weight")
        tensors |= {
            f"{torchvision}.weight": kernel.reshape(len(kernel), -1),
            f"{torchvision}.bias": tensors.pop(f"{timm}.bias"),
        }
    save_file(tensors, tmp_path / "file")
    assert read_weights(tmp_path / "file").fingerprint == real.weights.fingerprint
    (tmp_path / "file").unlink()


@pytest.mark.parametrize("write", CLASSIC)
@pytest.mark.parametrize("name", [name for name in CONFIGURATIONS if name != "vgg11-lrn"])
def test_the_configuration_is_recognised(name, write, tmp_path):
    original = random_weights(Architecture(name, classes=7, size=64, width=1 / 16))
    write(dict(original), tmp_path / "file")
    loaded = load_weights(tmp_path / "file", **options_for(write, 64))
    assert loaded.architecture == original.architecture
    assert all((loaded[key][part] == original[key][part]).all() for key in original for part in (0, 1))


@pytest.mark.parametrize(
    ("name", "positions"),
    [("vgg11", [0, 3, 6, 8, 11, 13, 16, 18]), ("vgg19", [0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34])],
)
def test_torchvisions_other_configurations(name, positions, tmp_path):
    original = random_weights(Architecture(name, classes=7, size=64, width=1 / 16))
    keys = [*(f"features.{position}" for position in positions), "classifier.0", "classifier.3", "classifier.6"]
    tensors = {}
    for key, (kernel, bias) in zip(keys, original.values(), strict=True):
        tensors |= {
            f"{key}.weight": (kernel.transpose(3, 2, 0, 1) if kernel.ndim == 4 else kernel.T).copy(),
            f"{key}.bias": bias,
        }
    save_file(tensors, tmp_path / "file")
    with pytest.raises(UsageError, match="`size`"):
        load_weights(tmp_path / "file")
    loaded = load_weights(tmp_path / "file", size=64)
    assert loaded.architecture == original.architecture
    assert (loaded["conv4_2"][0] == original["conv4_2"][0]).all()


@pytest.mark.parametrize("write", [write_npy, write_npz, write_own])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda kernel, bias: (kernel[:, :, 1:], bias),
            r"conv3_2's kernel has shape \(3, 3, 7, 8\), not \(3, 3, 8, 8\)",
        ),
        (lambda kernel, bias: (kernel, bias * np.nan), "conv3_2's bias holds NaN"),
        (lambda kernel, bias: (kernel.astype(float) * 1e300, bias), "conv3_2's kernel holds NaN or infinite"),
        (lambda kernel, bias: (kernel.astype(np.int8), bias), "conv3_2's kernel holds int8"),
        (lambda kernel, bias: None, "conv3_2 is missing"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_the_first_bad_layer_is_named(write, change, message, tmp_path):
    layers = dict(SMALL) | {"conv3_2": change(*SMALL["conv3_2"]), "fc7": (SMALL["fc7"][0] * np.nan, SMALL["fc7"][1])}
    write({name: pair for name, pair in layers.items() if pair}, tmp_path / "file")
    with pytest.raises(WeightsError, match=message):
        load_weights(tmp_path / "file")


@pytest.mark.parametrize("write", [*CLASSIC, write_own])
def test_a_cut_short_file_says_so(write, tmp_path):
    write(dict(SMALL), tmp_path / "file")
    os.truncate(tmp_path / "file", (tmp_path / "file").stat().st_size // 2)
    with pytest.raises(WeightsError, match=r"cut short.*download it again"):
        load_weights(tmp_path / "file")


@pytest.mark.parametrize("name", ["vgg16.npy.head", "vgg16_weights.npz.head"])
def test_real_cut_short_downloads(shared, name):
    with pytest.raises(WeightsError, match="cut short"):
        load_weights(shared / "weights" / name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "git lfs pull"),
        (b"PK\3\4" + bytes(26) + b"archive/data.pkl", "cut short"),
        (pickle.dumps({"conv1_1": []}), "plain pickle"),
        (b"hello", "not in a known format"),
    ],
)
def test_other_files_are_called_what_they_are(content, message, tmp_path):
    (tmp_path / "vgg16.npy").write_bytes(content)
    with pytest.raises(WeightsError, match=message):
        load_weights(tmp_path / "vgg16.npy")


@pytest.mark.parametrize("write", [write_npy, write_npz])
def test_a_notop_file_opens_with_no_head(write, tmp_path):
    body = {name: pair for name, pair in SMALL.items() if "conv" in name}
    write(body, tmp_path / "file")
    loaded = load_weights(tmp_path / "file")
    assert loaded.architecture.head == "none" and list(loaded) == list(body)
    assert all((loaded[name][part] == body[name][part]).all() for name in body for part in (0, 1))


def test_a_keras_file_with_its_own_classes_needs_its_pixels(tmp_path):
    write_h5(dict(SMALL), tmp_path / "file")
    with pytest.raises(UsageError, match="`pixels`"):
        load_weights(tmp_path / "file", size=32)


def test_a_refusal_is_one_line_whatever_the_file_calls_its_layers(tmp_path):
    with open(tmp_path / "file", "wb") as file:
        np.save(file, {"two\nlines\x1b[2J": {f"part {number}": np.zeros(1) for number in range(90)}})
    with pytest.raises(WeightsError, match="layer two lines") as refusal:
        read_weights(tmp_path / "file")
    assert str(refusal.value).isprintable() and len(str(refusal.value).partition(": ")[2]) <= 160


def test_a_pickle_runs_no_code(tmp_path):
    class Folder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    np.save(tmp_path / "file.npy", {"conv1_1": Folder()})
    with pytest.raises(WeightsError, match="mkdir, which could run code"):
        load_weights(tmp_path / "file.npy")
    assert not (tmp_path / "made").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_fuzzed_files_give_weights_or_a_weights_error(tmp_path):
    for number, write in enumerate([write_python2_npy, write_npy, write_keyed_npy, write_npz, write_own]):
        write(dict(SMALL), tmp_path / f"{number}.seed")
    assert count_refusals(tmp_path, 300) > 300, "most changes should be noticed"


@pytest.mark.parametrize("part", ["kernel", "bias"])
def test_half_a_layer_in_our_format_is_named(part, tmp_path):
    safetensors_file.write(SMALL, file := tmp_path / "model.safetensors")
    with safe_open(file, "numpy") as archive:
        metadata = archive.metadata()
    save_file({key: array for key, array in load_file(file).items() if key != f"fc7.{part}"}, file, metadata)
    with pytest.raises(WeightsError, match=r"layer fc7 holds .*not one kernel and one bias"):
        read_weights(file)


@pytest.mark.parametrize(("field", "value"), [("size", 100_000), ("size", 32.0), ("classes", "3"), ("steps", 1e9)])
def test_wild_metadata_is_refused_within_a_memory_cap(field, value, tmp_path):
    weights = random_weights(Architecture(classes=3, size=32, width=1 / 32, head="pooled"))
    description = {"version": 1, **weights.describe()}
    description["architecture"][field] = value
    save_file(weights.named_arrays(), tmp_path / "file", {"vgg16-classify": json.dumps(description)})
    done = run("classify", CAT, "--weights", tmp_path / "file", **memory_cap(1.5))
    assert done.returncode == 2 and "must be a whole number from" in done.err


def test_a_small_file_that_declares_huge_arrays_is_refused(tmp_path):
    write_h5(dict(SMALL), tmp_path / "file")
    with h5py.File(tmp_path / "file", "a") as file:
        del file["fc1/fc1_W_1:0"]
        file.create_dataset("fc1/fc1_W_1:0", (100_000, 100_000), "f4")
    done = run("classify", CAT, "--weights", tmp_path / "file", **memory_cap(1.5))
    assert done.returncode == 2 and "past the limit of 4 GiB" in done.err


@pytest.mark.parametrize("write", [*CLASSIC, write_own])
def test_the_architecture_is_read_without_the_numbers(write, tmp_path):
    original = random_weights(Architecture(classes=3, size=128, width=1 / 4))
    if write is write_own:
        safetensors_file.write(original, tmp_path / "file")
    else:
        write(dict(original), tmp_path / "file")
    read_architecture(tmp_path / "file")  # so that imports aren't counted
    tracemalloc.start()
    architecture, (_, peak) = read_architecture(tmp_path / "file"), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert architecture == original.architecture and peak < 4 * original.architecture.parameters / 10


def test_a_safetensors_file_that_happens_to_have_another_formats_mark(tmp_path):
    def written(first_name):
        weights = replace(SMALL, mean=(0, 0, 0), labels=(Label(first_name, ("a",)), *SMALL.labels[1:]))
        safetensors_file.write(weights, tmp_path / "file")
        assert read_weights(tmp_path / "file").labels == weights.labels
        return (tmp_path / "file").read_bytes()

    plain = written("?")
    assert written("?" * (256 - plain.index(b"?")) + "mustard")[257:262] == b"ustar"
    header = plain[8 : 8 + int.from_bytes(plain[:8], "little")].rstrip()
    assert written("?" * (1 + int.from_bytes(b"PK", "little") - len(header))).startswith(b"PK")


def test_a_file_that_earlier_readers_converted_is_read_again(tmp_path, monkeypatch):
    safetensors_file.write(SMALL, tmp_path / "file")
    with monkeypatch.context() as earlier:
        earlier.setattr(stored, "_READERS_VERSION", 0)
        earlier.setattr(safetensors_file, "read", lambda *_: replace(SMALL, mean=(1, 2, 3)))
        assert load_weights(tmp_path / "file").mean == (1, 2, 3)
    assert load_weights(tmp_path / "file").mean == SMALL.mean
