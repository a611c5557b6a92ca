"""Times the server on the suite's models with the guard and without, in turns.

Exits with status 1 if the guard costs a model more than 15%.
"""

import argparse
import sys

import torch
from encrypted_runs import Deployment
from networks import Case, cases

import ringfold as rf

MOST_COST = 0.15


def seconds(case: Case, rounds: int) -> list[float]:
    """The least time of a run with the guard, and without."""
    torch.manual_seed(0)
    trained = case.train()
    captured = rf.trace(trained.module, trained.examples)
    pipelines = [rf.default_pipeline(), rf.default_pipeline().without("place-guard")]
    tolerance, batch = case.tolerance(trained), case.batch_size
    models = [
        rf.compile(captured, trained.examples, tolerance=tolerance, batch_size=batch, pipeline=it)
        for it in pipelines
    ]
    rows = trained.held_out[: models[0].report.batch_size]
    deployments = [Deployment(model) for model in models]
    for deployment in deployments:
        deployment.run(rows)
    turns = [[it.server_seconds(rows) for it in deployments] for _ in range(rounds)]
    return [min(times) for times in zip(*turns, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(cases())}; the default is all")
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    if unknown := set(options.models) - set(cases()):
        parser.error(f"there is no model {min(unknown)!r}")
    torch.set_num_threads(1)
    print(f"{'model':12} {'guarded s':>10} {'bare s':>10} {'cost':>7}")
    costs = []
    for name in options.models or cases():
        guarded, bare = seconds(cases()[name], options.rounds)
        costs.append(guarded / bare - 1)
        print(f"{name:12} {guarded:10.3g} {bare:10.3g} {costs[-1]:7.1%}", flush=True)
    return int(max(costs) > MOST_COST)


if __name__ == "__main__":
    sys.exit(main())
