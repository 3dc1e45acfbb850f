"""Save any layer's output for each photo, as `features` and `paths` in a .npz file.

examples:
  vgg16 embed photos/ --layer fc7 -o features.npz
  vgg16 embed photos/ --layer pool4,pool5 --pool average -o pooled.npz
"""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from vgg16.cli import ray
from vgg16.cli.messages import closing_summary, notice, with_progress
from vgg16.cli.models import add_engine, classifier_for
from vgg16.cli.options import add_resume_or_overwrite
from vgg16.cli.outputs import claim_outputs
from vgg16.cli.paths import add_paths, images_for, sources
from vgg16.errors import UsageError
from vgg16.inference.embedding import POOLS, embed
from vgg16.output.embeddings import check_embeddings_name, save_embeddings


def add_options(parser: ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "--layer", action="append", help="names from `vgg16 summary`, joined in order (default: the one before fc8)"
    )
    parser.add_argument("--pool", choices=POOLS, default="none", help="over rows and columns; none flattens")
    parser.add_argument("-o", "--output", metavar="FILE.npz", required=True)
    add_resume_or_overwrite(parser)
    add_engine(parser)
    ray.add_options(parser)
    parser.add_argument("--format", choices=("npz", "parquet"), help="of the part files of --ray (default: npz)")


def run(options: Namespace, held: ExitStack) -> int:
    layers = None if options.layer is None else ",".join(options.layer)
    if options.ray:
        from vgg16.distributed import Embed

        return ray.run(options, Embed(layers, options.pool, options.format or "npz"), "Embedded")
    if options.resume or options.format == "parquet":
        raise UsageError("--resume and Parquet need part files; for one machine, add --ray local")
    found = images_for(options)
    check_embeddings_name(options.output)
    claim_outputs(options, held, found.paths)
    embeddings = embed(classifier_for(options, len(found.paths)), sources(found.paths), layers, options.pool)
    failures = save_embeddings(with_progress(embeddings, len(found.paths)), options.output, options.overwrite)
    for failure in failures:
        notice(f"{failure.path}: {failure.error}")
    return closing_summary("Embedded", len(found.paths), len(failures), found.others)
