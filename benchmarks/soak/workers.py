"""Runs jobs in worker processes, so that one that crashes or hangs costs only its own result."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, NamedTuple, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


class Lost(NamedTuple):
    """In place of the result of a job whose process ended."""

    reason: str
    seconds: float


def _serve(work: Callable[[Any], Any], parent: Connection) -> None:
    try:
        while True:
            parent.send(work(parent.recv()))
    except (EOFError, KeyboardInterrupt):
        return


class _Worker(Generic[Job]):
    """A process, which lasts for many jobs since importing torch takes seconds."""

    def __init__(self, work: Callable[[Job], Any]) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, child = context.Pipe()
        self.process = context.Process(target=_serve, args=(work, child), daemon=True)
        self.process.start()
        child.close()

    def start(self, job: Job) -> None:
        self.job, self._started = job, time.monotonic()
        self.connection.send(job)

    def seconds(self) -> float:
        return time.monotonic() - self._started

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


def run_jobs(
    work: Callable[[Job], Result], jobs: Sequence[Job], processes: int, most_seconds: float
) -> Iterator[tuple[Job, Result | Lost]]:
    """Each job with its result, as they finish. `work` must be importable by name."""
    waiting, busy, idle = list(reversed(jobs)), list[_Worker[Job]](), list[_Worker[Job]]()
    try:
        while waiting or busy:
            while waiting and len(busy) < processes:
                busy.append(idle.pop() if idle else _Worker(work))
                busy[-1].start(waiting.pop())
            left = most_seconds - max(worker.seconds() for worker in busy)
            ready = wait([worker.connection for worker in busy], max(left, 0))
            for worker in list(busy):
                result: Result | Lost
                if worker.connection in ready:
                    result = _receive(worker)
                elif worker.seconds() >= most_seconds:
                    result = Lost(f"it took more than {most_seconds:g} s", worker.seconds())
                else:
                    continue
                busy.remove(worker)
                if isinstance(result, Lost):
                    worker.stop()
                else:
                    idle.append(worker)
                yield worker.job, result
    finally:
        for worker in busy + idle:
            worker.stop()


def _receive(worker: _Worker[Any]) -> Any:
    try:
        return worker.connection.recv()
    except (EOFError, ConnectionError):
        worker.process.join()
        return Lost(f"its process ended with status {worker.process.exitcode}", worker.seconds())
