import csv
import io
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import CAT, blobs, encoded, plain_scores, random_weights, shares, softmax
from PIL import Image

from vgg16 import Architecture, Classifier, Vgg16Error, build_graph, embed, save_embeddings
from vgg16.model.architecture import NAMES
from vgg16.model.labels import LabelFinder, imagenet_labels
from vgg16.threads import usable_cores


@pytest.mark.parametrize(("engine", "points"), [("native", 0.5), ("tensorflow", 0.02)])
def test_the_example_gets_timms_answer(real, engine, points):
    """From timm 1.1.0's `vgg16.tv_in1k`, in float32 with its own transform."""
    expected = {285: 0.581248, 282: 0.215841, 281: 0.197137, 287: 0.004773, 728: 0.000288}
    assert shares(Classifier(real.weights, engine=engine).classify(CAT)) == pytest.approx(expected, abs=points / 100)


@pytest.mark.parametrize(("engine", "points"), [("native", 0.5), ("tensorflow", 0.02)])
def test_answers_equal_timms(shared, real, engine, points):
    with open(shared / "imagenet" / "expected.csv") as file:
        expected = [row for row in csv.DictReader(file) if row["plain"] == "1"]
    classifier = Classifier(real.weights, engine=engine, top_k=10)
    results = classifier.classify_many(shared / "imagenet" / "images" / row["file"] for row in expected)
    for row, result in zip(expected, results, strict=True):
        indices = [int(index) for index in row["timm_top5"].split()]
        assert result.predictions[0].index == indices[0]
        for index, probability in zip(indices, row["timm_probabilities"].split(), strict=True):
            assert shares(result)[index] == pytest.approx(float(probability), abs=points / 100)


def test_graph_equals_plain_numpy(tiny):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3)).astype("f")
    np.testing.assert_allclose(
        build_graph(tiny.weights)(pixels), softmax(plain_scores(tiny.weights, pixels)), atol=1e-5
    )


@pytest.mark.parametrize(("name", "head"), [*((name, "fc") for name in NAMES), ("vgg16", "moments")])
def test_engines_agree_on_every_layer(name, head):
    weights = random_weights(Architecture(name, classes=6, size=64, width=1 / 8, head=head))
    native, graph = (Classifier(weights, engine=engine) for engine in ("native", "tensorflow"))
    for ours, theirs in zip(native.trace(blobs(1)), graph.trace(blobs(1)), strict=True):
        assert ours.output.shape == (1, *weights.architecture.layers[theirs.name].shape)
        np.testing.assert_allclose(
            ours.output, theirs.output, atol=0.01 * np.abs(theirs.output).max(), err_msg=ours.name
        )
    assert shares(native.classify(blobs(1))) == pytest.approx(shares(graph.classify(blobs(1))), abs=0.005)


def test_batch_order_and_threads_change_nothing(real):
    images = [Image.open(CAT).rotate(20 * turn) for turn in range(7)]
    expected = [real.classify(image) for image in images]
    for threads, batch_size in (1, 7), (3, 2), (8, 1):
        classifier = Classifier(real.weights, threads=threads, batch_size=batch_size)
        assert list(classifier.classify_many(images[::-1])) == expected[::-1]


def test_one_classifier_serves_several_threads(tiny):
    images = [blobs(seed) for seed in range(40)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(tiny.classify, images)) == [tiny.classify(image) for image in images]


def _answer(classifier, answers):
    answers.put(classifier.classify(CAT))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_used_classifier_works_in_a_worker_process(tiny, method):
    expected, context = tiny.classify(CAT), multiprocessing.get_context(method)
    answers = context.Queue()
    worker = context.Process(target=_answer, args=(tiny, answers), daemon=True)
    worker.start()
    assert answers.get(timeout=60) == expected
    worker.join()


