"""Classify many files, 1% of them bad, with two kills and resumes. Checks the rows and reports memory."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to vgg16-classify.")
parser.add_argument("photos", type=Path)
parser.add_argument("--files", type=int, default=20_000)
options, extra = parser.parse_known_args()
photos = sorted(options.photos.resolve().iterdir())

with tempfile.TemporaryDirectory() as scratch:
    folder, output = Path(scratch, "photos"), Path(scratch, "out.jsonl")
    folder.mkdir()
    paths = [folder / f"{number:06}.jpg" for number in range(options.files)]
    for number, path in enumerate(paths):
        if number % 100:
            path.symlink_to(photos[number % len(photos)])
        else:
            path.write_bytes(photos[0].read_bytes()[: number % 3000])
    for stop_at in options.files // 10, options.files // 3, None:
        process = subprocess.Popen(
            [sys.executable, "-m", "vgg16", "classify", folder, "-o", output, "--resume", *extra],
            stderr=subprocess.DEVNULL,
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if stop_at and output.exists() and output.read_bytes().count(b"\n") >= stop_at:
                os.kill(process.pid, signal.SIGKILL)
            time.sleep(1)
        rows = output.read_bytes().count(b"\n")
        print(
            f"{'killed' if stop_at else 'finished'} at {rows:,} rows; peak {ended[2].ru_maxrss / 1000:.0f} MB",
            flush=True,
        )
    records = [json.loads(line) for line in output.read_text().splitlines()]
    assert [record["path"] for record in records] == list(map(str, paths)), "rows were lost or doubled"
    assert [bool(record["error"]) for record in records] == [number % 100 == 0 for number in range(options.files)]
    print("one row for each file, in order, with errors on exactly the bad ones")
