"""An evaluation's figures, as `Evaluation.as_dict` gives them, in text, CSV and HTML."""

from typing import Any

from vgg16.text import csv_line, html_table, printable, text_cell

type Scores = dict[str, Any]

_COLUMNS = ("Precision", "Recall", "Images", "Class")


def as_text(scores: Scores) -> str:
    """Each class, the most confused pairs, and then the totals."""
    lines = ["{:>9}{:>8}{:>8}  {}".format(*cells) for cells in (_COLUMNS, *map(_cells, scores["classes"]))]
    if scores["confused"]:
        lines += ["", "Most confused"]
    for pair in scores["confused"]:
        lines.append(f"{pair['images']:9,}  {_named(pair['true'])} taken for {_named(pair['predicted'])}")
    return "\n".join([*lines, "", *totals(scores)])


def as_csv(scores: Scores) -> str:
    """A row for each class."""
    lines = [csv_line(["index", "id", "label", "images", "precision", "recall"])]
    for row in scores["classes"]:
        names = text_cell(row["id"]), text_cell(row["label"])
        precision = "" if row["precision"] is None else f"{row['precision']:.6f}"
        lines.append(csv_line([row["index"], *names, row["images"], precision, f"{row['recall']:.6f}"]))
    return "".join(lines).removesuffix("\n")


def as_html(scores: Scores) -> str:
    """The totals, and a row for each class."""
    return html_table(totals(scores), _COLUMNS, map(_cells, scores["classes"]))


def totals(scores: Scores) -> list[str]:
    """The counts of images, top-1 and top-5 with their intervals, and any hint."""
    lines = ["{images:,} images scored; {failed:,} failed; {unlabelled:,} unlabelled".format(**scores)]
    if scores["absent"]:
        lines[0] += f"; {scores['absent']:,} absent"
    for rank in telling_ranks(scores["class_count"]):
        share, (low, high) = scores[f"top{rank}"], scores[f"top{rank}_interval"]
        right = round(share * scores["images"])
        lines.append(f"Top-{rank} {share:7.2%}  ({right:,} right; 95% interval {low:.1%} to {high:.1%})")
    if scores["hint"]:
        lines.append(scores["hint"])
    return lines


def telling_ranks(classes: int) -> tuple[int, ...]:
    """The ranks whose accuracy is worth printing. With five classes or fewer, top-5 is always 100%."""
    return (1, 5) if classes > 5 else (1,)


def _cells(row: Scores) -> tuple[str, ...]:
    precision = "-" if row["precision"] is None else f"{row['precision']:.1%}"
    return precision, f"{row['recall']:.1%}", f"{row['images']:,}", _named(row)


def _named(row: Scores) -> str:
    return f"{printable(row['label'])} ({row['index']})"
