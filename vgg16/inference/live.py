"""The pipeline for a pipe or a server, whose images come one by one."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from math import ceil
from queue import SimpleQueue

from vgg16.images.sources import Source, path_of
from vgg16.inference.pipeline import Job, Outcome, Pipeline, Task, take

_BATCHES_AHEAD = 3  # of a caller's images, for each thread


@dataclass(eq=False)
class _Ticket:
    """A task that waits for a worker. Those of one `kind` can share a batch."""

    task: Task
    batch_size: int
    done: Future[Outcome] = field(default_factory=Future)

    @property
    def kind(self) -> tuple[object, ...]:
        return self.batch_size, *self.task.job.layers


class _Line:
    """The tickets of all a live pipeline's callers, and the workers that serve them."""

    def __init__(self, threads: int) -> None:
        self._threads, self._pool = threads, ThreadPoolExecutor(threads)
        self._lock = threading.Lock()
        self._waiting: deque[_Ticket] = deque()
        self.workers = 0

    def join(self, ticket: _Ticket, serve: Callable[[_Ticket], None]) -> None:
        with self._lock:
            self._waiting.append(ticket)
            if self.workers < self._threads:
                self.workers += 1
                self._pool.submit(self._work, serve)

    def batch_from(self, first: _Ticket) -> Iterator[_Ticket]:
        """Take tickets of one kind as they are asked for, so that idle workers and late arrivals get their share."""
        # Emptying a short line would leave the next free worker a batch of one, which costs twice as much an image.
        size = first.batch_size if len(self._waiting) >= first.batch_size else ceil(first.batch_size * 2 / 3)
        yield first
        for _ in range(size - 1):
            with self._lock:
                ticket = next((other for other in self._waiting if other.kind == first.kind), None)
                if ticket is None:
                    return
                self._waiting.remove(ticket)
            yield ticket

    def _work(self, serve: Callable[[_Ticket], None]) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self.workers -= 1
                    return
                ticket = self._waiting.popleft()
            serve(ticket)


@dataclass(frozen=True)
class LivePipeline(Pipeline):
    """For images that arrive when they please, from any number of callers. It batches only what is already waiting."""

    line: _Line

    @classmethod
    def like(cls, plain: Pipeline) -> LivePipeline:
        return cls(plain.engine, plain.threads, plain.batch_size, plain.bit_depth, _Line(plain.threads))

    def stream[T](self, sources: Iterable[Source], job: Job[T]) -> Iterator[Outcome[T]]:
        """Another thread waits for the sources, so that no outcome is held back until the next one arrives."""
        size = self.batch_size if job.one_view else 1
        coming: SimpleQueue[Future[Outcome[T]] | BaseException | None] = SimpleQueue()
        room, stopped = threading.Semaphore(_BATCHES_AHEAD * size * self.threads), threading.Event()

        def feed() -> None:
            try:
                for source in sources:
                    taken = take(source, job.short_side, self.bit_depth)
                    ticket = _Ticket(Task(taken, job, Outcome(path_of(taken))), size)
                    self.line.join(ticket, self._serve)
                    coming.put(ticket.done)
                    room.acquire()
                    if stopped.is_set():
                        break
                coming.put(None)
            except BaseException as error:  # the caller gets it in its turn
                coming.put(error)

        if isinstance(sources, list) and len(sources) == 1:  # there is nothing to wait for, and a thread takes time
            feed()
        else:
            threading.Thread(target=feed, daemon=True).start()
        try:
            while (item := coming.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item.result()
                room.release()
        finally:
            stopped.set()
            room.release()

    def _serve(self, first: _Ticket) -> None:
        batch: list[_Ticket] = []
        for ticket in self.line.batch_from(first):
            try:
                if self._prepare(ticket.task):
                    batch.append(ticket)
                else:
                    ticket.done.set_result(ticket.task.outcome)
            except BaseException as error:  # one caller's fault must not reach the others
                ticket.done.set_exception(error)
        try:
            threads = self.threads // self.line.workers  # a lone image gets them all
            self._complete([ticket.task for ticket in batch], first.task.job.layers, threads)
        except BaseException as error:
            for ticket in batch:
                ticket.done.set_exception(error)
        else:
            for ticket in batch:
                ticket.done.set_result(ticket.task.outcome)
