"""Time vgg16-classify beside its rivals: whole processes, interleaved, on the same weights and photos."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from rival import RIVALS, photos_in, pixels

HERE = Path(__file__).parent


def timed(command):
    """Seconds, peak resident megabytes of the largest process, and the JSON rows printed."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment)
    lines = process.stdout.readlines()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return seconds, usage.ru_maxrss / 1000, [json.loads(line) for line in lines if line.startswith(b"{")]


def rival_models(folder, names, calibration=None):
    """Write the models that these rivals still lack, and return their folder."""
    missing = [name for name in names if not (folder / RIVALS[name][1]).exists()]
    if missing:
        command = [sys.executable, HERE / "rival_models.py", folder, *missing]
        if calibration:
            command += ["--calibration", calibration]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder


def float32_reference(photos):
    """Every class's probability from TensorFlow in float32, by file name.

    It leaves out the photos whose pixels we prepare differently from the rivals, such as those with a colour
    profile, so that a gap from it comes from arithmetic alone.
    """
    from vgg16 import Classifier

    if photos[0].endswith(".heic"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    classifier = Classifier(engine="tensorflow", top_k=1000)
    alike = [photo for photo in photos if np.array_equal(classifier.network_input(photo), pixels(photo)[0])]
    return {
        Path(photo).name: {prediction.index: prediction.probability for prediction in result.predictions}
        for photo, result in zip(alike, classifier.classify_many(alike), strict=True)
    }


def largest_error(rows, reference):
    """In percentage points, over the five classes printed for each photo that the reference has."""
    gaps = [
        abs(prediction["probability"] - reference[name][prediction["index"]])
        for row in rows
        if (name := Path(row["path"]).name) in reference
        for prediction in row["predictions"]
    ]
    return f"{max(gaps) * 100:.2f}" if gaps else "-"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a photo, or a flat folder of photos")
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--models", type=Path, default=HERE.parent / "build" / "rivals")
    parser.add_argument("--calibration", type=Path, help="photos to quantise openvino-int8 on (default: the path)")
    parser.add_argument("--checked", type=int, default=200, help="how many of the photos to measure errors on")
    options = parser.parse_args()
    if options.checked < 1:
        parser.error("--checked must be at least 1")
    models = rival_models(options.models, options.rivals, options.calibration or options.path)
    commands = {"vgg16-classify": [Path(sys.executable).with_name("vgg16-classify"), "--format", "jsonl"]}
    commands |= {name: [sys.executable, HERE / "rival.py", name, models] for name in options.rivals}
    photos = photos_in(str(options.path))
    for command in commands.values():
        timed([*command, photos[0]])  # fills every cache
    runs = {name: [] for name in commands}
    for _ in range(options.rounds):
        for name, command in commands.items():
            runs[name].append(timed([*command, options.path]))

    # Last, because a child's peak memory starts from its parent's, and TensorFlow is large.
    reference = float32_reference(photos[: options.checked])
    ours = runs["vgg16-classify"]
    print("| Runtime | Seconds | ms an image | Largest error, points | Our speed-up (range) | Peak MB | Same top-1 |")
    print("|---|---|---|---|---|---|---|")
    for name, rounds in runs.items():
        seconds, rows = statistics.median(run[0] for run in rounds), rounds[0][2]
        ratios = [run[0] / own[0] for run, own in zip(rounds, ours, strict=True)]
        same = sum(
            a["predictions"][0]["index"] == b["predictions"][0]["index"] for a, b in zip(rows, ours[0][2], strict=True)
        )
        print(
            f"| {name} | {seconds:.2f} | {seconds / len(rows) * 1000:.1f} | {largest_error(rows, reference)} "
            f"| {statistics.median(ratios):.2f}x ({min(ratios):.2f}–{max(ratios):.2f}) "
            f"| {max(run[1] for run in rounds):.0f} | {same}/{len(rows)} |"
        )
    print(f"\nErrors are against float32, on the {len(reference)} checked photos whose pixels all runtimes share.")


if __name__ == "__main__":
    main()
