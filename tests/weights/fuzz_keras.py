"""fuzz_keras.py ROUNDS FILE...: damage each file's bytes and config under a memory cap, and count the refusals."""

import io
import json
import os
import random
import resource
import sys
import warnings
import zipfile
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from vgg16.errors import UsageError, WeightsError
from vgg16.weights.formats import read_weights
from vgg16.weights.options import ImportOptions

ODD_VALUES = [None, -1, 0, 2, 10**12, 1e308, "", "Dense", "Functional", True, [], {}, [[]], [10**9] * 4]


def with_damaged_bytes(original, rng):
    data = bytearray(original)
    for _ in range(rng.randint(1, 20)):
        place = rng.choice([rng.randrange(3000), rng.randrange(len(data)), -rng.randrange(1, 600)])
        data[place] = rng.randrange(256)
    return data


def slots(value):
    """Every place in a JSON value, as its container and its key."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            if "izer" not in str(key):  # initializers and regularizers are most of a config, and are never read
                yield value, key
                yield from slots(value[key])


def with_damaged_config(original, rng):
    with zipfile.ZipFile(io.BytesIO(original)) as source, zipfile.ZipFile(data := io.BytesIO(), "w") as target:
        config = json.loads(source.read("config.json"))
        for container, key in rng.sample(list(slots(config)), 3):
            container[key] = rng.choice(ODD_VALUES)
        target.writestr("config.json", json.dumps(config))
        target.writestr("model.weights.h5", source.read("model.weights.h5"))
    return data.getvalue()


resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
warnings.simplefilter("ignore")
rng, refused = random.Random(0), 0
for file in map(Path, sys.argv[2:]):
    original, case = file.read_bytes(), file.with_name("case")
    for damage in [with_damaged_bytes, with_damaged_config] if file.suffix == ".keras" else [with_damaged_bytes]:
        for _ in range(int(sys.argv[1])):
            case.write_bytes(damage(original, rng))
            try:
                read_weights(case, ImportOptions("rgb-0-255", (64, 64)))
            except WeightsError, UsageError:
                refused += 1
print(refused)