@pytest.mark.parametrize("cache_is_warm", [False, True])
def test_a_fork_during_another_threads_first_call(tiny, tiny_file, tmp_path, cache_is_warm):
    tiny.classify(CAT)
    environment = os.environ if cache_is_warm else os.environ | {"VGG16_CACHE": str(tmp_path)}
    script = Path(__file__).with_name("fork_early.py")
    done = subprocess.run([sys.executable, script, tiny_file, CAT], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert set(done.stdout.split()) == {str(tiny.classify(CAT).predictions[0].index)} and len(done.stdout.split()) > 1


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_containers_quota_limits_the_threads(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr("vgg16.threads._CGROUP", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    assert usable_cores() == cores


def test_classify_many_is_lazy_and_keeps_bad_images_in_place(tiny):
    def endless():
        while True:
            yield from (blobs(0), b"junk", "missing.jpg")

    results = tiny.classify_many(endless())
    errors = [next(results).error for _ in range(4)]
    assert errors == [None, "not an image in a supported format", "no such file or directory", None]


def test_a_caller_may_reuse_its_buffer_and_close_its_files(tiny, tmp_path):
    blobs(3).save(tmp_path / "a.png")

    def frames():
        buffer = np.zeros((72, 96, 3), np.uint8)
        for seed in range(3):
            buffer[...] = blobs(seed)
            yield buffer
        with open(CAT, "rb") as file:
            yield file
        with Image.open(tmp_path / "a.png") as image:
            yield image

    expected = [tiny.classify(image).predictions for image in (blobs(0), blobs(1), blobs(2), CAT, blobs(3))]
    assert [result.predictions for result in tiny.classify_many(frames())] == expected


def test_a_caller_may_read_each_file_into_one_bytearray(tiny):
    files = [encoded(blobs(seed), "BMP") for seed in range(3)]

    def frames():
        buffer = bytearray(len(files[0]))
        for file in files:
            buffer[:] = file
            yield buffer

    assert list(tiny.classify_many(frames())) == [tiny.classify(file) for file in files]


def test_one_image_is_not_taken_for_many(tiny):
    pixels = np.asarray(blobs(0))
    for image in pixels, blobs(0), io.BytesIO(CAT.read_bytes()):
        with pytest.raises(Vgg16Error, match="not a single one"):
            list(tiny.classify_many(image))
    for batch in np.stack([pixels] * 2), np.stack([pixels[..., 0]] * 2):
        assert [result.error for result in tiny.classify_many(batch)] == [None, None]


def test_an_image_that_fails_after_decoding_has_no_preview(tiny):
    dense = Classifier(tiny.weights, protocol="dense")
    [(result, preview)] = dense.classify_with_previews([blobs(0, (400, 10))], lambda picture: "a thumbnail")
    assert "limit of 32 times" in result.error and preview is None


@pytest.mark.parametrize(
    "options",
    [
        {"engine": "gpu"},
        {"crop": "x"},
        {"threads": 0},
        {"top_k": -1},
        {"protocol": "x"},
        {"scales": 64, "protocol": "dense"},
    ],
)
def test_wrong_options_are_refused(tiny, options):
    with pytest.raises(Vgg16Error, match=next(iter(options))):
        Classifier(tiny.weights, **options)


def test_overflow_is_an_error_not_an_answer():
    weights = random_weights(Architecture(classes=10, size=64, width=1 / 8))
    for name in "conv1_1", "conv1_2":
        weights[name][0][...] *= 1e25
    with pytest.raises(Vgg16Error, match="overflow"):
        Classifier(weights).classify(CAT)
    [embedding] = embed(Classifier(weights), [CAT])
    assert embedding.vector is None and "overflow" in embedding.error


def test_vectors_of_two_lengths_are_not_saved_as_one_array(tiny, tmp_path):
    with pytest.raises(Vgg16Error, match="both 512 and 10 values"):
        save_embeddings([*embed(tiny, [CAT], "fc7"), *embed(tiny, [CAT], "fc8")], tmp_path / "a.npz")
    assert not os.listdir(tmp_path)


def test_labels_that_share_a_name_stay_apart():
    labels = imagenet_labels()
    assert len({label.id for label in labels}) == 1000
    assert [labels[index].id for index in (0, 134, 472, 517)] == ["n01440764", "n02012849", "n02951358", "n03126707"]
    finder = LabelFinder(labels)
    assert [finder.find(name) for name in ("N03126707", "Egyptian_Cat", "tank-suit", "n02012849 crane")] == [
        517,
        285,
        639,
        134,
    ]
    with pytest.raises(Vgg16Error, match=r"n02012849.*n03126707"):
        finder.find("crane")
    with pytest.raises(Vgg16Error, match="golden retriever"):
        finder.find("golden retreiver")
