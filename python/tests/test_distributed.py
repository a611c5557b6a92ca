"""Servers over real processes on loopback, with torch.distributed and with MPI, and over threads."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import programs
import pytest

import ringfold as rf

ENGINES = ["torch", "mpi"]
RANKS = Path(__file__).with_name("ranks.py")
WIDTH, TOLERANCE = 256, 1e-3
# No wait comes near this unless something hangs.
PATIENCE = 180
SHARED = os.environ.get("RINGFOLD_SHARED")
FHELIUM = [f"{SHARED}/fhelium/v030_dist_{name}.mlir" for name in ("region", "specialized")]
needs_shared = pytest.mark.skipif(not SHARED, reason="RINGFOLD_SHARED is not set")
# One launch serves all checks, so the one without FHElium's programs is needed only in their absence.
PROGRAMS = [pytest.param(FHELIUM, marks=needs_shared), *([] if SHARED else [[]])]


def network(seed):
    first, second = np.random.default_rng(seed).uniform(-1, 1, (2, WIDTH, WIDTH)) / 12
    return lambda x: (x @ first) ** 2 @ second


def rows(count):
    return np.random.default_rng(count).uniform(-1, 1, (count, WIDTH))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A model, another one, and a client's keys and inputs, in files."""
    folder = tmp_path_factory.mktemp("job")
    options = {"tolerance": TOLERANCE, "batch_size": 1, "ranges": {"x": (-1, 1)}}
    model = rf.compile(network(0), rows(32), **options)
    model.save(folder / "model.rf")
    rf.compile(network(1), rows(32), **options, parameters=model.parameters).save(
        folder / "other.rf"
    )
    client = model.client()
    client.evaluation_keys.save(folder / "eval.keys")
    model.client().evaluation_keys.save(folder / "stranger.keys")
    for count in (1, 7):
        client.encrypt(rows(count)).save(folder / f"{count}.ct")
    engine = rf.Engine(model.parameters)
    engine.public_key.save(folder / "public.key")
    for rank in range(3):
        engine.encrypt(rows(3)[rank]).save(folder / f"a{rank}.ct")
        engine.encrypt(rows(4)[rank]).save(folder / f"b{rank}.ct")
    return SimpleNamespace(folder=folder, model=model, client=client, engine=engine)


def assert_right(job, results, count):
    results = rf.Encrypted.load(results) if isinstance(results, Path) else results
    error = np.abs(job.client.decrypt(results) - network(0)(rows(count)))
    assert error.shape == (count, WIDTH) and error.max() <= TOLERANCE


def launcher(engine, size):
    """The words before a Python script or `-m MODULE`."""
    if engine == "mpi":
        mpiexec = Path(sys.executable).with_name("mpiexec")
        return [mpiexec, "-launcher", "fork", "-localhost", "127.0.0.1", "-n", size, sys.executable]
    place = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [sys.executable, "-m", "torch.distributed.run", *place, f"--nproc-per-node={size}"]


