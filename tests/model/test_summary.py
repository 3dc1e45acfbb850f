import os
import re

import pytest
from helpers import run

from vgg16 import Architecture, build_graph, summarise
from vgg16.model.architecture import NAMES

PUBLISHED = {
    "vgg11": 132_863_336,
    "vgg11-lrn": 132_863_336,
    "vgg13": 133_047_848,
    "vgg16c": 133_638_952,
    "vgg16": 138_357_544,
    "vgg19": 143_667_240,
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_totals_are_the_published_ones(name):
    assert run("summary", name).out.endswith(f"Total parameters: {PUBLISHED[name]:,}\n")


@pytest.mark.parametrize("name", NAMES)
def test_keras_counts_the_same(name):
    architecture = Architecture(name, classes=12, size=70)
    assert build_graph(architecture).count_params() == sum(row.parameters for row in summarise(architecture))


def test_vgg16s_known_figures():
    rows = {row.name: row for row in summarise()}
    assert rows["conv1_2"].multiply_adds == 224 * 224 * 3 * 3 * 64 * 64
    assert rows["conv1_2"].activation_bytes == 224 * 224 * 64 * 4
    assert [rows[name].receptive_field for name in ("conv3_3", "conv5_3", "pool5", "fc6")] == [40, 196, 212, 404]


def test_options_files_and_light_imports(tiny_file):
    done = run("summary", "--classes", 10, "--size", 128, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert re.search(r"pool5 +\[1, 4, 4, 512\]", done.out) and re.search(r"fc8 +\[1, 10\] +40,970", done.out)
    assert "argparse" in done.err and "numpy" not in done.err
    assert re.search(r"input +\[1, 64, 64, 3\]", run("summary", tiny_file).out)
    assert "vgg19" in run("summary", "vgg17").err
