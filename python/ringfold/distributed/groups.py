"""The ways to make a group."""

from __future__ import annotations

import atexit
import datetime
import importlib.util
import numbers
import os
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeAlias, TypeVar

from ringfold._core import Group, call_or_exit
from ringfold.errors import InputError, UnsupportedError

Timeout: TypeAlias = float | datetime.timedelta | None
T = TypeVar("T")

# No clock overflows at ten years, and no job lasts that long.
_LONGEST = 10 * 365 * 24 * 3600.0
_MOST_THREADS = 1024
_groups: weakref.WeakSet[Group] = weakref.WeakSet()
# Two transports over one process group would take each other's frames. Beside each is its own limit.
_torch_groups: dict[object, tuple[Group, float]] = {}


class Transport(Protocol):
    """Moves frames of at most 4 MiB between ranks, in order between any two.

    One thread may be in `send` while others are in `receive` and in `flush`. No two are ever in
    `send`, or in `receive`. No call may wait longer than it is told to.
    """

    rank: int
    size: int

    def send(self, to: Sequence[int], frame: bytearray, /) -> None:
        """Starts to send `frame` to each of the ranks `to`, and does not wait for them."""

    def receive(
        self, ranks: Sequence[int], wait: float, /
    ) -> tuple[int, bytes | bytearray | Exception] | None:
        """The next frame of one of `ranks` with its sender, or the reason why it sends no more.

        Each of them will send at least one more frame. Another rank's must be left for a later call.
        """

    def flush(self, wait: float, /) -> bool:
        """Whether all that was sent has left this process, or does within `wait` seconds."""

    def abandon(self) -> None:
        """Called once if a rank is lost. The process must then be able to exit on its own."""


def _seconds(timeout: Timeout) -> float:
    name: str = "timeout"
    given: object = timeout.total_seconds() if isinstance(timeout, datetime.timedelta) else timeout
    if given is None:
        name, given = "RINGFOLD_TIMEOUT", os.environ.get("RINGFOLD_TIMEOUT", "")
        try:
            given = float(given or Group.DEFAULT_TIMEOUT)
        except ValueError:
            pass
    if not isinstance(given, numbers.Real) or not float(given) > 0:
        raise InputError(f"{name} is {given!r}; it must be a number of seconds above 0")
    return min(float(given), _LONGEST)


def _require(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise UnsupportedError(f'this needs {module}; run pip install "ringfold[{extra}]"')


def _settle() -> None:
    """Ends the jobs that an exception has left running, so that the other ranks learn of it."""
    for group in list(_groups):
        group._settle()


def from_transport(transport: Transport, *, timeout: Timeout = None) -> Group:
    """The group whose bytes a transport of your own moves."""
    group = Group._over(transport, _seconds(timeout))
    _groups.add(group)
    # The last to be registered runs first, and so before the engine's own exit handlers.
    atexit.unregister(_settle)
    atexit.register(_settle)
    return group


def from_torch(group: Any = None, *, timeout: Timeout = None) -> Group:
    """The ranks of a `torch.distributed` process group, by default the default one.

    If there is none yet, it is initialized from the variables that `torchrun` sets. Bytes move over
    gloo, so for a default group of another backend, such as NCCL, a gloo group of the same ranks is made.
    The results for one process group share it, and so run one call at a time.

    Args:
        group: A process group that this process is in.
        timeout: The seconds after which a silent rank is lost. The default is `RINGFOLD_TIMEOUT`,
            or else 300 or the process group's own limit, whichever is less. A rank that computes
            in a call is not silent; one that has not made the call yet is.
    """
    seconds = _seconds(timeout)
    _require("torch", "torch")
    from ringfold.distributed.gloo import Gloo, own_group

    group = own_group(group, seconds)
    if group not in _torch_groups:
        transport = Gloo(group, seconds)
        _torch_groups[group] = from_transport(transport, timeout=seconds), transport.own_timeout()
    shared, own_timeout = _torch_groups[group]
    if timeout is None and not os.environ.get("RINGFOLD_TIMEOUT"):
        seconds = min(seconds, own_timeout)
    return shared._limited(seconds)


def from_mpi(comm: Any = None, *, timeout: Timeout = None) -> Group:
    """The ranks of an mpi4py communicator, by default `COMM_WORLD`. All of them must call this.

    Args:
        comm: An intracommunicator. It is duplicated, so its own messages are not disturbed.
        timeout: The seconds after which a silent rank is lost: by default `RINGFOLD_TIMEOUT`, or
            300. After a loss this process calls `MPI_Abort` when it exits. If this call starts
            MPI, and a rank does not join in that time, the process exits with status 1.
    """
    seconds = _seconds(timeout)
    _require("mpi4py", "mpi")
    try:
        # This import waits in `MPI_Init` for every rank, even one that has exited.
        message = f"not all ranks have started MPI within {seconds:g} s"
        call_or_exit(lambda: importlib.import_module("mpi4py.MPI"), seconds, message)
        from ringfold.distributed.mpi import Mpi
    except (ImportError, RuntimeError) as error:
        raise UnsupportedError(f"mpi4py finds no MPI library; install one: {error}") from error
    return from_transport(Mpi(comm, seconds), timeout=seconds)


def threads(size: int, *, timeout: Timeout = None) -> list[Group]:
    """Every rank's end of a group within this process. Each needs a thread of its own."""
    if not isinstance(size, numbers.Integral) or not 1 <= int(size) <= _MOST_THREADS:
        raise InputError(f"a group has from 1 to {_MOST_THREADS} threads, not {size!r}")
    return Group._threads(size, _seconds(timeout))


def on_threads(size: int, work: Callable[[Group], T], *, timeout: Timeout = None) -> list[T]:
    """What `work` returns on each rank of a new group of threads.

    If a rank raises, the others learn that it is gone, and the first exception is raised here.
    """
    raised: list[BaseException] = []

    def run(group: Group) -> T:
        try:
            return work(group)
        except BaseException as error:
            raised.append(error)
            raise
        finally:
            group._leave()

    groups = threads(size, timeout=timeout)
    with ThreadPoolExecutor(size, thread_name_prefix="ringfold-rank") as pool:
        futures = [pool.submit(run, group) for group in groups]
    if raised:
        raise raised[0]
    return [future.result() for future in futures]
