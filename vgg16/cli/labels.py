"""List the classes that a word covers, or with no word, the groups that photos are sorted into.

examples:
  vgg16 labels dog
  vgg16 labels
  vgg16 labels --weights flowers.safetensors
"""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from vgg16.cli.models import add_weights, weights_for
from vgg16.inference.words import LabelledGroup, look_up
from vgg16.text import printable
from vgg16.weights import chosen_file

_EXAMPLES = 4


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("word", nargs="*", metavar="WORD", help="an everyday word, a class or a WordNet id")
    add_weights(parser)


def run(options: Namespace, held: ExitStack) -> int:
    describes_a_model = options.pixels or options.size or options.class_names or options.activation
    weights = weights_for(options) if chosen_file(options.weights) or describes_a_model else None
    groups = look_up(" ".join(options.word) if options.word else None, weights)
    lines = _senses(groups) if options.word else _overview(groups)
    print("\n".join(map(printable, lines)))
    return 0


def _senses(senses: list[LabelledGroup]) -> list[str]:
    chosen, *others = senses
    lines = [chosen.meaning]
    for index, label in zip(chosen.classes, chosen.labels, strict=True):
        lines.append(f"{index:5}  {'' if label.id == label.name else label.id + '  '}{', '.join(label.synonyms)}")
    if others:
        lines += ["", "Other senses, each picked by its id:", *(f"  {other.meaning}" for other in others)]
    return lines


def _overview(groups: list[LabelledGroup]) -> list[str]:
    if all(len(group.classes) == 1 for group in groups):
        return [group.name for group in groups]
    width = max(len(group.name) for group in groups)
    lines = [f"{'group':{width}}  classes  such as"]
    for group in groups:
        spread = group.labels[:: max(1, len(group.labels) // _EXAMPLES)][:_EXAMPLES]
        lines.append(f"{group.name:{width}}  {len(group.classes):7}  {', '.join(label.name for label in spread)}")
    return lines
