"""How near two one-thread ranks come to two independent processes, and what more ranks would give.

It starts itself under each engine's launcher. In every round the same two processes take turns:
one works alone, both work independently, each on half of the batch or on a sample of its own, and
both share the work as ranks. The efficiency is the ranks' speed-up over that of the independent
processes, in wall time, and each figure is a median of the rounds. Exits with status 1 if a target
is missed or a result is wrong.
"""

import argparse
import itertools
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ringfold as rf

Array = Any
TOLERANCE = 1e-3
# The network of the projection: 10 Gbit/s, and the latency of TCP within a cluster.
BYTES_PER_SECOND, LATENCY = 1.25e9, 1e-4
MISSES: list[str] = []


class Workload(NamedTuple):
    partition: str
    widths: tuple[int, ...]
    samples: int
    target: float

    @property
    def own_samples(self) -> int:
        """Those of one independent process."""
        return math.ceil(self.samples / 2)


WORKLOADS = {
    "batch": Workload("batch", (784, 128, 10), 48, 0.9),
    "layer": Workload("model", (4096, 4096), 1, 0.7),
}


def network(widths: tuple[int, ...]) -> Callable[[Array], Array]:
    """Dense layers with seeded weights, and squares between them."""
    random = np.random.default_rng(0)
    shapes = itertools.pairwise(widths)
    first, *others = (random.uniform(-1, 1, shape) / math.sqrt(shape[0]) for shape in shapes)

    def function(x: Array) -> Array:
        x = x @ first
        for weights in others:
            x = (x * x) @ weights
        return x

    return function


def rows(workload: Workload, count: int) -> Array:
    return np.random.default_rng(count).uniform(-1, 1, (count, workload.widths[0]))


