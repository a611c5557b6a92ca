"""The data, keys and extensions that a Program runs with."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from ringfold import _core
from ringfold.errors import InputError


class Workspace(MutableMapping[str, Any]):
    """A mapping of data, keys and extensions, which every run reads afresh.

    The runtime reads these keys, and leaves all others to passes and handlers:

    - `materials`: arrays by symbol. A change in place is seen by the next run.
    - `resources`: any objects by symbol, which handlers receive as they are.
    - `material_resolver`, `resource_resolver`: `resolver(symbol, kind, binding, workspace)`.
    - `handlers`: `handler(operation, operands, workspace)` by operation name.
    - `torch_handlers`: the same, by Torch target.
    - `engine`, `evaluation_keys`, `public_key`. A run never makes a key, and never decrypts.

    A plain dict will do wherever a workspace is asked for, but only a Workspace keeps encoded
    weights from one run to the next.
    """

    def __init__(
        self, entries: Mapping[str, Any] | Iterable[tuple[str, Any]] = (), /, **more: Any
    ) -> None:
        try:
            self._entries: dict[str, Any] = dict(entries, **more)
        except (TypeError, ValueError) as fault:
            raise InputError(f"a workspace is made of a mapping: {fault}") from fault
        self._link_cache = _core.LinkCache()

    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def __setitem__(self, key: str, entry: Any) -> None:
        self._entries[key] = entry

    def __delitem__(self, key: str) -> None:
        del self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def copy(self) -> "Workspace":
        """A new mapping to the same entries."""
        return Workspace(self._entries)

    def __reduce__(self) -> tuple[type["Workspace"], tuple[dict[str, Any]]]:
        return Workspace, (self._entries,)

    def __repr__(self) -> str:
        return f"<Workspace with keys {list(self._entries)}>"
