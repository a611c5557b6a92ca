"""Frames over MPI, through mpi4py.

No call here blocks, so no rank can be kept past its time limit: every one tests, and sleeps. A lock
keeps the calls of different threads apart, which is what `MPI_THREAD_SERIALIZED` asks for.
"""

from __future__ import annotations

import atexit
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mpi4py import MPI
from mpi4py.run import set_abort_status

from ringfold.errors import InputError, RankLostError, UnsupportedError

T = TypeVar("T")

# A rank sleeps for this share of the time since it last had a frame, and no longer than this.
_PATIENCE, _LONGEST_SLEEP = 1 / 32, 0.5e-3
_lock = threading.Lock()
# They live as long as the process, since MPI may still use the buffers of their requests.
_transports: list[Mpi] = []


@atexit.register
def _announce_exit() -> None:
    """A rank that exits waits in `MPI_Finalize`. An empty frame tells any that expect more of it."""
    if MPI.Is_finalized():
        return
    peers = [(own, set(range(own.size)) - {own.rank}) for own in _transports]
    for transport, others in peers:
        transport.send(sorted(others), bytearray())
    # Some libraries warn of a message that was never received.
    end = time.monotonic() + 1
    for transport, others in peers:
        while others and (arrival := transport.receive(sorted(others), end - time.monotonic())):
            others -= {arrival[0]} if isinstance(arrival[1], EOFError) else set()
        transport.flush(end - time.monotonic())


class Mpi:
    """The transport of a communicator."""

    def __init__(self, comm: Any, timeout: float) -> None:
        comm = MPI.COMM_WORLD if comm is None else comm
        if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
            raise InputError(f"this takes a communicator that this process is in, not {comm!r}")
        if not MPI.Is_initialized() or MPI.Query_thread() < MPI.THREAD_SERIALIZED:
            raise UnsupportedError("MPI must be initialized with THREAD_SERIALIZED or more")
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        self._active = time.monotonic()
        self._sending: deque[tuple[MPI.Request, bytearray]] = deque()
        self._coming: dict[int, deque[tuple[MPI.Request, bytearray]]] = {}
        with _lock:
            self._comm, duplicating = comm.Idup()
        if not self._until(duplicating.Test, timeout):
            self.abandon()
            raise RankLostError(f"not all ranks have called from_mpi within {timeout:g} s")
        _transports.append(self)

    def _until(self, attempt: Callable[[], T], wait: float) -> T:
        end = time.monotonic() + wait
        while True:
            with _lock:
                outcome = attempt()
            now = time.monotonic()
            if outcome or now >= end:
                return outcome
            time.sleep(min((now - self._active) * _PATIENCE, _LONGEST_SLEEP, end - now))

    def send(self, to: Sequence[int], frame: bytearray) -> None:
        with _lock:
            self._sending.extend((self._comm.Isend([frame, MPI.BYTE], rank), frame) for rank in to)
            self._is_flushed()
        self._active = time.monotonic()

    def _is_flushed(self) -> bool:
        while self._sending and self._sending[0][0].Test():
            self._sending.popleft()
        return not self._sending

    def flush(self, wait: float) -> bool:
        return self._until(self._is_flushed, wait)

    def receive(
        self, ranks: Sequence[int], wait: float
    ) -> tuple[int, bytearray | Exception] | None:
        def attempt() -> tuple[int, bytearray | Exception] | None:
            status = MPI.Status()
            while message := self._comm.Improbe(MPI.ANY_SOURCE, 0, status):
                frame = bytearray(status.Get_count(MPI.BYTE))
                coming = self._coming.setdefault(status.Get_source(), deque())
                coming.append((message.Irecv([frame, MPI.BYTE]), frame))
                self._active = time.monotonic()
            for rank in ranks:
                if (frames := self._coming.get(rank)) and frames[0][0].Test():
                    return rank, frames.popleft()[1] or EOFError("its process has exited")
            return None

        return self._until(attempt, wait)

    def abandon(self) -> None:
        # MPI_Finalize would wait for the lost rank.
        set_abort_status(1)
