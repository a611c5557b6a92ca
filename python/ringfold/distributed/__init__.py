"""One server over several ranks: the processes of `torchrun` or `mpiexec`, or threads.

    group = rf.distributed.from_torch()  # or from_mpi()
    server = model.server(keys, group=group, partition="batch")  # or "model"
    results = server.run(arguments)

Every rank makes the same calls. Keys and arguments are needed on rank 0 only, which gets the
results. An error on one rank is raised on all, and so is the loss of a rank.
"""

from ringfold._core import Group
from ringfold.distributed.groups import (
    Transport,
    from_mpi,
    from_torch,
    from_transport,
    on_threads,
)
from ringfold.distributed.server import Server, join

__all__ = [
    "Group",
    "Server",
    "Transport",
    "from_mpi",
    "from_torch",
    "from_transport",
    "join",
    "on_threads",
]


def _connect(engine: str, timeout: float | None) -> Group:
    """The group of `ringfold eval --distributed`."""
    return from_torch(timeout=timeout) if engine == "torch" else from_mpi(timeout=timeout)
