"""Random tables: standardized, in raw units, skewed, uniform, or whole numbers like pixels."""

import numpy as np
from case import Array, Data, Random, pick

EXAMPLE_COUNTS = (24, 60, 100, 200, 400, 400, 500, 500)
HELD_OUT_ROWS = 128
SPANS = ((0.0, 1.0), (-1.0, 1.0), (0.5, 2.0), (-20.0, 20.0), (0.0, 255.0), (-900.0, 900.0))
KINDS = ("standardized", "standardized", "raw", "raw", "skewed", "uniform", "uniform", "pixel")


def draw_table(random: Random, width: int, may_hide_examples: bool = True) -> Data:
    """Examples and held-out rows of `width` columns."""
    kind, count = pick(random, KINDS), pick(random, EXAMPLE_COUNTS)
    shape = (count + HELD_OUT_ROWS, width)
    units = 10 ** random.uniform(-2, 2, width)
    declared, shows_examples = None, True
    if kind == "standardized":
        rows = _correlated(random, shape)
        if random.random() < 0.25:
            rows, declared = rows.clip(-4, 4), (-4.0, 4.0)
    elif kind == "raw":
        rows = (_correlated(random, shape) + random.uniform(0, 8, width)) * units
    elif kind == "skewed":
        rows = np.exp(_correlated(random, shape) * random.uniform(0.2, 0.7, width)) * units
    elif kind == "uniform":
        span = pick(random, SPANS)
        rows = random.uniform(*span, shape)
        if random.random() < 0.7:
            declared, shows_examples = span, not may_hide_examples or random.random() < 0.6
    else:
        rows = (6 + 6 * _correlated(random, shape)).round().clip(0, 16)
        # A corner pixel: dark in every example, and faintly lit in a few other rows.
        rows[:, 0] = 0
        rows[count::32, 0] = 1
    return Data(kind, rows[:count], rows[count:], declared, shows_examples)


def draw_counts(random: Random, width: int) -> Data:
    """Small whole numbers, in floats."""
    count, low = pick(random, EXAMPLE_COUNTS), pick(random, (0, -4))
    rows = random.integers(low, low + pick(random, (6, 12)), (count + HELD_OUT_ROWS, width))
    return Data("whole", rows[:count].astype(np.float64), rows[count:].astype(np.float64))


def _correlated(random: Random, shape: tuple[int, int]) -> Array:
    """Standard normal columns that share one factor."""
    loading = random.uniform(-0.7, 0.7, shape[1])
    shared, own = random.normal(size=(shape[0], 1)), random.normal(size=shape)
    return np.asarray(shared * loading + own * np.sqrt(1 - loading**2))
