"""A live classifier: answers as images come, and batches of what is already waiting."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from queue import SimpleQueue

import pytest
from helpers import blobs, encoded
from hypothesis import given
from hypothesis import strategies as st

from vgg16 import Classifier, embed
from vgg16.errors import ImageError
from vgg16.images.sources import NamedSource

PHOTOS = [encoded(blobs(seed), "PNG") for seed in range(8)]


@given(st.lists(st.sampled_from([*PHOTOS, b"junk"]), max_size=25), st.integers(1, 3), st.integers(1, 4))
def test_it_gives_what_a_plain_one_does(tiny, images, threads, batch_size):
    live = Classifier(tiny.weights, threads=threads, batch_size=batch_size).live()
    assert list(live.classify_many(images)) == list(tiny.classify_many(images))


def test_an_answer_does_not_wait_for_the_next_image(tiny):
    arrivals = SimpleQueue()
    results = tiny.live().classify_many(iter(arrivals.get, None))
    with ThreadPoolExecutor(1) as pool:
        try:
            for photo in PHOTOS[:3]:
                arrivals.put(photo)
                assert pool.submit(next, results).result(60) == tiny.classify(photo)
        finally:
            arrivals.put(None)


def test_waiting_callers_share_a_batch_if_they_want_the_same_layers(tiny, monkeypatch):
    live, batches, waiting = Classifier(tiny.weights, threads=1).live(), [], threading.Barrier(9)
    engine_run = live._engine.run

    def run(pixels, layers, threads):
        if not batches:
            busy.set()
            waiting.wait(60)
        batches.append((len(pixels), *layers))
        return engine_run(pixels, layers, threads)

    def then_wait(photo):
        yield photo
        waiting.wait(60)  # the photo is in line by the time that the next is asked for

    monkeypatch.setattr(live._engine, "run", run)
    with ThreadPoolExecutor(9) as pool:
        busy = threading.Event()
        pool.submit(live.classify, PHOTOS[0])
        assert busy.wait(60)
        results = [pool.submit(list, live.classify_many(then_wait(photo))) for photo in PHOTOS[:5]]
        vectors = [pool.submit(list, embed(live, then_wait(photo))) for photo in PHOTOS[5:]]
    assert sorted(batches) == [(1, "fc8"), (3, "fc7"), (5, "fc8")]
    assert [done.result()[0] for done in results] == list(tiny.classify_many(PHOTOS[:5]))
    assert [done.result()[0].vector.tolist() for done in vectors] == [
        e.vector.tolist() for e in embed(tiny, PHOTOS[5:])
    ]


def test_it_reads_only_a_few_batches_ahead(tiny):
    taken = count()
    results = Classifier(tiny.weights, threads=1, batch_size=2).live().classify_many(PHOTOS[0] for _ in taken)
    for _ in range(30):
        next(results)
    results.close()
    assert next(taken) < 40


def test_faults_reach_the_caller_in_turn_and_leave_it_working(tiny, monkeypatch):
    def images():
        yield PHOTOS[0]
        raise KeyError("the source")

    live = Classifier(tiny.weights, threads=1).live()
    results = live.classify_many(images())
    assert next(results) == tiny.classify(PHOTOS[0])
    with pytest.raises(KeyError):
        next(results)
    with pytest.raises(ZeroDivisionError):
        list(live.classify_with_previews(PHOTOS[:1], lambda picture: 1 / 0))
    with pytest.raises(ImageError, match="named: file is empty"):
        live.classify(NamedSource("named", bytes))
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(live._engine, "run", None)
        live.classify(PHOTOS[0])
    assert live.classify(PHOTOS[1]) == tiny.classify(PHOTOS[1])
