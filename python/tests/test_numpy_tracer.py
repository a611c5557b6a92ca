"""Functions of operators and NumPy calls, against NumPy itself."""

import math
import subprocess
import sys

import numpy as np
import pytest
from numpy.polynomial import Chebyshev, Polynomial, chebyshev, polynomial

import ringfold as rf
from ringfold import _core
from ringfold.capture.values import leaves

RANDOM = np.random.default_rng(0)
W, V, M, T = (RANDOM.normal(size=shape) for shape in [(4, 3), (3,), (2, 3), (2, 3, 4)])


def writes_through_views(x):
    y = x.copy()
    row, column, snapshot = y[0], y.T[1], y.flatten()
    y[:, 1:] += x[:, :2]
    row *= 2
    y.reshape(-1)[[0, 5]] = [7, 8]
    first = total = y.sum()
    total += 1
    return y, row, column, snapshot, first, total


def fills_an_array(x):
    out = np.zeros_like(x)
    for i in range(3):
        out[:, i] = x[:, i] * i
    np.add(out, 1, out=out)
    return out


def changes_a_constant(x):
    factor = np.ones(3)
    first = x * factor
    factor += 1
    return first, x * factor


CASES = {
    "operators": lambda x: (1 - x) * (V + x) / 2 - (+x) ** 3 + 2 / x - (-x) + abs(x - 1) + 2**x,
    "NumPy scalars and lists": lambda x: np.float32(2) * x + [1, 2, 3] - np.int64(1),
    "matmul": lambda x: (x @ W.T, W @ x.T, x @ x.T, x[0] @ V, W.tolist() @ x[0], x @ T),
    "dot": lambda x: (np.dot(W, x[0]), x.dot(V), np.dot(x, T), np.dot(2, x), np.vdot(x, M)),
    "contractions": lambda x: (np.inner(x, W), np.outer(V, x), np.tensordot(x, T), np.trace(x)),
    "einsum": lambda x: (
        np.einsum("ij,kj->ki", x, W),
        np.einsum("ii", x[:, :2]),
        np.einsum("ij,ijk", x, T),
    ),
    "convolve": lambda x: [np.convolve(x.ravel(), W[:, 0], m) for m in ("full", "same", "valid")],
    "sums": lambda x: (x.sum(), np.sum(x, 0), x.sum(axis=(0, 1), keepdims=True), sum(x), x.sum(())),
    "means": lambda x: (x.mean(1), np.average(x, 1, V**2), np.mean(x, dtype=np.float64)),
    "spreads": lambda x: (x.var(), x.var(1, ddof=1), np.std(x, axis=0)),
    "extremes": lambda x: (x.max(), np.min(x, 1), np.maximum(x, V), np.minimum(1, x)),
    "running": lambda x: (x.prod(), x.prod(1), x.cumsum(), np.cumsum(x, 0), np.diff(x, 2)),
    "ufunc methods": lambda x: (np.add.reduce(x), np.subtract.outer(x, V)),
    "norms": lambda x: (np.linalg.norm(x), np.linalg.norm(x, 1, axis=1), np.hypot(x, V)),
    "functions": lambda x: [f(x) for f in (np.exp, np.log, np.sqrt, np.tanh, np.sin, np.square)],
    "derived functions": lambda x: (np.log1p(x), np.log2(x), np.arctan(x), np.logaddexp(x, V)),
    "clip": lambda x: (np.clip(x, 0.8, 1.2), x.clip(None, 1), np.clip(x, V, np.inf), x.clip(min=1)),
    "polynomials": lambda x: (
        np.polyval(V, x),
        polynomial.polyval(x, V),
        chebyshev.chebval(x, W[:, 0]),
    ),
    "series objects": lambda x: (
        Polynomial(V)(x),
        Chebyshev(V, domain=[0, 2])(x),
        np.polyval([2], x),
    ),
    "shapes": lambda x: (x.reshape(3, -1), x.reshape((6,), order="F"), x.T, x[None].squeeze()),
    "axes": lambda x: (x.transpose(1, 0), np.expand_dims(x, 1), np.broadcast_to(x, (2, 2, 3))),
    "indexing": lambda x: (x[1, 2], x[::-1, 1:], x[..., [2, 0]], x[M > 0], x[-1][0], len(x) * x),
    "roll": lambda x: (np.roll(x, 2), np.roll(x, -1, 1), np.roll(x, (1, 1), (0, 1))),
    "joins": lambda x: (
        np.concatenate([x, M], 1),
        np.stack([M, x], -1),
        np.vstack([x, V]),
        np.append(x, 1),
    ),
    "scalars in an array": lambda x: np.array([x[0, 0] * x[0, 1], x[1, 2], 1.0]) * x,
    "pad": lambda x: (
        np.pad(x, 1),
        np.pad(x, ((0, 1), (2, 0)), constant_values=3),
        np.pad(x, 1, "edge"),
    ),
    "moves": lambda x: (np.flip(x), np.tile(x, 2), x.repeat(2, 0), np.split(x, 3, 1), np.triu(x)),
    "where": lambda x: (np.where(M > 0, x, 0), np.where(M > 0, V, x * x)),
    "writes through views": writes_through_views,
    "fills an array": fills_an_array,
    "changes a constant": changes_a_constant,
    "own function": rf.elementwise(math.atan),
}


