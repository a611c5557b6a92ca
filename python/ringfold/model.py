"""A compiled model and its two roles, with arguments and results in the form of the source."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from ringfold import _core, distributed
from ringfold._core import Encrypted
from ringfold.capture import CaptureResult
from ringfold.capture.values import Array
from ringfold.conventions import Convention
from ringfold.devices import BACKENDS
from ringfold.distributed.groups import threads
from ringfold.distributed.server import check_group, connect, listed, together
from ringfold.errors import InputError, UnsupportedError
from ringfold.methods import labels_of
from ringfold.parties import Parties, encrypted
from ringfold.progress import progress

Path: TypeAlias = str | os.PathLike[str]
Keys: TypeAlias = _core.EvaluationKeys | Path


class Flooding(NamedTuple):
    """Asks `rf.compile` for results that can be shared: each decryption adds noise that hides the key.

    Attributes:
        statistical_bits: Whoever sees the results has an advantage of at most 2 to the minus this.
        decryptions: How many runs one secret key may decrypt. A run holds `batch_size` rows.
    """

    statistical_bits: int
    decryptions: int


def check_backend(
    backend: object, offered: Sequence[str] = (*BACKENDS, "clear", "simulate")
) -> None:
    """Refuses a backend that is not among `offered`."""
    if backend not in offered:
        raise UnsupportedError(f"there is no backend {backend!r} here; use {', '.join(offered)}")


def _classes(convention: Convention) -> NDArray[Any]:
    classes = convention.methods.classes(convention.table)
    if classes is None:
        raise AttributeError("the model has no classes_, since its source is no classifier")
    return classes


class Model:
    """A source that `rf.compile` has compiled for a tolerance. Threads may share it.

    Its methods take one call like the examples or, if those were a bare array, any number of rows.
    Results are float64 in the source's structure: torch tensors if any went in, else NumPy arrays.

    A model that can be saved also pickles, as for a pool of workers. No key goes with it.
    """

    def __init__(
        self,
        compiled: _core.CompiledModel,
        source: _core.Compilation | CaptureResult | None,
        convention: Convention,
    ) -> None:
        self._compiled, self._source, self._convention = compiled, source, convention
        self._latest = compiled

    @property
    def program(self) -> _core.Program:
        """The lowered Program."""
        return self._compiled.program

    @property
    def source(self) -> _core.Compilation:
        """The Compilation that went into the pipeline."""
        if self._source is None:
            raise UnsupportedError("a loaded model has no source Compilation; use its .program")
        return self._source.compilation if isinstance(self._source, CaptureResult) else self._source

    @property
    def compilation(self) -> _core.Compilation:
        """The Compilation that came out, with the report of each pass."""
        if isinstance(self._source, CaptureResult):
            # They share one workspace, which this gives its materials.
            _ = self._source.compilation
        return self._compiled.compilation

    @property
    def report(self) -> _core.Report:
        """The plan in figures: parameters, keys, tolerance, predicted error and time.

        Its `device` is that of the latest encrypted run or server.
        """
        return self._latest.report

    def _on(self, backend: str) -> _core.CompiledModel:
        check_backend(backend, BACKENDS)
        self._latest = moved = self._compiled.on(backend)
        return moved

    @property
    def parameters(self) -> _core.Parameters:
        """The CKKS parameters."""
        return self._compiled.parameters

    @property
    def inputs(self) -> list[_core.Input]:
        """The name, the shape and the accepted bounds of each argument."""
        return self._compiled.inputs

    def run(self, *args: Any, backend: str = "cpu", **kwargs: Any) -> Any:
        """Encrypts, evaluates and decrypts. The keys are made once, and kept.

        The backends `"cuda"` and `"opencl"` evaluate on a GPU. `"clear"` and `"simulate"` are
        `reference` and `simulate`.

        Raises:
            DeviceError: The GPU is missing, or has too little memory.
            RangeError: Samples are refused, as when a value is outside its planned range. The
                error's `samples` names them, and its `results` has those of the others.
        """
        check_backend(backend)
        calls, has_rows, as_torch = self._convention.calls(args, kwargs)
        with self._convention.shaping_refusals(has_rows, as_torch):
            outputs = self._outputs(calls, backend)
        return self._convention.result(outputs, has_rows, as_torch)

    __call__ = run

    def _outputs(self, calls: Sequence[Sequence[Array]], backend: str) -> list[list[Array]]:
        with progress("running", len(calls)) as update:
            if backend in BACKENDS:
                return self._on(backend).run_all(calls, update).outputs
            if backend == "simulate":
                return self._compiled.simulate_all(calls).outputs
            return [self._compiled.reference(call) for call in calls]

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, in the order of the scores. Only a classifier has them."""
        return _classes(self._convention)

    @property
    def predict(self) -> Callable[..., Any]:
        """The source's `predict`, if it has one. It takes what `run` takes.

        It raises a `RangeError` where the tolerance leaves a label in doubt. The error's `samples`
        names those rows, and its `results` has the labels of the others.
        """
        self._require("predict")
        return self._predict

    @property
    def predict_proba(self) -> Callable[..., Any]:
        """The source's `predict_proba`, if it has one. It is `run` under another name."""
        self._require("predict_proba")
        return self.run

    def _require(self, method: str) -> None:
        if method not in self._convention.methods.names:
            raise AttributeError(f"the model has no {method}, since its source has none; use run")

    def _predict(self, *args: Any, backend: str = "cpu", **kwargs: Any) -> Any:
        if not hasattr(self, "classes_"):
            results = self.run(*args, backend=backend, **kwargs)
            clusters = self._convention.methods.label_type
            return results if clusters is None else np.asarray(results).round().astype(clusters)
        check_backend(backend)
        calls, _, _ = self._convention.calls(args, kwargs)
        return labels_of(self._compiled.plan, self.classes_, lambda: self._outputs(calls, backend))

    def reference(self, *args: Any, **kwargs: Any) -> Any:
        """The source Program's result, in the clear."""
        return self.run(*args, backend="clear", **kwargs)

    def simulate(self, *args: Any, **kwargs: Any) -> Any:
        """The compiled Program's result with modelled noise. It needs no keys."""
        return self.run(*args, backend="simulate", **kwargs)

    def explain(self) -> _core.Explanation:
        """The plan by source layer: layout, level, range, error and time, with the reasons.

        Print it, show it in a notebook, or write its `to_html()`. It needs no keys.
        """
        with progress("explaining"):
            return self._compiled.explain()

    def debug(self, *args: Any, **kwargs: Any) -> _core.Explanation:
        """Runs one call, or one row, encrypted, and measures the error after each layer."""
        calls, _, _ = self._convention.calls(args, kwargs)
        if len(calls) != 1:
            raise InputError(f"a debug run takes one row, not {len(calls)}; pass x[i:i + 1]")
        with progress("running"):
            return self._compiled.debug(calls[0])

    def save(self, path: Path) -> None:
        """Writes the model for `rf.load`. `model.rf` gets `model.client.json` for `rf.load_client`.

        Neither file holds an example, and the client's holds no weight. Another model's client file
        is kept as `model.ID.client.json`, for the results that are on their way.

        Raises:
            UnsupportedError: The model calls a handler when it runs, and no file holds code.
        """
        with progress("saving"):
            self._compiled.save(path)

    @staticmethod
    def load(path: Path, *, memory_limit: float | str | None = None) -> Model:
        """Reads what `save` wrote. Nothing is compiled, and nothing in the file is run.

        A `memory_limit` for its servers takes the place of the one that it was compiled with.
        """
        limit = None if memory_limit is None else str(memory_limit)
        return _loaded(_core.CompiledModel.load(path, limit))

    def to_bytes(self) -> bytes:
        """The bytes of the model's file."""
        return self._compiled.to_bytes()

    @staticmethod
    def from_bytes(data: bytes) -> Model:
        """Reads what `to_bytes` gave."""
        return _loaded(_core.CompiledModel.from_bytes(data))

    def client(
        self,
        secret_key: _core.SecretKey | Path | None = None,
        *,
        public_key: _core.PublicKey | Path | None = None,
    ) -> Client:
        """A client with a new secret key, or with one of the keys that `rf.load_client` takes."""
        return Client(self._compiled.plan, self._convention, secret_key, public_key)

    @overload
    def server(self, evaluation_keys: Keys, backend: str = "cpu") -> Server: ...

    @overload
    def server(
        self,
        evaluation_keys: Keys | None = None,
        backend: str = "cpu",
        *,
        group: distributed.Group | None,
        partition: str = "batch",
    ) -> distributed.Server: ...

    def server(
        self,
        evaluation_keys: Keys | None = None,
        backend: str = "cpu",
        *,
        group: distributed.Group | None = None,
        partition: str | None = None,
    ) -> Server | distributed.Server:
        """A server for the client that made `evaluation_keys`.

        Given the path of their file, it loads no more of them than the memory limit allows.

        With a `group` from `rf.distributed`, every rank calls this, and only rank 0 needs the keys.
        The ranks share the samples if `partition` is `"batch"`, and each one's work if `"model"`.
        """
        parties = Parties(self._compiled.plan, self._convention)
        if group is not None or partition is not None:
            group = threads(1)[0] if group is None else check_group(group)
            with together(group):
                compiled = self._on(backend)
            partition = "batch" if partition is None else partition
            return connect(group, (compiled, parties), evaluation_keys, partition, backend)
        compiled = self._on(backend)
        if isinstance(evaluation_keys, str | os.PathLike):
            return Server(compiled.server_from_file(evaluation_keys), parties)
        if not isinstance(evaluation_keys, _core.EvaluationKeys):
            kind = type(evaluation_keys).__name__
            raise InputError(f"a server takes client.evaluation_keys, not a {kind}")
        return Server(compiled.server(evaluation_keys), parties)

    def partition(self, ranks: int) -> list[_core.Compilation]:
        """The Program and the weights that each of `ranks` would get with `partition="model"`."""
        return _core.partition(self._compiled, ranks)

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            convention = pickle.dumps(self._convention)
        except (pickle.PicklingError, AttributeError, TypeError):
            # It has a local class or function. The model is then called as a loaded one is.
            return _loaded, (self._compiled,)
        return _unpickled, (self._compiled, convention)

    def __copy__(self) -> Model:
        return Model(self._compiled, self._source, self._convention)

    def __repr__(self) -> str:
        report = self.report
        inputs = ", ".join(f"{each.name}: {list(each.shape)}" for each in self.inputs)
        rows = "" if self._convention.rows is None else " for each row"
        return (
            f"Model({inputs}{rows}, N = 2^{report.log_n}, {report.levels} levels, "
            f"tolerance {report.tolerance:.3g}{'' if report.security else ', INSECURE'})"
        )


