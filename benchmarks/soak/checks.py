"""The requirements that the soak's outcomes must meet."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from outcomes import OUT_OF_BOUNDS, REFUSED, RIGHT, VERDICTS, WRONG, LayerErrors, Outcome
from sizes import Minimums

MOST_RATIO = 1.5
LEAST_VALUES = 200
MANY_EXAMPLES = 400
# One held-out row in this many may be refused, with many examples and with fewer.
REFUSED_ONE_IN = {True: 500, False: 50}


class Check(NamedTuple):
    """One requirement with its figure, and the plans that count against it."""

    line: str
    is_met: bool
    culprits: Sequence[tuple[Outcome, str]] = ()


def compared(outcome: Outcome) -> list[LayerErrors]:
    """The layers that have enough values to be judged."""
    return [layer for layer in outcome.layers if layer.values >= LEAST_VALUES]


def _refused(outcome: Outcome, kind: str) -> int:
    return outcome.count(OUT_OF_BOUNDS, REFUSED, kinds=(kind,))


def _crash(outcome: Outcome) -> str | None:
    return outcome.crash


def _wrong(outcome: Outcome) -> str | None:
    count = outcome.count(WRONG)
    return f"{count} wrong: {'; '.join(outcome.misses)}" if count else None


def _refused_examples(outcome: Outcome) -> str | None:
    count = _refused(outcome, "example")
    return f"{count} of its examples refused" if count else None


def _false_proof(outcome: Outcome) -> str | None:
    count = outcome.count(REFUSED) if outcome.report.get("ranges") == "proved" else 0
    return f"proved, yet {count} rows within the bounds refused" if count else None


def _noisy_layers(outcome: Outcome) -> str | None:
    # A function that is linear on its whole range may leave a plan that returns its argument.
    is_identity = not outcome.layers and outcome.report.get("levels") == 0
    if outcome.report and not outcome.crash and not is_identity and not compared(outcome):
        return f"no layer has {LEAST_VALUES} measured values"
    noisy = [layer for layer in compared(outcome) if not layer.ratio <= MOST_RATIO]
    return (
        "; ".join(f"{it.name} has {it.ratio:.3g} times its simulated error" for it in noisy) or None
    )


# What no single plan may show.
FAULTS: dict[str, Callable[[Outcome], str | None]] = {
    "no plan crashes": _crash,
    "no result is silently wrong": _wrong,
    "no example is refused": _refused_examples,
    "a proved plan serves every row that it encrypts": _false_proof,
    f"each layer's RMS error is at most {MOST_RATIO} times the simulated one": _noisy_layers,
}


def faults(outcome: Outcome) -> list[str]:
    """All that is wrong with one plan."""
    return [fault for find in FAULTS.values() if (fault := find(outcome))]


def checks(outcomes: Sequence[Outcome], minimums: Minimums) -> list[Check]:
    """Every requirement. The run passes if all are met."""
    found = []
    for line, find in FAULTS.items():
        culprits = [(outcome, fault) for outcome in outcomes if (fault := find(outcome))]
        found.append(Check(f"{line}: {len(culprits)} plans fail", not culprits, culprits))
    return [
        *found,
        _held_out(outcomes, True),
        _held_out(outcomes, False),
        *_reach(outcomes, minimums),
    ]


def _held_out(outcomes: Sequence[Outcome], has_many: bool) -> Check:
    chosen = [outcome for outcome in outcomes if (outcome.examples >= MANY_EXAMPLES) == has_many]
    counts = [
        (it, _refused(it, "held-out"), it.count(*VERDICTS, kinds=("held-out",))) for it in chosen
    ]
    refused, rows = sum(count[1] for count in counts), sum(count[2] for count in counts)
    one_in, side = REFUSED_ONE_IN[has_many], "from" if has_many else "under"
    line = f"at most 1 held-out row in {one_in} is refused {side} {MANY_EXAMPLES} examples"
    worst = sorted((count for count in counts if count[1]), key=lambda count: -count[1])
    culprits = [
        (outcome, f"{some} of {sent} held-out rows refused") for outcome, some, sent in worst
    ]
    return Check(f"{line}: {refused} of {rows}", refused * one_in <= rows, culprits)


def _reach(outcomes: Sequence[Outcome], minimums: Minimums) -> list[Check]:
    """Only plans with secure parameters count."""
    secure = [outcome for outcome in outcomes if outcome.report.get("security")]
    rows = sum(outcome.count(RIGHT, REFUSED, WRONG) for outcome in secure)
    bootstrapping = sum(outcome.report["bootstraps"] > 0 for outcome in secure)
    figures = [
        ("secure plans", len(secure), minimums.plans),
        ("rows encrypted under them", rows, minimums.rows),
        ("of them bootstrap", bootstrapping, minimums.bootstrapping),
    ]
    return [
        Check(f"at least {least} {what}: {count}", count >= least)
        for what, count, least in figures
        if least
    ]
