"""What can be chosen about a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass

from vgg16.engines.choice import ENGINES
from vgg16.errors import UsageError, require_choice, require_within
from vgg16.images.crops import CROPS
from vgg16.images.depth import MAX_BIT_DEPTH, MIN_BIT_DEPTH
from vgg16.inference.protocols import PROTOCOLS, RECIPE_PROTOCOLS, Protocol, default_scales
from vgg16.threads import MAX_THREADS
from vgg16.weights import Weights

MAX_BATCH_SIZE = 4096


@dataclass(frozen=True)
class ClassifierSettings:
    """The options that `Classifier` documents. Making one raises UsageError if any is wrong."""

    engine: str = "auto"
    crop: str | None = None
    protocol: str = "single"
    scales: Sequence[int] | None = None
    top_k: int = 5
    threads: int | None = None
    batch_size: int | None = None
    bit_depth: int | None = None
    groups: Sequence[str] | str | None = None

    def __post_init__(self) -> None:
        require_choice("the engine", self.engine, ENGINES)
        require_choice("the protocol", self.protocol, PROTOCOLS)
        require_within("`top_k`", self.top_k, 1, 10**9)
        if self.threads is not None:
            require_within("`threads`", self.threads, 1, MAX_THREADS)
        if self.batch_size is not None:
            require_within("`batch_size`", self.batch_size, 1, MAX_BATCH_SIZE)
        if self.bit_depth is not None:
            require_within("`bit_depth`", self.bit_depth, MIN_BIT_DEPTH, MAX_BIT_DEPTH)
        if self.crop is not None:
            require_choice("the crop", self.crop, CROPS)
        if self.scales is not None and (isinstance(self.scales, str) or not isinstance(self.scales, Sequence)):
            raise UsageError(f"`scales` must be a list such as [256, 384], not {self.scales!r:.40}")
        if self.protocol in RECIPE_PROTOCOLS and self.scales:
            raise UsageError(f"the {self.protocol} protocol takes a crop recipe, not `scales`")
        if self.protocol not in RECIPE_PROTOCOLS and self.crop:
            raise UsageError(f"the {self.protocol} protocol makes its own views, so it takes `scales`, not `crop`")

    def protocol_for(self, weights: Weights) -> Protocol:
        """The views that these settings mean for a model. Raises UsageError for scales that don't suit it."""
        rows, columns, _ = weights.architecture.layers["input"].shape
        size, oblong = max(rows, columns), None if rows == columns else (rows, columns)
        scales = tuple(self.scales) if self.scales else default_scales(self.protocol, size, weights.crop)
        return Protocol(self.protocol, self.crop or weights.crop, size, weights.mean[::-1], scales, oblong)
