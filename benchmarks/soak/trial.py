"""One plan: compiles it, runs each kind of row encrypted, and compares with the source."""

import time
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from case import Array, Case, Random
from families import FAMILIES, Effort, generator
from outcomes import OUT_OF_BOUNDS, REFUSED, RIGHT, WRONG, LayerErrors, Outcome
from roles import Reply, Roles
from unusual_rows import edge_row, near_ties, odd_rows, special_rows

import ringfold as rf

MOST_NEIGHBOURS = 7
MOST_MISSES = 5
# How Ringfold words a panic that it has caught.
PANIC = "a bug in Ringfold"


class Row(NamedTuple):
    """One input, its kind, and how a failure names it."""

    kind: str
    name: str
    values: Array


def try_plan(plan: tuple[str, int], cuts: bool = True) -> Outcome:
    """The outcome of the plan with this family and number. An exception is part of it.

    Unless the compiler `cuts`, the server does all the work.
    """
    outcome, start = Outcome(*plan), time.monotonic()
    try:
        family, random = FAMILIES[outcome.family], generator(*plan)
        try_case(replace(family.draw(random), cuts=cuts), family.effort, random, outcome)
    except Exception as fault:  # noqa: BLE001
        place = traceback.extract_tb(fault.__traceback__)[-1]
        outcome.crash = f"{type(fault).__name__} in {place.name}: {_one_line(fault)}"
    outcome.seconds = time.monotonic() - start
    return outcome


def try_case(case: Case, effort: Effort, random: Random, outcome: Outcome) -> None:
    """Fills in `outcome` as it goes."""
    outcome.case = str(case)
    outcome.examples = len(case.data.examples) if case.data.shows_examples else 0
    try:
        model = case.compile()
    except rf.Error as refusal:
        if PANIC in str(refusal):
            raise
        outcome.refusal = f"{type(refusal).__name__}: {_one_line(refusal)}"
        return
    outcome.report = model.report.to_dict()
    # Each part has its own generator, so that a changed plan is still sent the same rows.
    ordinary, special, odd, debug = random.spawn(4)
    trial = RowSender(case, model, Roles(model, uses_public_key=random.random() < 0.25), outcome)
    trial.send_ordinary(ordinary, effort)
    trial.send_special(special, effort)
    trial.send_odd(odd, effort)
    # A debug run has keys of its own, and those of a bootstrap take gigabytes.
    del trial
    outcome.layers = layer_errors(model, debug.permutation(case.data.examples)[: effort.debug])


