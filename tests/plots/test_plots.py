import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from helpers import CAT, photo_folder, random_weights, run
from matplotlib.text import Text
from PIL import Image

from vgg16 import Architecture, Classifier, Explainer, Vgg16Error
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
    assert (figure.axes[2].images[0].get_array() == tiny.trace(CAT)[0].output[0]).all()
    assert [bar.get_width() for bar in figure.axes[3].patches] == [0.9336, 0.049]
    assert {"93.36%", "4.90%", "pool5\n2 × 2 × 64"} <= {text.get_text() for text in figure.findobj(Text)}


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


@pytest.mark.parametrize("head", ["fc", "pooled"])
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
