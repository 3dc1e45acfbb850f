"""The configurations side by side, as in table 1 of arXiv 1409.1556."""

from dataclasses import dataclass, replace
from itertools import groupby, zip_longest

from vgg16.model.architecture import Architecture, Layer
from vgg16.model.summary import PAPER_NAMES, summarise
from vgg16.text import html_table

ADDED = "+"  # follows a layer that the table's earlier columns lack, which the paper prints in bold
_NOTES = [
    "convK-N is a K × K convolution with N channels. ReLUs and the softmax are left out.",
    f"{ADDED} marks a layer that no column to its left has.",
]


@dataclass(frozen=True, repr=False)
class Family:
    """The paper's configurations, which print as one table."""

    architectures: dict[str, Architecture]  # by the paper's names

    def __repr__(self) -> str:
        parts = self._parts()
        width = 1 + max(len(cell) for part in parts for row in part for cell in row[1:])
        line = "{:14}" + f"{{:{width}}}" * len(self.architectures)
        texts = ["\n".join(line.format(*row).rstrip() for row in part) for part in parts]
        rule = "-" * (14 + width * len(self.architectures))
        return "\n".join([f"\n{rule}\n".join(texts), "", *_NOTES])

    def _repr_html_(self) -> str:
        header, *rows = (row for part in self._parts() for row in part)
        return html_table(_NOTES, header, rows)

    def blocks(self) -> dict[str, list[list[str]]]:
        """For the input, each block and the head, rows that hold a layer or nothing for each configuration."""
        seen: set[tuple[str, str]] = set()
        columns = []
        for architecture in self.architectures.values():
            layers = architecture.layers.values()
            added = {layer.name for layer in layers if seen and (layer.name, _paper_name(layer)) not in seen}
            seen |= {(layer.name, _paper_name(layer)) for layer in layers}
            blocks = groupby(layers, lambda layer: layer.block)
            columns.append([[_paper_name(x) + ADDED * (x.name in added) for x in block] for _, block in blocks])
        titles = ["Input", *(f"Block {number}" for number in range(1, 6)), "Head"]
        return {title: _rows(block) for title, block in zip(titles, zip(*columns, strict=True), strict=True)}

    def totals(self) -> dict[str, list[str]]:
        """Each figure's name, with its value for each configuration."""
        members = self.architectures.values()
        work = [sum(row.multiply_adds for row in summarise(member)) for member in members]
        return {
            "Weight layers": [str(len(member.weighted)) for member in members],
            "Parameters": [f"{member.parameters / 1e6:,.1f} M" for member in members],
            "Multiply-adds": [f"{count / 1e9:,.2f} G" for count in work],
        }

    def _parts(self) -> list[list[list[str]]]:
        header = [["Configuration", *self.architectures], ["Name", *PAPER_NAMES.values()]]
        blocks = [
            [["" if number else title, *row] for number, row in enumerate(rows)]
            for title, rows in self.blocks().items()
        ]
        return [header, *blocks, [[title, *values] for title, values in self.totals().items()]]


def summarise_family(like: Architecture | None = None) -> Family:
    """Set configurations A to E side by side, without loading any weights.

    Args:
        like: Gives all of them its classes, input size and head. The default is the paper's.

    Returns:
        A Family, which prints as a table and holds the `architectures` by the paper's names.
    """
    return Family({letter: replace(like or Architecture(), name=name) for letter, name in PAPER_NAMES.items()})


def _paper_name(layer: Layer) -> str:
    if layer.kind == "conv":
        return f"conv{layer.kernel_shape[0]}-{layer.channels}"
    if layer.kind == "dense":
        return f"FC-{layer.channels}"
    if layer.kind == "input":
        return "{}×{}".format(*layer.shape)
    return {"pool": "maxpool", "lrn": "LRN"}.get(layer.kind, layer.kind)


def _rows(columns: tuple[list[str], ...]) -> list[list[str]]:
    """Shorter blocks get their gaps before the last layer, so that the pools share a row."""
    rows = zip_longest(*(column[:-1] for column in columns), fillvalue="")
    return [*map(list, rows), [column[-1] for column in columns]]
