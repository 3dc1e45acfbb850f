"""Time an epoch of `finetune` beside plain Keras fine-tuning the same blocks, each in its own process.

PHOTOS is a folder of class folders. Ours decodes and augments as it goes. Keras has the finished pixels in memory.
Each side first trains on one batch, so that neither is timed compiling. Validation is left out.
"""

import argparse
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import vgg16
from vgg16.images.crops import crop
from vgg16.images.loading import load_picture
from vgg16.model.labels import named_labels
from vgg16.training.settings import Settings

SIDES = ("ours", "float32", "mixed_bfloat16")  # the last two are Keras's precisions


def ours(paths, truths, settings):
    from vgg16.training.checkpoint import State
    from vgg16.training.data import Data, Split
    from vgg16.training.descent import Descent
    from vgg16.training.history import Listener

    base, labels = vgg16.load_weights(), named_labels([str(truth) for truth in range(truths.max() + 1)])
    architecture = replace(base.architecture, head="pooled", classes=len(labels), size=settings.size)
    arrays = {name: base[name] for name in architecture.weighted}
    arrays["fc8"] = np.zeros(architecture.layers["fc8"].kernel_shape, np.float32), np.zeros(len(labels), np.float32)
    start = vgg16.Weights(arrays, architecture, base.mean, "squash", labels)
    data = Data(labels, Split(paths, truths), Split(paths, truths), base.mean, 0, False)
    descent = Descent(State(start), data, settings, Listener())

    def epoch(count):
        descent.data = replace(data, training=Split(paths[:count], truths[:count]))
        descent.train_epoch(1)

    return epoch


def plain_keras(paths, truths, settings, precision):
    import keras

    keras.config.set_dtype_policy(precision)
    base = keras.applications.VGG16(False, None, input_shape=(settings.size, settings.size, 3), pooling="avg")
    base.set_weights([array for name, pair in vgg16.load_weights().items() if "conv" in name for array in pair])
    for layer in base.layers:
        layer.trainable = layer.name.startswith(tuple(f"block{block}" for block in range(settings.unfreeze, 6)))
    model = keras.Sequential([base, keras.layers.Dense(int(truths.max()) + 1, "softmax", dtype="float32")])
    model.compile(keras.optimizers.Adam(1e-5), "sparse_categorical_crossentropy", auto_scale_loss=False)
    pixels = np.array([crop(load_picture(path), "squash", settings.size) for path in paths], np.float32)
    pixels = keras.applications.vgg16.preprocess_input(pixels)
    return lambda count: model.fit(pixels[:count], truths[:count], settings.batch_size, verbose=0)


def measure(side):
    settings = Settings("finetune", size=options.size, unfreeze=options.unfreeze, batch_size=options.batch_size)
    settings = settings.resolved()
    files = np.random.default_rng(0).permutation(sorted(map(str, options.photos.glob("*/*"))))[: options.count].tolist()
    _, truths = np.unique([Path(file).parent.name for file in files], return_inverse=True)
    epoch = ours(files, truths, settings) if side == "ours" else plain_keras(files, truths, settings, side)
    epoch(settings.batch_size)
    start, cpu_start = time.perf_counter(), time.process_time()
    epoch(len(files))
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    name = side if side == "ours" else f"Keras, {side}"
    print(f"{name}: {seconds:.2f} s ({cpu_seconds:.2f} s of CPU), {len(files) / seconds:.1f} photos a second")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("--count", type=int, help="how many of the photos to use (default: all)")
parser.add_argument("--size", type=int, default=64)
parser.add_argument("--unfreeze", type=int)
parser.add_argument("--batch-size", type=int)
parser.add_argument("--only", choices=SIDES)
options = parser.parse_args()
if options.only:
    measure(options.only)
else:
    from vgg16.training.network import bfloat16_is_fast

    for side in SIDES if bfloat16_is_fast() else SIDES[:2]:  # emulated bfloat16 takes many minutes
        subprocess.run([sys.executable, *sys.argv, "--only", side], check=True)
