"""Measure top-1 and top-5 accuracy on class folders, or on a folder with a label file.

examples:
  vgg16 evaluate val/
  vgg16 evaluate images/ --labels val.txt --protocol dense --plot mistakes.png
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from vgg16.cli import common
from vgg16.cli.options import add_overwrite
from vgg16.evaluation import evaluate_labelled, find_labelled
from vgg16.files import replacing
from vgg16.output.formats import TEXT_ENDINGS, csv_line, format_for, printable, text_cell, to_json


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument(
        "--labels", metavar="FILE", help="a CSV with `file` and `class_index`, `id` or `label`; or a val.txt"
    )
    parser.add_argument("--format", choices=_FORMATS, help="default: from the output's extension, else text")
    parser.add_argument("-o", "--output", metavar="FILE")
    parser.add_argument("--plot", metavar="FILE", help="draw the confusion matrix and the worst mistakes")
    add_overwrite(parser)
    common.add_engine(parser)
    common.add_protocol(parser)


def run(options: Namespace, held: ExitStack) -> int:
    form = options.format or format_for(options.output, TEXT_ENDINGS | {".json": "json", ".csv": "csv"})
    labelled = find_labelled(options.folder, options.labels)
    common.claim_outputs(options, held, [*labelled.rows, *labelled.unlabelled])
    evaluation = evaluate_labelled(common.classifier_for(options, len(labelled.rows)), labelled, common.watch)
    for failure in evaluation.failures:
        common.notice(f"{failure.path}: {failure.error}")
    scores = evaluation.as_dict()
    text = _FORMATS[form](scores)
    if form == "csv":  # the table has no place for these
        for line in _totals(scores):
            common.notice(line)
    if options.output:
        with replacing(options.output) as partial:
            partial.write_text(text + "\n", encoding="utf-8-sig" if form == "csv" else "utf-8")
    else:
        print(text)
    if options.plot:
        from vgg16.plots import evaluation_figure, save_figure

        save_figure(evaluation_figure(evaluation), options.plot)
    return 1 if evaluation.failures else 0


def _as_text(scores: dict[str, Any]) -> str:
    lines = [f"{'Precision':>9}{'Recall':>8}{'Images':>8}  Class"]
    for row in scores["classes"]:
        precision = "-" if row["precision"] is None else f"{row['precision']:.1%}"
        lines.append(f"{precision:>9}{row['recall']:8.1%}{row['images']:8,}  {_named(row)}")
    if scores["confused"]:
        lines += ["", "Most confused"]
        lines += [
            f"{row['images']:9,}  {_named(row['true'])} taken for {_named(row['predicted'])}"
            for row in scores["confused"]
        ]
    return "\n".join([*lines, "", *_totals(scores)])


def _as_csv(scores: dict[str, Any]) -> str:
    lines = [csv_line(["index", "id", "label", "images", "precision", "recall"])]
    for row in scores["classes"]:
        names = text_cell(row["id"]), text_cell(row["label"])
        precision = "" if row["precision"] is None else f"{row['precision']:.6f}"
        lines.append(csv_line([row["index"], *names, row["images"], precision, f"{row['recall']:.6f}"]))
    return "".join(lines).removesuffix("\n")


def _totals(scores: dict[str, Any]) -> list[str]:
    lines = ["{images:,} images scored; {failed:,} failed; {unlabelled:,} unlabelled".format(**scores)]
    for rank in 1, 5:
        share, (low, high) = scores[f"top{rank}"], scores[f"top{rank}_interval"]
        right = round(share * scores["images"])
        lines.append(f"Top-{rank} {share:7.2%}  ({right:,} right; 95% interval {low:.1%} to {high:.1%})")
    return lines


def _named(row: dict[str, Any]) -> str:
    return f"{printable(row['label'])} ({row['index']})"


_FORMATS: dict[str, Callable[[dict[str, Any]], str]] = {"text": _as_text, "json": to_json, "csv": _as_csv}
