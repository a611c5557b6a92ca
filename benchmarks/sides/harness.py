"""What every side of a comparison shares: timing, checking, and the protocol of `compare.py`.

A side sets itself up once, and prints one line of JSON about itself. It then answers each line of
JSON on its standard input with one line of measurements, so that the sides can take turns.
"""

import json
import math
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

LEAST_RUNS = 3
# Libraries print as they please, so the answers get a descriptor of their own.
_ANSWERS = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


@dataclass(frozen=True)
class Case:
    """One operation to time."""

    name: str
    run: Callable[[], Any]
    errors: Callable[[Any], Any]
    """How far each value of a result of `run` is from the clear one."""
    release: Callable[[Any], object] = lambda result: None
    """Frees a result, where Python does not."""


def precision(errors: Any) -> dict[str, float]:
    """-log2 of the largest and of the mean absolute error."""
    sizes = np.maximum(np.abs(np.asarray(errors, dtype=float)), 2.0**-64)
    return {"bits": -math.log2(sizes.max()), "mean_bits": -math.log2(sizes.mean())}


def measure(
    case: Case, budget_ms: float, clock: Callable[[], float] = time.process_time
) -> dict[str, Any]:
    """The median time of the runs that fit in the budget, and the last one's precision."""
    times: list[float] = []
    while True:
        start = clock()
        result = case.run()
        times.append(1e3 * (clock() - start))
        is_last = len(times) >= LEAST_RUNS and sum(times) >= budget_ms
        bits = precision(case.errors(result)) if is_last else {}
        case.release(result)
        del result
        if is_last:
            return {"operation": case.name, "ms": statistics.median(times), **bits}


def serve(about: dict[str, Any], answer: Callable[..., Iterable[dict[str, Any]]]) -> None:
    """Prints `about`, and then the rows that `answer` gives for each request."""
    print(json.dumps(about), file=_ANSWERS, flush=True)
    for line in sys.stdin:
        rows = list(answer(**json.loads(line)))
        print(json.dumps({"rows": rows, "peak_bytes": peak_bytes()}), file=_ANSWERS, flush=True)


def serve_cases(about: dict[str, Any], cases: list[Case]) -> None:
    """Serves rounds of `cases`. The median leaves out the first run's cold caches."""
    serve(about, lambda budget_ms: (measure(case, budget_ms) for case in cases))


def peak_bytes() -> int:
    """The most memory that this process has held."""
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def shape_of_set() -> tuple[int, int, int]:
    """log N, the levels and the scale's bits, from the command line."""
    log_n, levels, scale_bits = map(int, sys.argv[1:])
    return log_n, levels, scale_bits


def operands(log_n: int) -> Any:
    """Two vectors that fill the slots with uniform values in [-1, 1].

    They are multiples of 2^-11, so that their product is exact in Lattigo's float32 interface.
    """
    return np.random.default_rng(1).integers(-2048, 2049, (2, 1 << log_n - 1)) / 2048
