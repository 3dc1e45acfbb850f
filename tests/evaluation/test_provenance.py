import io
import json
from itertools import chain

import numpy as np
import pytest
from helpers import CAT, photo_folder, run

import vgg16
from vgg16 import Classifier, embed, save_embeddings
from vgg16.distributed import Embed


def recorded(file):
    with np.load(file) as arrays:
        return json.loads(str(arrays["provenance"]))


def test_scores_record_their_weights_and_options(workdir, tiny, tiny_file):
    photo_folder(workdir / "set" / "thing 1", 1)
    done = run("evaluate", "set", "--format", "json", "--protocol", "dense", "--scales", 80, "--bit-depth", 12)
    assert json.loads(done.out)["provenance"] == {
        "version": vgg16.__version__,
        "weights": str(tiny_file),
        "fingerprint": tiny.weights.fingerprint,
        "architecture": "vgg16",
        "size": [64, 64],
        "engine": "native",
        "protocol": "dense",
        "crop": None,
        "scales": [80],
        "bit_depth": 12,
        "groups": [],
        "folder": "set",
        "labels": None,
    }


def test_embeddings_record_theirs(workdir, tiny):
    run("embed", CAT, "-o", "a.npz", "--layer", "pool4,pool5", "--pool", "max", "--crop", "pad")
    wanted = {"fingerprint": tiny.weights.fingerprint, "crop": "pad", "layers": ["pool4", "pool5"], "pool": "max"}
    assert recorded("a.npz").items() >= wanted.items()


def test_mixed_rows_record_only_what_they_share(workdir, tiny):
    save_embeddings(chain(embed(tiny, [CAT]), embed(Classifier(tiny.weights, crop="pad"), [CAT])), "a.npz")
    assert recorded("a.npz")["layers"] == ["fc7"] and "crop" not in recorded("a.npz")
    save_embeddings([], "none.npz")
    assert recorded("none.npz") == {}


@pytest.mark.parametrize("form", ["npz", "parquet"])
def test_part_files_keep_the_record_through_a_resume(tiny, form):
    task = Embed("pool5", "average", form)
    part, _ = task(tiny, [CAT, "absent.jpg", CAT])
    for data in part, task.layout.join(task.layout.split(part)[1:]):
        if form == "npz":
            record = recorded(io.BytesIO(data))
        else:
            from pyarrow import parquet

            record = json.loads(parquet.read_schema(io.BytesIO(data)).metadata[b"provenance"])
        assert record.items() >= {"fingerprint": tiny.weights.fingerprint, "layers": ["pool5"]}.items()


def test_a_part_without_a_record_can_still_be_resumed():
    old, layout = io.BytesIO(), Embed().layout
    np.savez(old, features=np.ones((1, 3), "f4"), paths=["a"], failed_paths=["b"], errors=["bad"])
    assert recorded(io.BytesIO(layout.join(layout.split(old.getvalue())))) == {}
