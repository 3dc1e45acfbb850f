"""Time the server, the pipe and the page, in turn with plain calls and with FastAPI round ONNX Runtime."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from compare import HERE, rival_models
from serving_client import VGG16, connect, form, post, started

from vgg16 import Classifier

CLIENTS = 32
SERVE = [*VGG16, "serve", "--port", "0"]
PIPE = [*VGG16, "classify", "--files-from", "-", "--format", "jsonl"]


def seconds_of(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def upload(connection, photo):
    status, answer = post(connection, "/classify", forms[photo])
    assert (status, answer["path"]) == (200, photo.name)


def under_load(port, count):
    """Images a second, and the median and 99th-percentile latency in ms. Each client asks again at once."""
    left = iter([photos[number % len(photos)] for number in range(count)])

    def client(_):
        connection = connect(port)
        return [seconds_of(upload, connection, photo) for photo in left]

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        latencies = np.concatenate(list(pool.map(client, range(CLIENTS))))
    return count / (time.perf_counter() - start), *np.percentile(latencies * 1000, [50, 99])


def through(pipe, paths):
    with ThreadPoolExecutor(1) as writer:
        writer.submit(print, *paths, sep="\n", file=pipe.stdin, flush=True)
        assert [json.loads(pipe.stdout.readline())["path"] for _ in paths] == list(map(str, paths))


def open_pipe():
    return subprocess.Popen(PIPE, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def spread(values):
    return f"{np.median(values):.3g} ({min(values):.3g}–{max(values):.3g})"


def lone():
    classifier = Classifier()
    with started(SERVE) as (_, port), open_pipe() as pipe:
        connection = connect(port)
        calls = {
            "warm call": classifier.classify,
            "server": lambda photo: upload(connection, photo),
            "pipe": lambda photo: through(pipe, [photo]),
        }
        times = np.array([[seconds_of(call, photo) for call in calls.values()] for photo in photos[:110]])[10:] * 1000
    for name, own in zip(calls, times.T, strict=True):
        print(f"{name}: median {np.median(own):.1f} ms; {np.median(own - times[:, 0]):+.1f} ms on the same photo")


def rate():
    """The folder's rate is that of a warm classifier, with no start-up in it."""
    classifier, rounds = Classifier(), []
    many = [photos[number % len(photos)] for number in range(options.images)]
    list(classifier.classify_many(many[:40]))
    with started(SERVE) as (_, port), open_pipe() as pipe:
        under_load(port, 40), through(pipe, many[:40])
        for _ in range(options.rounds):
            folder = len(many) / seconds_of(list, classifier.classify_many(many))
            rounds.append((folder, len(many) / seconds_of(through, pipe, many), *under_load(port, len(many))))
    folder, piped, served, median, slowest = np.array(rounds).T
    print(f"folder: {spread(folder)} images/s")
    print(f"pipe: {spread(piped)} images/s; {spread(100 * piped / folder)}% of the folder's rate")
    print(f"server: {spread(served)} images/s; {spread(100 * served / folder)}% of the folder's rate")
    print(f"server's latency: median {np.median(median):.0f} ms, 99th percentile {np.median(slowest):.0f} ms")


def memory():
    """A list of 100,000 lines through one pipe. One in 50 names a photo, and the rest are missing files."""
    with open_pipe() as pipe:
        for block in range(10):
            numbers = range(block * 10_000, (block + 1) * 10_000)
            through(pipe, [f"missing/{n}.jpg" if n % 50 else photos[n // 50 % len(photos)] for n in numbers])
            print(f"{numbers.stop:,} lines: {psutil.Process(pipe.pid).memory_info().rss / 10**6:.0f} MB")


def rival():
    command = [sys.executable, HERE / "serving_rival.py", rival_models(options.models, ["onnxruntime"])]
    with started(SERVE) as (_, ours), started(command) as (_, theirs):
        under_load(ours, 40), under_load(theirs, 4)
        rounds = [[under_load(port, options.images) for port in (ours, theirs)] for _ in range(options.rounds)]
        for name, port, figures in zip(("ours", "FastAPI"), (ours, theirs), np.median(rounds, axis=0), strict=True):
            alone = np.median([seconds_of(upload, connect(port), photo) for photo in photos[:15]]) * 1000
            print("{}: {:.1f} images/s; median {:.0f} ms, 99th percentile {:.0f} ms;".format(name, *figures), end=" ")
            print(f"alone {alone:.0f} ms")
    print(f"speed-up: {spread([mine[0] / other[0] for mine, other in rounds])}")


def page():
    """From choosing a file to the frame after its answer is shown, and its heat map."""
    from playwright.sync_api import sync_playwright

    watch = """() => {
        const $ = id => document.getElementById(id);
        document.addEventListener("change", () => { window.start = performance.now(); window.times = {}; }, true);
        for (const id of ["status", "heat-caption"]) new MutationObserver(() => {
            if (/most likely|vidence for/.test($(id).textContent))
                requestAnimationFrame(() => setTimeout(() => { times[id] = performance.now() - start; }));
        }).observe($(id), {childList: true});
    }"""
    with started(SERVE) as (_, port), sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(f"http://127.0.0.1:{port}/")
        tab.wait_for_selector("#network")
        tab.evaluate(watch)
        times = []
        for photo in photos[:15]:
            with tab.expect_response(lambda reply: "page/times" in reply.url):
                tab.set_input_files("#file", photo)
            tab.wait_for_timeout(200)
            times.append(tab.evaluate("[times.status, times['heat-caption']]"))
    for name, own in zip(("answer", "heat map"), np.array(times).T, strict=True):
        print(f"{name}: {spread(own)} ms; the first took {own[0]:.0f}")


MEASURES = {measure.__name__: measure for measure in (lone, rate, memory, rival, page)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("what", choices=MEASURES)
parser.add_argument("photos", type=Path, help="a folder")
parser.add_argument("--images", type=int, default=300, help="in each round")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--models", type=Path, default=HERE.parent / "build" / "rivals", help="where the rival's are kept")
options = parser.parse_args()
photos = sorted(options.photos.iterdir())
forms = {photo: form(photo.name, photo.read_bytes()) for photo in photos}
MEASURES[options.what]()
