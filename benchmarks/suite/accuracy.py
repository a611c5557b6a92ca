"""Trains the suite's models, runs held-out samples encrypted, and compares with PyTorch.

Exits with status 1 if a model or a sample is refused, if an error passes its tolerance, or if
`predicted_error` is under the measured error or over 16 times it.
"""

import argparse
import copy
import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from data_sets import DEBIAN_FASHION_MNIST, MissingDataError
from encrypted_runs import Deployment, timed
from networks import Case, cases, deep_cases

import ringfold as rf

MOST_OVERESTIMATE = 16
HEADINGS = (
    *("model", "accuracy", "compile s", "log N", "levels", "samples"),
    *("tolerance", "predicted", "measured", "ratio", "planned s", "server s"),
)


@dataclass(frozen=True)
class Outcome:
    """What one model's compilation and encrypted run showed."""

    accuracy: float
    compile_seconds: float
    report: rf.Report
    samples: int
    error: float
    server_seconds: float

    def cells(self) -> list[str]:
        """The figures under all of `HEADINGS` but the first."""
        report = self.report
        return [
            f"{self.accuracy:.1%}",
            f"{self.compile_seconds:.2f}",
            *map(str, (report.log_n, report.levels, self.samples)),
            *(f"{error:.2e}" for error in (report.tolerance, report.predicted_error, self.error)),
            f"{report.predicted_error / self.error:.1f}",
            *(f"{seconds:.3g}" for seconds in (report.predicted_seconds, self.server_seconds)),
        ]

    def faults(
        self, most_overestimate: float, most_compile_seconds: float, most_time_error: float
    ) -> list[str]:
        """The promises that were broken. An error of NaN breaks all that concern it."""
        predicted = self.report.predicted_error
        kept = {
            "the error passes the tolerance": self.error <= self.report.tolerance,
            "the error passes the predicted error": self.error <= predicted,
            f"the predicted error is over {most_overestimate} times the error": (
                predicted <= most_overestimate * self.error
            ),
            f"compiling took over {most_compile_seconds:g} s": (
                self.compile_seconds <= most_compile_seconds
            ),
            f"the predicted time is off by over {most_time_error:.0%}": (
                abs(self.report.predicted_seconds / self.server_seconds - 1) <= most_time_error
            ),
        }
        return [fault for fault, holds in kept.items() if not holds]


def measure(case: Case, seed: int) -> Outcome:
    """Trains, compiles and runs one model. The oracle is the same module in float64."""
    torch.manual_seed(seed)
    trained = case.train()
    tolerance = case.tolerance(trained)
    captured = rf.trace(trained.module, trained.examples)
    model, compile_seconds = timed(
        lambda: rf.compile(
            captured, trained.examples, tolerance=tolerance, batch_size=case.batch_size
        )
    )
    samples = trained.held_out[: case.samples]
    deployment = Deployment(model)
    found, _ = deployment.run(samples)
    server_seconds = deployment.server_seconds(samples[: model.report.batch_size])
    expected = copy.deepcopy(trained.module).double()(samples.double())
    error = float((found.reshape_as(expected) - expected).abs().max())
    return Outcome(
        trained.accuracy, compile_seconds, model.report, len(samples), error, server_seconds
    )


def print_row(name: str, *cells: str) -> None:
    print(name.ljust(12), *(cell.rjust(10) for cell in cells), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        help=f"of {', '.join(cases())}, which are the default, and {', '.join(deep_cases())}",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the training")
    parser.add_argument(
        "--fashion-mnist",
        type=Path,
        default=DEBIAN_FASHION_MNIST,
        metavar="FOLDER",
        help="holds the four idx files (default: %(default)s, from Debian's dataset-fashion-mnist)",
    )
    parser.add_argument(
        "--most-compile-seconds",
        type=float,
        default=float("inf"),
        metavar="S",
        help="also fail if a model takes longer to compile; the aim for a release build is 2",
    )
    parser.add_argument(
        "--most-time-error",
        type=float,
        default=float("inf"),
        metavar="SHARE",
        help="also fail if predicted_seconds is further off; the aim on one thread is 0.3",
    )
    options = parser.parse_args()
    suite = cases(options.fashion_mnist) | deep_cases(options.fashion_mnist)
    if unknown := [name for name in options.models if name not in suite]:
        parser.error(f"there is no model {unknown[0]!r}; choose from {', '.join(suite)}")

    torch.set_num_threads(1)
    print_row(*HEADINGS)
    failed = False
    for name in options.models or cases():
        try:
            outcome = measure(suite[name], options.seed)
        except (rf.Error, MissingDataError) as refusal:
            faults = [f"{type(refusal).__name__}: {refusal}"]
        else:
            print_row(name, *outcome.cells())
            # A deep model runs too few samples to show the error that is predicted for many.
            most = MOST_OVERESTIMATE if name in cases() else float("inf")
            faults = outcome.faults(most, options.most_compile_seconds, options.most_time_error)
        for fault in faults:
            print(f"{name}: {fault}", file=sys.stderr, flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
