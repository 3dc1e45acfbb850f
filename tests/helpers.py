"""Test inputs, and a plain NumPy network that shares no arithmetic with the engines."""

import io
import json
import resource
import subprocess
import sys
from math import prod
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from vgg16.model.labels import named_labels
from vgg16.weights import Weights

CAT = Path(__file__).parents[1] / "examples" / "cat.jpg"
VGG16 = [sys.executable, "-m", "vgg16"]


def run(*words, **options):
    """Run the command line as a user would."""
    options.setdefault("input", b"")
    done = subprocess.run([*VGG16, *map(str, words)], capture_output=True, timeout=600, **options)
    done.out, done.err = done.stdout.decode(errors="surrogateescape"), done.stderr.decode()
    assert "Traceback" not in done.err, done.err
    return done


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def random_weights(architecture, seed=0):
    rng = np.random.default_rng(seed)
    arrays = {}
    for name, layer in architecture.weighted.items():
        spread = (2 / prod(layer.kernel_shape[:-1])) ** 0.5 / (64 if layer.is_first else 1)
        arrays[name] = tuple(
            rng.normal(0, scale, shape).astype(np.float32)
            for scale, shape in ((spread, layer.kernel_shape), (0.05, layer.channels))
        )
    labels = named_labels([f"thing {index}" for index in range(architecture.classes)])
    return Weights(arrays, architecture, (100.0, 115.0, 125.0), "center", labels)


def blobs(seed, size=(96, 72)):
    """A smooth, colourful picture that survives lossy formats."""
    corners = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(corners).resize(size, Image.Resampling.BICUBIC)


def photo_folder(folder, count, suffix="png"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:03}.{suffix}" for number in range(count)]
    for number, path in enumerate(paths):
        blobs(number).save(path)
    return paths


def encoded(image, form, **options):
    data = io.BytesIO()
    image.save(data, form, **options)
    return data.getvalue()


def shares(result):
    return {prediction.index: prediction.probability for prediction in result.predictions}


def softmax(scores):
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def convolve(x, kernel, bias):
    reach = len(kernel) // 2
    padded = np.pad(x.astype(np.float64), ((0, 0), (reach, reach), (reach, reach), (0, 0)))
    return np.tensordot(sliding_window_view(padded, kernel.shape[:2], (1, 2)), kernel, ((4, 5, 3), (0, 1, 2))) + bias


def max_pool(x):
    return sliding_window_view(x, (2, 2), (1, 2))[:, ::2, ::2].max(axis=(4, 5))


def plain_pool5(weights, pixels):
    x = pixels[..., ::-1] - np.array(weights.mean)
    for block in "12345":
        for name in sorted(name for name in weights if name.startswith(f"conv{block}")):
            x = np.maximum(convolve(x, *weights[name]), 0)
        x = max_pool(x)
    return x


def plain_scores(weights, pixels):
    """fc8 of a plain configuration, from the layer names alone."""
    x = plain_pool5(weights, pixels)
    x = x.reshape(len(x), -1)
    for name in ("fc6", "fc7"):
        x = np.maximum(x @ weights[name][0] + weights[name][1], 0)
    return x @ weights["fc8"][0] + weights["fc8"][1]


def plain_pooled_scores(weights, pixels):
    """fc8 of a VGG-16 with a trained head, as docs/training.md describes it."""
    x, parts = pixels[..., ::-1] - np.array(weights.mean), []
    for block in "12345":
        names = sorted(name for name in weights if name.startswith(f"conv{block}"))
        for name in names:
            x = np.maximum(convolve(x, *weights[name]), 0)
            if name == names[-1]:
                x = max_pool(x)
            if name >= "conv3_3":
                roots = np.sqrt(x.mean(axis=(1, 2)))
                parts.append(roots / np.linalg.norm(roots, axis=1, keepdims=True))
    return np.hstack(parts) @ weights["fc8"][0] + weights["fc8"][1]


def memory_cap(gigabytes):
    """For `run`: the process may map no more than this."""
    limit = int(gigabytes * 2**30)
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit))}
