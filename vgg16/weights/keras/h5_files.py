"""The .h5 file of keras.applications."""

from pathlib import Path

import h5py

from vgg16.errors import WeightsError
from vgg16.weights.model import check_unpacked_size, pair_up, stand_in
from vgg16.weights.steps import ForeignModel, Step, usual_body


def read_h5(file: Path, shapes_only: bool) -> ForeignModel:
    parts: dict[str, dict] = {}

    def collect(path: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            if item.external or item.is_virtual:
                raise WeightsError(f"{path} points into another file; save the weights as one file")
            part = "bias" if item.ndim == 1 else "kernel"
            found = parts.setdefault(path.partition("/")[0], {})
            found[path if part in found else part] = item

    with h5py.File(file, "r") as archive:
        archive.get("model_weights", archive).visititems(collect)
        check_unpacked_size(sum(item.nbytes for found in parts.values() for item in found.values()))
        for found in parts.values():
            for part, item in found.items():
                found[part] = stand_in(item.shape) if shapes_only else item[()]
    layers = pair_up(parts, "kernel", "bias")
    steps = usual_body([[Step("conv", name, *layers[name])] for name in sorted(layers) if name.startswith("block")])
    steps.append(Step("flatten", "flatten"))
    for name in "fc1", "fc2", "predictions":
        steps += [Step("dense", name, *layers[name]), Step("relu", name)]
    return ForeignModel(steps[:-1], "square", "bgr-mean" if len(layers["predictions"][1]) == 1000 else None)
