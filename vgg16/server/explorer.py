"""What the page shows of a photo. Nothing is kept between requests, so the page sends the photo with each."""

import io
import threading
from base64 import b64encode
from math import ceil, sqrt
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image

from vgg16.errors import ImageError
from vgg16.images.picture import Picture
from vgg16.inference.classifier import Classifier
from vgg16.inference.explanation import Explainer
from vgg16.inference.ranking import Ranker

_CLASSES_SHOWN, _UNITS_LISTED, _MOST_MAPS = 5, 8, 512
_MAP_SIDE = 112
_HEAT_COLOURS = colormaps["viridis"]  # as in the figures
_KEY_STEPS = np.linspace(0, 1, 9)


class Explorer:
    """Methods raise UsageError for a wrong option, and ImageError. Pictures are data URLs."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier, self._weights = classifier, classifier.weights
        self._ranker = Ranker(self._weights, _CLASSES_SHOWN)
        self._tracing = threading.Lock()  # two traces would spoil each other's times, and each holds every layer
        if self._weights.labels:
            self.heat(classifier.picture_of(np.zeros((1, 1, 3), np.uint8)))  # so that no click waits for imports

    def answer(self, picture: Picture) -> dict[str, Any]:
        """The crop and the top classes, of which a model with no head has none."""
        shown = {"crop": _data_url(self._classifier.network_input(picture)), "predictions": []}
        if not self._weights.labels:
            return shown
        [outcome] = self._classifier.score_many([picture])
        if outcome.error:
            raise ImageError(outcome.error)
        return shown | self._ranker.result(outcome).as_dict()

    def heat(self, picture: Picture, label: str = "0") -> dict[str, Any]:
        """The heat map of a class, with its key's colours from least to most."""
        found = Explainer(self._classifier, label).explain(picture)
        # Over a grey photo all colour is evidence, whatever the subject's own colour.
        blended = 0.6 * _coloured(found.heat) + 0.4 * found.pixels.mean(axis=-1, keepdims=True)
        return {
            "index": found.index,
            "label": found.label,
            "picture": _data_url(blended),
            "key": _coloured(_KEY_STEPS).tolist(),
            "is_blank": not found.heat.any(),
        }

    def times(self, picture: Picture) -> dict[str, Any]:
        with self._tracing:
            return {"seconds": {trace.name: trace.seconds for trace in self._classifier.trace(picture)}}

    def maps(self, picture: Picture, layer: str = "input") -> dict[str, Any]:
        """A layer's channels as pictures, strongest first; or, if it has no rows and columns, its values as one."""
        chosen = self._weights.architecture.layer(layer)
        [outcome] = self._classifier.layer_outputs([picture], [chosen.name])
        if outcome.value is None:
            raise ImageError(outcome.error)
        output = np.nan_to_num(outcome.value[chosen.name][0])
        if not chosen.is_map:
            return self._values(output, chosen.name == self._weights.architecture.output_layer)
        if chosen.kind == "input":
            colours = enumerate(("red", "green", "blue"))
            return {"maps": [{"name": name, "picture": _data_url(output[..., i])} for i, name in colours]}
        maps = []
        for channel in np.argsort(-output.mean(axis=(0, 1)), kind="stable")[:_MOST_MAPS].tolist():
            shown = {"name": str(channel), "picture": _data_url(_stretched(output[..., channel]), _MAP_SIDE)}
            if chosen.is_first:
                kernel = self._weights[chosen.weights][0][..., ::-1, channel]  # the network reads BGR
                shown["filter"] = _data_url(127.5 + 127.5 * kernel / (np.abs(kernel).max() or 1))
            maps.append(shown)
        return {"maps": maps}

    def _values(self, values: np.ndarray, are_classes: bool) -> dict[str, Any]:
        columns = ceil(sqrt(4 * len(values)))
        grid = np.pad(_stretched(values), (0, -len(values) % columns)).reshape(-1, columns)
        largest = [
            {"name": self._weights.labels[unit].name if are_classes else f"unit {unit}", "value": float(values[unit])}
            for unit in np.argsort(-values, kind="stable")[:_UNITS_LISTED].tolist()
        ]
        return {"picture": _data_url(grid), "largest": largest, "zeros": int((values == 0).sum())}


def _coloured(heat: np.ndarray) -> np.ndarray:
    """RGB 0-255 for each value from 0 to 1."""
    return _HEAT_COLOURS(heat, bytes=True)[..., :3]


def _stretched(values: np.ndarray) -> np.ndarray:
    """From 0, at zero or the lowest value below it, to 255 at the highest."""
    low = min(values.min(), 0)
    return (values - low) / ((values.max() - low) or 1) * 255


def _data_url(pixels: np.ndarray, most_side: int | None = None) -> str:
    image, data = Image.fromarray(np.rint(pixels).clip(0, 255).astype(np.uint8)), io.BytesIO()
    if most_side:
        image.thumbnail((most_side, most_side), Image.Resampling.BOX)
    image.save(data, "PNG", compress_level=1)
    return "data:image/png;base64," + b64encode(data.getvalue()).decode()
