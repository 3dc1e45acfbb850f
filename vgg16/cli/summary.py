"""Print each layer's output shape, parameters, multiply-adds, activation memory and receptive field.

examples:
  vgg16 summary
  vgg16 summary E
  vgg16 summary --all
  vgg16 summary vgg19 --classes 10 --size 128 --plot vgg19.png
"""

import os
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from vgg16.cli.options import add_import_options, add_overwrite, input_size, positive
from vgg16.errors import UnknownSizeError, UsageError
from vgg16.files import claimed
from vgg16.model.architecture import NAMES, Architecture
from vgg16.model.family import summarise_family
from vgg16.model.summary import PAPER_NAMES, our_name, summarise

_KNOWN = ", ".join([*NAMES, *PAPER_NAMES])


def add_options(parser: ArgumentParser) -> None:
    which = parser.add_argument_group("which network")
    which.add_argument("network", nargs="?", metavar="NAME|FILE", help=f"{_KNOWN} or a weights file")
    which.add_argument("--all", action="store_true", help="configurations A to E side by side, as in the paper")
    which.add_argument("--weights", metavar="FILE", help="the same as naming the file")
    which.add_argument("--classes", type=positive, metavar="N")
    which.add_argument("--size", type=input_size, metavar="PIXELS", help="the input's side, or ROWSxCOLUMNS")
    which.add_argument("--steps", type=positive, metavar="T", help="of the dfrnn block")
    parser.add_argument("--plot", metavar="FILE", help="draw the architecture as PNG, SVG or PDF")
    add_overwrite(parser)
    add_import_options(parser, with_size=False)


def run(options: Namespace, held: ExitStack) -> int:
    changes = {name: value for name in ("classes", "steps") if (value := getattr(options, name))}
    if options.size:
        changes["size"], changes["columns"] = options.size
    architecture = replace(_architecture(options), **changes)
    if options.steps and architecture.name != "dfrnn":
        raise UsageError("--steps applies to the dfrnn architecture only")
    family = summarise_family(architecture) if options.all else None
    if options.plot:
        from vgg16.plots import architecture_figure, check_plot_name, family_figure, save_figure

        check_plot_name(options.plot)
        held.enter_context(claimed(options.plot, options.overwrite, [options.network, options.weights]))
        save_figure(family_figure(family) if family else architecture_figure(architecture), options.plot)
    print(family or summarise(architecture))
    return 0


def _architecture(options: Namespace) -> Architecture:
    if options.network and options.weights:
        raise UsageError("name a network or give --weights, not both")
    if options.all and (options.network or options.weights):
        raise UsageError("--all shows every configuration, so it takes no name or file")
    name = options.network or options.weights or "vgg16"
    if our_name(name) in NAMES and not options.weights:
        if options.pixels or options.class_names or options.activation:
            raise UsageError("--pixels, --class-names and --activation describe a weights file; name one")
        return Architecture(our_name(name))
    if not os.path.exists(name):
        raise UsageError(f"{name!r} is neither a file nor one of {_KNOWN}")
    from vgg16.weights.formats import read_architecture
    from vgg16.weights.options import import_options

    given = import_options(options.pixels, None, options.class_names, options.activation)
    try:  # --size changes the table, and stands for the file's own only if that can't be worked out
        return read_architecture(Path(name), given)
    except UnknownSizeError:
        return read_architecture(Path(name), replace(given, size=options.size))
