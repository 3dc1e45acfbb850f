"""The reader, and the writer and the network that its other tests rely on, beside PyTorch itself."""

import argparse

import numpy as np
import pytest
import torch_models
from torch_files import WRITERS

from vgg16.errors import WeightsError
from vgg16.weights.formats import read_weights
from vgg16.weights.options import ImportOptions

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
nn = torch.nn
NARROW = [4, 4, "M", 8, 8, "M", 16, 16, 16, "M", 32, 32, 32, "M", 32, 32, 32, "M"]


def pixels(size):
    return np.random.default_rng(0).integers(0, 256, (2, size, size, 3))


def torch_scores(model, size):
    normalise = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    with torch.no_grad():
        return model.eval()(normalise(torch.tensor(pixels(size)).permute(0, 3, 1, 2) / 255)).numpy()


def assert_computes(file, model, size):
    weights = read_weights(file, ImportOptions(size=(size, size)))
    expected = torch_scores(model, size)
    assert np.abs(expected[0] - expected[1]).max() > 1e-3, "the model must depend on its input"
    np.testing.assert_allclose(torch_models.converted_scores(weights, pixels(size)), expected, atol=1e-4)


def randomised(model):
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1:
            nn.init.kaiming_normal_(tensor)
        elif tensor.ndim:
            nn.init.normal_(tensor, 1 if name.endswith(("weight", "running_var")) else 0, 0.1)
    return model


@pytest.fixture(scope="module")
def model():
    with torch.device("meta"):  # which spares making the full-size head
        model = torchvision.models.VGG(nn.Identity(), init_weights=False)
    model.features = torchvision.models.vgg.make_layers(NARROW, batch_norm=True)
    last = nn.Sequential(nn.Linear(12, 8, bias=False), nn.Linear(8, 3))
    model.classifier = nn.Sequential(nn.Linear(32 * 49, 12), nn.BatchNorm1d(12), nn.ReLU(), nn.Dropout(), last)
    return randomised(model).to(memory_format=torch.channels_last)


@pytest.mark.parametrize("write", WRITERS)
def test_pytorch_runs_what_the_test_writer_wrote(write, tmp_path):
    model = torch_models.vgg(torch_models.body(with_norms=True))
    write(model, tmp_path / "file")
    loaded = torch.load(tmp_path / "file", weights_only=False)
    np.testing.assert_allclose(torch_scores(loaded, 64), torch_models.scores(model, pixels(64)), atol=1e-4)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("form", ["module", "parallel", "state dict", "checkpoint"])
def test_what_pytorch_saved(model, is_zip, protocol, form, tmp_path):
    checkpoint = {
        "net": nn.DataParallel(model).state_dict(keep_vars=True),
        "optimizer": torch.optim.Adam(model.parameters()),
        "args": argparse.Namespace(dtype=torch.float16, score=np.float32(1)),
        "random": torch.get_rng_state(),
    }
    forms = {"module": model, "parallel": nn.DataParallel(model), "state dict": model.state_dict()}
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": is_zip}
    torch.save(forms.get(form, checkpoint), tmp_path / "file", **options)
    assert_computes(tmp_path / "file", model, 96)  # a size at which the adaptive pool has work to do


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision(model, dtype, tmp_path):
    from safetensors.torch import save_file

    halved = {key: tensor.to(getattr(torch, dtype)).contiguous() for key, tensor in model.state_dict().items()}
    model.load_state_dict(halved)
    for save in torch.save, save_file:
        save(halved, tmp_path / "file")
        assert_computes(tmp_path / "file", model, 96)


@pytest.mark.parametrize(
    ("pool", "cells"),
    [(nn.AvgPool2d(7), 1), (nn.AvgPool2d(4), 1), (nn.AvgPool2d((3, 2), 2), 9), (nn.AdaptiveAvgPool2d((2, 2)), 4)],
)
def test_average_pools(pool, cells, tmp_path):
    body = torchvision.models.vgg.make_layers(NARROW)
    model = randomised(nn.Sequential(body, pool, nn.Flatten(), nn.Linear(32 * cells, 3)))
    torch.save(model, tmp_path / "file")
    assert_computes(tmp_path / "file", model, 224)


def test_timm(tmp_path):
    timm = pytest.importorskip("timm")
    model = timm.models.vgg.VGG(NARROW, num_classes=3, norm_layer=nn.BatchNorm2d, mlp_ratio=1 / 256)
    for item in randomised(model), model.state_dict():
        torch.save(item, tmp_path / "file")
        assert_computes(tmp_path / "file", model, 224)


@pytest.mark.filterwarnings("ignore")
def test_other_files_of_pytorchs_are_refused(model, tmp_path):
    file = tmp_path / "file"
    torch.jit.save(torch.jit.script(nn.Conv2d(3, 3, 3)), file)
    with pytest.raises(WeightsError, match="TorchScript"):
        read_weights(file)
    resnet = torchvision.models.resnet18()
    quantised = torch.ao.quantization.quantize_dynamic(model)
    for item, message in [
        (resnet, "layer conv1 is a Conv2d with stride"),
        (resnet.state_dict(), "it has 20 convolutions"),
        (quantised, "quantised"),
        (quantised.state_dict(), "quantised"),
    ]:
        torch.save(item, file)
        with pytest.raises(WeightsError, match=message):
            read_weights(file)
