"""A slice of benchmarks/soak passes, and the soak notices what it is there to notice."""

import dataclasses
import os
import subprocess
import sys
import time

import checks
import families
import outcomes
import pytest
import sizes
import trial
import workers
from outcomes import OUT_OF_BOUNDS, REFUSED, RIGHT, WRONG, LayerErrors, Outcome

NO_MINIMUMS = sizes.Minimums(0, 0, 0)


def soak(*arguments):
    script = os.path.join(os.path.dirname(sizes.__file__), "soak.py")
    command = [sys.executable, script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def sound(examples=400, ranges="measured", **changes):
    """The outcome of a plan that passes, with 500 right held-out rows."""
    report = {"security": 128, "bootstraps": 0, "ranges": ranges}
    layers = [LayerErrors("dense", 200, 1.49**2, 1.0)]
    outcome = Outcome("relu", 7, examples=examples, report=report, layers=layers)
    outcome.counts["held-out"][RIGHT] = 500
    return dataclasses.replace(outcome, **changes)


def with_rows(outcome, kind, verdict, count):
    outcome.counts[kind][verdict] = count
    return outcome


def unmet(outcome, minimums=NO_MINIMUMS):
    return [check.line for check in checks.checks([outcome], minimums) if not check.is_met]


def test_the_slice_is_right_or_refused():
    finished = soak("slice")
    assert finished.returncode == 0, finished.stdout + finished.stderr


def test_a_source_that_the_model_does_not_follow_is_found_wrong():
    random = families.generator("power", 0)
    case = families.FAMILIES["power"].draw(random)

    class Shifted(type(case)):
        def expected(self, rows):
            return case.expected(rows) + 2.1 * model.report.tolerance

        def compile(self):
            return model

    model, outcome = case.compile(), Outcome("power", 0)
    trial.try_case(Shifted(**vars(case)), families.MINIMAL, random, outcome)
    assert outcome.count(RIGHT) == 0 < outcome.count(WRONG, kinds=("held-out",))
    assert "tolerances" in checks.faults(outcome)[0]


@pytest.mark.parametrize(
    ("outcome", "line"),
    [
        (sound(crash="a panic"), "crashes"),
        (with_rows(sound(), "neighbour", WRONG, 1), "silently wrong"),
        (with_rows(sound(), "example", OUT_OF_BOUNDS, 1), "no example"),
        (with_rows(sound(ranges="proved"), "special", REFUSED, 1), "proved"),
        (with_rows(sound(), "held-out", REFUSED, 2), "in 500"),
        (with_rows(sound(examples=399), "held-out", OUT_OF_BOUNDS, 11), "in 50 "),
        (sound(layers=[LayerErrors("dense", 200, 1.51**2, 1.0)]), "RMS"),
        (sound(layers=[LayerErrors("dense", 200, float("nan"), 1.0)]), "RMS"),
        (sound(layers=[LayerErrors("dense", 199, 1.0, 1.0)]), "RMS"),
    ],
)
def test_each_fault_fails_its_own_check(outcome, line):
    (found,) = unmet(outcome)
    assert line in found


def test_refusals_within_their_share_pass():
    assert unmet(with_rows(sound(), "held-out", REFUSED, 1)) == []
    assert unmet(with_rows(sound(examples=399), "held-out", REFUSED, 10)) == []
    assert unmet(with_rows(sound(), "odd", REFUSED, 100)) == []


def test_the_full_size_needs_its_plans_rows_and_bootstraps():
    assert len(unmet(sound(), sizes.SIZES["full"].minimums)) == 3
    assert set(sizes.FULL) == set(families.FAMILIES)


def test_a_dead_or_hung_worker_costs_one_job():
    ((_, lost),) = workers.run_jobs(time.sleep, [60], 1, 0.2)
    assert "more than 0.2 s" in lost.reason
    found = [result.reason for _, result in workers.run_jobs(os._exit, [3, 4], 1, 60)]
    assert found == [f"its process ended with status {status}" for status in (3, 4)]


def test_a_stopped_run_keeps_its_figures(tmp_path):
    path, kept = tmp_path / "soak.jsonl", with_rows(sound(), "odd", WRONG, 1)
    kept.append_to(path)
    with path.open("a") as file:
        file.write('{"family": "re')
    finished = soak("--family", "relu", "--plan", "7", "--results", path)
    assert finished.returncode == 1 and "--family relu --plan 7  # 1 wrong" in finished.stdout
    assert path.read_text().endswith("}\n") and outcomes.resume(path) == [kept]
