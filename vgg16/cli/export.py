"""Write the weights as a classic .npy, a .keras or .onnx model, or our own .safetensors.

examples:
  vgg16 export vgg16.npy
  vgg16 export mine.safetensors --weights mine.keras --pixels rgb-0-1 --class-names train/
  vgg16 export flowers.onnx --weights flowers.safetensors
"""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from vgg16.cli.models import add_weights, weights_for
from vgg16.cli.options import add_overwrite
from vgg16.cli.outputs import claim_outputs
from vgg16.exporting.exporter import export, writer_for
from vgg16.images.crops import CROPS


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT", help="its ending chooses the format")
    add_weights(parser)
    parser.add_argument("--crop", choices=CROPS, help="the recipe to record (default: the one that the weights carry)")
    add_overwrite(parser)


def run(options: Namespace, held: ExitStack) -> int:
    writer_for(options.output)
    claim_outputs(options, held, [])
    export(options.output, weights_for(options), options.overwrite, crop=options.crop)
    return 0
