"""From the network's outputs for all the views of a picture to one probability for each class."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from vgg16.engines.protocol import Arrays, Engine
from vgg16.errors import ImageError
from vgg16.images.picture import Picture
from vgg16.inference.protocols import Protocol, View
from vgg16.model.architecture import STRIDE, Architecture

OVERFLOW = "the network overflowed on this image; check the weights"


class Scorer:
    """Says which views and layers to run, and combines the outputs.

    A dense protocol runs a long picture in pieces. Fully connected layers slide over each piece, and their scores are
    averaged. A pooled head instead sees the whole picture at once, so the maps that it pools are joined first.
    """

    def __init__(self, architecture: Architecture, protocol: Protocol, engine: Engine, with_features: bool) -> None:
        self._architecture, self._protocol, self._engine = architecture, protocol, engine
        self._scores = architecture.output_layer
        self._features = architecture.feature_layer if with_features else None
        self._head_outputs = [self._scores, self._features] if self._features else [self._scores]
        self._pools = architecture.global_pools if protocol.is_dense else []
        self.layers = list(dict.fromkeys(pool.sources[0] for pool in self._pools)) or self._head_outputs

    def views(self, picture: Picture) -> list[View]:
        return self._protocol.views(picture, self._architecture)

    def combine(self, views: Sequence[View], outputs: Sequence[Arrays]) -> tuple[np.ndarray, np.ndarray | None]:
        """The mean of each whole view's probabilities, and the rows that the output layer read, if they are wanted.

        Raises ImageError if the scores aren't finite.
        """
        groups: dict[int, list[tuple[View, Arrays]]] = defaultdict(list)
        for view, output in zip(views, outputs, strict=True):
            groups[view.group].append((view, output))
        wholes = [self._head_rows(pieces) for pieces in groups.values()]
        logits = np.array([whole[self._scores].mean(axis=0, dtype=np.float64) for whole in wholes])
        if not np.isfinite(logits).all():
            raise ImageError(OVERFLOW)
        shares = probabilities(logits, self._architecture.activation).mean(axis=0)
        return shares, np.concatenate([whole[self._features] for whole in wholes]) if self._features else None

    def _head_rows(self, pieces: list[tuple[View, Arrays]]) -> Arrays:
        """The head's outputs for one whole view, with a row for each place at which the head was applied."""
        if not self._pools:
            return {name: _own_cells(pieces, name, 1) for name in self._head_outputs}
        pooled = {}
        for pool in self._pools:
            source = self._architecture.layers[pool.sources[0]]
            cells = _own_cells(pieces, source.name, STRIDE // source.stride)
            if pool.kind == "moments":  # the engine takes them, from a map of one column
                pooled[source.name] = cells[None, :, None]
            else:
                row = cells.max(axis=0) if pool.kind == "max" else cells.mean(axis=0, dtype=np.float64)
                pooled[pool.name] = row[None].astype(np.float32)
        return self._engine.run_head(pooled, self._head_outputs)


def probabilities(scores: np.ndarray, activation: str) -> np.ndarray:
    """Along the last axis. Under a sigmoid each stands alone, and they needn't add up to 1."""
    if activation == "sigmoid":
        return np.exp(-np.logaddexp(0, -scores))
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _own_cells(pieces: list[tuple[View, Arrays]], layer: str, fineness: int) -> np.ndarray:
    """A row for each cell of a layer's map, without the overlaps. It has `fineness` cells to one of pool5's."""
    parts = []
    for view, output in pieces:
        array = output[layer]
        if array.ndim == 3:
            rows, columns = (slice(span.start * fineness, span.stop and span.stop * fineness) for span in view.cells)
            array = array[rows, columns]
        parts.append(array.reshape(-1, array.shape[-1]))
    return np.concatenate(parts)
