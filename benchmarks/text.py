"""Parsing, verifying and printing MLIR text: speed beside xDSL, and growth with size.

Exits with status 1 if Ringfold is under 200 times as fast as xDSL on 10,000 operations,
or if a million operations take over 15 times the time or the memory of 100,000.
"""

import argparse
import io
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from programs import build_example, output_lines
from xdsl.context import Context
from xdsl.dialects import arith, builtin, cf, func, scf
from xdsl.parser import Parser
from xdsl.printer import Printer

LEAST_SPEED_UP = 200
MOST_GROWTH = 15


def arithmetic(count: int) -> Iterator[str]:
    """Custom syntax and numbered values: constants, sums and products of recent values."""
    choose = random.Random(1)
    yield "func.func @main(%0: i32) -> i32 {"
    for n in range(1, count - 2):
        name = choose.choice(["constant", "addi", "subi", "muli", "xori"])
        operands = f"%{n - 1}, %{max(0, n - choose.randint(1, 50))}"
        yield f"  %{n} = arith.{name} {n if name == 'constant' else operands} : i32"
    yield f"  func.return %{count - 3} : i32\n}}"


def encrypted(count: int) -> Iterator[str]:
    """The generic form, named values, attributes, and long types of a dialect that neither knows."""
    choose = random.Random(2)

    def ciphertext(n: int) -> str:
        return (
            f'!fhelium_ckks.ciphertext<{{basis = "Q", components = 2 : i64, depth = {n // 9 % 20} : '
            'i64, polynomial_domain = "ntt", scale = 0x4270000000000000 : f64}>'
        )

    yield f"func.func @main(%x0: {ciphertext(0)}) {{"
    for n in range(1, count - 2):
        other = max(0, n - choose.randint(1, 50))
        name = choose.choice(["add", "multiply", "subtract"])
        yield (
            f'  %x{n} = "fhelium_ckks.{name}"(%x{n - 1}, %x{other}) {{step = {n % 64} : i64}} : '
            f"({ciphertext(n - 1)}, {ciphertext(other)}) -> {ciphertext(n)}"
        )
    yield "  func.return\n}"


WORKLOADS: dict[str, Callable[[int], Iterator[str]]] = {
    "arithmetic": arithmetic,
    "encrypted": encrypted,
}


@dataclass(frozen=True)
class Run:
    """CPU time and peak resident memory."""

    seconds: float
    peak_mib: float


def run_ringfold(program: str, path: Path, count: int) -> Run:
    seconds, operations, peak = output_lines([program, str(path)], {})[0].split()
    if int(operations) != count:
        sys.exit(f"Ringfold read {operations} operations of {count}")
    return Run(float(seconds), float(peak) / 1024)


def run_xdsl(path: Path) -> float:
    context = Context(allow_unregistered=True)
    for dialect in (builtin.Builtin, func.Func, arith.Arith, scf.Scf, cf.Cf):
        context.load_dialect(dialect)
    text = path.read_text()
    start = time.process_time()
    module = Parser(context, text).parse_module()
    module.verify()
    Printer(io.StringIO()).print_op(module)
    return time.process_time() - start


def write(folder: Path, workload: str, count: int) -> Path:
    path = folder / f"{count}.mlir"
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in WORKLOADS[workload](count))
    return path


def speed(program: str, folder: Path, workload: str, rounds: int) -> bool:
    path = write(folder, workload, 10_000)
    pairs = [(run_ringfold(program, path, 10_000).seconds, run_xdsl(path)) for _ in range(rounds)]
    ours, theirs = min(pair[0] for pair in pairs), min(pair[1] for pair in pairs)
    print(f"{workload}: Ringfold {ours * 1e3:.1f} ms, xDSL {theirs:.2f} s, {theirs / ours:.0f}x")
    return theirs / ours >= LEAST_SPEED_UP


def growth(program: str, folder: Path, workload: str, rounds: int) -> bool:
    paths = {count: write(folder, workload, count) for count in (100_000, 1_000_000)}
    pairs = [[run_ringfold(program, path, n) for n, path in paths.items()] for _ in range(rounds)]
    small, large = (min((p[i] for p in pairs), key=lambda run: run.seconds) for i in (0, 1))
    times, memory = large.seconds / small.seconds, large.peak_mib / small.peak_mib
    print(
        f"{workload}: {small.seconds:.3f} s to {large.seconds:.2f} s, {times:.1f}x; "
        f"{small.peak_mib:.0f} MiB to {large.peak_mib:.0f} MiB, {memory:.1f}x"
    )
    return times <= MOST_GROWTH and memory <= MOST_GROWTH


def main() -> int:
    checks = {"speed": speed, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=checks, help="run one of the two comparisons")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each side; the best counts")
    parser.add_argument("--program", help="a text_speed that is built already")
    options = parser.parse_args()
    program = options.program or build_example("ringfold-bench", "text_speed")
    with tempfile.TemporaryDirectory() as folder:
        passed = [
            check(program, Path(folder), workload, options.rounds)
            for name, check in checks.items()
            for workload in WORKLOADS
            if options.only in (None, name)
        ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