def _loaded(compiled: _core.CompiledModel) -> Model:
    return Model(compiled, None, Convention.of_plan(compiled.plan))


def _unpickled(compiled: _core.CompiledModel, convention: bytes) -> Model:
    return Model(compiled, None, pickle.loads(convention))


load = Model.load


def load_client(
    path: Path,
    secret_key: _core.SecretKey | Path | None = None,
    *,
    public_key: _core.PublicKey | Path | None = None,
    public: str | Iterable[str] = (),
    insecure: bool = False,
) -> Client:
    """A client from a model's `.client.json` file alone.

    Args:
        path: The client file, which `Model.save` or `ringfold compile` wrote.
        secret_key: The key, or its path. Without one the client has a new key, and its requests
            cannot be saved until `client.secret_key` has been saved or taken.
        public_key: In place of the secret key, for a third party that only encrypts.
        public: The names of the arguments that may travel in the clear. A client refuses to encrypt
            for a model that takes any other so.
        insecure: Whether to accept parameters that protect nothing.
    """
    if not isinstance(public, Iterable):
        raise InputError(f"public= takes the names of arguments, not {public!r}")
    plan = _core.Plan.load(path, insecure, [public] if isinstance(public, str) else [*public])
    return Client(plan, Convention.of_client_file(plan), secret_key, public_key)