@contextlib.contextmanager
def started(job, folder, words, **variables):
    """A process whose output goes to `folder / "log"`. It and its ranks do not outlive the block."""
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    loopback |= {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
    own = {"RINGFOLD_THREADS": "1", "OMP_NUM_THREADS": "1", "RINGFOLD_TEST_FILES": str(job.folder)}
    with (folder / "log").open("a") as log:
        process = subprocess.Popen(
            list(map(str, words)),
            env=os.environ | loopback | own | variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        yield process
    finally:
        # A launcher passes the first signal on to its ranks.
        for end in (process.terminate, process.kill):
            if process.poll() is None:
                end()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(3)


def launch(job, folder, engine, size, *words):
    """The exit status and the output of a launch."""
    (folder / "log").write_text("")
    with started(job, folder, [*launcher(engine, size), *words]) as process:
        return process.wait(PATIENCE), (folder / "log").read_text()


def findings(folder, ranks):
    paths = [folder / f"found.{rank}" for rank in ranks]
    assert all(path.exists() for path in paths), (folder / "log").read_text()
    return [json.loads(path.read_text()) for path in paths]


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("paths", PROGRAMS)
def test_both_partitions_and_fheliums_programs(job, tmp_path, engine, size, paths):
    status, log = launch(job, tmp_path, engine, size, RANKS, "everything", engine, tmp_path, *paths)
    assert status == 0, log
    for partition in ("batch", "model"):
        for count in (7, 1):
            assert_right(job, tmp_path / f"{partition}.{count}.ct", count)
    expected = (rows(3)[:size] - rows(4)[1]).sum(axis=0)
    for path in map(Path, paths):
        for rank in range(size):
            total = rf.Ciphertext.load(tmp_path / f"{path.stem}.{rank}.ct")
            assert np.abs(job.engine.decrypt(total) - expected).max() <= TOLERANCE

    for rank, found in enumerate(findings(tmp_path, range(size))):
        kind, message = found["wrong model"]
        assert kind == "InputError" and "the ranks disagree on the model" in message
        assert f"; rank {size - 1} has " in message
        kind, message = found["wrong keys"]
        assert kind == "KeyMismatchError" and "the ranks disagree on the keys" in message
        kind, message = found["model without input"]
        assert kind == "InputError" and "rank 0 needs the encrypted arguments" in message
        assert message.startswith("rank 0 failed") == (rank != 0)
        assert found["batch"][0] == job.model.report.key_bytes
        assert all(
            0 < own < 0.75 * whole
            for own, whole in zip(found["model"], found["batch"], strict=True)
        )


@pytest.mark.parametrize(
    ("engine", "name", "partition"),
    [
        ("torch", "SIGKILL", "model"),
        ("torch", "SIGSTOP", "batch"),
        ("mpi", "SIGSTOP", "model"),
    ],
)
def test_the_others_name_a_dead_or_silent_rank(job, tmp_path, engine, name, partition):
    """Torch's ranks have no launcher here, which would end them before they could find out."""
    words = [RANKS, "stopping", engine, tmp_path, name, partition]
    with contextlib.ExitStack() as stack:
        if engine == "mpi":
            process = stack.enter_context(started(job, tmp_path, [*launcher(engine, 3), *words]))
            assert process.wait(PATIENCE) != 0
        else:
            with socket.create_server(("127.0.0.1", 0)) as free:
                place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
            starts = [
                started(job, tmp_path, [sys.executable, *words], RANK=rank, WORLD_SIZE="3", **place)
                for rank in "012"
            ]
            *others, last = map(stack.enter_context, starts)
            statuses = [process.wait(PATIENCE) for process in others]
            last.kill()
            assert statuses == [0, 0], (tmp_path / "log").read_text()
    # The first of MPI's ranks to exit takes the other along.
    reported = [rank for rank in (0, 1) if (tmp_path / f"found.{rank}").exists()]
    for found in findings(tmp_path, reported if engine == "mpi" and reported else (0, 1)):
        kind, message = found["error"]
        assert kind == "RankLostError" and "rank 2 is lost" in message, message
        assert ("silent for 2s" in message) == (name == "SIGSTOP")
        assert found["at"] - float((tmp_path / "stopped").read_text()) < 30
        assert found["later"][0] == "RankLostError"


def test_a_rank_that_never_starts_mpi_does_not_hold_the_others(job, tmp_path):
    files = [job.folder / name for name in ("model.rf", "eval.keys", "1.ct")]
    first = ["-m", "ringfold", *evaluation("mpi", *files, tmp_path / "y.ct"), "--timeout", 2]
    status, log = launch(job, tmp_path, "mpi", 1, *first, ":", "-n", 1, "true")
    assert status != 0 and "not all ranks have started MPI within 2 s" in log, log
    assert not (tmp_path / "y.ct").exists()


@pytest.mark.parametrize("kind", ["KeyError", "SystemExit"])
def test_an_exception_outside_ringfold_does_not_hold_mpis_other_ranks(job, tmp_path, kind):
    status, log = launch(job, tmp_path, "mpi", 2, RANKS, "raising", "mpi", tmp_path, kind)
    assert status != 0, log
    assert findings(tmp_path, [0]) == [["RankLostError", "rank 1 is lost: its process has exited"]]


def evaluation(engine, model, keys, input, output):
    flags = ["--evaluation-keys", keys, "--input", input, "-o", output]
    return ["eval", model, *flags, "--distributed", engine]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_killed_job_leaves_no_output_and_goes_on_where_it_was(job, tmp_path, engine, monkeypatch):
    # Enough samples for a few seconds on this machine, however fast it is.
    monkeypatch.setenv("RINGFOLD_THREADS", "1")
    server, few = job.model.server(job.client.evaluation_keys), job.client.encrypt(rows(5))
    server.run(few)
    start = time.process_time()
    server.run(few)
    count = 1 + 2 * int(15 / (time.process_time() - start))
    x, y, kept = tmp_path / "x.ct", tmp_path / "y.ct", tmp_path / "y.ct.progress"
    job.client.encrypt(rows(count)).save(x)
    words = evaluation(engine, job.folder / "model.rf", job.folder / "eval.keys", x, y)

    with started(
        job, tmp_path, [*launcher(engine, 2), RANKS, "cli", engine, tmp_path, *words]
    ) as p:
        deadline = time.monotonic() + PATIENCE
        while not list(kept.glob("*.ct")):
            assert p.poll() is None and time.monotonic() < deadline, (tmp_path / "log").read_text()
            time.sleep(0.01)
        os.kill(int((tmp_path / "pid.1").read_text()), signal.SIGKILL)
        assert p.wait(PATIENCE) != 0
    assert not y.exists()

    status, log = launch(job, tmp_path, engine, 2, "-m", "ringfold", *words)
    assert status == 0, log
    skipped, evaluated = (
        int(re.search(rf"{word} (\d+)", log)[1]) for word in ("Skipping", "Evaluating")
    )
    assert 0 < skipped < count == skipped + evaluated
    assert_right(job, y, count)
    assert not kept.exists()


@pytest.mark.parametrize("engine", [pytest.param("torch", marks=pytest.mark.slow), "mpi"])
def test_the_command_refuses_a_wrong_model_and_serves_a_rank_with_none(job, tmp_path, engine):
    (tmp_path / "0.rf").symlink_to(job.folder / "model.rf")
    (tmp_path / "0.keys").symlink_to(job.folder / "eval.keys")
    (tmp_path / "1.rf").symlink_to(job.folder / "other.rf")
    y = tmp_path / "y.ct"
    words = evaluation(engine, tmp_path / "RANK.rf", tmp_path / "RANK.keys", job.folder / "7.ct", y)
    words = [RANKS, "cli", engine, tmp_path, *words, "--partition", "model"]

    status, log = launch(job, tmp_path, engine, 2, *words)
    assert status != 0 and log.count("error: the ranks disagree on the model") == 2, log
    assert not list(tmp_path.glob("y.ct*"))

    (tmp_path / "1.rf").unlink()
    status, log = launch(job, tmp_path, engine, 2, *words)
    assert status == 0, log
    assert_right(job, y, 7)


@pytest.mark.parametrize("partition", ["batch", "model"])
def test_threads_need_no_engine(job, tmp_path, partition):
    def serve(group):
        keys = job.client.evaluation_keys if group.rank == 0 else None
        server = job.model.server(keys, group=group, partition=partition)
        return server.run_file(job.folder / "7.ct", tmp_path / "y.ct")

    assert rf.distributed.on_threads(3, serve) == [{"samples": 7, "skipped": 0}, None, None]
    assert_right(job, tmp_path / "y.ct", 7)
    alone = job.model.server(job.client.evaluation_keys, partition=partition)
    assert_right(job, alone.run(job.client.encrypt(rows(2))), 2)


def test_an_exception_on_one_thread_frees_the_others():
    def work(group):
        if group.rank == 1:
            raise KeyError("mine")
        with pytest.raises(rf.RankLostError, match="rank 1 is lost: it has left"):
            group.barrier()
        freed.append(group.rank)

    freed = []
    with pytest.raises(KeyError):
        rf.distributed.on_threads(2, work, timeout=float("inf"))
    assert freed == [0]


def test_a_handler_runs_on_rank_0_alone():
    calls = []

    def triple(operation, operands, workspace):
        calls.append(operation.name)
        return operands[0] * 3

    examples = [np.array(programs.X)]
    model = rf.compile(programs.extension(), examples, workspace={"handlers": {"my.op": triple}})
    client = model.client()
    keys, x = client.evaluation_keys, client.encrypt(examples[0])
    calls.clear()

    def serve(group):
        if group.rank != 0:
            return rf.distributed.join(group).run()
        return model.server(keys, group=group, partition="model").run(x)

    y = client.decrypt(rf.distributed.on_threads(2, serve)[0])
    assert calls == ["my.op"] and np.abs(y - 3 * examples[0]).max() <= model.report.tolerance


def test_a_secret_key_is_refused_before_anything_moves(job, tmp_path):
    job.client.secret_key.save(tmp_path / "secret.key")

    def serve(group):
        for secret in (job.client.secret_key, job.client, tmp_path / "secret.key"):
            with pytest.raises(rf.InputError, match="SecretKey|Client|holds a secret key"):
                job.model.server(secret if group.rank == 0 else None, group=group)
        return group.traffic["bytes_sent"]

    assert rf.distributed.on_threads(2, serve)[0] == 0


def test_bad_arguments_are_named(job, monkeypatch):
    keys = job.client.evaluation_keys
    monkeypatch.delenv("RANK", raising=False)
    cases = {
        "no partition 'layers'": lambda: job.model.server(keys, partition="layers"),
        "from_torch or from_mpi, not 2": lambda: job.model.server(keys, group=2),
        "rank 0 needs the model": lambda: rf.distributed.join(rf.distributed.groups.threads(1)[0]),
        "timeout is nan": lambda: rf.distributed.groups.threads(2, timeout=float("nan")),
        "threads, not 0": lambda: rf.distributed.groups.threads(0),
        "start the job with torchrun": rf.distributed.from_torch,
        "from 1 to 4096, not 0": lambda: job.model.partition(0),
    }
    for message, call in cases.items():
        with pytest.raises(rf.Error, match=message):
            call()
    monkeypatch.setenv("RINGFOLD_TIMEOUT", "7.5")
    assert rf.distributed.groups.threads(1)[0].timeout == 7.5


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("MASTER_PORT", None, "MASTER_PORT is not set"),
        ("MASTER_PORT", "", "MASTER_PORT is not set"),
        ("MASTER_PORT", "http", "MASTER_PORT is 'http'; .* from 1 to 65535"),
        ("MASTER_PORT", "65536", "MASTER_PORT is '65536'"),
        ("MASTER_PORT", "0", "MASTER_PORT is '0'"),
        ("MASTER_ADDR", None, "MASTER_ADDR is not set"),
        ("MASTER_ADDR", "localhost:29500", "MASTER_ADDR is 'localhost:29500'; .* no port"),
        ("WORLD_SIZE", "2.0", "WORLD_SIZE is '2.0'"),
        ("WORLD_SIZE", "0", "WORLD_SIZE is '0'"),
        ("RANK", "2", "RANK is '2'; .* from 0 to 1"),
        ("RANK", "-1", "RANK is '-1'"),
    ],
)
def test_a_bad_variable_of_the_launcher_is_named(monkeypatch, name, value, cause):
    good = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    for own, text in (good | {name: value}).items():
        monkeypatch.delenv(own, raising=False) if text is None else monkeypatch.setenv(own, text)
    with pytest.raises(rf.InputError, match=cause):
        rf.distributed.from_torch(timeout=1)


def test_an_interface_that_the_host_lacks_is_named(monkeypatch):
    alone = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    for name, text in (alone | {"GLOO_SOCKET_IFNAME": "absent0"}).items():
        monkeypatch.setenv(name, text)
    with pytest.raises(rf.InputError, match="GLOO_SOCKET_IFNAME is 'absent0', and this host has"):
        rf.distributed.from_torch(timeout=5)
