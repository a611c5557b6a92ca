"""Compiles everyday MNIST classifiers with the default tolerance, and measures them.

Each is simulated on 1,000 held-out images, and 20 more runs are encrypted, with a client made from
its file. The server's time is the median of those, in reference seconds (see `real_sizes.py`). It
exits with status 1 if a result is wrong or a goal is missed.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from comparison.install import LIBRARIES
from comparison.turns import ONE_THREAD, Worker
from real_sizes import reference_factor

os.environ |= ONE_THREAD

import numpy as np
from mnist import NETWORKS, trained

import ringfold as rf

EXAMPLES = 500
GOALS: dict[str, dict[str, float]] = {
    "logistic": {"server_s": 0.01, "keys_mb": 2},
    "relu": {"server_s": 0.2, "keys_mb": 20},
    "softmax": {"server_s": 0.4, "keys_mb": 40},
    "argmax": {"server_s": 5, "keys_mb": 400},
    "convolutions": {"server_s": 15, "keys_mb": 1000},
}


def measure(name: str, simulated: int, encrypted: int, seal: Worker) -> dict[str, float]:
    network, seen, held_out = trained(name)
    model = rf.compile(network, seen[:EXAMPLES])
    expected = network(held_out).detach().numpy()
    try:
        found, refused = model.simulate(held_out[:simulated]), 0
    except rf.RangeError as refusal:
        found, refused = refusal.results, len(refusal.samples)
    errors = [np.nanmax(np.abs(np.asarray(found) - expected[:simulated]))]
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.rf"))
        client = rf.load_client(Path(folder, "model.client.json"))
        server, reply, seconds = model.server(client.evaluation_keys), Path(folder, "y.ct"), []
        for index in range(-encrypted, 0):
            request, factor = client.encrypt(held_out[index][None]), reference_factor(seal)
            start = time.process_time()
            server.run(request).save(reply)
            seconds.append((time.process_time() - start) * factor)
            found = np.asarray(client.decrypt(rf.Encrypted.load(reply)))
            errors.append(np.abs(found - expected[index]).max())
        reply_bytes = reply.stat().st_size
    report = model.report
    return {
        "log_n": report.log_n,
        "levels": report.levels,
        "bootstraps": report.bootstraps,
        "server_s": statistics.median(seconds),
        "keys_mb": report.key_bytes / 1e6,
        "reply_kb": reply_bytes / 1e3,
        "refused": refused,
        "error": float(max(errors)),
        "tolerance": report.tolerance,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(NETWORKS)}; all by default")
    parser.add_argument("--simulated", type=int, default=1000, help="images that are simulated")
    parser.add_argument("--encrypted", type=int, default=20, help="images that are encrypted")
    parser.add_argument("--seal-python", help="an interpreter that has seal-python")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in NETWORKS]:
        parser.error(f"there is no case {unknown[0]!r}")
    python = options.seal_python or LIBRARIES.python(Path.home() / ".cache" / "ringfold-peers")
    misses = []
    with Worker("SEAL", python, "seal_side.py", 14, 7, 40) as seal:
        seal.wait_until_ready()
        for name in options.cases or NETWORKS:
            figures = measure(name, options.simulated, options.encrypted, seal)
            print(name, *(f"{key}={value:.4g}" for key, value in figures.items()), flush=True)
            reply_kb = 512 if figures["log_n"] >= 16 else 128
            goals = GOALS[name] | {"reply_kb": reply_kb, "error": figures["tolerance"]}
            misses += [
                f"{name}: {key} passes {most}"
                for key, most in goals.items()
                if not figures[key] <= most
            ]
    print(*misses, sep="\n", file=sys.stderr)
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
