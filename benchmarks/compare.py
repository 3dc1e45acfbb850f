"""Time vgg16-classify beside its rivals: whole processes, interleaved, on the same weights and photos."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from rival import RIVALS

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


def rival_models(folder):
    if not (folder / "model.mnn").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, HERE / "rival_models.py", folder], check=True, stdout=subprocess.DEVNULL)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a photo, or a flat folder of photos")
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--models", type=Path, default=HERE.parent / "build" / "rivals")
    options = parser.parse_args()
    models = rival_models(options.models)
    commands = {"vgg16-classify": [Path(sys.executable).with_name("vgg16-classify"), "--format", "jsonl"]}
    commands |= {name: [sys.executable, HERE / "rival.py", name, models] for name in options.rivals}
    first = min(options.path.iterdir()) if options.path.is_dir() else options.path
    for command in commands.values():
        timed([*command, first])  # fills every cache
    runs = {name: [] for name in commands}
    for _ in range(options.rounds):
        for name, command in commands.items():
            runs[name].append(timed([*command, options.path]))

    ours = runs["vgg16-classify"]
    print(
        "| Runtime | Seconds | ms an image | Our speed-up (range) | Peak MB | Same top-1 |\n|---|---|---|---|---|---|"
    )
    for name, rounds in runs.items():
        seconds, rows = statistics.median(run[0] for run in rounds), rounds[0][2]
        ratios = [run[0] / own[0] for run, own in zip(rounds, ours, strict=True)]
        same = sum(
            a["predictions"][0]["index"] == b["predictions"][0]["index"] for a, b in zip(rows, ours[0][2], strict=True)
        )
        print(
            f"| {name} | {seconds:.2f} | {seconds / len(rows) * 1000:.1f} "
            f"| {statistics.median(ratios):.2f}x ({min(ratios):.2f}–{max(ratios):.2f}) "
            f"| {max(run[1] for run in rounds):.0f} | {same}/{len(rows)} |"
        )


if __name__ == "__main__":
    main()
