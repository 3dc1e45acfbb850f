import os
import re
import subprocess
import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from helpers import CAT, blobs, convolve, photo_folder, random_weights, run
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text
from PIL import Image

from vgg16 import Architecture, Classifier, Explainer, Vgg16Error
from vgg16.inference.explanation import Explanation
from vgg16.inference.results import Prediction, Result
from vgg16.plots import result_figure, save_figure, style

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.PDF", b"%PDF")])
def test_plot_formats(name, start):
    done = run("classify", CAT, "--plot", name, "--trace")
    assert (done.returncode, done.err) == (0, "")
    assert Path(name).read_bytes().startswith(start)
    assert "already exists" in run("classify", CAT, "--plot", name).err


def test_several_images_get_a_folder_and_never_share_a_name(workdir):
    for folder in "ab":
        photo_folder(workdir / folder, 1)
    Path("a/bad.jpg").touch()
    assert run("classify", "a", "b", "--plot", "figures.svg").returncode == 1
    assert sorted(os.listdir("figures")) == ["000.png-3.svg", "000.png.svg"]


def test_the_figure_shows_what_the_network_got(tiny):
    result = Result("$\\bad{$.jpg", (Prediction(0, "", "$a^{$ " + "long " * 30, 0.9336), Prediction(1, "", "b", 0.049)))
    figure = result_figure(tiny, CAT, result, traces=tiny.trace(CAT))
    save_figure(figure, "figure.png")  # would raise if `$` began mathematics
    _, crop, planes, bars = figure.axes[:4]
    pixels = tiny.trace(CAT)[0].output[0]
    assert (crop.images[0].get_array() == pixels).all()
    for cell, channel, mean in zip(planes.child_axes, (2, 1, 0), (100, 115, 125), strict=False):
        assert (cell.images[0].get_array() == pixels[..., channel] - mean).all()
    assert [bar.get_width() for bar in bars.containers[1]] == [0.9336, 0.049]
    assert {"93.36%", "4.90%", "pool5\n2 × 2 × 64"} <= {text.get_text() for text in figure.findobj(Text)}


@pytest.mark.parametrize("size", [(400, 100), (90, 300), (64, 64)])
@pytest.mark.parametrize("recipe", ["center", "square"])
def test_the_box_is_round_the_pixels_that_were_cropped(tiny, size, recipe):
    across, down = np.meshgrid(*(np.linspace(0, 255, side) for side in size))
    photo = np.dstack([across, down, down * 0]).round().astype(np.uint8)  # a pixel's colour says where it is
    classifier = Classifier(tiny.weights, crop=recipe)
    original = result_figure(classifier, photo, Result("", ())).axes[0]
    seen = classifier.network_input(photo)[..., :2] / 255
    if not original.patches:
        assert seen.min() < 0.01 and seen.max() > 0.99
        return
    left, bottom, right, top = original.patches[-1].get_bbox().extents
    assert [left, 1 - top, right, 1 - bottom] == pytest.approx([*seen[0, 0], *seen[-1, -1]], abs=0.02)


def test_chosen_layers_show_their_strongest_channels(tiny):
    figure = result_figure(tiny, CAT, Result("", ()), traces=tiny.trace(CAT), layer="block1_conv1")
    pixels = tiny.network_input(CAT)[None, ..., ::-1] - np.array(tiny.weights.mean)
    expected = np.maximum(convolve(pixels, *tiny.weights["conv1_1"]), 0)[0]
    panels = [axes for axes in figure.axes if axes.get_title().startswith("channel")]
    assert [axes.get_title() for axes in panels] == [f"channel {n}" for n in np.argsort(-expected.mean(axis=(0, 1)))]
    for axes in panels:
        wanted = expected[..., int(axes.get_title().split()[1])]
        np.testing.assert_allclose(axes.images[0].get_array(), wanted, atol=0.02 * expected.max())


def test_the_layer_option():
    done = run("classify", CAT, "--plot", "a.svg", "--layer", "conv2_1,pool3", "--layer", "pool1")
    assert (done.returncode, done.err) == (0, "") and " ms" not in done.out
    assert re.findall(r"<!-- (conv\S+|pool\d) -->", Path("a.svg").read_text()) == ["conv2_1", "pool3", "pool1"]
    for words, message in [
        (["--layer", "pool1"], "add --plot"),
        (["--layer", "fc7", "--plot", "b.png", "-o", "b.csv"], "no rows and columns"),
        (["--layer", "pool1", "--ray", "local", "-o", "out"], "doesn't work with --ray"),
    ]:
        done = run("classify", CAT, *words)
        assert done.returncode == 2 and message in done.err
    assert os.listdir() == ["a.svg"]


