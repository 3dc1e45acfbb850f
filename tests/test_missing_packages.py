"""What works, and what is said, where TensorFlow and other large packages are not installed."""

import subprocess
import sys

import pytest
from helpers import CAT, photo_folder

SCRIPT = """
import sys
for name in "tensorflow", "keras", "h5py", "matplotlib", "pillow_heif":
    sys.modules[name] = None
from vgg16.engines import choice
choice._GPU_DEVICES, choice._GPU_WORTHY_IMAGES_A_THREAD = ["."], 0
from vgg16.cli import main
main()
"""


def without_them(*words):
    done = subprocess.run([sys.executable, "-c", SCRIPT, *map(str, words)], capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_classifying_and_training_a_head_need_none_of_them(workdir):
    assert "thing" in without_them("classify", CAT).stdout
    for name, suffix in ("a", "png"), ("b", "jpg"):
        photo_folder(workdir / "photos" / name, 12 if name == "a" else 7, suffix)
    assert without_them("train", "photos", "-o", "model.safetensors").returncode == 0


def test_the_packages_help_needs_no_tensorflow():
    script = "import sys; sys.modules.update(tensorflow=None, keras=None); import vgg16; help(vgg16)"
    assert "build_graph(weights" in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.parametrize(
    ("words", "package"),
    [
        (["classify", CAT, "--engine", "tensorflow"], "keras"),
        (["export", "out.keras"], "keras"),
        (["classify", CAT, "--plot", "out.png"], "matplotlib"),
        (["classify", CAT, "--weights", "model.h5"], "h5py"),
        (["classify", "photo.heic"], "pillow_heif"),
    ],
)
def test_what_needs_one_names_it(workdir, words, package):
    (workdir / "model.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    (workdir / "photo.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    done = without_them(*words)
    assert done.returncode and f"needs the package {package}, which is not installed" in done.stdout + done.stderr
