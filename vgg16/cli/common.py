"""Options and steps that several verbs share."""

import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

from PIL import Image

from vgg16 import cache
from vgg16.cli.options import positive, scale_list
from vgg16.engines.choice import ENGINES
from vgg16.errors import UsageError
from vgg16.files import Input, claimed
from vgg16.images.crops import CROPS
from vgg16.images.folders import Found, find_images, read_path_list, typed_path
from vgg16.images.loading import MAX_PIXELS, NamedSource, Source, read_stream
from vgg16.inference.classifier import Classifier
from vgg16.inference.protocols import PROTOCOLS
from vgg16.inference.settings import ClassifierSettings
from vgg16.output.formats import printable
from vgg16.output.resuming import Changes
from vgg16.weights import Weights, chosen_file, load_weights

T = TypeVar("T")

Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # the process is ours, so our limit is the only one


def add_paths(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files and folders; - is standard input")
    parser.add_argument("--files-from", metavar="FILE", help="read one path a line; - is standard input")


def add_weights(parser: ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="FILE", help=".npy, .npz, .h5 or .safetensors (default: download)")


def add_engine(parser: ArgumentParser) -> None:
    add_weights(parser)
    parser.add_argument("--crop", choices=CROPS, help="default: the recipe that the weights carry")
    parser.add_argument("--engine", choices=ENGINES, default="auto")
    parser.add_argument("--threads", type=positive, metavar="N", help="default: every usable core")
    parser.add_argument("--batch-size", type=positive, metavar="N")


def add_protocol(parser: ArgumentParser) -> None:
    parser.add_argument("--protocol", choices=PROTOCOLS, default="single", help="which views of a photo to average")
    parser.add_argument("--scales", type=scale_list, metavar="Q,Q", help="the protocol's short sides, in pixels")


def notice(text: str) -> None:
    print(printable(text), file=sys.stderr)


def weights_for(options: Namespace, verify: bool = False) -> Weights:
    file = chosen_file(options.weights)
    if file and options.weights is None and not os.environ.get("VGG16_WEIGHTS"):
        notice(f"Using the weights in {file}")
    if sys.stderr.isatty():
        cache.before_building.append(lambda: notice(f"Preparing {cache.root()}; later runs will start at once"))
    return load_weights(file, progress=sys.stderr.isatty(), verify=verify)


def classifier_settings(options: Namespace) -> ClassifierSettings:
    names = [field.name for field in fields(ClassifierSettings) if field.name in options]
    return ClassifierSettings(**{name: getattr(options, name) for name in names})


def classifier_for(options: Namespace, images: int = 0) -> Classifier:
    settings = classifier_settings(options)  # checked before any download
    return Classifier.with_settings(weights_for(options), settings, images)


def named_paths(options: Namespace) -> list[str]:
    paths = list(options.paths)
    if [*paths, options.files_from].count("-") > 1:
        raise UsageError("standard input can be read only once")
    if options.files_from == "-":
        return paths + read_path_list(sys.stdin.buffer.read())
    if options.files_from:
        return paths + read_path_list(Path(options.files_from).read_bytes())
    return paths or [_ask_for_path()]


def images_for(options: Namespace) -> Found:
    found = find_images(named_paths(options))
    for folder in found.empty_folders:
        notice(f"No images found in {folder}")
    return found


def sources(paths: Iterable[str]) -> Iterator[Source]:
    return (NamedSource("-", lambda: read_stream(sys.stdin.buffer)) if path == "-" else path for path in paths)


def _ask_for_path() -> str:
    if not sys.stdin.isatty():
        raise UsageError("name a photo or a folder, or - to read an image from standard input")
    print("Path of a photo or folder: ", end="", file=sys.stderr, flush=True)
    if not (text := sys.stdin.readline().strip()):
        raise UsageError("no path was given")
    path = typed_path(text)
    if not os.path.lexists(path) and "\\" in text and os.name == "posix":  # dragged in, with shell escapes
        try:
            return os.path.expanduser(" ".join(shlex.split(text)))
        except ValueError:
            pass
    return path


class Progress:
    """A bar on a terminal, and nothing anywhere else."""

    def __init__(self, total: int) -> None:
        self._bar = None
        if total > 1 and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(total=total, unit="image", leave=False, dynamic_ncols=True)

    def over(self, items: Iterable[T]) -> Iterator[T]:
        try:
            for item in items:
                yield item
                if self._bar is not None:
                    self._bar.update()
        finally:
            if self._bar is not None:
                self._bar.close()

    @contextmanager
    def hidden(self, on_screen: bool) -> Iterator[None]:
        """For printing to the terminal that the bar is on."""
        if self._bar is not None and on_screen:
            with self._bar.external_write_mode():
                yield
        else:
            yield


def watch(items: Iterable[T], total: int) -> Iterator[T]:
    return Progress(total).over(items)


def claim_outputs(options: Namespace, held: ExitStack, inputs: Sequence[Input], resuming: bool = False) -> None:
    """Check and lock the output and the one plot, where the verb has them, before the long work."""
    require_different_outputs(options)
    inputs = [*inputs, *other_inputs(options)]
    if options.output:
        held.enter_context(claimed(options.output, options.overwrite or resuming, inputs))
    if getattr(options, "plot", None):
        from vgg16.plots import check_plot_name

        check_plot_name(options.plot)
        held.enter_context(claimed(options.plot, options.overwrite, inputs))


def other_inputs(options: Namespace) -> list[Input]:
    """The files besides photos that a run reads."""
    named = [getattr(options, name, None) for name in ("files_from", "labels")]
    return [*named, chosen_file(options.weights), sys.stdin.fileno()]


def require_different_outputs(options: Namespace) -> None:
    taken: dict[str, str] = {}
    for name in "output", "plot", "report":
        if (path := getattr(options, name, None)) and taken.setdefault(real := os.path.realpath(path), name) != name:
            raise UsageError(f"--{taken[real]} and --{name} need different names")


def closing_summary(verb: str, images: int, failed: int, passed_over: int, changes: Changes | None = None) -> int:
    """Say how a run over several files went, and return its exit status."""
    line = f"{verb} {images - failed:,} of {images:,} images; {failed:,} failed"
    line += f"; {passed_over:,} other files passed over"
    if changes:
        line += f". Resumed: {changes.kept:,} kept, {changes.new:,} new, {changes.changed:,} changed"
        line += f", {changes.retried:,} tried again, {changes.gone:,} gone"
    unreachable = changes.unreachable if changes else 0
    if unreachable:
        line += f"; {unreachable:,} of those kept are in folders that can't be reached now"
    if images > 1 or passed_over or changes:
        notice(line)
    return 1 if failed or unreachable else 0
