"""Fine-tune a full-size VGG-16 in Keras, and run Keras's usual prediction loop, for own_model.py.

keras_model.py tune MODEL.keras TRAINING_FOLDER    a few steps, from our default weights and with a new last layer
keras_model.py predict MODEL.keras PHOTO_FOLDER    each photo's probabilities
"""

import json
import sys
from pathlib import Path

import keras
import numpy as np


def batch_of(files):
    photos = [keras.utils.load_img(file, target_size=(224, 224), interpolation="bilinear") for file in files]
    return keras.applications.vgg16.preprocess_input(np.array(photos, np.float32))


def tune(file, folder):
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
    model, files = keras.saving.load_model(file, compile=False), sorted(folder.iterdir())
    for start in range(0, len(files), 16):
        for probabilities in model.predict_on_batch(batch_of(files[start : start + 16])):
            print(json.dumps(probabilities.tolist()))


{"tune": tune, "predict": predict}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
