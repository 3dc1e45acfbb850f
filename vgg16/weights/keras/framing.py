"""The input's size and the crop recipe, from the layers that stand before the first convolution."""

from vgg16.weights.keras.configs import Layer
from vgg16.weights.steps import unsupported

RESIZING_LAYERS = ("Resizing", "CenterCrop", "RandomCrop")
# The share of a side that a centre crop may keep and still be the `center` recipe, which keeps 224 of 256.
_CENTER_SHARES = 0.8, 0.95


class Framing:
    """What the first convolution sees of a photo."""

    def __init__(self) -> None:
        self.size: tuple[int, int] | None = None
        self.crop = "squash"  # as Keras's own ways of loading photos do

    def add_input(self, layer: Layer, is_channels_first: bool) -> None:
        sides = list(layer.config["batch_shape"][1:])
        if len(sides) != 3:
            raise unsupported(layer.name, "an input that is not one image")
        if (channels := sides.pop(0 if is_channels_first else 2)) not in (3, None):
            raise unsupported(layer.name, "a gray input" if channels == 1 else f"an input of {channels} channels")
        if self.size is None and all(sides):
            self.size = int(sides[0]), int(sides[1])

    def add_resizing(self, layer: Layer) -> None:
        size = int(layer.config["height"]), int(layer.config["width"])
        if layer.kind == "Resizing":
            if layer.config.get("crop_to_aspect_ratio") and self.crop == "squash":
                self.crop = "square"
            elif layer.config.get("pad_to_aspect_ratio"):
                self.crop = "pad"
        elif size != self.size:
            if layer.kind == "RandomCrop":  # versions of Keras differ in what it does at prediction
                raise unsupported(layer.name, "a RandomCrop that changes the size")
            self._add_centre_crop(layer.name, size)
        self.size = size

    def _add_centre_crop(self, name: str, size: tuple[int, int]) -> None:
        least, most = _CENTER_SHARES
        share = max(size[0] / self.size[0], size[1] / self.size[1]) if self.size else least
        if share < least:
            raise unsupported(name, f"a crop to {share:.0%} of each side")
        self.crop = "center" if share <= most else "square"
