"""The stated bit depth, and the files that are passed over or were once misread, from end to end."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs, rows, run, shares
from PIL import Image, PngImagePlugin

from vgg16 import Classifier
from vgg16.errors import UsageError
from vgg16.images.folders import passed_over_text
from vgg16.inference.explanation import Explainer
from vgg16.output.resuming import old_rows_that_hold

DARK = np.asarray(blobs(0).convert("L")) // 5
DARK_12_BIT = Image.fromarray(np.rint(DARK / 255 * 4095).astype(np.uint16))


def test_the_bit_depth_reaches_every_way_in(tiny, workdir):
    DARK_12_BIT.save("deep.png")
    stated, expected = Classifier(tiny.weights, bit_depth=12), tiny.classify(DARK)
    assert shares(tiny.classify("deep.png")) != shares(expected)
    for source in "deep.png", DARK_12_BIT, np.asarray(DARK_12_BIT):
        assert shares(stated.classify(source)) == shares(expected)
    assert (Explainer(stated).explain("deep.png").pixels == tiny.network_input(DARK)).all()
    with pytest.raises(UsageError, match="from 8 to 16"):
        Classifier(tiny.weights, bit_depth=17)


def test_the_bit_depth_is_recorded_only_when_given_and_must_stay(workdir):
    DARK_12_BIT.save("deep.png")
    Image.fromarray(DARK).save("twin.png")
    run("classify", "deep.png", "twin.png", "-o", "stated.jsonl", "--bit-depth", 12)
    deep, twin = rows(Path("stated.jsonl").read_text())
    assert deep["predictions"] == twin["predictions"]
    assert "bit-depth: 12, now None" in run("classify", "deep.png", "-o", "stated.jsonl", "--resume").err
    run("classify", "deep.png", "-o", "plain.jsonl")
    assert "bit-depth" not in json.loads(Path(".plain.jsonl.run").read_text())
    assert (
        "bit-depth: None, now 12" in run("classify", "deep.png", "-o", "plain.jsonl", "--resume", "--bit-depth", 12).err
    )


def test_old_rows_are_distrusted_where_the_reading_has_changed(tiny, workdir):
    DARK_12_BIT.save("deep.png")
    blobs(0).save("plain.png")
    for name, kind, body in ("codes.png", b"cICP", bytes([9, 16, 0, 1])), ("linear.png", b"gAMA", (10**5).to_bytes(4)):
        chunks = PngImagePlugin.PngInfo()
        chunks.add(kind, body)
        blobs(0).save(name, pnginfo=chunks)
    holds = old_rows_that_hold(tiny.weights, tiny.protocol)
    changed = ["deep.png", "codes.png", "linear.png", "s3://b/a.png", "a.TIF", "a.heic", "a.avif", "a.nef", "a"]
    assert list(filter(holds, ["a.JPG", "a.webp", "plain.png", *changed])) == ["a.JPG", "a.webp", "plain.png"]


def test_endings_are_named_commonest_first(workdir):
    for name in "a.PSD", "b.psd", "c.exr":
        Path(name).write_text("not supported")
    assert "3 other files passed over (2 .psd, 1 .exr)" in run("classify", ".").err
    assert passed_over_text(Counter(f".{number:03}" for number in range(25))).endswith(".019, 5 with rarer endings)")
