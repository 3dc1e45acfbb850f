"""Measure top-1 and top-5 accuracy on class folders, or on a folder with a label file.

examples:
  vgg16 evaluate val/
  vgg16 evaluate images/ --labels val.txt --protocol dense --plot confusions.png
  vgg16 evaluate val/ --mistakes wrong.csv --report wrong.html
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from vgg16.cli.messages import name_senses, notice, with_progress
from vgg16.cli.models import add_engine, add_protocol, classifier_for, weights_for
from vgg16.cli.options import add_overwrite
from vgg16.cli.outputs import claim_outputs
from vgg16.datasets.labelled import describe_absent
from vgg16.evaluation import report_mistakes, save_mistakes, tables
from vgg16.evaluation.measuring import evaluate_labelled, find_labelled
from vgg16.files import replacing
from vgg16.output.choice import TEXT_ENDINGS, format_for
from vgg16.text import to_json

_FORMATS: dict[str, Callable[[dict[str, Any]], str]] = {"text": tables.as_text, "json": to_json, "csv": tables.as_csv}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument(
        "--labels", metavar="FILE", help="a table of photos and their classes, such as a CSV or val.txt"
    )
    parser.add_argument(
        "--columns", metavar="FILE,CLASS", help="the label file's columns, by header or position from 1"
    )
    parser.add_argument("--groups", metavar="WORD,WORD", help='score by group, such as dog,cat, with "other"')
    parser.add_argument("--format", choices=_FORMATS, help="default: from the output's extension, else text")
    parser.add_argument("-o", "--output", metavar="FILE")
    parser.add_argument("--plot", metavar="FILE", help="draw the confusions and the worst mistakes")
    parser.add_argument("--mistakes", metavar="FILE.csv", help="list each wrong photo, most confidently wrong first")
    parser.add_argument("--report", metavar="FILE.html", help="one page with those photos and their answers")
    add_overwrite(parser)
    add_engine(parser)
    add_protocol(parser)


def run(options: Namespace, held: ExitStack) -> int:
    form = options.format or format_for(options.output, TEXT_ENDINGS | {".json": "json", ".csv": "csv"})
    labelled = find_labelled(options.folder, options.labels, options.columns, lambda: weights_for(options).labels)
    claim_outputs(options, held, [*labelled.rows, *labelled.unlabelled])
    classifier = classifier_for(options, len(labelled.rows))
    name_senses(classifier.groups)
    evaluation = evaluate_labelled(classifier, labelled, with_progress, options.folder, options.labels)
    for failure in evaluation.failures:
        notice(f"{failure.path}: {failure.error}")
    if evaluation.absent:
        notice(describe_absent(evaluation.absent))
    scores = evaluation.as_dict()
    text = _FORMATS[form](scores)
    if form == "csv":  # the table has no place for these
        for line in tables.totals(scores):
            notice(line)
    elif evaluation.hint and (options.output or form == "json"):  # or else nobody might read it
        notice(evaluation.hint)
    if options.output:
        with replacing(options.output) as partial:
            partial.write_text(text + "\n", encoding="utf-8-sig" if form == "csv" else "utf-8")
    else:
        print(text)
    if options.mistakes:
        save_mistakes(evaluation, options.mistakes, options.overwrite)
    if options.report:
        report_mistakes(classifier, evaluation, options.report, options.overwrite)
    if options.plot:
        from vgg16.plots import evaluation_figure, save_figure

        save_figure(evaluation_figure(evaluation, options.bit_depth), options.plot)
    return 1 if evaluation.failures or evaluation.absent else 0
