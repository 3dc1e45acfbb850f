"""What a state dict's list of modules gives away about the layers that have no weights: their names, and no more."""

import re
from collections.abc import Sequence

from vgg16.errors import WeightsError
from vgg16.weights.pytorch.names import own_name

SAVE_WHOLE = "save the whole model, with torch.save(model)"
_OTHER_ACTIVATION = r"(leaky_?relu|leaky|lrelu|[gs]?elu|silu|swish|mish|tanh)_?\d*"
_SIGMOID = r"sig(m|moid)?_?\d*"
_GLOBAL_MAX = r"(glob|adapt).*max.*|gmp"


def check_activations(listed: Sequence[str], hidden: Sequence[str]) -> None:
    """Raises WeightsError if a name shows that some ReLU is none. `hidden` are the modules between dense layers."""
    if others := _named(listed, _OTHER_ACTIVATION) + _named(hidden, _SIGMOID):
        raise WeightsError(f"by its name, layer {others[0][:40]} stands where a VGG has a ReLU; {SAVE_WHOLE}")


def final_sigmoid(listed: Sequence[str]) -> str | None:
    """The name of the sigmoid that the model ends in, if it shows one. A class may keep a softmax to choose from."""
    sigmoids = _named(listed, _SIGMOID)
    return sigmoids[0] if sigmoids and not _named(listed, ".*softmax.*") else None


def has_global_max_pool(listed: Sequence[str], is_body_one_sequential: bool) -> bool:
    """Raises WeightsError if the model names an average too. A plain `maxpool` may be one that the body shares."""
    pools = _named(listed, rf"{_GLOBAL_MAX}|max_?pool" if is_body_one_sequential else _GLOBAL_MAX)
    if pools and (averages := _named(listed, ".*(avg|average).*|gap")):
        raise WeightsError(f"the file doesn't show if {averages[0][:30]} or {pools[0][:30]} is used; {SAVE_WHOLE}")
    return bool(pools)


def _named(modules: Sequence[str], pattern: str) -> list[str]:
    return [name for name in modules if re.fullmatch(pattern, own_name(name), re.IGNORECASE)]
