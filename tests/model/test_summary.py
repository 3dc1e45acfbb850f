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


def test_the_papers_letters():
    for letter, name in zip(["A", "A-LRN", "B", "C", "D", "e"], PUBLISHED, strict=True):
        assert sum(row.parameters for row in summarise(letter)) == PUBLISHED[name]
    assert run("summary", "E").out == run("summary", "vgg19").out


def test_the_family_is_the_papers_tables_1_and_2():
    lines = run("summary", "--all").out.splitlines()
    starts = [match.start() for match in re.finditer(r"\S+", lines[0])][1:]
    table = [line for line in lines[: lines.index("")] if not line.startswith("-")]
    a, a_lrn, b, c, d, e = ([line[start : start + 11].strip() for line in table] for start in starts)
    assert [column[0] for column in (a, a_lrn, b, c, d, e)] == ["A", "A-LRN", "B", "C", "D", "E"]
    assert [column[-3] for column in (a, a_lrn, b, c, d, e)] == ["11", "11", "13", "16", "16", "19"]
    millions = [round(float(column[-2].removesuffix(" M"))) for column in (a, a_lrn, b, c, d, e)]
    assert millions == [133, 133, 133, 134, 138, 144]
    assert " ".join(filter(None, c[3:-3])) == (
        "conv3-64 conv3-64 maxpool conv3-128 conv3-128 maxpool conv3-256 conv3-256 conv1-256+ maxpool "
        "conv3-512 conv3-512 conv1-512+ maxpool conv3-512 conv3-512 conv1-512+ maxpool FC-4096 FC-4096 FC-1000"
    )
    assert [sum(cell.endswith("+") for cell in column) for column in (a, a_lrn, b, c, d, e)] == [0, 1, 2, 3, 3, 3]
    assert sum(line.count("maxpool") == 6 for line in table) == 5


def test_the_family_takes_the_options_and_a_plot(workdir):
    done = run("summary", "--all", "--classes", 1_000_000, "--size", 64, "--plot", "all.svg")
    assert done.out.count("FC-1000000 ") == 5 and done.out.count("64×64") == 6
    assert (workdir / "all.svg").read_text().count("<!-- FC-1000000 -->") == 6
    assert "takes no name" in run("summary", "--all", "D").err
