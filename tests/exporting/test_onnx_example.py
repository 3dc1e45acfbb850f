"""The example in the docs, run as a reader would run it."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import CAT, random_weights
from PIL import Image

from vgg16 import Architecture, Classifier, export

PAGE = Path(__file__).parents[2] / "docs" / "own-models.md"


@pytest.mark.parametrize(("crop", "columns", "orientation"), [("center", 64, 1), ("center", 96, 6), ("squash", 96, 1)])
def test_the_example_gives_our_answers(crop, columns, orientation, workdir):
    weights = replace(random_weights(Architecture(classes=7, size=64, columns=columns, width=1 / 8)), crop=crop)
    export("model.onnx", weights)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.open(CAT).save("photo.jpg", exif=exif)
    [example] = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    printed = subprocess.check_output([sys.executable, "-c", example, "model.onnx", "photo.jpg"], text=True)
    found = {label: float(share) / 100 for share, label in re.findall(r"(.+)% (.+)", printed)}
    expected = {item.label: item.probability for item in Classifier(weights).classify("photo.jpg").predictions}
    assert found == pytest.approx(expected, abs=0.002)
