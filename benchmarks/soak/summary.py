"""The soak's printed lines and tables."""

from collections.abc import Sequence

from checks import Check, compared, faults
from outcomes import KINDS, REFUSED, RIGHT, VERDICTS, WRONG, Outcome

MOST_CULPRITS = 10


def rerun(outcome: Outcome) -> str:
    """The command that draws this plan again."""
    return f"python benchmarks/soak/soak.py --family {outcome.family} --plan {outcome.number}"


def plan_lines(outcome: Outcome) -> str:
    """One line for a plan, then its faults and how to run it again."""
    report, found = outcome.report, faults(outcome)
    status = "FAIL" if found else "not compiled" if outcome.refusal else "ok"
    line = f"{status} {outcome.family} {outcome.number}, {outcome.seconds:.1f} s: {outcome.case}"
    if report:
        line += "; N = 2^{log_n}, {levels} levels, {batch_size} in a batch, {ranges}".format(
            **report
        )
        line += f", {report['bootstraps']} bootstraps" if report["bootstraps"] else ""
    notes = [*found, f"rerun: {rerun(outcome)}"] if found else []
    return "\n    ".join([line, *filter(None, [outcome.refusal]), *notes])


def summary(outcomes: Sequence[Outcome], checks: Sequence[Check]) -> str:
    """The rows by kind, the families, the refused compilations and the checks."""
    rows = [
        [kind, *(sum(it.counts[kind][verdict] for it in outcomes) for verdict in VERDICTS)]
        for kind in KINDS
    ]
    names = dict.fromkeys(outcome.family for outcome in outcomes)
    families = [
        _figures(name, [it for it in outcomes if it.family == name]) for name in sorted(names)
    ]
    headings = ["family", "plans", "not compiled", "failed", "rows", "worst layer", "seconds"]
    refusals = [
        f"not compiled: {it.family} {it.number}: {it.refusal}" for it in outcomes if it.refusal
    ]
    parts = [
        _table(["rows", *VERDICTS], rows),
        _table(headings, [*families, _figures("all", outcomes)]),
        "\n".join(refusals),
        "\n".join(line for check in checks for line in _check_lines(check)),
    ]
    return "\n\n".join(filter(None, parts))


def _figures(name: str, outcomes: Sequence[Outcome]) -> list[object]:
    ratios = [layer.ratio for outcome in outcomes for layer in compared(outcome)]
    return [
        name,
        sum(bool(outcome.report) for outcome in outcomes),
        sum(bool(outcome.refusal) for outcome in outcomes),
        sum(bool(faults(outcome)) for outcome in outcomes),
        sum(outcome.count(RIGHT, REFUSED, WRONG) for outcome in outcomes),
        f"{max(ratios):.3g}" if ratios else "",
        f"{sum(outcome.seconds for outcome in outcomes):.0f}",
    ]


def _check_lines(check: Check) -> list[str]:
    if check.is_met:
        return [f"ok    {check.line}"]
    shown = check.culprits[:MOST_CULPRITS]
    return [f"FAIL  {check.line}", *(f"      {rerun(it)}  # {fault}" for it, fault in shown)]


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [list(map(str, row)) for row in (headings, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
    )
