"""Looking up what a word means to a model."""

from dataclasses import dataclass, field

from vgg16.model.groups import Glossary, Group, everyday_groups
from vgg16.model.labels import Label, imagenet_labels
from vgg16.weights import Weights, WeightsSource, chosen_file, load_weights


@dataclass(frozen=True)
class LabelledGroup(Group):
    """A group with the label of each of its classes."""

    labels: tuple[Label, ...] = field(default=(), repr=False)


def look_up(word: str | None = None, weights: WeightsSource = None) -> list[LabelledGroup]:
    """Find the classes that a word covers. The default weights are not downloaded for this.

    Args:
        word: An everyday word, a class's name or index, or a WordNet id. With none, list the everyday groups.
        weights: As for `Classifier`.

    Returns:
        A group for each sense of the word. The first is the one that the word stands for, and another's `id` picks
        that one. Each has a `name`, an `id`, a `meaning`, its `classes` by index, and their `labels`.

    Raises:
        UsageError: The word covers none of the model's classes, or the model has no head.
        WeightsError: The weights can't be read or used.
    """
    if weights is None and chosen_file() is None:
        labels = imagenet_labels()
    else:
        model = weights if isinstance(weights, Weights) else load_weights(weights)
        model.require_head()
        labels = model.labels
    groups = everyday_groups(labels) if word is None else Glossary(labels).senses(word)
    return [LabelledGroup(**vars(group), labels=tuple(labels[index] for index in group.classes)) for group in groups]