@pytest.mark.parametrize("name", CASES)
def test_the_program_computes_what_numpy_does(name):
    example, x = np.random.default_rng(1).uniform(0.5, 1.5, (2, 2, 3))
    captured = rf.trace(CASES[name], [example])
    assert captured.frontend == "numpy"
    assert "torch.call" not in captured.program.to_text()
    found = _core.Reference(captured.compilation).run([x])
    for result, expected in zip(found, leaves(CASES[name](x)), strict=True):
        np.testing.assert_allclose(
            result, np.asarray(expected, float), rtol=1e-10, atol=1e-12, strict=True
        )


@pytest.mark.parametrize("name", ["matmul", "polynomials", "joins", "writes through views"])
def test_an_encrypted_run_is_within_its_tolerance(name):
    x = np.random.default_rng(2).uniform(0.5, 1.5, (2, 3))
    found = rf.compile(CASES[name], [x], tolerance=1e-4).run(x)
    for result, expected in zip(found, CASES[name](x), strict=True):
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4, strict=True)


def adds_into_a_plain_array(x):
    total = np.zeros(3)
    total += x
    return total


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x if x.sum() else -x, "steer a branch"),
        (lambda x: max(x[0], x[1]), "steer a branch"),
        (lambda x: math.exp(x[0]), "cannot become a Python number"),
        (lambda x: np.asarray(x, object), "cannot become a plain array"),
        (lambda x: x[x > 0], "shape"),
        (adds_into_a_plain_array, "in place"),
    ],
)
def test_what_needs_a_value_is_refused_with_its_line(function, cause):
    with pytest.raises(rf.UnsupportedError, match=rf"test_numpy_tracer.py:\d+: .*{cause}"):
        rf.trace(function, [V])


def test_unknown_functions_are_reported_together():
    def function(x):
        y = np.partition(x, 1)
        return np.spacing(y) + np.nextafter(x, y)

    line = function.__code__.co_firstlineno
    with pytest.raises(rf.UnsupportedError) as caught:
        rf.compile(function, [V])
    for offset, name in [(1, "partition"), (2, "spacing"), (2, "nextafter")]:
        assert f"test_numpy_tracer.py:{line + offset}: numpy.{name} " in str(caught.value)


def test_unknown_functions_of_public_arguments_run():
    def function(x, w):
        return x * np.sort(w) + np.sort(-w) + np.where(w > 0, x, 0)

    model = rf.compile(function, [(V, V)], inputs={"w": rf.message()}, tolerance=1e-4)
    np.testing.assert_allclose(model.run(V, -V), function(V, -V), atol=1e-4)


def test_a_value_from_another_trace_is_refused():
    kept = []
    rf.trace(lambda x: kept.append(x) or x, [V])
    with pytest.raises(rf.InputError, match="another trace"):
        rf.trace(lambda x: x + kept[0], [V])


def test_an_own_function_takes_numbers_and_arrays():
    ramp = rf.elementwise(lambda x: max(x, 0))
    assert ramp(-2) == 0
    np.testing.assert_array_equal(ramp(M), np.maximum(M, 0))


def test_nothing_imports_torch():
    code = (
        "import sys, ringfold as rf\n"
        "y = rf.compile(lambda a, b: a * b, [(7, 8)]).run(7, 8)\n"
        "print(round(float(y)), 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["56", "False"]
