"""A full-size VGG-16 that is fine-tuned in Keras, beside Keras itself.

keras_model.py tune MODEL.keras TRAINING_FOLDER    a few steps, from our default weights and with a new last layer
keras_model.py compare MODEL.keras PHOTO_FOLDER    the conversion, both tools' times, and the gap in their answers
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CONVERT = "import sys, vgg16; vgg16.load_weights(sys.argv[1], pixels='bgr-mean')"
CLASSIFY = """
import json, sys, vgg16
from pathlib import Path
weights = vgg16.load_weights(sys.argv[1], pixels="bgr-mean")
classifier = vgg16.Classifier(weights, top_k=len(weights.labels))
for result in classifier.classify_many(sorted(Path(sys.argv[2]).iterdir())):
    print(json.dumps([item.probability for item in sorted(result.predictions, key=lambda item: item.index)]))
"""


def batch_of(files):
    import keras

    photos = [keras.utils.load_img(file, target_size=(224, 224), interpolation="bilinear") for file in files]
    return keras.applications.vgg16.preprocess_input(np.array(photos, np.float32))


def tune(file, folder):
    import keras

    from vgg16 import load_weights

    keras.utils.set_random_seed(0)
    base, weights = keras.applications.VGG16(weights=None), load_weights()
    base.set_weights([array for pair in weights.values() for array in pair])
    classes = sorted(folder.iterdir())
    scores = keras.layers.Dense(len(classes), activation="softmax")(base.get_layer("fc2").output)
    model = keras.Model(base.input, scores)
    for layer in model.layers:
        layer.trainable = not layer.name.startswith(("block1", "block2", "block3", "block4"))
    model.compile(keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy")
    for step in range(8):
        photos = [sorted(members.iterdir())[step] for members in classes]
        print("loss", model.train_on_batch(batch_of(photos), np.arange(len(classes))))
    model.save(file)


def predict(file, folder):
    import keras

    model, files = keras.saving.load_model(file, compile=False), sorted(folder.iterdir())
    for start in range(0, len(files), 16):
        for probabilities in model.predict_on_batch(batch_of(files[start : start + 16])):
            print(json.dumps(probabilities.tolist()))


def timed(name, *words):
    """Run a whole Python process, print its time and peak memory, and give the rows that it printed."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE)
    rows = [json.loads(line) for line in process.stdout]
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    print(f"{name}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB", flush=True)
    return np.array(rows)


def compare(file, folder):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["VGG16_CACHE"] = cache
        timed("conversion", "-c", CONVERT, file)
        timed("ours, first run", "-c", CLASSIFY, file, folder)
        ours = timed("ours", "-c", CLASSIFY, file, folder)
    theirs = timed("Keras", __file__, "predict", file, folder)
    print(f"largest gap on {len(ours)} photos: {100 * np.abs(ours - theirs).max():.3f} points")
    print(f"Keras's top answer averages {theirs.max(axis=1).mean():.0%}")  # near even odds, any gap would be small


{"tune": tune, "predict": predict, "compare": compare}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