class RowSender:
    """Sends rows through one pair of roles, and counts what comes back."""

    def __init__(self, case: Case, model: rf.Model, roles: Roles, outcome: Outcome) -> None:
        self._case, self._roles, self._outcome = case, roles, outcome
        self._lanes, self._tolerance = model.report.batch_size, model.report.tolerance

    def send_ordinary(self, random: Random, effort: Effort) -> None:
        """Examples and held-out rows, in ciphertexts of their own."""
        data, room = self._case.data, effort.ordinary * self._lanes
        if data.shows_examples:
            chosen = self._hardest_first(random)[:room]
            self._send([Row("example", f"example {at}", data.examples[at]) for at in chosen])
        held_out = enumerate(data.held_out[:room])
        self._send([Row("held-out", f"held-out row {at}", row) for at, row in held_out])

    def send_special(self, random: Random, effort: Effort) -> None:
        """Special inputs together, and those at the edge singly, since they may corrupt others."""
        together = special_rows(random, self._case)[: effort.ordinary * max(self._lanes, 2)]
        refused = self._send([Row("special", *named) for named in together])
        # One of them may have corrupted the ciphertext, and so hidden the errors of the others.
        for row in refused[: effort.resent] if len(refused) > 1 and self._lanes > 1 else ():
            self._send([row])
        for _ in range(effort.edges):
            self._send([Row("special", *edge_row(random, self._case, self._roles.accepts))])
        ties = near_ties(random, self._case, effort.ties * self._lanes)
        self._send([Row("near tie", *named) for named in ties])

    def send_odd(self, random: Random, effort: Effort) -> None:
        """Odd rows, one to a ciphertext, so that the refusal of one hides no other's error."""
        rows = [Row("odd", *named) for named in odd_rows(random, self._case)]
        examples, runs = self._case.data.examples, 0
        while rows and runs < effort.odd:
            together = [rows.pop()]
            is_accepted = self._roles.accepts(together[0].values)
            if is_accepted and runs % 2 == 0:
                name = f"an example beside {together[0].name}"
                for values in examples[: min(self._lanes - 1, MOST_NEIGHBOURS)]:
                    together.insert(
                        random.integers(2) * len(together), Row("neighbour", name, values)
                    )
            self._send(together)
            runs += is_accepted
        if effort.batches_odd:
            self._send(rows[: self._lanes])

    def _hardest_first(self, random: Random) -> list[int]:
        """All examples: the furthest from the mean and the nearest, extreme results, then the rest."""
        data = self._case.data
        mean, deviation = data.standardizer()
        scores = np.abs((data.examples - mean) / deviation).reshape(len(data.examples), -1)
        result = self._case.expected(data.examples)[:, 0]
        # A probability is most sensitive half way between its extremes.
        off_centre = np.abs(result - (result.max() + result.min()) / 2)
        measures = (-scores.max(1), scores.sum(1), off_centre, result, -result)
        hardest = random.permutation([measure.argmin() for measure in measures])
        return list(dict.fromkeys(map(int, [*hardest, *random.permutation(len(result))])))

    def _send(self, rows: Sequence[Row]) -> list[Row]:
        """Counts `rows`, and gives those that decryption refused."""
        refused = []
        for first in range(0, len(rows), self._lanes):
            batch = rows[first : first + self._lanes]
            values = np.stack([row.values for row in batch])
            reply = self._roles.send(values)
            self._count(batch, self._case.expected(values), reply)
            refused += [batch[index] for index in reply.refused]
        return refused

    def _count(self, rows: Sequence[Row], expected: Array, reply: Reply) -> None:
        verdicts = dict.fromkeys(reply.out_of_bounds, OUT_OF_BOUNDS)
        verdicts |= dict.fromkeys(reply.refused, REFUSED)
        for index, result in reply.results.items():
            # Where the source gives no number, as for 0 / 0, this is NaN, and any result is wrong.
            error = np.abs(result - expected[index].reshape(result.shape)).max()
            verdicts[index] = RIGHT if error <= self._tolerance else WRONG
            if verdicts[index] == WRONG and len(self._outcome.misses) < MOST_MISSES:
                miss = f"{rows[index].name} is off by {error / self._tolerance:.3g} tolerances"
                self._outcome.misses.append(miss)
        for index, row in enumerate(rows):
            self._outcome.counts[row.kind][verdicts[index]] += 1


def layer_errors(model: rf.Model, rows: Array) -> list[LayerErrors]:
    """Each layer's errors, pooled over a debug run of each of `rows` under a new key."""
    pooled: dict[int, LayerErrors] = {}
    for run, row in enumerate(rows):
        # A model keeps the key of its first run, and a copy makes its own.
        copy = rf.Model.from_bytes(model.to_bytes()) if run else model
        for index, layer in enumerate(copy.debug(row[None]).layers):
            if layer.measured_rms_error is None:
                continue
            place = Path(str(layer.location)).name
            name = f"layer {index} ({', '.join(layer.operations)} at {place})"
            if layer.simulated_rms_error is None:
                raise ArithmeticError(f"{name} has no simulated error: noise left a range")
            errors = pooled.setdefault(index, LayerErrors(name))
            errors.values += layer.measured_values
            errors.measured += layer.measured_values * layer.measured_rms_error**2
            errors.simulated += layer.measured_values * layer.simulated_rms_error**2
    return list(pooled.values())


def _one_line(fault: Exception) -> str:
    return " ".join(str(fault).split())
