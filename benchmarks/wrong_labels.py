"""Give some photos in DIR's class folders another class at random, and count how many of them training names."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from vgg16 import train

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, metavar="DIR")
folder = parser.parse_args().folder
files = sorted(folder.glob("*/*"))
names = sorted({file.parent.name for file in files})
print("| Seed | Changed | Listed | Changed and listed | With the right suggestion |\n|---|---|---|---|---|")
for seed, count in enumerate([0, *[len(files) // 20] * 5, len(files) // 5]):
    rng, labels = np.random.default_rng(seed), {file: file.parent.name for file in files}
    changed = set(rng.choice(files, count, replace=False))
    for file in sorted(changed):
        labels[file] = rng.choice([name for name in names if name != file.parent.name])
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "labels.csv")
        table.write_text("file,label\n" + "".join(f"{file.relative_to(folder)},{labels[file]}\n" for file in files))
        suspects = train(folder, Path(scratch, "model.safetensors"), labels=table).suspects
    found = [suspect for suspect in suspects if Path(suspect.path) in changed]
    mended = sum(suspect.suggested.label == Path(suspect.path).parent.name for suspect in found)
    print(f"| {seed} | {count} | {len(suspects)} | {len(found)} | {mended} |", flush=True)
