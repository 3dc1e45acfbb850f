"""Train on your own classes, from class folders (with or without train/ and val/) or a label file.

examples:
  vgg16 train flowers/ -o flowers.safetensors
  vgg16 train flowers/ -o flowers.safetensors --overwrite --suspects suspects.csv --report suspects.html
  vgg16 train flowers/ -o tuned.safetensors --method finetune --epochs 5 --plot curves.png
"""

import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from contextlib import ExitStack
from dataclasses import fields

from vgg16.cli.messages import notice, with_progress
from vgg16.cli.models import add_engine, weights_for
from vgg16.cli.options import add_no_store, add_resume_or_overwrite, positive, scale_list
from vgg16.cli.outputs import claim_outputs
from vgg16.errors import UnknownSizeError, UsageError
from vgg16.model.architecture import NAMES
from vgg16.training import Trained, report_suspects, save_suspects, train
from vgg16.training.data import photo_files
from vgg16.training.history import Listener
from vgg16.training.settings import AUGMENTATIONS, METHODS, OPTIMIZERS, Settings
from vgg16.training.trained import NO_CHECKS
from vgg16.weights.loading import WeightsSource


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("photos", metavar="DIR|CSV")
    parser.add_argument("-o", "--output", metavar="MODEL.safetensors", required=True)
    parser.add_argument("--labels", metavar="FILE", help="a table of photos, their classes and perhaps their splits")
    parser.add_argument(
        "--columns", metavar="FILE,CLASS", help="the label file's columns, by header or position from 1"
    )
    parser.add_argument("--method", choices=METHODS, default="head")
    parser.add_argument("--architecture", choices=NAMES, help="default: that of the weights")
    parser.add_argument("--steps", type=positive, metavar="T", help="of the dfrnn block (default: 4)")
    parser.add_argument(
        "--size", type=positive, metavar="PIXELS", help="the input's side (default: that of the weights)"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--augment", type=_names, metavar="A,B", help=f"none, or some of {','.join(AUGMENTATIONS)}")
    parser.add_argument("--scales", type=scale_list, metavar="S[,S]", help="short side to crop from, or its range")
    parser.add_argument("--plot", metavar="FILE", help="draw accuracy by class and the worst photos, or the curves")
    parser.add_argument("--suspects", metavar="FILE.csv", help="list the photos that look mislabelled, worst first")
    parser.add_argument("--report", metavar="FILE.html", help="show those photos on a page")
    add_no_store(parser)
    add_resume_or_overwrite(parser)
    add_engine(parser, with_size=False)

    head = parser.add_argument_group("head")
    head.add_argument("--copies", type=int, metavar="N", help="augmented copies of each photo (default: 0)")
    head.add_argument(
        "--refit",
        action=BooleanOptionalAction,
        help="also learn from the validation photos at the end; --no-refit holds some out if you give none",
    )

    descent = parser.add_argument_group("finetune and scratch")
    descent.add_argument("--epochs", type=int, metavar="N", help="default: 6 and 74")
    descent.add_argument("--optimizer", choices=OPTIMIZERS, help="default: adam and sgd")
    descent.add_argument("--learning-rate", type=float, metavar="RATE")
    descent.add_argument(
        "--patience", type=positive, metavar="N", help="stale epochs before the rate drops (default: 4)"
    )
    descent.add_argument("--l2", type=float, metavar="PENALTY", help="default: 0 and 5e-4")
    descent.add_argument("--unfreeze", type=int, metavar="BLOCK", help="finetune from this block on (default: 3)")
    descent.add_argument("--dropout", type=float, metavar="SHARE", help="default: 0.2 and 0.5")
    descent.add_argument("--width", type=float, metavar="FACTOR", help="scratch: multiplies every channel count")
    descent.add_argument("--start-from", metavar="FILE", help="scratch: copy the layers of a shallower model")


def run(options: Namespace, held: ExitStack) -> int:
    inputs = [options.start_from, options.photos]
    if (options.suspects or options.report) and options.method == "scratch":
        raise UsageError(f"--suspects and --report don't apply: {NO_CHECKS}")
    if any(path and os.path.isfile(path) for path in (options.plot, options.suspects, options.report)):
        # Only an output that exists can be one of the photos, so only then are they worth listing.
        inputs += photo_files(options.photos, options.labels, options.columns)
    claim_outputs(options, held, inputs, resuming=options.resume)
    settings = {field.name: getattr(options, field.name) for field in fields(Settings) if field.name in options}
    trained = train(
        options.photos,
        options.output,
        labels=options.labels,
        columns=options.columns,
        weights=_starting_weights(options),
        overwrite=options.overwrite,
        resume=options.resume,
        listener=Listener(notice, with_progress),
        store=options.store,
        **settings,
    )
    print(trained)
    if trained.checks is not None:
        print(_suspects_line(trained, are_listed=bool(options.suspects or options.report)))
    notice(f"Saved {options.output}")
    if options.suspects:
        save_suspects(trained, options.suspects, overwrite=True)
    if options.report:
        report_suspects(trained, options.report, overwrite=True)
    if options.plot:
        from vgg16.plots import save_figure, training_figure

        save_figure(training_figure(trained), options.plot)
    return 1 if trained.failed or trained.absent else 0


def _suspects_line(trained: Trained, are_listed: bool) -> str:
    count = len(trained.suspects)
    verb = "looks" if count == 1 else "look"
    line = f"{count:,} of {len(trained.checks or ()):,} photos {verb} mislabelled"
    if count and not are_listed:
        line += "; --suspects FILE.csv or --report FILE.html lists them"
    return line


def _starting_weights(options: Namespace) -> WeightsSource:
    if options.method == "scratch":
        if options.pixels or options.class_names or options.activation:
            raise UsageError("--pixels, --class-names and --activation describe --weights, which scratch doesn't use")
        return options.weights  # which `train` refuses
    try:  # --size is the new model's, and stands for the file's too only if the file has none
        return weights_for(Namespace(**vars(options) | {"size": None}))
    except UnknownSizeError:
        return weights_for(options)


def _names(text: str) -> list[str]:
    return [] if text == "none" else [name.strip() for name in text.split(",")]
