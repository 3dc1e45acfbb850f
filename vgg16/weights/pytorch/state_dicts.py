"""From a state dict to steps. It holds only the layers with weights, so the rest is read from the gaps between them.

`listed` names the model's modules in order, with weights or without. It is empty unless the dictionary came straight
from state_dict().
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from math import isqrt

from vgg16.errors import WeightsError
from vgg16.weights.pytorch.hints import SAVE_WHOLE, check_activations, final_sigmoid, has_global_max_pool
from vgg16.weights.pytorch.layers import FLATTEN, Parts, conv_step, dense_step, norm_step
from vgg16.weights.pytorch.names import (
    child_name,
    following,
    in_running_order,
    is_indexed,
    layers_between,
    own_name,
    parent_name,
)
from vgg16.weights.steps import Step, unsupported, usual_body

_TIMM_HIDDEN = ("pre_logits.fc1", "pre_logits.fc2")  # a ReLU follows each


def is_body_convolution(name: str, dimensions: int) -> bool:
    """timm and Caffe conversions write dense layers as convolutions, and call them fc."""
    return dimensions == 4 and not re.fullmatch(r"fc\d*", own_name(name))


def state_dict_steps(layers: dict[str, Parts], listed: Sequence[str]) -> list[Step]:
    """Raises WeightsError, naming the layer, for one that no VGG has or whose place isn't clear."""
    kinds = {name: _kind(name, parts) for name, parts in layers.items()}
    convolutions = in_running_order(name for name in layers if kinds[name] == "conv")
    groups = [[conv_step(name, layers[name])] for name in convolutions]
    usual_body(groups)  # refuses another network for its depth, which says more than any one of its layers
    norm_of = _body_norms(convolutions, [name for name in layers if kinds[name] == "norm"])
    for name, group in zip(convolutions, groups, strict=True):
        if name in norm_of:
            group.append(norm_step(norm_of[name], layers[norm_of[name]]))
    body = usual_body(groups)
    _check_body_gaps(body, listed)
    head = in_running_order(name for name in layers if kinds[name] != "conv" and name not in norm_of.values())
    head.sort(key=lambda name: not name.endswith(_TIMM_HIDDEN))  # in a safetensors file, head.fc comes first
    dense = [name for name in head if kinds[name] == "dense" and name in listed]
    check_activations(listed, _listed_between(dense[0], dense[-1], listed) if dense else ())
    if not head:
        return body
    if _may_be_a_module_list(head, kinds, listed):
        raise WeightsError(f"the file doesn't show if a ReLU follows layer {head[0][:40]}; {SAVE_WHOLE}")
    steps = [(dense_step if kinds[name] == "dense" else norm_step)(name, layers[name]) for name in head]
    return body + _reduction(steps, layers, convolutions, listed) + _with_relus(steps, listed)


def _kind(name: str, parts: Parts) -> str:
    if "running_mean" in parts:
        return "norm"
    if "weight" not in parts:
        key = f"{name}.{next(iter(parts))}".lstrip(".")
        raise WeightsError(f"it holds {key[:60]}, which a VGG doesn't have")
    dimensions = parts["weight"].ndim
    if dimensions not in (2, 4):
        raise unsupported(name, "something other than a convolution, a dense layer or a batch normalisation")
    return "conv" if is_body_convolution(name, dimensions) else "dense"


def _body_norms(convolutions: list[str], norms: list[str]) -> dict[str, str]:
    """Each convolution's batch normalisation: the next layer in its Sequential, or one named layer for each."""
    if named := in_running_order(name for name in norms if not is_indexed(name)):
        if len(named) != len(convolutions):
            raise WeightsError(f"the file doesn't show if layer {named[-1][:40]} is before a ReLU; {SAVE_WHOLE}")
        return dict(zip(convolutions, named, strict=True))
    for name in convolutions:
        if (late := following(name, 2)) in norms:
            raise unsupported(str(late), "a normalisation that doesn't directly follow its convolution")
    return {name: str(following(name)) for name in convolutions if following(name) in norms}


def _check_body_gaps(body: list[Step], listed: Sequence[str]) -> None:
    """The usual ReLUs and pools must exactly fill the gaps in a Sequential's numbers."""
    weighted = [(place, step.name) for place, step in enumerate(body) if step.kernel is not None]
    for (place, first), (next_place, second) in pairwise(weighted):
        found, usual = layers_between(first, second), next_place - place - 1
        if found is not None and found != usual:
            raise WeightsError(
                f"layer {second[:40]} follows {found} layers without weights, and in a VGG it follows {usual}; "
                f"{SAVE_WHOLE}"
            )
    last = weighted[-1][1]
    if _in_one_sequential(body[0].name, last) and last in listed and following(last, 2) not in listed:
        raise WeightsError(f"layer {last[:60]} has no ReLU and pool after it, which a VGG has")


