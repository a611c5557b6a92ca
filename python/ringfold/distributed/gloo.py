"""Frames over `torch.distributed`'s gloo backend, as tensors of bytes.

Gloo can only block on a message, and a wait that times out closes every connection. So threads do
the waiting, one for each peer and one for all sends, and with no limit: Ringfold enforces the timeout.
A receive is posted only for a frame that is expected, so none is pending between two jobs.
"""

from __future__ import annotations

import atexit
import contextlib
import math
import queue
import re
import threading
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.rendezvous import rendezvous

from ringfold.distributed.rendezvous import check_variables, choose_interface
from ringfold.errors import InputError, RankLostError, UnsupportedError

# It keeps these messages apart from the user's own in the same process group.
_TAG = 0x52464C44
# A tag modulo the number of interfaces picks the connections. Up to 16, this picks the same.
_UNSENT_TAG = _TAG + 720720
# A frame's head has its length, and the frame itself if that fits.
_HEAD_BYTES, _LENGTH_BYTES = 256, 4
_NO_LIMIT = timedelta(days=3650)
_Chores = queue.SimpleQueue[Callable[[], None] | None]


def _tensor(buffer: bytearray) -> torch.Tensor:
    return torch.frombuffer(buffer, dtype=torch.uint8)


def _do(chores: _Chores) -> None:
    while chore := chores.get():
        chore()
        del chore


def _dismiss(workers: dict[int, tuple[_Chores, threading.Thread]]) -> None:
    for chores, _ in workers.values():
        chores.put(None)


def _destroy() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def _initialize(limit: timedelta) -> None:
    check_variables()
    try:
        store, rank, size = next(rendezvous("env://", timeout=limit))
        choose_interface(store, rank, size)
        store = dist.PrefixStore("default_pg", store)  # type: ignore[attr-defined]
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=limit)
    except RuntimeError as error:
        raise RankLostError(f"the ranks have not all joined: {error}") from error
    atexit.register(_destroy)


def own_group(group: Any, timeout: float) -> Any:
    """The process group that `from_torch` was given, or the default one."""
    if not (dist.is_available() and dist.is_gloo_available()):
        raise UnsupportedError("this build of torch has no torch.distributed with gloo")
    if group is None and not dist.is_initialized():
        _initialize(timedelta(seconds=timeout))
    group = dist.group.WORLD if group is None else group
    if not isinstance(group, dist.ProcessGroup):
        raise InputError(f"this takes a process group that this process is in, not {group!r}")
    return group


def _over_gloo(group: Any, limit: timedelta) -> Any:
    if "cpu:gloo" in dist.get_backend_config(group):
        return group
    # Torch names a group that only some ranks make by a count of groups, in which they may differ.
    if group != dist.group.WORLD:
        raise UnsupportedError(
            'this subgroup cannot move bytes; make it with new_group(ranks, backend="gloo")'
        )
    try:
        choose_interface(group.get_group_store(), group.rank(), group.size())
        return dist.new_group(timeout=limit, backend="gloo")
    except RuntimeError as error:
        raise RankLostError(f"not all ranks have called from_torch: {error}") from error


class Gloo:
    """The transport of a process group."""

    def __init__(self, group: Any, timeout: float) -> None:
        self._group = _over_gloo(group, timedelta(seconds=timeout))
        self.rank: int = self._group.rank()
        self.size: int = self._group.size()
        self._arrivals: queue.SimpleQueue[tuple[int, bytearray | Exception]] = queue.SimpleQueue()
        self._listening: set[int] = set()
        self._unsent, self._sent = 0, threading.Condition()
        # By peer. This rank's own waits for the sends.
        self._workers: dict[int, tuple[_Chores, threading.Thread]] = {}
        weakref.finalize(self, _dismiss, self._workers).atexit = False

    def own_timeout(self) -> float:
        """The limit that the process group was made with. Torch has no public name for it."""
        try:
            options = self._group._get_backend(torch.device("cpu")).options
            return float(options._timeout.total_seconds())
        except (AttributeError, RuntimeError):
            return math.inf

    def _assign(self, rank: int, chore: Callable[[], None]) -> None:
        if rank not in self._workers:
            chores: _Chores = queue.SimpleQueue()
            thread = threading.Thread(target=_do, args=(chores,), name="ringfold-gloo", daemon=True)
            self._workers[rank] = chores, thread
            thread.start()
        self._workers[rank][0].put(chore)

    def send(self, to: Sequence[int], frame: bytearray) -> None:
        fits = len(frame) <= _HEAD_BYTES - _LENGTH_BYTES
        head = bytearray(len(frame).to_bytes(_LENGTH_BYTES, "little")) + (frame if fits else b"")
        tensors = [_tensor(head.ljust(_HEAD_BYTES, b"\0")), *([] if fits else [_tensor(frame)])]
        for rank in to:
            works = []
            # The receive from that rank reports its broken connection, in order with its frames.
            with contextlib.suppress(RuntimeError):
                for tensor in tensors:
                    works.append(self._group.send([tensor], rank, _TAG))
            with self._sent:
                self._unsent += 1
            self._assign(self.rank, partial(self._finish, works, tensors))

    def _finish(self, works: list[Any], _kept: list[torch.Tensor]) -> None:
        for work in works:
            with contextlib.suppress(RuntimeError):
                work.wait(_NO_LIMIT)
        with self._sent:
            self._unsent -= 1
            self._sent.notify_all()

    def flush(self, wait: float) -> bool:
        with self._sent:
            return self._sent.wait_for(lambda: not self._unsent, wait)

    def receive(
        self, ranks: Sequence[int], wait: float
    ) -> tuple[int, bytearray | Exception] | None:
        for rank in set(ranks) - self._listening:
            self._listening.add(rank)
            self._assign(rank, partial(self._listen, rank))
        try:
            arrival = self._arrivals.get(timeout=wait)
        except queue.Empty:
            return None
        self._listening.remove(arrival[0])
        return arrival

    def _take(self, rank: int, count: int) -> bytearray:
        buffer = bytearray(count)
        self._group.recv([_tensor(buffer)], rank, _TAG).wait(_NO_LIMIT)
        return buffer

    def _listen(self, rank: int) -> None:
        try:
            head = self._take(rank, _HEAD_BYTES)
            count = int.from_bytes(head[:_LENGTH_BYTES], "little")
            inline = head[_LENGTH_BYTES : _LENGTH_BYTES + count]
            self._arrivals.put((rank, inline if len(inline) == count else self._take(rank, count)))
        except RuntimeError as error:
            # Gloo starts with its own source line, and goes on with advice.
            cause = re.sub(r"^\[.*?\] ", "", str(error)).partition(". ")[0]
            self._arrivals.put((rank, ConnectionError(f"its connection has broken: {cause}")))

    def abandon(self) -> None:
        # A wait that times out closes every connection, which frees the threads that still wait.
        for rank in set(range(self.size)) - {self.rank}:
            with contextlib.suppress(RuntimeError):
                never = self._group.recv([_tensor(bytearray(1))], rank, _UNSENT_TAG)
                never.wait(timedelta(milliseconds=1))
        _dismiss(self._workers)
        for _, thread in self._workers.values():
            thread.join(1)