def seconds_of(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def prepare(name: str, folder: Path) -> tuple[rf.Model, rf.Client]:
    """Compiles a workload, and writes its model, keys and input."""
    workload = WORKLOADS[name]
    function, examples = network(workload.widths), rows(workload, 8)
    compiling, model = seconds_of(
        lambda: rf.compile(function, examples, tolerance=TOLERANCE, batch_size=1)
    )
    partitioning, _ = seconds_of(model.partition, 64)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    client = model.client()
    model.save(folder / f"{name}.rf")
    client.evaluation_keys.save(folder / f"{name}.keys")
    client.encrypt(rows(workload, workload.samples)).save(folder / f"{name}.ct")
    client.encrypt(rows(workload, workload.own_samples)).save(folder / f"{name}.own.ct")
    print(
        f"{name}: {'-'.join(map(str, workload.widths))}, {workload.samples} samples, "
        f"N = 2^{model.report.log_n}, {model.report.key_bytes / 1e6:.1f} MB of keys; compiled in "
        f"{compiling:.1f} s, partitioned for 64 ranks in {partitioning:.1f} s, peak {peak:.1f} GB"
    )
    return model, client


def take_turns(group: rf.distributed.Group, name: str, folder: Path, rounds: int) -> None:
    """One rank's side of a workload. Rank 0 writes the times and the results."""
    workload, model = WORKLOADS[name], rf.load(folder / f"{name}.rf")
    keys, x = folder / f"{name}.keys", rf.Encrypted.load(folder / f"{name}.ct")
    whole = model.server(keys)
    own_keys = keys if group.rank == 0 else None
    shared = model.server(own_keys, group=group, partition=workload.partition)

    own = rf.Encrypted.load(folder / f"{name}.own.ct")

    def turn(work: Callable[[], Any]) -> float:
        group.barrier()
        start = time.perf_counter()
        work()
        group.barrier()
        return time.perf_counter() - start

    whole.run(own)
    if results := shared.run(x):
        results.save(folder / f"{name}.results")
    times = []
    for index in range(rounds):
        alone = turn(partial(whole.run, own)) if group.rank == index % 2 else turn(lambda: None)
        turns: list[Callable[[], Any]] = [partial(whole.run, own), partial(shared.run, x)]
        step = 1 if index % 2 else -1
        times.append([alone, *[turn(work) for work in turns[::step]][::step]])
    if group.rank == 0:
        (folder / f"{name}.json").write_text(json.dumps(times))


def check(name: str, client: rf.Client, results: rf.Encrypted, count: int) -> None:
    workload = WORKLOADS[name]
    error = np.abs(client.decrypt(results) - network(workload.widths)(rows(workload, count))).max()
    if not error <= TOLERANCE:
        MISSES.append(f"{name}: off by {error:.2e}, past {TOLERANCE}")


def compare(engine: str, clients: dict[str, rf.Client], folder: Path, rounds: int) -> None:
    if engine == "mpi":
        launcher = [str(Path(sys.executable).with_name("mpiexec")), "-n", "2", sys.executable]
    else:
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    flags = [f"--rank-in={folder}", f"--rounds={rounds}", f"--engines={engine}"]
    flags += [f"--workloads={','.join(clients)}"]
    variables = os.environ | {"RINGFOLD_THREADS": "1", "OMP_NUM_THREADS": "1"}
    subprocess.run([*launcher, __file__, *flags], env=variables, check=True)
    for name, client in clients.items():
        workload, times = WORKLOADS[name], json.loads((folder / f"{name}.json").read_text())
        check(name, client, rf.Encrypted.load(folder / f"{name}.results"), workload.samples)
        times_own = workload.samples / workload.own_samples
        speeds = [(one, 2 * one / two, times_own * one / both) for one, two, both in times]
        figures = [(one / workload.own_samples, a, b, b / a) for one, a, b in speeds]
        alone, independent, ranks, efficiency = map(statistics.median, zip(*figures, strict=True))
        low, _, high = statistics.quantiles([own[3] for own in figures], n=4)
        print(
            f"{engine:6}{name:6}{1e3 * alone:11.1f}{independent:12.2f}x{ranks:7.2f}x"
            f"{efficiency:11.0%} ({low:.0%} to {high:.0%}){workload.target:8.0%}"
        )
        if efficiency < workload.target:
            MISSES.append(f"{name} with {engine}: {efficiency:.0%}, under {workload.target:.0%}")


class Measured(NamedTuple):
    """One call on ranks that are threads."""

    processor_seconds: float
    # Of the ranks that have work.
    servers: list[rf.distributed.Server]
    # Each rank's bytes, both ways.
    traffic: list[int]


def on_threads(name: str, model: rf.Model, client: rf.Client, size: int, count: int) -> Measured:
    workload, keys = WORKLOADS[name], client.evaluation_keys
    x = client.encrypt(rows(workload, count))

    def rank(group: rf.distributed.Group) -> tuple[float, rf.distributed.Server, int]:
        server, times = model.server(keys, group=group, partition=workload.partition), []
        for _ in range(4):
            before, start = group.traffic, time.process_time()
            results = server.run(x)
            times.append(time.process_time() - start)
        if results:
            check(name, client, results, count)
        moved = sum(group.traffic[key] - before[key] for key in ("bytes_sent", "bytes_received"))
        return statistics.median(times[1:]), server, moved

    times, servers, traffic = zip(*rf.distributed.on_threads(size, rank), strict=True)
    return Measured(times[0], [own for own in servers if own.weight_bytes], list(traffic))


def project_batch(model: rf.Model, client: rf.Client) -> None:
    """Rank 0 packs and unpacks every other rank's samples, and its link carries them all."""
    count, keys = 10, client.evaluation_keys
    x = client.encrypt(rows(WORKLOADS["batch"], count))
    y, sample = model.server(keys).run(x), on_threads("batch", model, client, 1, count)[0] / count
    moved = on_threads("batch", model, client, 2, count).traffic[0] / (count / 2)
    stored = y.to_bytes()
    dealing = (
        min(
            seconds_of(lambda: (x.to_bytes(), rf.Encrypted.from_bytes(stored)))[0] for _ in range(5)
        )
        / count
    )
    print(
        f"batch: a sample takes {1e3 * sample:.1f} ms, {moved / 1e3:.0f} kB on the link, and {1e3 * dealing:.2f} ms of rank 0 to deal"
    )
    for size in (8, 64):
        a_round = max(sample + (size - 1) * dealing, (size - 1) * moved / BYTES_PER_SECOND)
        print(f"{size:4} ranks: {size / a_round:6.0f} samples/s, {size * sample / a_round:5.1f}x")


def project_layer(model: rf.Model, client: rf.Client) -> None:
    """The ranks' even share of the processor time, the busiest link, and the hops of the sum."""
    alone = None
    for size in (1, 8, 64):
        total, servers, traffic = on_threads("layer", model, client, size, 1)
        hops = math.ceil(math.log2(len(servers))) + 2 * (size > 1)
        seconds = total / len(servers) + max(traffic) / BYTES_PER_SECOND + hops * LATENCY
        alone = alone or seconds
        keys = max(server.key_bytes for server in servers)
        weights = max(server.weight_bytes for server in servers)
        print(
            f"layer, {size:2} ranks, {len(servers):2} busy: {keys / 1e6:5.1f} MB of keys and "
            f"{weights / 1e6:5.1f} MB of weights a rank, {max(traffic) / 1e6:4.1f} MB on the busiest "
            f"link, {1e3 * total / len(servers):5.1f} ms a rank; {1e3 * seconds:5.1f} ms, "
            f"{alone / seconds:.1f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=17)
    parser.add_argument("--engines", default="torch,mpi")
    parser.add_argument("--workloads", default="batch,layer")
    parser.add_argument("--no-projection", action="store_true")
    parser.add_argument("--rank-in", type=Path, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    engines, names = flags.engines.split(","), flags.workloads.split(",")
    if flags.rank_in:
        group = rf.distributed.from_mpi() if engines == ["mpi"] else rf.distributed.from_torch()
        for name in names:
            take_turns(group, name, flags.rank_in, flags.rounds)
        return

    with tempfile.TemporaryDirectory() as folder:
        prepared = {name: prepare(name, Path(folder)) for name in names}
        print(f"\n{'':12}ms a sample  independent   ranks  efficiency (quartiles)   target")
        for engine in filter(None, engines):
            clients = {name: client for name, (_, client) in prepared.items()}
            compare(engine, clients, Path(folder), flags.rounds)
    if not flags.no_projection:
        os.environ["RINGFOLD_THREADS"] = "1"
        print(
            "\nA projection to 10 Gbit/s, from bytes and processor times of ranks that are threads"
        )
        for name, (model, client) in prepared.items():
            (project_batch if name == "batch" else project_layer)(model, client)
    raise SystemExit("\n".join(MISSES) or 0)


if __name__ == "__main__":
    main()
