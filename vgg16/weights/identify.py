"""Working out the architecture of a file that holds only arrays."""

from math import isqrt

from vgg16.errors import WeightsError
from vgg16.model.architecture import BLOCK_CHANNELS, CONFIGURATIONS, STRIDE, Architecture
from vgg16.model.labels import imagenet_labels, named_labels
from vgg16.weights.model import Pair, Weights


def identify(arrays: dict[str, Pair], mean: tuple[float, ...], crop: str) -> Weights:
    """Pick the nearest configuration; Weights.check then names whatever doesn't fit it."""
    if not any(name.startswith("conv") for name in arrays):
        raise WeightsError("it holds no VGG layers; expected names such as conv1_1 or block1_conv1")
    if not any(name.startswith("fc") for name in arrays):
        raise WeightsError("it is a `notop` file with no fully connected layers; use the full model's file")

    def misfit(name: str) -> int:
        wanted = {(key, layer.kernel_shape[:-2]) for key, layer in Architecture(name).weighted.items()}
        return len(wanted ^ {(key, kernel.shape[:-2]) for key, (kernel, _) in arrays.items()})

    def bias_size(name: str, usual: int) -> int:
        return arrays[name][1].size if name in arrays else usual

    channels, classes = bias_size("conv5_1", BLOCK_CHANNELS[-1]), bias_size("fc8", 1000)
    size = 224
    if "fc6" in arrays and arrays["fc6"][0].ndim == 2:
        cells = isqrt(len(arrays["fc6"][0]) // channels)
        if cells * cells * channels == len(arrays["fc6"][0]):
            size = cells * STRIDE
    architecture = Architecture(min(CONFIGURATIONS, key=misfit), classes, size, width=channels / BLOCK_CHANNELS[-1])
    labels = imagenet_labels() if classes == 1000 else named_labels([f"class {i}" for i in range(classes)])
    return Weights(arrays, architecture, mean, crop, labels)
