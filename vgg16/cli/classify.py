"""Print the most likely labels of photos and folders.

examples:
  vgg16-classify photo.jpg
  vgg16-classify photos/ -o results.csv --report report.html
  find photos -name '*.jpg' | vgg16-classify --files-from - --format jsonl
  vgg16-classify photo.jpg --trace --plot figure.png --explain
"""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from vgg16.cli import pictures, ray
from vgg16.cli.messages import ProgressBar, closing_summary, name_senses, notice
from vgg16.cli.models import add_engine, add_protocol, classifier_for
from vgg16.cli.options import add_resume_or_overwrite, positive
from vgg16.cli.outputs import other_inputs, require_different_outputs
from vgg16.cli.paths import add_paths, images_for, sources
from vgg16.cli.pipe import PathPipe, is_piped
from vgg16.errors import UsageError
from vgg16.files import claimed
from vgg16.images.folders import Found
from vgg16.inference.classifier import Classifier, LayerTrace
from vgg16.output.choice import FORMATS, format_for
from vgg16.output.formats import ResultWriter
from vgg16.output.result_file import result_file
from vgg16.output.resuming import Changes, bit_depth_setting, groups_setting, old_rows_that_hold
from vgg16.output.run_record import recorded_settings, settings_file
from vgg16.text import shape_text


def add_options(parser: ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("-k", "--top-k", type=positive, default=5, metavar="N", help="default: 5")
    parser.add_argument("--groups", metavar="WORD,WORD", help='answer by group, such as dog,cat, with "other"')
    parser.add_argument(
        "--format", choices=FORMATS, help="default: from the output's extension, else text; jsonl with --ray"
    )
    parser.add_argument("-o", "--output", metavar="FILE")
    add_resume_or_overwrite(parser)
    add_engine(parser)
    add_protocol(parser)
    parser.add_argument("--trace", action="store_true", help="print each layer's output shape and time")
    ray.add_options(parser)
    pictures.add_options(parser)


def run(options: Namespace, held: ExitStack) -> int:
    if options.ray:
        from vgg16.distributed import Classify

        for name in "trace", "plot", "show", "explain", "layer", "report":
            if getattr(options, name) not in (None, False):
                raise UsageError(f"--{name} doesn't work with --ray")
        return ray.run(options, Classify(options.format or "jsonl"), "Classified")
    if options.resume and not options.output:
        raise UsageError("--resume needs the output file: add -o FILE")
    options.format = options.format or _format(options)
    if options.format == "parquet" and not options.output:
        raise UsageError("Parquet is not text, so it needs a file: add -o FILE")
    if options.explain and not (options.paths or options.files_from):  # `--explain photo.jpg`
        options.paths, options.explain = [options.explain], ""
    pipe = PathPipe(options) if is_piped(options) else None
    found = Found() if pipe else images_for(options)
    inputs = [*found.paths, *other_inputs(options)]
    require_different_outputs(options)
    if options.output:
        held.enter_context(claimed(options.output, options.overwrite or options.resume, inputs))
    drawing = pictures.Pictures(options, found.paths, inputs, held)
    if drawing.keeps_picture and options.batch_size is None:  # each waiting result holds its picture, so let few wait
        options.batch_size = 1
    classifier = classifier_for(options, len(found.paths))
    classifier.weights.require_head()  # before the output is touched
    name_senses(classifier.groups)
    with ExitStack() as stack:
        drawing.start(classifier, stack)
        writer, paths, changes = stack.enter_context(_writer(options, classifier, found))
        if pipe:
            if pipe.is_silent():  # the wait can hide what a first answer would otherwise pay for
                classifier.prepare()
            results = classifier.live().classify_with_previews(pipe.sources(), drawing.preview)
        else:
            results = classifier.classify_with_previews(sources(paths), drawing.preview)
        progress, to_terminal = ProgressBar(len(paths)), sys.stdout.isatty() and not options.output
        for result, preview in progress.over(results):
            picture, jpeg = preview or (None, None)
            traces = classifier.trace(picture) if options.trace and picture else []
            with progress.hidden(bool(traces or result.error) or to_terminal):
                if traces:
                    _print_trace(traces, options.format)
                writer.write(result)
                if result.error and options.output:
                    notice(f"{result.path}: {result.error}")
            drawing.add(result, picture, jpeg, traces)
    if pipe:
        return closing_summary("Classified", pipe.images, writer.failed, pipe.others)
    return closing_summary("Classified", len(found.paths), writer.failed, found.others, changes)


def _format(options: Namespace) -> str:
    """The format that the output is already in, if it is being resumed, or else the one that its name asks for."""
    if options.resume and os.path.isfile(options.output) and settings_file(options.output).exists():
        earlier = recorded_settings(settings_file(options.output), options.output).get("format")
        if earlier in list(FORMATS):
            return earlier
    return format_for(options.output)


@contextmanager
def _writer(
    options: Namespace, classifier: Classifier, found: Found
) -> Iterator[tuple[ResultWriter, list[str], Changes | None]]:
    form = FORMATS[options.format](classifier.top_k, classifier.marks_unfamiliar)
    if options.output:
        settings = _run_settings(options, classifier, found.paths)
        old_row_holds = old_rows_that_hold(classifier.weights, classifier.protocol)
        with result_file(options.output, form, found, settings, options.resume, old_row_holds) as opened:
            yield opened
    else:
        with form.writer(sys.stdout.buffer, "standard output") as writer:
            yield writer, found.paths, None


def _run_settings(options: Namespace, classifier: Classifier, paths: list[str]) -> dict[str, Any]:
    """Whatever would make a resumed run's rows differ from the earlier ones."""
    settings = {
        "weights": classifier.weights.fingerprint,
        "protocol": classifier.protocol.name,
        "scales": classifier.protocol.scales,
        "engine": options.engine,
        "top-k": classifier.top_k,
        "format": options.format,
        "working folder": None if all(map(os.path.isabs, paths)) else os.getcwd(),
    }
    settings |= groups_setting(classifier.groups, options.resume)
    if classifier.protocol.uses_recipe:
        settings["crop"] = classifier.protocol.recipe
    return settings | bit_depth_setting(options.bit_depth, options.resume)


def _print_trace(traces: list[LayerTrace], form: str) -> None:
    lines = [f"{trace.name:14}{shape_text(trace.output.shape):22}{trace.seconds * 1000:7.2f} ms" for trace in traces]
    print("\n".join(lines), file=sys.stdout if form == "text" else sys.stderr, flush=True)
