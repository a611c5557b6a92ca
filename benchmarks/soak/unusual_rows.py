"""Rows that are not drawn like the examples: special inputs, and the mistakes of real clients."""

from collections.abc import Callable, Iterator

import numpy as np
from case import Array, Case, Random, pick

Named = tuple[str, Array]

# How far from the examples' mean, in their deviations, the edge of the bounds is looked for.
REACHES = np.geomspace(1000, 0.5, 150)
BISECTIONS = 36


def special_rows(random: Random, case: Case) -> list[Named]:
    """Zeros, constants, ties, and corners of the declared range or of the examples' own box."""
    examples = case.data.examples
    low, high = case.data.declared or (examples.min(0), examples.max(0))
    ones, signs = np.ones_like(examples[0]), _signs(random, case)
    tied = examples[random.integers(len(examples))].copy()
    tied.flat[random.integers(tied.size)] = tied.flat[0] = tied.max()
    rows = [
        ("zeros", 0 * ones),
        ("ones", ones),
        ("a constant", np.median(examples) * ones),
        ("the mean", examples.mean(0)),
        ("a tie", tied),
        ("the lower bounds", low * ones),
        ("the upper bounds", high * ones),
        ("the corner of the weights' signs", np.where(signs > 0, high, low)),
        ("the opposite corner", np.where(signs > 0, low, high)),
    ]
    return [rows[index] for index in random.permutation(len(rows))]


def edge_row(random: Random, case: Case, is_accepted: Callable[[Array], bool]) -> Named:
    """The furthest row that encryption accepts, towards a corner or along one column."""
    (mean, deviation), direction = case.data.standardizer(), _signs(random, case)
    name = "a corner at the accepted bounds"
    if random.random() < 0.4:
        name = "one column at its accepted bound"
        direction = direction * (np.arange(mean.size) == random.integers(mean.size)).reshape(
            mean.shape
        )
    rows = (mean + reach * deviation * direction for reach in REACHES)
    low, high = case.data.declared or (-np.inf, np.inf)
    return name, next(filter(is_accepted, (row.clip(low, high) for row in rows)), mean)


def near_ties(random: Random, case: Case, count: int) -> list[Named]:
    """Up to `count` rows between two held-out ones, ever nearer to where the results change most."""
    rows: list[Named] = []
    while len(rows) < count:
        first, second = random.permutation(case.data.held_out)[:2]
        low, high = first, second
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            steps = np.abs(np.diff(case.expected(np.stack([low, middle, high])), axis=0)).max(1)
            low, high = (low, middle) if steps[0] >= steps[1] else (middle, high)
        shares = 10 ** random.uniform(-7, -1, 8)
        rows += [(f"{share:.1e} before a tie", low + share * (first - low)) for share in shares[:4]]
        rows += [
            (f"{share:.1e} past a tie", high + share * (second - high)) for share in shares[4:]
        ]
    return rows[:count]


def odd_rows(random: Random, case: Case) -> Iterator[Named]:
    """Held-out rows, each with one mistake. Every mistake comes twice."""
    mean, deviation = (each.ravel() for each in case.data.standardizer())
    for mistake in random.permutation(12) % 6:
        drawn = case.data.held_out[random.integers(len(case.data.held_out))]
        row = drawn.flatten()
        column, other = random.choice(row.size, 2, replace=False)
        if mistake == 0:
            name = "a lost decimal point"
            row[column] *= pick(random, (10, 100))
        elif mistake == 1:
            name = "wrong units"
            row *= pick(random, (1 / 16, 0.4536, 2.54, 3.281))
        elif mistake == 2:
            name = "one outlier"
            row[column] = mean[column] + deviation[column] * random.uniform(4, 20) * pick(
                random, (1, -1)
            )
        elif mistake == 3:
            name = "a row shrunken to 0"
            row *= 10 ** random.uniform(-3, -1)
        elif mistake == 4:
            name = "a row shrunken to the mean"
            row = mean + (row - mean) * 10 ** random.uniform(-3, -0.5)
        else:
            name = "swapped columns"
            row[[column, other]] = row[[other, column]]
        yield name, row.reshape(drawn.shape)


def _signs(random: Random, case: Case) -> Array:
    """The signs that drive one unit of the first layer furthest, up or down."""
    unit = case.weights[:, random.integers(case.weights.shape[1])]
    signs = np.where(unit == 0, random.choice((1.0, -1.0), unit.size), np.sign(unit))
    return np.asarray(signs * pick(random, (1, -1))).reshape(case.data.examples.shape[1:])
