"""Reading a foreign model's steps one by one."""

from collections import deque

import numpy as np

from vgg16.errors import WeightsError
from vgg16.weights.model import Pair
from vgg16.weights.steps import ForeignModel, Step


class Chain:
    """The steps that are left, with the arithmetic that folds one into another."""

    def __init__(self, model: ForeignModel, shapes_only: bool) -> None:
        self._steps, self.shapes_only = deque(model.steps), shapes_only

    def take(self, *kinds: str) -> Step | None:
        """The next step, if it is of one of these kinds."""
        return self._steps.popleft() if self._steps and self._steps[0].kind in kinds else None

    def take_all(self, *kinds: str) -> list[Step]:
        return list(iter(lambda: self.take(*kinds), None))

    def is_empty(self) -> bool:
        return not self._steps

    def refuse_next(self, expected: str) -> WeightsError:
        if not self._steps:
            return WeightsError(f"it ends where a VGG has {expected}")
        step = self._steps[0]
        what = "normalisation" if step.kind == "scale" else step.kind.replace("_", " ")
        return WeightsError(f"layer {step.name[:60]} ({what}) stands where a VGG has {expected}")

    def weighted(self, step: Step, dimensions: int, inputs: int | None) -> Pair:
        """A step's checked kernel and bias, with any normalisation that follows it folded in."""
        kernel = step.kernel
        if kernel is None or kernel.ndim != dimensions or not kernel.size:
            raise WeightsError(f"layer {step.name[:60]} has no kernel of {dimensions} dimensions")
        wanted = (*kernel.shape[:-2], inputs or kernel.shape[-2], kernel.shape[-1])
        bias = np.zeros(kernel.shape[-1], np.float32) if step.bias is None else step.bias
        for part, array, shape in ("kernel", kernel, wanted), ("bias", bias, wanted[-1:]):
            if array.shape != shape:
                raise WeightsError(f"{step.name[:60]}'s {part} has shape {array.shape}, not {shape}")
            if array.dtype.kind != "f":
                raise WeightsError(f"{step.name[:60]}'s {part} holds {array.dtype}, not floating-point numbers")
        for scale in self.take_all("scale"):
            factor, shift = scale.per_channel(len(bias))
            if not self.shapes_only:
                kernel, bias = kernel * factor, bias * factor + shift
        return kernel, bias
