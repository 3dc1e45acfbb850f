"""A model from keras_model.py or pytorch_model.py, in vgg16 and in its own framework, as whole processes.

own_model.py convert MODEL                         the first load, with an empty cache
own_model.py compare MODEL PHOTO_FOLDER [PYTHON]   both times, and the gap in the answers; PYTHON has the framework
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PIXELS = {".keras": "bgr-mean", ".pth": "torch"}
SCRIPTS = {".keras": "keras_model.py", ".pth": "pytorch_model.py"}


def timed(title, command, **environment):
    """Print the process's time and peak memory, and return its JSON rows."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment)
    lines = process.stdout.readlines()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    print(f"{title}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB", flush=True)
    return [json.loads(line) for line in lines]


def with_model(model, *words):
    return [sys.executable, "-m", "vgg16", *words, "--weights", model, "--pixels", PIXELS[model.suffix]]


def convert(model):
    with tempfile.TemporaryDirectory() as cache:
        timed(f"converting and packing {model.name}", with_model(model, "download"), VGG16_CACHE=cache)


def compare(model, folder, python=sys.executable):
    subprocess.run(with_model(model, "download"), check=True)
    rows = timed("vgg16", with_model(model, "classify", folder, "--format", "jsonl", "-k", "1000"))
    script = Path(__file__).with_name(SCRIPTS[model.suffix])
    theirs = np.array(timed("its framework", [python, script, "predict", model, folder]))
    ours = np.zeros_like(theirs)
    for probabilities, row in zip(ours, sorted(rows, key=lambda row: row["path"]), strict=True):
        for prediction in row["predictions"]:
            probabilities[prediction["index"]] = prediction["probability"]
    print(f"largest gap on {len(ours)} photos: {100 * np.abs(ours - theirs).max():.3f} points")
    print(f"the top answer averages {theirs.max(axis=1).mean():.0%}")  # near even odds, any gap would be small


{"convert": convert, "compare": compare}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