def test_the_heat_map_has_colour_only_where_there_is_evidence(tiny):
    orange, heat = np.full((64, 64, 3), (255, 140, 0), np.uint8), np.zeros((64, 64))
    heat[:, 32:] = 1
    figure = result_figure(tiny, orange, Result("", ()), Explanation(0, "orange", orange, heat))
    save_figure(figure, "figure.png")
    box, drawn = figure.axes[3].get_position(), np.asarray(Image.open("figure.png").convert("RGB")).astype(int)
    row = drawn[round((1 - box.y0 - box.height / 2) * len(drawn))]
    cold, hot = (row[round((box.x0 + share * box.width) * len(row))] for share in (0.25, 0.75))
    assert np.ptp(cold) == 0 and np.ptp(hot) > 100
    assert {"none", "most"} <= {text.get_text() for text in figure.findobj(Text)}


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(
    ("name", "size"), [("WILD MEADOW FLOWER " * 9, (2, 3)), ("菊花" * 60, (3000, 40)), ("unbroken" * 20, (300, 900))]
)
def test_no_text_overlaps_another_or_leaves_the_figure(tiny, name, size):
    photo, result = blobs(0, size), Result(name, (Prediction(0, "", name, 1.0),) * 7, None, True)
    figure = result_figure(tiny, photo, result, replace(Explainer(tiny).explain(photo), label=name), layer="pool1")
    figure.draw_without_rendering()
    texts = [*figure.texts, *(text for axes in figure.axes for text in (axes.title, *axes.texts) if text.get_text())]
    boxes = [text.get_window_extent() for text in texts]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@given(st.text("ab 猫W", min_size=1).map(str.strip), st.integers(4, 12), st.integers(1, 3))
def test_fitted_text_keeps_its_start_and_says_if_it_was_cut(text, width, lines):
    shown = style.fitted(text, width, lines)
    kept, whole = "".join(shown.removesuffix("…").split()), "".join(text.split())
    assert whole.startswith(kept) and bool(kept) == bool(whole) and shown.endswith("…") == (kept != whole)
    assert shown.count("\n") < lines


@pytest.mark.filterwarnings("error")
def test_chinese_is_drawn_in_a_font_that_has_it(tiny):
    if style.literal("猫")["fontfamily"] == ["DejaVu Sans"]:
        pytest.skip("no Chinese font is installed")
    save_figure(result_figure(tiny, CAT, Result("小猫.jpg", (Prediction(0, "", "菊花", 1.0),))), "figure.png")


def test_the_library_leaves_the_backend_alone():
    script = "import sys, vgg16, vgg16.plots as p; p.save_figure(p.architecture_figure(vgg16.Architecture()), 'a.png')"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'matplotlib.pyplot' not in sys.modules"], check=True)


def test_show_without_a_display_says_so():
    done = run("classify", CAT, "--show", env=os.environ | {"MPLBACKEND": "agg"})
    assert done.returncode == 2 and "needs a display" in done.err


def test_each_class_has_its_heat_on_its_own_half(real):
    halves = [Image.fromarray(photo()).resize((300, 400)) for photo in (skimage.data.chelsea, skimage.data.coffee)]
    classifier = Classifier(real.weights, crop="squash")
    for name, side in ("Egyptian cat", 0), ("espresso", 1):
        explainer = Explainer(classifier, name)
        for order in 1, -1:
            heat = explainer.explain(np.hstack(halves[::order])).heat
            assert np.hsplit(heat, 2)[::order][side].sum() > 0.75 * heat.sum()
    with pytest.raises(Vgg16Error, match=r"n02012849.*n03126707"):
        Explainer(classifier, "crane")


@pytest.mark.parametrize("head", ["fc", "pooled", "moments"])
@pytest.mark.parametrize("engine", ["native", "tensorflow"])
def test_heat_follows_tensorflows_gradient(head, engine):
    import tensorflow as tf

    from vgg16.engines.graph.network import Network

    weights = random_weights(Architecture(classes=10, size=128, width=1 / 8, head=head))
    explanation, network = Explainer(Classifier(weights, engine=engine), 3).explain(CAT), Network.trained(weights)
    reads = [layer.name for layer in weights.architecture.needed_for(["conv5_3"])]
    maps = network.forward({"input": tf.constant(explanation.pixels[None], tf.float32)}, reads)
    with tf.GradientTape() as tape:
        tape.watch(maps["conv5_3"])
        scores = network.forward(maps, ["fc8"])["fc8"][0]
        evidence = scores[3] - tf.reduce_mean(scores)
    importance = tape.gradient(evidence, maps["conv5_3"]).numpy().mean(axis=(0, 1, 2))
    coarse = np.maximum(maps["conv5_3"].numpy()[0] @ importance, 0)
    expected = np.asarray(Image.fromarray(coarse).resize((128, 128), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(explanation.heat, expected / expected.max(), atol=0.01)


def test_explain_before_the_path():
    done = run("classify", "--explain", CAT, "--plot", "a.svg")
    assert (done.returncode, done.err) == (0, "")
    assert "Evidence for thing" in Path("a.svg").read_text()
