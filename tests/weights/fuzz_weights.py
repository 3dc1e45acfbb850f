"""fuzz_weights.py FOLDER ROUNDS [SIZE]: damage each *.seed file under a memory cap, and print how many were refused."""

import os
import random
import resource
import subprocess
import sys
import warnings
from pathlib import Path

from vgg16.errors import UsageError, WeightsError
from vgg16.weights.formats import read_weights
from vgg16.weights.options import ImportOptions


def count_refusals(*arguments):
    """Run this file in a process of its own, which any other error or a crash would end."""
    command = [sys.executable, __file__, *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, env=environment)
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def damaged(original, rng):
    data = bytearray(original)
    for _ in range(rng.randint(1, 4)):
        place = rng.choice([rng.randrange(600), rng.randrange(len(data)), -rng.randrange(1, 600)])
        data[place] = rng.randrange(256)
    return data


def main(folder, rounds, size=None):
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    warnings.simplefilter("ignore")
    options, rng, refused = ImportOptions(size=size and (size, size)), random.Random(0), 0
    for seed in sorted(folder.glob("*.seed")):
        read_weights(seed, options)  # or every case would be refused for the same reason
        for _ in range(rounds):
            (folder / "case").write_bytes(damaged(seed.read_bytes(), rng))
            try:
                read_weights(folder / "case", options)
            except UsageError:
                refused += 1
            except WeightsError as error:
                assert str(error).isprintable() and len(str(error)) < len(str(folder)) + 220, error
                refused += 1
    print(refused)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
