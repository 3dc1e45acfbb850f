"""The pictures that `classify` can make: --plot, --show, --explain, --layer and --report."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from vgg16.errors import UsageError
from vgg16.files import Input, check_output, claimed, locked, writing
from vgg16.images.picture import Picture
from vgg16.inference.classifier import Classifier, LayerTrace
from vgg16.inference.results import Result
from vgg16.output.report import check_report_name, classifier_report, thumbnail
from vgg16.text import printable

_MOST_NAME_BYTES = 200


def add_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("pictures")
    group.add_argument("--plot", metavar="FILE", help="PNG, SVG or PDF; for several images, a folder of that name")
    group.add_argument("--show", action="store_true", help="open each figure in a window")
    group.add_argument("--explain", nargs="?", const="", metavar="CLASS", help="add a heat map (default: top class)")
    group.add_argument("--layer", action="append", help="add these layers' feature maps, such as conv1_1,pool3")
    group.add_argument("--report", metavar="FILE.html", help="one page with every photo's answer")


class Pictures:
    """Checks the options before the run, then draws as results arrive."""

    def __init__(self, options: Namespace, paths: list[str], inputs: Sequence[Input], held: ExitStack) -> None:
        self._options = options
        self._pyplot: Any = None
        self._report: Any = None
        self._explainer: Any = None
        self.keeps_picture = bool(options.trace or options.plot or options.show)
        if options.explain is not None and not (options.plot or options.show):
            raise UsageError("--explain draws on a figure: add --plot FILE or --show")
        if options.layer and not (options.plot or options.show):
            raise UsageError("--layer draws on a figure: add --plot FILE or --show")
        self._layers = options.layer and ",".join(options.layer)
        if options.resume and (options.plot or options.report):
            raise UsageError("--resume would leave earlier photos out of --plot and --report; run those afresh")
        if options.report:
            check_report_name(options.report)
            held.enter_context(claimed(options.report, options.overwrite, inputs))
        self._files = iter(_plot_files(options, paths, inputs, held) if options.plot else ())
        if options.show:
            self._pyplot = _window_maker()

    def start(self, classifier: Classifier, stack: ExitStack) -> None:
        self._classifier = classifier
        if self._layers is not None:
            from vgg16.plots.photo import map_layers

            self._layers = map_layers(classifier.weights.architecture, self._layers)
        if self._options.explain is not None:
            from vgg16.inference.explanation import Explainer

            self._explainer = Explainer(classifier, self._options.explain or None)
        if self._options.report:
            self._report = stack.enter_context(classifier_report(classifier, self._options.report))

    def preview(self, picture: Picture) -> tuple[Picture | None, bytes | None]:
        """Runs on the decoding threads."""
        return picture if self.keeps_picture else None, thumbnail(picture) if self._report else None

    def add(self, result: Result, picture: Picture | None, jpeg: bytes | None, traces: list[LayerTrace]) -> None:
        if self._report:
            self._report.add(result, jpeg)
        file = next(self._files, None)
        if result.error or picture is None or not (file or self._pyplot):
            return
        from vgg16.plots import result_figure, save_figure

        explanation = self._explainer and self._explainer.explain(picture, result.predictions[0].index)
        window = self._pyplot and self._pyplot.figure("vgg16-classify")
        figure = result_figure(self._classifier, picture, result, explanation, traces, window, layer=self._layers)
        if file:
            with writing(file):
                file.parent.mkdir(exist_ok=True)
            save_figure(figure, file)
        if self._pyplot:
            self._pyplot.show()


def _plot_files(options: Namespace, paths: list[str], inputs: Sequence[Input], held: ExitStack) -> list[Path]:
    """One for each path. `figures.svg` with several images means `figures/NAME.svg`."""
    from vgg16.plots.style import SUFFIXES, check_plot_name

    target = Path(options.plot)
    if len(paths) == 1 and target.suffix and not target.is_dir():
        check_plot_name(target)
        held.enter_context(claimed(target, options.overwrite, inputs))
        return [target]
    is_format = target.suffix.lower() in SUFFIXES and not target.is_dir()
    folder, suffix = (target.with_suffix(""), target.suffix) if is_format else (target, ".png")
    if not folder.is_dir():
        if folder.exists():
            raise UsageError(f"several plots need a folder, and {folder} is a file")
        check_output(folder, overwrite=False)
    held.enter_context(locked(folder))
    files, taken = [], set()
    for number, path in enumerate(paths, 1):
        name = printable(os.path.basename(path)).replace("\\", "_").encode()[-_MOST_NAME_BYTES:].decode(errors="ignore")
        while name.casefold() in taken:
            name = f"{name}-{number}"
        taken.add(name.casefold())
        files.append(folder / (name + suffix))
    if existing := [file for file in files if file.exists()]:
        real_inputs = {os.path.realpath(path) for path in inputs if isinstance(path, str | Path)}
        for file in existing:
            check_output(file, options.overwrite, real_inputs & {os.path.realpath(file)})
    return files


def _window_maker() -> Any:
    from matplotlib import pyplot
    from matplotlib.backends import backend_registry

    try:
        _, toolkit = backend_registry.resolve_backend(pyplot.get_backend())
        pyplot.close(pyplot.figure())
    except ImportError:
        toolkit = None
    if toolkit in (None, "headless"):
        raise UsageError("--show needs a display and Tk or Qt, and found none; use --plot FILE instead")
    return pyplot
