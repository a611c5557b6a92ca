"""Runs random programs and trained models encrypted, and checks that each row is right or refused.

Exits with status 1 if a check fails. README.md says what is drawn and what is checked.
"""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from checks import checks
from outcomes import Outcome, resume
from sizes import FULL, SIZES, Minimums
from summary import plan_lines, summary
from workers import Lost, run_jobs

THREAD_VARIABLES = ("RINGFOLD_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def work(cuts: bool, plan: tuple[str, int]) -> Outcome:
    """Runs in a worker, which alone pays for importing torch and scikit-learn."""
    from trial import try_plan

    return try_plan(plan, cuts)


def arguments() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", nargs="?", choices=SIZES, default="ten-minutes")
    parser.add_argument("--family", choices=FULL, action="append", help="only these families")
    parser.add_argument("--plan", type=int, action="append", help="only these numbers of them")
    parser.add_argument("--no-cut", action="store_true", help="leave all work to the server")
    parser.add_argument("--results", type=Path, help="a JSON-lines file to resume from and add to")
    parser.add_argument("--workers", type=int, default=2, help="processes of one thread (2)")
    parser.add_argument("--plan-seconds", type=float, default=900, help="the most for a plan (900)")
    options = parser.parse_args()
    if options.plan and (not options.family or min(options.plan) < 0):
        parser.error("--plan takes a number from 0, and needs --family")
    if options.workers < 1:
        parser.error("--workers takes a number from 1")
    return options


def main() -> int:
    """The exit status."""
    options = arguments()
    plans, minimums = SIZES[options.size].plans(), SIZES[options.size].minimums
    if options.plan:
        plans = [(family, number) for family in options.family for number in options.plan]
    if options.family:
        plans, minimums = [plan for plan in plans if plan[0] in options.family], Minimums(0, 0, 0)
    if not plans:
        sys.exit(f"the size {options.size} has no plan of {', '.join(options.family)}")

    kept = {(it.family, it.number): it for it in resume(options.results)} if options.results else {}
    outcomes = [kept[plan] for plan in plans if plan in kept]
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    jobs = [plan for plan in plans if plan not in kept]
    for plan, outcome in run_jobs(
        partial(work, not options.no_cut), jobs, options.workers, options.plan_seconds
    ):
        if isinstance(outcome, Lost):
            outcome = Outcome(*plan, seconds=outcome.seconds, crash=outcome.reason)
        if options.results:
            outcome.append_to(options.results)
        outcomes.append(outcome)
        print(f"[{len(outcomes)}/{len(plans)}] {plan_lines(outcome)}", flush=True)

    found = checks(outcomes, minimums)
    print(f"\n{summary(outcomes, found)}")
    return int(not all(check.is_met for check in found))


if __name__ == "__main__":
    sys.exit(main())
