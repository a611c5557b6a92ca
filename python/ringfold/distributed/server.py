"""One rank's part of a server."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from ringfold import _core
from ringfold._core import Encrypted, Group
from ringfold.errors import Error, InputError
from ringfold.parties import Parties

Path: TypeAlias = str | os.PathLike[str]


@contextmanager
def together(group: Group) -> Iterator[None]:
    """Has an error in this rank's arguments end the same call on the other ranks."""
    try:
        yield
    except Error as error:
        group._refuse(type(error).__name__, str(error))
        raise


def check_group(group: object) -> Group:
    """`group`, if it is one."""
    if not isinstance(group, Group):
        raise InputError(f"a group comes from rf.distributed.from_torch or from_mpi, not {group!r}")
    return group


def listed(paths: Any) -> list[Any]:
    """A list of paths, from one or from several."""
    return [*paths] if isinstance(paths, list | tuple) else [paths]


class Server:
    """One rank's part of a server, from `Model.server` with a group, or from `join`.

    Every rank calls `run` or `run_file`, in the same order. It cannot hold a secret key.
    """

    def __init__(
        self, group: Group, compiled: _core.DistributedServer, parties: Parties | None
    ) -> None:
        self._group, self._compiled, self._parties = group, compiled, parties

    @property
    def group(self) -> Group:
        """The group."""
        return self._group

    @property
    def partition(self) -> str:
        """What the ranks share: `"batch"` for the samples, `"model"` for each sample's work."""
        return self._compiled.partition

    @property
    def program(self) -> _core.Program:
        """What this rank runs."""
        return self._compiled.program

    @property
    def key_bytes(self) -> int:
        """The stored size of the evaluation keys that this rank uses."""
        return self._compiled.key_bytes

    @property
    def weight_bytes(self) -> int:
        """The size of the weights that this rank uses, before they are encoded."""
        return self._compiled.weight_bytes

    def run(self, /, *requests: Encrypted | None, **public: Any) -> Encrypted | None:
        """As `rf.Server.run` for rank 0's arguments. Rank 0 gets the results, the others None.

        Raises:
            RankLostError: A rank is dead or silent. The group cannot be used again.
        """
        return self._compiled.run(self._requests(requests, public))

    def bind(self, /, *requests: Encrypted | None, **public: Any) -> Server:
        """As `rf.Server.bind` for rank 0's arguments. Every rank calls it."""
        bound = self._compiled.bind(self._requests(requests, public))
        return Server(self._group, bound, self._parties)

    def _requests(self, given: Sequence[object], public: Mapping[str, Any]) -> list[Encrypted]:
        if self._group.rank != 0 or self._parties is None:
            return []
        with together(self._group):
            return self._parties.requests(given, public)

    def run_file(
        self, input: Path | Sequence[Path] | None = None, output: Path | None = None
    ) -> dict[str, int] | None:
        """Evaluates from rank 0's file `input`, or a list of them, to its file `output`.

        `output` is written whole or not at all. Finished samples wait in the folder
        `OUTPUT.progress`, and a job that is started again skips them. Rank 0 gets the number of
        `samples` and of those `skipped`, and the others None.
        """
        if self._group.rank != 0:
            return self._compiled.run_files([], "")
        with together(self._group):
            given = [*listed(input), output]
            paths = [path for path in given if isinstance(path, str | os.PathLike)]
            if len(paths) < len(given):
                raise InputError("rank 0 needs the path of the input, and that of the output")
        return self._compiled.run_files(paths[:-1], paths[-1])

    def __repr__(self) -> str:
        return f"Server(group={self._group!r}, partition={self.partition!r})"


def connect(
    group: Group,
    model: tuple[_core.CompiledModel, Parties] | None,
    keys: _core.EvaluationKeys | Path | None,
    partition: str,
    backend: str,
) -> Server:
    """This rank's server."""
    with together(group):
        _core.open_backend(backend)
        if not isinstance(keys, _core.EvaluationKeys | str | os.PathLike | None):
            raise InputError(f"a server takes client.evaluation_keys, not a {type(keys).__name__}")
        if partition not in ("batch", "model"):
            raise InputError(f"there is no partition {partition!r}; use batch or model")
    compiled, parties = model or (None, None)
    return Server(
        group, _core.DistributedServer(group, compiled, keys, partition, backend), parties
    )


def join(group: Group, backend: str = "cpu") -> Server:
    """What a rank other than 0 calls in place of `Model.server`, if it has no model.

    Rank 0 sends it the keys and the weights that it uses, and it never holds any others.
    """
    return connect(check_group(group), None, None, "batch", backend)
