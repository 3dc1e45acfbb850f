"""keras.applications.VGG16 with our default weights: keras_rival.py classify|features PATH.

`features` averages the layers that `vgg16 train` uses, for every photo below PATH's train/ and val/.
"""

import sys
from pathlib import Path

import keras
import numpy as np
from rival import MEAN, pixels

from vgg16 import load_weights

mode, target = sys.argv[1], Path(sys.argv[2])
model = keras.applications.VGG16(weights=None, include_top=mode == "classify", input_shape=(224, 224, 3))
model.set_weights([array for pair in load_weights().values() for array in pair][: len(model.weights)])
files = sorted(target.iterdir()) if target.is_dir() else [target]
if mode == "features":
    taps = ["3_pool", "4_conv1", "4_conv2", "4_pool", "5_conv1", "5_conv2", "5_pool"]
    means = [keras.ops.mean(model.get_layer(f"block{tap}").output, axis=(1, 2)) for tap in taps]
    model = keras.Model(model.input, keras.ops.concatenate(means, axis=1))
    files = sorted(file for part in ("train", "val") for file in (target / part).glob("*/*"))
for start in range(0, len(files), 16):
    batch = files[start : start + 16]
    outputs = model.predict_on_batch((np.concatenate([pixels(file) for file in batch]) - MEAN)[..., ::-1])
    for file, output in zip(batch, outputs, strict=True):
        print(file, output.argmax())
