"""The client of a model that `ringfold serve` serves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from numpy.typing import NDArray

from ringfold import _core
from ringfold._core import Encrypted
from ringfold.capture.values import Array
from ringfold.conventions import Convention, StoredArguments
from ringfold.errors import InputError, UnsupportedError
from ringfold.methods import labels_of
from ringfold.model import Client, Path
from ringfold.parties import client_calls
from ringfold.progress import progress


def connect(
    url: str,
    token: str | None = None,
    secret_key: Path | None = None,
    public: str | Iterable[str] = (),
    *,
    ca_file: Path | None = None,
    max_key_bytes: int | str | None = None,
    patience: float = 60.0,
    insecure: bool = False,
) -> Remote:
    """Fetches and checks the client file of a served model. The first run makes and uploads keys.

    Args:
        url: The model's address, such as `http://127.0.0.1:8000/digits`.
        token: One of those in the server's token file.
        secret_key: Where the secret key is kept. It is made if it is absent. Without a path, the
            key ends with this client.
        public: The names of the arguments that may travel in the clear.
        ca_file: PEM certificates to trust, in place of the public authorities.
        max_key_bytes: The most keys that the server may ask for, such as `"20GB"`. The default is
            4 GiB.
        patience: For how many seconds a request is tried again while the server is busy or gone.
        insecure: Whether to accept parameters that protect nothing.

    Raises:
        ServiceError: The server cannot be reached, or refuses the token or the model's name.
        InputError: The client file has insecure parameters, or a public argument that is not named.
        LimitError: It asks for more keys than `max_key_bytes`.
    """
    if not isinstance(public, Iterable):
        raise InputError(f"public= takes the names of arguments, not {public!r}")
    names = [public] if isinstance(public, str) else [*public]
    most = None if max_key_bytes is None else str(max_key_bytes)
    opened = _core.Connection.open(url, token, secret_key, names, ca_file, most, patience, insecure)
    return Remote(url, opened)


class _Version:
    """How one version of a served model is called."""

    def __init__(self, native: _core.Version) -> None:
        self.native, self.plan = native, native.plan
        self.whole = self.own = Convention.of_client_file(native.whole_plan)
        if len(self.plan.inputs) < len(self.whole.arguments.names):
            # These go by the plan's own names, so that none can stand for another argument.
            names = [each.name for each in self.plan.inputs]
            own, types = Convention.of_client_file(self.plan), self.whole.integer_types
            self.own = replace(own, arguments=StoredArguments(names, {}), integer_types=types)

    def calls(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[list[Array]], bool, bool]:
        """As `client_calls`. The server gives the order, so it must not lead with a clear one."""
        are_public = [each.is_public for each in self.plan.inputs if each.name not in kwargs]
        if len(args) > 1 and are_public != sorted(are_public):
            raise InputError("the server takes a public argument before a secret; name them both")
        return client_calls(self.plan, self.own, args, kwargs)


class Remote:
    """A served model, and the secret key with which it is called. Threads may share it."""

    def __init__(self, url: str, connection: _core.Connection) -> None:
        self._url, self._connection = url, connection
        self._version = _Version(connection.version)

    def __reduce__(self) -> NoReturn:
        raise InputError("a Remote holds a key, so it cannot be pickled or copied")

    @property
    def parameters(self) -> _core.Parameters:
        """The CKKS parameters."""
        return self._version.plan.parameters

    @property
    def inputs(self) -> list[_core.Input]:
        """The arguments that `run` takes: all but those that the server gives."""
        return self._version.plan.inputs

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, in the order of the scores. Only a classifier has them."""
        return self.client().classes_

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Encrypts what `Model.run` takes, has the server evaluate it, and decrypts the results.

        Raises:
            RangeError: Samples are refused. The error's `samples` names them, and its `results` has
                those of the others. The server is not told.
            ServiceError: The server refused the request, or stayed busy or gone.
        """
        version = self._refresh()
        calls, has_rows, as_torch = version.calls(args, kwargs)
        with version.whole.shaping_refusals(has_rows, as_torch):
            outputs = self._run(version, calls)
        return version.whole.result(outputs, has_rows, as_torch)

    __call__ = run

    def predict(self, /, *args: Any, **kwargs: Any) -> NDArray[Any]:
        """As `run`, but gives a classifier's labels. One that is in doubt is a `RangeError`."""
        version = self._refresh()
        if not hasattr(self, "classes_"):
            raise UnsupportedError("the model has no classes, and so no labels; use run")
        calls, _, _ = version.calls(args, kwargs)
        return labels_of(version.plan, self.classes_, lambda: self._run(version, calls))

    @property
    def predict_proba(self) -> Callable[..., Any]:
        """The source's `predict_proba`, if it has one. It is `run` under another name."""
        if "predict_proba" not in self._version.whole.methods.names:
            raise AttributeError("the served model has no predict_proba; use run")
        return self.run

    def client(self) -> Client:
        """A `Client` with this one's secret key, for the requests of `send` and for its replies."""
        version = self._version
        return Client(version.native.whole_plan, version.whole, version.native.secret_key, None)

    def send(self, *requests: Encrypted) -> Encrypted:
        """The server's reply to `requests`, which each hold some of the arguments, for this key."""
        with progress("running") as update:
            return self._connection.send([*requests], update)

    def delete_keys(self) -> None:
        """Has the server delete this client's evaluation keys. A later run uploads new ones."""
        self._connection.delete_keys()

    def close(self) -> None:
        """Has the server delete the evaluation keys, unless the secret key is kept in a file."""
        self._connection.close()

    def __enter__(self) -> Remote:  # noqa: PYI034 (Python 3.10 has no Self)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Remote({self._url!r})"

    def _refresh(self) -> _Version:
        native, version = self._connection.refresh(), self._version
        if native != version.native:
            version = self._version = _Version(native)
        return version

    def _run(self, version: _Version, calls: Sequence[Sequence[Array]]) -> list[list[Array]]:
        with progress("running") as update:
            return self._connection.run(version.native, calls, update)
