"""Each layer's size and cost, from the layer table alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod

from vgg16.model.architecture import Architecture, Shape
from vgg16.text import html_table, shape_text

PAPER_NAMES = {"A": "vgg11", "A-LRN": "vgg11-lrn", "B": "vgg13", "C": "vgg16c", "D": "vgg16", "E": "vgg19"}
_FLOAT_BYTES = 4
_COLUMNS = ("Layer", "Output shape", "Parameters", "Multiply-adds", "Activations", "Receptive field")
_LINE = "{:14}{:22}{:>12}{:>16}{:>13}{:>17}"


@dataclass(frozen=True)
class LayerSummary:
    """One layer's size and cost for one image."""

    name: str
    kind: str
    shape: Shape  # with a batch axis of 1
    parameters: int  # shared weights count where they first appear
    multiply_adds: int
    activation_bytes: int  # in float32
    receptive_field: int  # input pixels along a side; it counts padding, so it can pass the input size


class Summary(list[LayerSummary]):
    """A list of layers that prints as a table with totals."""

    def __repr__(self) -> str:
        lines = [_LINE.format(*cells) for cells in (_COLUMNS, *map(_cells, self))]
        return "\n".join([*lines, "", *self._totals()])

    def _repr_html_(self) -> str:
        return html_table(self._totals(), _COLUMNS, map(_cells, self))

    def _totals(self) -> list[str]:
        parameters, work = sum(row.parameters for row in self), sum(row.multiply_adds for row in self)
        lines = []
        for kind, title in ("conv", "Convolutions"), ("dense", "Fully connected"):
            if part := [row for row in self if row.kind == kind]:
                parameter_share = sum(row.parameters for row in part) / parameters
                work_share = sum(row.multiply_adds for row in part) / work
                lines.append(f"{title}: {parameter_share:.1%} of parameters, {work_share:.1%} of multiply-adds")
        lines.append(f"One image: {work:,} multiply-adds, {_kilobytes(self)} of float32 activations")
        return [*lines, f"Total parameters: {parameters:,}"]


def summarise(architecture: Architecture | str = "vgg16") -> Summary:
    """Describe each layer, without loading any weights.

    Args:
        architecture: An Architecture, or the name of a configuration such as "vgg19" or, as in the paper, "E".

    Returns:
        A list with a LayerSummary for each layer, which prints as a table.

    Raises:
        UsageError: There is no configuration of that name.
    """
    if isinstance(architecture, str):
        architecture = Architecture(our_name(architecture))
    rows, counted = Summary(), set()
    for layer in architecture.layers.values():
        parameters = 0 if layer.weights in counted else layer.parameters
        counted.add(layer.weights)
        work = prod(layer.kernel_shape) * prod(layer.shape[:-1]) if layer.weights else 0
        memory = prod(layer.shape) * _FLOAT_BYTES
        rows.append(
            LayerSummary(layer.name, layer.kind, (1, *layer.shape), parameters, work, memory, layer.receptive_field)
        )
    return rows


def our_name(name: str) -> str:
    """Such as "vgg19" for the paper's "E". Any other name stays as it is."""
    return PAPER_NAMES.get(name.upper(), name)


def _cells(row: LayerSummary) -> tuple[object, ...]:
    counts = f"{row.parameters:,}", f"{row.multiply_adds:,}"
    return row.name, shape_text(row.shape), *counts, _kilobytes([row]), row.receptive_field


def _kilobytes(rows: Iterable[LayerSummary]) -> str:
    return f"{sum(row.activation_bytes for row in rows) / 1000:,.0f} kB"
