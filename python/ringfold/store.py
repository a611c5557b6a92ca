"""Compilations in files, and the store that keeps any of Ringfold's values under a name."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ringfold import _core
from ringfold.arrays import as_array
from ringfold.errors import InputError, UnsupportedError
from ringfold.model import Model

if TYPE_CHECKING:
    from ringfold.dialect import Dialect

Bindings: TypeAlias = Literal["all", "none"] | bool | Iterable[str] | None

_BY_BYTES: dict[str, Any] = {
    "parameters": _core.Parameters,
    "public-key": _core.PublicKey,
    "plaintext": _core.Plaintext,
    "ciphertext": _core.Ciphertext,
    "encrypted": _core.Encrypted,
    "model": Model,
}
"""The classes that reach the store as the bytes of their files, by kind."""


def _symbols(bindings: Bindings) -> list[str] | None:
    """The symbols that `bindings` selects; None for all."""
    if isinstance(bindings, Iterable) and not isinstance(bindings, str):
        return [_text("a symbol", symbol) for symbol in bindings]
    if bindings in ("all", True):
        return None
    if bindings in ("none", False, None):
        return []
    raise InputError(f'bindings is "all", "none" or a list of symbols, not {bindings!r}')


def _text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} is a str, not a {type(value).__name__}")
    if any("\ud800" <= character <= "\udfff" for character in value):
        raise InputError(f"{what} must be Unicode text, and {value!r} has a lone surrogate")
    return value


def save_compilation(
    compilation: _core.Compilation, path: str | os.PathLike[str], bindings: Bindings = "all"
) -> None:
    """Writes the Program and its entry, with `"all"`, `"none"` or a list of its bindings.

    Real arrays and numbers are saved. The workspace, pass reports, functions and keys stay behind,
    and any other binding, such as a complex array or a ciphertext, is refused by name.
    """
    if not isinstance(compilation, _core.Compilation):
        raise InputError(f"this saves a Compilation, not a {type(compilation).__name__}")
    _core.save_compilation(compilation, path, _symbols(bindings))


def load_compilation(
    path: str | os.PathLike[str], *, dialects: Sequence[Dialect] = ()
) -> _core.Compilation:
    """Reads what `save_compilation` wrote, and verifies it. Nothing in the file is run."""
    return _core.load_compilation(path, dialects)


@dataclass(frozen=True)
class Artifact:
    """What a store knows of one name."""

    name: str
    kind: str
    """Such as `"compilation"`, `"tensor"` or `"evaluation-keys"`."""
    digest: str
    """A hash that stands for every byte of the content."""
    bytes: int
    stored_at: datetime


def _artifact(row: tuple[str, str, str, int, int]) -> Artifact:
    return Artifact(*row[:4], datetime.fromtimestamp(row[4], timezone.utc))


class ArtifactStore:
    """Values by name, in a folder that threads and processes may share. No name is a path."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        """Opens the store in `folder`, and makes both if need be."""
        self._store = _core.Store(folder)

    @property
    def folder(self) -> Path:
        """Where it is."""
        return Path(self._store.folder)

    def put(
        self,
        name: str,
        value: Any,
        *,
        bindings: Bindings = "all",
        overwrite: bool | None = None,
        allow_secret: bool = False,
    ) -> Artifact:
        """Stores `value`. Whatever happens, `name` has its old content or the new, whole.

        Args:
            name: Any text.
            value: A Compilation, an array, a Model, Parameters, keys, a Plaintext or ciphertexts.
            bindings: For a Compilation, as in `save_compilation`.
            overwrite: Whether to replace what has the name. By default, all but a secret key.
            allow_secret: Whether a secret key may be stored, unencrypted and with mode 0600.
        """
        name, symbols = _text("a name", name), _symbols(bindings)
        if symbols is not None and not isinstance(value, _core.Compilation):
            raise InputError(f"only a Compilation has bindings, not a {type(value).__name__}")
        if isinstance(value, _core.Encrypted):
            pass  # The native store refuses a request whose key is not saved.
        elif type(value) in _BY_BYTES.values():
            value = value.to_bytes()
        elif not isinstance(value, _core.Compilation | _core.SecretKey | _core.EvaluationKeys):
            try:
                value = as_array(value)
            except InputError as error:
                kinds = "Compilations, real arrays, models, parameters, keys and ciphertexts"
                raise InputError(f"a store holds {kinds}; {error}") from None
        return _artifact(self._store.put(name, value, symbols, overwrite, allow_secret))

    def get(self, name: str, *, dialects: Sequence[Dialect] = ()) -> Any:
        """The value under `name`, after a check of every byte. An array comes back as float64."""
        kind, value = self._store.get(_text("a name", name), dialects)
        if not isinstance(value, bytes):
            return value
        if kind not in _BY_BYTES:
            raise UnsupportedError(f"{name!r} is of the kind {kind!r}, which has no class here")
        return _BY_BYTES[kind].from_bytes(value)

    def inspect(self, name: str) -> Artifact:
        """What is under `name`, without reading it."""
        return _artifact(self._store.inspect(_text("a name", name)))

    def list(self, prefix: str = "") -> Sequence[Artifact]:
        """The artifacts whose names start with `prefix`, in order of name."""
        prefix = _text("a prefix", prefix)
        return [_artifact(row) for row in self._store.list() if row[0].startswith(prefix)]

    def delete(self, name: str) -> bool:
        """Deletes `name`, and tells whether it was there."""
        return self._store.delete(_text("a name", name))

    def material(self, name: str) -> _core.ArtifactMaterial:
        """The array, plaintext or ciphertext now under `name`, as a binding that is read on first use.

        If the name has other content by then, that is an error, and never a change of weights.
        """
        return self._store.material(_text("a name", name))

    def __contains__(self, name: object) -> bool:
        return self._store.contains(_text("a name", name))

    def __reduce__(self) -> tuple[Callable[[Path], ArtifactStore], tuple[Path]]:
        return ArtifactStore, (self.folder,)

    def __repr__(self) -> str:
        return f"ArtifactStore({str(self.folder)!r})"
