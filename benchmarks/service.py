"""`ringfold serve` under load: many clients, each with its own keys, query the digits model.

Rounds of that take turns with `Server.run` in this process, on as many threads and the same keys.
It needs Linux. Exits with status 1 if an answer is wrong, memory grows or the service is slow.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import ringfold as rf

DIGITS = Path(__file__).parents[1] / "examples/digits"
COMMAND = [sys.executable, "-m", "ringfold"]
LEAST_SHARE = 0.9
MOST_GROWTH = 1.05
# The seconds of one round of the service, and of each kind of local work.
SERVED, LOCAL = 15.0, 3.0


def tanh_network() -> Callable[[Any], Any]:
    random = np.random.default_rng(0)
    first, second = random.normal(0, 0.1, (64, 32)), random.normal(0, 0.3, (32, 10))
    return lambda x: np.tanh(x @ first) @ second


def usage(process: int) -> tuple[float, float]:
    """The CPU seconds and the resident megabytes of `process`."""
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return seconds, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def repeat(
    work: Callable[[int, int], object], threads: int, seconds: float, process: int
) -> tuple[int, float]:
    """Calls `work(thread, turn)` on `threads` for `seconds`.

    Gives the number of calls, and the CPU time of `process` for one.
    """
    turns, start, (before, _) = count(), time.monotonic(), usage(process)

    def loop(thread: int) -> None:
        while time.monotonic() < start + seconds:
            work(thread, next(turns))

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(loop, range(threads)))
    calls = next(turns)
    return calls, (usage(process)[0] - before) / calls


def measure(model: rf.Model, url: str, service: int, options: argparse.Namespace) -> bool:
    rows = np.loadtxt(DIGITS / "test.csv", delimiter=",")
    expected, errors = model.reference(rows), [0.0]
    remotes = [rf.connect(url) for _ in range(options.clients)]
    clients = [remote.client() for remote in remotes]
    servers = [model.server(client.evaluation_keys) for client in clients]
    requests = [client.encrypt(rows[:1]) for client in clients]
    files = [request.to_bytes() for request in requests]

    def served(client: int, turn: int) -> None:
        row = [turn % len(rows)]
        errors.append(np.abs(remotes[client].run(rows[row]) - expected[row]).max())

    def stored(_: int, turn: int) -> None:
        at = turn % len(clients)
        servers[at].run(rf.Encrypted.from_bytes(files[at])).to_bytes()

    def bare(_: int, turn: int) -> None:
        servers[turn % len(clients)].run(requests[turn % len(clients)])

    for client in range(len(clients)):
        served(client, client)
        bare(0, client)
    shares, sizes = [], []
    for _ in range(max(2, round(options.seconds / SERVED))):
        calls, cpu = repeat(served, len(clients), SERVED, service)
        _, bare_cpu = repeat(bare, options.threads, LOCAL, os.getpid())
        _, stored_cpu = repeat(stored, options.threads, LOCAL, os.getpid())
        shares.append((bare_cpu / cpu, stored_cpu / cpu))
        sizes.append(usage(service)[1])
        print(
            f"{calls} answers, {sizes[-1]:.0f} MB; CPU {cpu * 1e3:.1f} ms beside "
            f"{bare_cpu * 1e3:.1f}, or {stored_cpu * 1e3:.1f} with bytes",
            flush=True,
        )
    worst, tolerance = float(np.max(errors)), model.report.tolerance
    print(f"{len(errors) - 1} answers, off by at most {worst:.2g}, of {tolerance:.2g} allowed")
    print(f"{sizes[0]:.0f} MB after the first round, and at most {max(sizes):.0f} MB later")
    quartiles = np.percentile(shares, [25, 50, 75], axis=0).T
    for name, (low, median, high) in zip(["alone", "with bytes"], quartiles, strict=True):
        print(f"{median:.0%} of the throughput of Server.run {name} ({low:.0%} to {high:.0%})")
    is_quick = bool(quartiles[0, 1] >= LEAST_SHARE)
    return worst <= tolerance and max(sizes) <= MOST_GROWTH * sizes[0] and is_quick


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=300, help="of load on the service")
    parser.add_argument("--tanh", action="store_true", help="a slower network, of seeded weights")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    # One call on each thread is the quickest way to use `Server.run`.
    os.environ["RINGFOLD_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/digits.rf"
        source = tanh_network() if options.tanh else DIGITS / "model.mlir"
        rf.compile(source, np.loadtxt(DIGITS / "test.csv", delimiter=",")).save(path)
        words = [*COMMAND, "serve", path, "--port", "0", "--threads", str(options.threads)]
        with (
            open(f"{folder}/log", "w") as log,
            subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log, text=True) as service,
        ):
            try:
                url = next(iter(service.stdout or ())).split()[1]
                return 0 if measure(rf.load(path), url, service.pid, options) else 1
            finally:
                service.terminate()


if __name__ == "__main__":
    sys.exit(main())
