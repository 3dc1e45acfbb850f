"""Classifying and embedding on Ray Data. Each actor holds one Classifier, so there is no second pipeline."""

import logging
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from vgg16 import cache
from vgg16.classifier import Classifier, protocol_for
from vgg16.distributed import cluster
from vgg16.distributed.inputs import Item, list_inputs
from vgg16.distributed.parts import part_folder
from vgg16.distributed.tasks import Classify, Embed
from vgg16.errors import ClusterError, require_choice
from vgg16.outputs import PathLike
from vgg16.pipeline import Watch
from vgg16.weights import Weights, WeightsSource, as_weights, receive_weights

__all__ = ["Classify", "Embed", "Totals", "run_on_ray"]

_SHARD_UNIT, _MOST_UNITS = 18, 56  # a shard is whole batches, and about a minute of one core at most


@dataclass(frozen=True)
class Totals:
    images: int
    failed: int
    passed_over: int


def run_on_ray(
    address: str,
    task: Classify | Embed,
    paths: Iterable[str],
    output: PathLike,
    *,
    weights: WeightsSource = None,
    resume: bool = False,
    overwrite: bool = False,
    watch: Watch | None = None,
    **options: Any,
) -> Totals:
    """Write part files into the folder `output`. `options` go to each Classifier."""
    cluster.prepare(address)
    inputs, weights = list_inputs([paths] if isinstance(paths, str) else paths), as_weights(weights)
    # Wrong options should stop the run here, not on every worker.
    protocol = protocol_for(weights, options.get("crop"), options.get("protocol", "single"), options.get("scales"))
    if isinstance(task, Embed) and task.layer:
        require_choice("the layer", task.layer, list(weights.architecture.layers))
    size = _SHARD_UNIT * min(_MOST_UNITS, 1 + len(inputs.items) // 2048)
    shards = dict(enumerate(inputs.items[start : start + size] for start in range(0, len(inputs.items), size)))
    settings = {"weights": weights.fingerprint, "task": repr(task), "protocol": repr(protocol), "shard": size}
    settings |= {"top-k": options.get("top_k"), "inputs": cache.key([item.path for item in inputs.items])}
    with part_folder(output, task.suffix, settings, resume, overwrite) as parts:
        for number in parts.files().values():
            shards.pop(number, None)

        def images_done() -> Iterator[Item]:
            for part in _run_shards(address, task, shards, weights, options):
                parts.add(part["number"], part["data"], part["failed"])
                yield from shards[part["number"]]

        if shards:
            with cluster.connected(address, options.get("threads")):
                for _ in watch(images_done(), sum(map(len, shards.values()))) if watch else images_done():
                    pass
        return Totals(len(inputs.items), parts.failed(), inputs.passed_over)


def _run_shards(
    address: str, task: Classify | Embed, shards: dict[int, list[Item]], weights: Weights, options: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    import ray

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.actor_init_retry_on_errors = True  # a worker may be killed while it starts
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    resources = ray.cluster_resources()
    gpus = int(resources.get("GPU", 0)) if options.get("engine") == "tensorflow" else 0
    cores = max(1, int(resources.get("CPU", 1)))
    threads = max(1, cores // gpus - 1) if gpus else 1
    # In a list, the reference is fetched only by a node that lacks the weights. A local node never does.
    copy = None if address == "local" and weights.folder else ray.put((weights.named_arrays(), weights.describe()))
    name = weights.folder.name if weights.folder else weights.fingerprint
    rows = [{"number": number, "items": pickle.dumps(items)} for number, items in shards.items()]
    parts = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
        _Worker,
        fn_constructor_args=(task, name, [copy], options | {"threads": threads}),
        compute=ray.data.ActorPoolStrategy(size=min(len(rows), gpus or cores), max_tasks_in_flight_per_actor=2),
        num_cpus=1,
        num_gpus=1 if gpus else 0,
    )
    try:
        yield from parts.iter_rows()
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise ClusterError(
            f"a Ray worker failed ({cause}); check that every node has this package, then --resume"
        ) from error


class _Worker:
    def __init__(self, task: Classify | Embed, name: str, copy: list[Any], options: dict[str, Any]) -> None:
        import ray

        weights = receive_weights(name, lambda: Weights.from_description(*ray.get(copy[0])))
        self._task, self._classifier = task, Classifier(weights, **options)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        data, failed = self._task(self._classifier, (item.source() for item in pickle.loads(row["items"])))
        return {"number": row["number"], "data": data, "failed": failed}