class Client:
    """The holder of a secret key, or a third party with its public key. It needs no weights."""

    def __init__(
        self,
        plan: _core.Plan,
        convention: Convention,
        secret_key: _core.SecretKey | Path | None,
        public_key: _core.PublicKey | Path | None,
    ) -> None:
        self._plan, self._convention = plan, convention
        self._parties = Parties(plan, convention)
        self._compiled = plan.client(secret_key, public_key)

    def __reduce__(self) -> NoReturn:
        raise InputError("a Client holds a key, so it cannot be pickled or copied")

    @property
    def parameters(self) -> _core.Parameters:
        """The CKKS parameters."""
        return self._plan.parameters

    @property
    def inputs(self) -> list[_core.Input]:
        """The name, the shape and the bounds of each argument, and whether the server sees it."""
        return self._plan.inputs

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, in the order of the scores. Only a classifier has them."""
        return _classes(self._convention)

    @property
    def secret_key(self) -> _core.SecretKey:
        """The secret key, to be saved. It must never reach the server."""
        return self._compiled.secret_key

    @property
    def public_key(self) -> _core.PublicKey:
        """The key with which others encrypt for this client."""
        return self._compiled.public_key

    @property
    def evaluation_keys(self) -> _core.EvaluationKeys:
        """The keys that a server needs. They are made once, and cannot decrypt."""
        with progress("making keys"):
            return self._compiled.evaluation_keys

    @property
    def decryptions_left(self) -> int | None:
        """With noise flooding, the runs whose results may still be decrypted."""
        return self._compiled.decryptions_left

    def encrypt(self, /, *args: Any, **kwargs: Any) -> Encrypted:
        """Encrypts what `Model.run` takes. Public arguments travel in the clear.

        Given only some of the arguments, by name, it leaves the rest to other parties and to the
        server. One argument alone may have rows.

        Raises:
            InputError: The model has a public argument that `rf.load_client` was not told of.
            RangeError: Samples are out of bounds, and its `samples` names them all.
        """
        return self._compiled.encrypt_all(*self._parties.calls(args, kwargs))

    def encrypt_to_file(self, path: Path, /, *args: Any, **kwargs: Any) -> None:
        """Saves what `encrypt` gives, with only a few ciphertexts in memory at a time."""
        with progress("encrypting"):
            self._compiled.encrypt_to_file(path, *self._parties.calls(args, kwargs))

    def decrypt(self, results: Encrypted) -> Any:
        """Decrypts a server's results into what `Model.run` gives, rounded to the plan's grid.

        Raises:
            RangeError: Samples are refused, since the plan does not hold for them. The error's
                `samples` names them, and its `results` has those of the others.
        """
        results = encrypted(results, "server.run")
        with self._convention.shaping_refusals(*results._presentation):
            outputs = self._compiled.decrypt_all(results)
        return self._convention.result(outputs, *results._presentation)

    def labels(self, results: Encrypted) -> NDArray[Any]:
        """Decrypts a server's results into what a classifier's `Model.predict` gives.

        Raises:
            RangeError: Samples are refused, or the tolerance leaves their labels in doubt. The
                error's `samples` names them, and its `results` has the labels of the others.
        """
        results = encrypted(results, "server.run")
        if not hasattr(self, "classes_"):
            raise UnsupportedError("the model has no classes, and so no labels; use decrypt")
        return labels_of(self._plan, self.classes_, lambda: self._compiled.decrypt_all(results))

    def decrypt_file(self, path: Path) -> Any:
        """As `decrypt` for a file of results, with only a few ciphertexts in memory at a time."""
        presentation = self._plan.presentation_of(path)
        with self._convention.shaping_refusals(*presentation), progress("decrypting"):
            outputs = self._compiled.decrypt_file(path)
        return self._convention.result(outputs, *presentation)

    def __repr__(self) -> str:
        return f"Client({', '.join(self._convention.arguments.names)})"


class Server:
    """A model that is linked to one client's evaluation keys. It cannot hold a secret key."""

    def __init__(self, compiled: _core.CompiledServer, parties: Parties) -> None:
        self._compiled, self._parties = compiled, parties

    def run(self, /, *requests: Encrypted, **public: Any) -> Encrypted:
        """Evaluates the model on what `Client.encrypt` gave.

        Each argument comes from one of the `requests`, from `public` or from `bind`. They have
        equally many rows, or one value that serves every row.
        """
        given = self._parties.requests(requests, public)
        with progress("evaluating"):
            return self._compiled.run(given)

    def bind(self, /, *requests: Encrypted, **public: Any) -> Server:
        """A server that keeps these arguments for all its runs, and encodes public ones once.

        This server stays as it is. To replace a value, bind the new one here.
        """
        return Server(self._compiled.bind(self._parties.requests(requests, public)), self._parties)

    def run_file(self, input: Path | Sequence[Path], output: Path) -> dict[str, int]:
        """Evaluates from a file, or a list of them, to a file.

        It counts the `samples` and those `skipped`: finished samples wait in `OUTPUT.progress`,
        and a job that is started again skips them.
        """
        with progress("evaluating"):
            return self._compiled.run_files(listed(input), output)

    @property
    def device(self) -> str:
        """Where it evaluates, such as `cuda (NVIDIA H100 80GB HBM3)`."""
        return self._compiled.device

    def __repr__(self) -> str:
        return f"Server(backend={self.device.split()[0]!r})"
