"""The options that choose a model and how to run it, and the classifier that they make."""

import os
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import fields

from PIL import Image

from vgg16 import cache
from vgg16.cli.messages import notice
from vgg16.cli.options import add_import_options, positive, scale_list
from vgg16.engines.choice import ENGINES
from vgg16.images.crops import CROPS
from vgg16.images.limits import MAX_PIXELS
from vgg16.inference.classifier import Classifier
from vgg16.inference.protocols import PROTOCOLS
from vgg16.inference.settings import ClassifierSettings
from vgg16.weights import Weights, chosen_file, load_weights

Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # the process is ours, so our limit is the only one


def add_weights(parser: ArgumentParser, with_size: bool = True) -> None:
    parser.add_argument(
        "--weights", metavar="FILE", help="a PyTorch, Keras, NumPy or safetensors file (default: download)"
    )
    add_import_options(parser, with_size)


def add_engine(parser: ArgumentParser, with_size: bool = True) -> None:
    add_weights(parser, with_size)
    parser.add_argument("--crop", choices=CROPS, help="default: the recipe that the weights carry")
    parser.add_argument(
        "--bit-depth", type=positive, metavar="N", help="bits in use in 16-bit files (default: judge each file)"
    )
    parser.add_argument("--engine", choices=ENGINES, default="auto")
    parser.add_argument("--threads", type=positive, metavar="N", help="default: every usable core")
    parser.add_argument("--batch-size", type=positive, metavar="N")


def add_protocol(parser: ArgumentParser) -> None:
    parser.add_argument("--protocol", choices=PROTOCOLS, default="single", help="which views of a photo to average")
    parser.add_argument("--scales", type=scale_list, metavar="Q,Q", help="the protocol's short sides, in pixels")


def weights_for(options: Namespace, verify: bool = False) -> Weights:
    file = chosen_file(options.weights)
    if file and options.weights is None and not os.environ.get("VGG16_WEIGHTS"):
        notice(f"Using the weights in {file}")
    if sys.stderr.isatty():
        cache.before_building.append(lambda: notice(f"Preparing {cache.root()}; later runs will start at once"))
    return load_weights(
        file,
        pixels=options.pixels,
        size=options.size,
        class_names=options.class_names,
        activation=options.activation,
        progress=sys.stderr.isatty(),
        verify=verify,
    )


def classifier_settings(options: Namespace) -> ClassifierSettings:
    names = [field.name for field in fields(ClassifierSettings) if field.name in options]
    return ClassifierSettings(**{name: getattr(options, name) for name in names})


def classifier_for(options: Namespace, images: int = 0) -> Classifier:
    settings = classifier_settings(options)  # checked before any download
    return Classifier.with_settings(weights_for(options), settings, images)
