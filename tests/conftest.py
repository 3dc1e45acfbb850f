import os
import shutil
from pathlib import Path

import pytest
import skimage.data
from helpers import CAT, blobs, random_weights
from hypothesis import settings
from PIL import Image

from vgg16 import Architecture, Classifier, load_weights
from vgg16.weights import safetensors_file
from vgg16.weights.download import default_weights_file

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VGG16_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("VGG16_WEIGHTS", raising=False)
        patch.setenv("HF_HUB_ETAG_TIMEOUT", "600")  # httpcore2 2.19 overflows on an inherited one of over 24 days
        for name in "HF_HOME", "HF_HUB_CACHE", "KERAS_HOME":
            patch.setenv(name, str(tmp_path_factory.mktemp(name)))
        yield


@pytest.fixture(scope="session")
def default_file(private_environment):
    """Downloaded once, into the checkout."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VGG16_CACHE", str(Path(__file__).parents[1] / "build" / "test-downloads"))
        return default_weights_file()


@pytest.fixture(scope="session")
def real(default_file):
    return Classifier(default_file)


@pytest.fixture(scope="session")
def tiny_file(tmp_path_factory):
    """A narrow VGG-16 with seeded random weights, ten classes and 64-pixel input."""
    file = tmp_path_factory.mktemp("tiny") / "tiny.safetensors"
    safetensors_file.write(random_weights(Architecture(classes=10, size=64, width=1 / 8)), file)
    return file


@pytest.fixture(scope="session")
def tiny(tiny_file):
    return Classifier(load_weights(tiny_file))


@pytest.fixture
def workdir(tmp_path, monkeypatch, tiny_file):
    """An empty current folder, in which commands use the tiny weights."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VGG16_WEIGHTS", str(tiny_file))
    return tmp_path


@pytest.fixture
def photos(workdir):
    """A cat, a cup and a blur in photos/, for label files to name."""
    os.mkdir("photos")
    shutil.copy(CAT, "photos/猫 1.jpg")
    Image.fromarray(skimage.data.coffee()).save("photos/cup.png")
    blobs(0).save("photos/spare.png")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("VGG16_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no reference data; set VGG16_TEST_DATA")
    return folder
