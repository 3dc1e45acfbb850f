"""Running shards on a pool of Ray actors, with a limit on how often a dying one is given another try."""

import logging
import pickle
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vgg16.distributed.inputs import Item
from vgg16.distributed.tasks import Task
from vgg16.errors import ClusterError
from vgg16.inference.classifier import Classifier
from vgg16.inference.settings import ClassifierSettings
from vgg16.weights import Weights, receive_weights

_MOST_TRIES = 3  # at one shard, or at starting one worker
_MOST_REPLACEMENTS = 2  # in a row, of workers that could not start
_MOST_RESTARTS = 30  # of one worker for any reason, such as a crash before our code runs


def run_shards(
    address: str, task: Task, shards: dict[int, list[Item]], weights: Weights, settings: ClassifierSettings
) -> Iterator[tuple[int, bytes, list[bool]]]:
    """Run `task` on each shard. Ray must be connected.

    Args:
        address: The cluster's address, or "local".
        task: What to make of a shard.
        shards: The images of each shard, by its number.
        weights: Sent to the nodes that lack them.
        settings: Those of each worker's Classifier.

    Yields:
        For each shard as it finishes: its number, its rows as a part file, and whether each image failed.

    Raises:
        ClusterError: Workers can't start, or one raised an error. Also, once all the other shards are done,
            if a shard killed its worker every time.
    """
    import ray

    given_up = []
    try:
        for row in _dataset(address, task, shards, weights, settings).iter_rows():
            outcome = pickle.loads(row["outcome"])
            if outcome is None:
                given_up.append(row["number"])
            else:
                data, failed = outcome
                yield row["number"], data, failed
    except ray.exceptions.RayError as error:
        if given_up:
            raise _deadly_shards_error(shards, given_up) from error
        cause = str(error).strip().splitlines()[-1]
        raise ClusterError(
            f"a Ray worker failed ({cause}); the finished parts are kept: "
            "check that every node has this package and enough memory, then pass `resume=True`"
        ) from error
    if given_up:
        raise _deadly_shards_error(shards, given_up)


def _deadly_shards_error(shards: dict[int, list[Item]], numbers: list[int]) -> ClusterError:
    items = shards[min(numbers)]
    text = f"a Ray worker died {_MOST_TRIES} times on the images from {items[0].path} to {items[-1].path}"
    if len(numbers) > 1:
        text += f", the first of {len(numbers)} such shards"
    return ClusterError(
        f"{text}; the finished parts are kept: "
        "remove the image at fault or give the nodes more memory, then pass `resume=True`"
    )


def _dataset(
    address: str, task: Task, shards: dict[int, list[Item]], weights: Weights, settings: ClassifierSettings
) -> Any:
    """A lazy Ray dataset with a row for each shard, as `_Worker` returns it."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.max_consecutive_actor_init_deaths = _MOST_REPLACEMENTS
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)

    resources = ray.cluster_resources()
    cores = max(1, int(resources.get("CPU", 1)))
    gpus = int(resources.get("GPU", 0)) if settings.engine == "tensorflow" else 0
    threads = max(1, cores // gpus - 1) if gpus else 1

    # On the driver's node, so that losing another node doesn't lose the counts.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    tries_class = ray.remote(_Tries).options(num_cpus=0, max_restarts=3, max_task_retries=3, scheduling_strategy=here)
    tries = tries_class.remote()

    # Ray fetches a bare reference for every worker. One in a list is left for the nodes that lack the weights.
    weights_reference = []
    if address != "local" or not weights.folder:
        weights_reference.append(ray.put((weights.named_arrays(), weights.describe())))
    weights_name = weights.folder.name if weights.folder else weights.fingerprint

    rows = [{"number": number, "items": pickle.dumps(items)} for number, items in shards.items()]
    with warnings.catch_warnings():
        # Ray deprecates passing the two limits this way, but has no named parameters for them yet.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        return ray.data.from_items(rows, override_num_blocks=len(rows)).map(
            _Worker,
            fn_constructor_args=(task, weights_name, weights_reference, replace(settings, threads=threads), tries),
            compute=ray.data.ActorPoolStrategy(size=min(len(rows), gpus or cores), max_tasks_in_flight_per_actor=2),
            num_cpus=1,
            num_gpus=1 if gpus else 0,
            max_restarts=_MOST_RESTARTS,
            max_task_retries=_MOST_RESTARTS,
        )


class _Tries:
    """An actor that outlives the workers, and counts how often each piece of work was begun.

    Ray's own limit on retries can't say which shard was at fault, and also charges the shard that was waiting.
    """

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def may_begin(self, work: str) -> bool:
        self._counts[work] += 1
        return self._counts[work] <= _MOST_TRIES

    def forget(self, work: str) -> None:
        del self._counts[work]


class _Worker:
    """An actor that holds one Classifier. A shard's outcome is the task's result, or None if it was given up."""

    def __init__(
        self, task: Task, weights_name: str, weights_reference: list[Any], settings: ClassifierSettings, tries: Any
    ) -> None:
        import ray

        start = f"start {ray.get_runtime_context().get_actor_id()}"  # an actor keeps its id when Ray restarts it
        if not ray.get(tries.may_begin.remote(start)):
            raise ClusterError(f"it died {_MOST_TRIES} times while starting")
        weights = receive_weights(weights_name, lambda: Weights.from_description(*ray.get(weights_reference[0])))
        self._task, self._tries = task, tries
        self._classifier = Classifier.with_settings(weights, settings)
        ray.get(tries.forget.remote(start))

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        import ray

        outcome = None
        if ray.get(self._tries.may_begin.remote(f"shard {row['number']}")):
            outcome = self._task(self._classifier, (item.source() for item in pickle.loads(row["items"])))
        return {"number": row["number"], "outcome": pickle.dumps(outcome)}
