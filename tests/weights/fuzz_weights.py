"""fuzz_weights.py FOLDER ROUNDS: damage each *.seed file under a memory cap, and print how many were refused."""

import os
import random
import resource
import sys
import warnings
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from vgg16.errors import WeightsError
from vgg16.weights.formats import read_weights

resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
warnings.simplefilter("ignore")
folder, rng, refused = Path(sys.argv[1]), random.Random(0), 0
for seed in sorted(folder.glob("*.seed")):
    original = seed.read_bytes()
    for _ in range(int(sys.argv[2])):
        data = bytearray(original)
        for _ in range(rng.randint(1, 4)):
            place = rng.choice([rng.randrange(600), rng.randrange(len(data)), -rng.randrange(1, 600)])
            data[place] = rng.randrange(256)
        (folder / "case").write_bytes(data)
        try:
            read_weights(folder / "case")
        except WeightsError:
            refused += 1
print(refused)
