"""A whole run: list the inputs, work out what the output folder lacks, and have the workers make it."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from vgg16.distributed import cluster
from vgg16.distributed.inputs import Item, list_inputs
from vgg16.distributed.parts import part_folder
from vgg16.distributed.plan import Plan
from vgg16.distributed.tasks import Embed, Task
from vgg16.distributed.workers import run_shards
from vgg16.errors import UsageError
from vgg16.files import PathLike
from vgg16.inference.embedding import layer_list
from vgg16.inference.pipeline import Progress
from vgg16.inference.protocols import Protocol
from vgg16.inference.settings import ClassifierSettings
from vgg16.model.groups import groups_for
from vgg16.output.resuming import bit_depth_setting, groups_setting, old_rows_that_hold
from vgg16.weights import Weights, WeightsSource, as_weights


@dataclass(frozen=True)
class Totals:
    """How a run went. `kept`, `changed`, `retried` and `added` add up to `images`."""

    images: int  # the inputs; rows that a resume kept for other images are in none of these counts
    failed: int  # those of them that are errors
    passed_over: int  # files that are not images
    kept: int = 0  # rows of an earlier run that were still right
    changed: int = 0  # images done again because their files had changed
    retried: int = 0  # images done again because they had failed
    added: int = 0  # images that had no row
    vanished: int = 0  # rows dropped: their files are gone, or they were errors for images that are no longer inputs
    others: Counter[str] = field(default_factory=Counter, compare=False)  # those passed over, by ending


def run_on_ray(
    address: str,
    task: Task,
    paths: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    weights: WeightsSource = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
    settings: ClassifierSettings | None = None,
    **options: Any,
) -> Totals:
    """Classify or embed images on Ray, and write the rows as part files, in input order.

    Args:
        address: "local" to start a private cluster, or "auto" or HOST:PORT to join one.
        task: `Classify(...)` or `Embed(...)`.
        paths: Files, folders and object-store URIs that every node can read.
        output: The folder for the parts, on this machine.
        weights: Weights, a file of them, or None for the default ones.
        resume: Bring the folder's parts up to date with the inputs, reusing the rows that are still right.
            Answers for other images are kept.
        overwrite: Replace the folder's parts.
        progress: Wraps the images as they finish, given their number, to show progress.
        settings: Those of each worker's Classifier. `threads` is the number of workers of a local cluster.
        **options: Single settings, such as `top_k=3`.

    Returns:
        The counts of images. One that can't be used is an error row, not an exception.

    Raises:
        UsageError: An argument is wrong, no cluster answers, or the folder can't be resumed with these inputs
            and options. The parts are as they were.
        ClusterError: Ray can't start privately, or workers keep failing. Finished parts are kept.
        StorageError: The folder can't be written.
        WeightsError: The weights can't be fetched or read.
    """
    settings = replace(settings or ClassifierSettings(), **options)
    if settings.threads and address != "local":
        raise UsageError("a cluster's nodes say how many cores they have, so `threads` applies to a local one only")
    cluster.prepare(address)
    inputs = list_inputs([paths] if isinstance(paths, str | os.PathLike) else paths)
    weights = as_weights(weights)
    protocol = settings.protocol_for(weights)
    record = _run_record(task, weights, protocol, settings.top_k) | bit_depth_setting(settings.bit_depth, resume)
    record |= groups_setting([] if settings.groups is None else groups_for(weights.labels, settings.groups), resume)
    old_row_holds = old_rows_that_hold(weights, protocol)
    with part_folder(output, task.layout, old_row_holds) as folder, ExitStack() as stack:
        is_resumed = folder.is_resumed(record, resume, overwrite)
        plan = Plan(folder, folder.read(inputs.items) if is_resumed else [], inputs)
        if plan.work:  # before any part is touched, in case the cluster can't be reached
            stack.enter_context(cluster.connected(address, settings.threads))
        if not is_resumed:
            folder.start_afresh(record, inputs.items)
        plan.start()

        def images_done() -> Iterator[Item]:
            for number, data, failed in run_shards(address, task, plan.work, weights, settings):
                plan.complete(number, data, failed)
                yield from plan.work[number]

        if plan.work:
            total = sum(len(items) for items in plan.work.values())
            for _ in progress(images_done(), total) if progress else images_done():
                pass
        plan.finish()
    return Totals(len(inputs.items), plan.failed, inputs.others.total(), **plan.counts, others=inputs.others)


def _run_record(task: Task, weights: Weights, protocol: Protocol, top_k: int) -> dict[str, Any]:
    """What a resume must not change. Wrong options stop the run here, rather than on every worker.

    Existing folders hold these exact strings, so they must stay as they are whatever the classes become.
    """
    if isinstance(task, Embed):
        layer_list(weights.architecture, task.layer)  # raises for an unknown name
        task_text = f"Embed(layer={task.layer!r}, pool={task.pool!r}, format={task.format!r})"
    else:
        weights.require_head()
        task_text = f"Classify(format={task.format!r})"
    protocol_text = (
        f"Protocol(name={protocol.name!r}, recipe={protocol.recipe!r}, size={protocol.size}, "
        f"fill={tuple(protocol.fill)}, scales={tuple(protocol.scales)})"
    )
    record: dict[str, Any] = {"weights": weights.fingerprint, "task": task_text, "protocol": protocol_text}
    return record if isinstance(task, Embed) else record | {"top-k": top_k}
