"""What the server does with an image, with no HTTP in it. Each request calls from a thread of its own."""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import lru_cache
from math import prod
from typing import Any

from vgg16.errors import ImageError, UsageError, require_within
from vgg16.images.decoders import open_file
from vgg16.images.opened import Request
from vgg16.images.sources import Source
from vgg16.inference.classifier import Classifier
from vgg16.inference.embedding import embed, layer_list, source_layer
from vgg16.inference.provenance import provenance_of
from vgg16.inference.ranking import Ranker
from vgg16.model.groups import groups_for
from vgg16.model.summary import summarise
from vgg16.server.limits import MAX_EMBEDDING_VALUES, Limits, Refusal
from vgg16.threads import usable_cores

_QUICK_PIXELS = 4_000_000  # decoding up to this many takes about as long as the network does


class Service:
    """Options come as the text that the client sent. Methods raise UsageError, ImageError or Refusal."""

    def __init__(self, classifier: Classifier, limits: Limits) -> None:
        self.classifier, self._limits = classifier.live(), limits
        # Few threads do all the heavy work, since each thread's allocator keeps what it has once needed.
        self._apart = ThreadPoolExecutor(classifier.settings.threads or usable_cores())
        self._ranker = lru_cache(maxsize=64)(self._make_ranker)

    def classify(self, image: Source, top_k: str | None = None, groups: str | None = None) -> dict[str, Any]:
        self.classifier.weights.require_head()
        ranker = self._ranker(top_k, groups)
        [outcome] = self.classifier.score_many([image])
        if outcome.error:
            raise ImageError(outcome.error)
        return ranker.result(outcome).as_dict()

    def embed(self, image: Source, layer: str | None = None, pool: str = "none") -> dict[str, Any]:
        architecture = self.classifier.weights.architecture
        shapes = [source_layer(architecture, name).shape for name in layer_list(architecture, layer)]
        values = sum(prod(shape) if pool == "none" else shape[-1] for shape in shapes)
        if values > MAX_EMBEDDING_VALUES:
            raise UsageError(f"{values:,} values are past the limit of {MAX_EMBEDDING_VALUES:,}; try `pool=average`")
        [embedding] = embed(self.classifier, [image], layer, pool)
        if embedding.vector is None:
            raise ImageError(embedding.error)
        return {"path": None, "embedding": embedding.vector.tolist(), "error": None}

    def description(self) -> dict[str, Any]:
        """The model and how it is run. It names no file."""
        classifier, weights = self.classifier, self.classifier.weights
        return {
            **{name: value for name, value in provenance_of(classifier).items() if name != "weights"},
            "parameters": weights.architecture.parameters,
            "activation": weights.architecture.activation,
            "top_k": classifier.top_k,
            "groups": [group.name for group in classifier.groups],
            "limits": asdict(self._limits),
            "layers": [asdict(row) for row in summarise(weights.architecture)],
            "classes": [{"index": i, "id": label.id, "label": label.name} for i, label in enumerate(weights.labels)],
        }

    def run[T](self, work: Callable[[Any], T], data: bytes, needs_picture: bool) -> T:
        """Give `work` the image. A large one is decoded apart, where no batch has to wait for it."""
        if self._decoding_cost(data) > _QUICK_PIXELS or needs_picture:
            return self._apart.submit(lambda: work(self.classifier.picture_of(data))).result()
        return work(data)

    def _decoding_cost(self, data: bytes) -> int:
        """In pixels, from the header alone. It refuses an image that is past the limit."""
        side = max(self.classifier.protocol.scales)
        request = Request(side, 3 * side, self.classifier.settings.bit_depth)  # about what decoding will ask for
        try:
            header = open_file(io.BytesIO(data), request)
        except Exception as error:
            self.classifier.picture_of(data)  # it meets the same fault, and puts it into words
            raise ImageError("file is damaged") from error
        (width, height), most = header.size, self._limits.max_megapixels
        if width * height > most * 10**6:
            raise Refusal(413, f"{width:,} × {height:,} pixels is past the limit of {most} megapixels")
        return header.cost

    def _make_ranker(self, top_k: str | None, groups: str | None) -> Ranker:
        weights, count = self.classifier.weights, self.classifier.settings.top_k
        if top_k is not None:
            require_within("`top_k`", int(top_k) if top_k.isdecimal() else top_k, 1, 10**9)
            count = int(top_k)
        return Ranker(weights, count, self.classifier.groups if groups is None else groups_for(weights.labels, groups))