def _may_be_a_module_list(head: list[str], kinds: dict[str, str], listed: Sequence[str]) -> bool:
    """Dense layers numbered from 0 with nothing else. forward() may loop over them, and call a ReLU after each."""
    parent = parent_name(head[0])
    if own_name(parent) == "classifier" or is_indexed(parent):  # torchvision or a Sequential calls it, so it's no list
        return False
    has_no_gaps = head == [child_name(parent, index) for index in range(len(head))]
    is_all_dense = all(kinds[name] == "dense" for name in head)
    return len(head) > 1 and has_no_gaps and is_all_dense and following(head[-1]) not in listed


def _in_one_sequential(first: str, last: str) -> bool:
    return is_indexed(last) and parent_name(last) == parent_name(first)


def _reduction(
    head: list[Step], layers: dict[str, Parts], convolutions: list[str], listed: Sequence[str]
) -> list[Step]:
    """From pool5 to a vector. torchvision's adaptive pool changes nothing at a size that a plain flatten accepts."""
    weight = next((layers[step.name]["weight"] for step in head if step.kind == "dense"), None)
    if weight is None or weight.ndim == 4:  # a convolution would slide over a larger map, not average it
        return [FLATTEN]
    cells = weight.shape[1] // len(layers[convolutions[-1]]["weight"])
    if cells == 1 and has_global_max_pool(listed, _in_one_sequential(convolutions[0], convolutions[-1])):
        return [Step("max", "maxpool"), FLATTEN]
    return [Step("adaptive_pool", "avgpool"), FLATTEN] if isqrt(cells) ** 2 == cells else [FLATTEN]


def _with_relus(head: list[Step], listed: Sequence[str]) -> list[Step]:
    """The first gap after a dense layer is taken for a ReLU, and any other gap for dropout."""
    steps = []
    awaits_relu = False
    for step, later in pairwise(head):
        steps.append(step)
        awaits_relu = awaits_relu or step.kind == "dense"
        if awaits_relu and _has_gap(step.name, later.name, listed):
            steps.append(Step("relu", step.name))
            awaits_relu = False
    last = head[-1]
    steps.append(last)
    # One layer after the last is a softmax or a sigmoid. Two are the ReLU and dropout of a head that was cut short.
    if last.name.endswith(_TIMM_HIDDEN) or following(last.name, 2) in listed:
        steps.append(Step("relu", last.name))
    elif sigmoid := final_sigmoid(listed):
        steps.append(Step("sigmoid", sigmoid))
    return steps


def _has_gap(first: str, second: str, listed: Sequence[str]) -> bool:
    """Whether anything runs between two layers of the head. Raises WeightsError if the file doesn't show it."""
    if (count := layers_between(first, second)) is not None:
        return count > 0
    if parent_name(first) != parent_name(second):
        if first.endswith(_TIMM_HIDDEN) or following(first) in listed:
            return True
    elif is_indexed(first) or is_indexed(second):  # a Sequential that add_module() gave a layer with a name
        if first in listed and second in listed:
            return bool(_listed_between(first, second, listed))
    elif not _may_have_lost_its_relu(first, second, listed):
        return True  # such as fc1 and fc2, whose ReLU is usually called in forward()
    raise WeightsError(
        f"the file doesn't show if a ReLU is between layers {first[:30]} and {second[:30]}; {SAVE_WHOLE}"
    )


def _may_have_lost_its_relu(first: str, second: str, listed: Sequence[str]) -> bool:
    """A Sequential that is given the name "relu" twice keeps only the first, where a class might call it twice."""
    head = parent_name(first)
    if own_name(head) != "classifier" or not {head, first, second} <= set(listed):
        return False
    has_earlier_relu = any("relu" in own_name(name).lower() for name in _listed_between(head, first, listed))
    return has_earlier_relu and all("drop" in own_name(name).lower() for name in _listed_between(first, second, listed))


def _listed_between(first: str, second: str, listed: Sequence[str]) -> Sequence[str]:
    return listed[listed.index(first) + 1 : listed.index(second)]
