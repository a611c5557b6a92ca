"""Lists of traced values wherever NumPy takes an array, and `cov` and `corrcoef`."""

import dataclasses
import functools
import threading

import numpy as np
import pytest
import scipy.special
import torch
from numpy import array, mean

import ringfold as rf
from ringfold import _core
from ringfold.capture.values import leaves

RANDOM = np.random.default_rng(0)
W, V = RANDOM.normal(size=(4, 3)), RANDOM.normal(size=3)
COUNTS, WEIGHTS = np.array([2, 1, 3]), np.array([0.5, 2.0, 1.25])
AVERAGE = functools.partial(np.mean, axis=0)


def pooled(parts):
    return np.max(parts, axis=0)


def imports_inside(a, b, c):
    import numpy.linalg
    from numpy import exp

    return numpy.linalg.norm([a, b]), exp([a, c])


def closes_over(library, join=np.array):
    def recurse(parts, depth):
        return recurse([*parts, library.sum(parts, 0)], depth - 1) if depth else join(parts)

    return lambda a, b, c: recurse([a, b], 2)


def writes(a, b, c):
    copy, same = np.array(a), np.asarray(b := b * 1)
    both = np.array([a, b])
    copy[0], same[1], both[1, 2] = 5, 6, 7
    return a, b, copy, both


@dataclasses.dataclass
class Scores:
    best: object


@dataclasses.dataclass
class Layer:
    weight: np.ndarray

    def __call__(self, parts):
        return self.weight @ parts

    @staticmethod
    def joined(*parts):
        return np.asarray(parts)


class Pooling(Layer):
    def __call__(self, parts):
        return np.maximum(super().__call__(parts), 0).mean(0)


class Ensemble:
    def __init__(self):
        self.members = {"all": [Pooling(W), Pooling(-W)]}

    def predict(self, a, b, c):
        return Scores(self.vote([member([a, b, c]) for member in self.members["all"]]))

    def vote(self, scores):
        return np.min(scores, 0) + Layer(V[:2])(Layer.joined(*scores))


CASES = {
    "reductions": lambda a, b, c: [
        f([a, b, c], axis=axis)
        for f in (np.mean, np.sum, np.max, np.min, np.var, np.std, np.prod, np.cumsum)
        for axis in (None, 0, 1)
    ],
    "imported names": lambda a, b, c: (mean((a, b), 0), array([a, c]).max(0), AVERAGE([b, c])),
    "arrays": lambda a, b, c: (
        np.array([a, b], dtype=float).T @ W[:2],
        np.asarray(a),
        np.array(a[0], ndmin=2),
        np.full((2, 3), b),
        np.ascontiguousarray([a]),
    ),
    "nested and mixed": lambda a, b, c: (
        np.array([[a, V], [[1, b[0], 2], c]]),
        np.average([a, V, [1, 2, 3]], 0, WEIGHTS),
        np.average(W[:3], 0, [a[0], b[0], 1]),
    ),
    "scalars": lambda a, b, c: (np.max([a[0], b @ c, 1.0]), np.tanh([a.sum(), b[1]])),
    "products": lambda a, b, c: (
        np.dot([a, b], V),
        np.dot([a, b], c),
        np.einsum("ij,kj", [a, b], W),
        np.linalg.multi_dot([W, [a, b, c], V]),
        np.outer([a[0], b[0]], V),
    ),
    "operators of constants": lambda a, b, c: (
        W @ [a, b, c],
        [a, b] @ W.T,
        (2 * W[1:]).dot([a, b, c]),
        W.dot(a),
        np.ones(3) - (a, b),
    ),
    "ufuncs": lambda a, b, c: (
        np.exp([a, b]),
        np.maximum([a, b], 1),
        np.add.reduce([a, b]),
        scipy.special.expit([a, b]),
    ),
    "SciPy's softmax": lambda a, b, c: (
        scipy.special.softmax([a, b], axis=0),
        scipy.special.log_softmax([a, b]),
    ),
    "moves": lambda a, b, c: (
        np.transpose([a, b]),
        np.reshape([a, b], -1),
        np.concatenate([[a, b], W]),
        np.vstack([[a, b], V]),
        np.block([[a, 1], [V, c[0]]]),
        np.r_[a, 1, V],
        np.c_[a, b],
        np.where(W[:2] > 0, [a, b], 0),
        np.shape([a, b])[0] * c,
    ),
    "a helper": lambda a, b, c: [*map(pooled, [[a, b], [b, c]])],
    "imports inside": imports_inside,
    "closures": closes_over(np),
    "writes": writes,
    "methods": Ensemble().predict,
    "cov": lambda a, b, c: (
        np.cov(a),
        np.cov(a, b),
        np.cov([a, b], V, bias=True),
        np.cov(np.stack([a, b], 1), c[:, None], rowvar=False, ddof=2),
        np.cov(V, a, fweights=COUNTS),
        np.cov([a, b], aweights=WEIGHTS),
        np.cov(a, b, ddof=0, fweights=COUNTS, aweights=c),
        np.cov(W, fweights=COUNTS, aweights=c),
    ),
    "corrcoef": lambda a, b, c: (
        np.corrcoef(a),
        np.corrcoef(a, V),
        np.corrcoef([a, b, c], rowvar=False),
        np.corrcoef([a, b], c),
    ),
}
IN_TORCH = {
    "torch.tensor": lambda a, b, c: torch.tensor([[a[0], 0.1], [b @ c, 2]]) * a[:2],
    "torch.cov": lambda a, b, c: (
        a.cov(),
        torch.cov(torch.stack([a, b]), correction=0),
        torch.cov(torch.stack([a, b]), fweights=torch.tensor(COUNTS), aweights=c),
    ),
    "torch.corrcoef": lambda a, b, c: torch.corrcoef(torch.stack([a, b, c])),
}


def call(seed):
    return tuple(np.random.default_rng(seed).uniform(0.5, 1.5, (3, 3)))


@pytest.mark.parametrize("name", CASES | IN_TORCH)
def test_the_program_computes_what_the_source_does(name):
    source, form = (CASES[name], np.array) if name in CASES else (IN_TORCH[name], torch.tensor)
    captured = rf.trace(source, tuple(map(form, call(0))))
    assert "torch.call" not in captured.program.to_text()
    found = _core.Reference(captured.compilation).run(call(1))
    for result, expected in zip(found, leaves(source(*map(form, call(1)))), strict=True):
        np.testing.assert_allclose(result, np.asarray(expected), 1e-10, 1e-12, strict=True)


def test_a_list_gives_the_program_of_a_stack():
    def operations(source):
        program = rf.trace(source, tuple(np.ones((3, 1000)))).program
        return [operation.name for operation in program.walk()]

    assert operations(lambda a, b, c: np.mean([a, b, c], axis=0)) == operations(
        lambda a, b, c: np.stack([a, b, c]).mean(0)
    )


def test_the_mean_of_three_arguments_runs_encrypted():
    model = rf.compile(lambda a, b, c: np.mean([a, b, c], axis=0), call(0), tolerance=1e-5)
    np.testing.assert_allclose(model.run(*call(0)), np.mean(call(0), axis=0), 0, 1e-5)


def test_a_jitted_helper_takes_a_list():
    helper = rf.jit(pooled)
    captured = rf.trace(lambda a, b, c: helper([a, b, c]), call(0))
    (found,) = _core.Reference(captured.compilation).run(call(1))
    np.testing.assert_array_equal(found, pooled(call(1)))


def test_a_list_has_numpys_element_type():
    pixels = np.uint8([0, 100, 200])
    with pytest.raises(rf.UnsupportedError, match="this uint8 result can wrap"):
        rf.compile(lambda x: np.array([x, x]) + 100, [pixels // 2])
    model = rf.compile(lambda x: np.array([x, V]) + 100, [pixels], tolerance=1e-3)
    np.testing.assert_allclose(model.simulate(pixels), np.array([pixels, V]) + 100, 0, 1e-3)


def test_other_threads_see_numpy_and_the_source_unchanged():
    seen, before = set(), (id(np), id(np.mean), id(mean), id(pooled), id(W))

    def look():
        seen.add((id(np), id(np.mean), id(mean), id(pooled), id(W)))

    # Only an object of another module reaches the function as it is.
    run = functools.lru_cache(0)(look)

    def source(a, b, c):
        result = np.mean([a, b]) + mean([a, c]) + pooled([a, b]) + (W @ [a, b, c])[0]
        (thread := threading.Thread(target=run)).start()
        thread.join()
        return result

    rf.trace(source, call(0))
    assert seen == {before}


def test_a_source_without_a_file_and_torch_examples():
    source = eval("lambda a, b, c: np.sum([a, b, c], 0)", {"np": np, "__name__": "__main__"})
    model = rf.compile(source, tuple(map(torch.tensor, call(0))), tolerance=1e-4)
    np.testing.assert_allclose(model.simulate(*call(0)), np.sum(call(0), 0), 0, 1e-4)


def test_a_ragged_list_is_refused_with_its_line():
    with pytest.raises(rf.InputError, match=r"test_traced_lists.py:\d+"):
        rf.trace(lambda a, b, c: np.mean([a, b[1:]], 0), call(0))


@pytest.mark.parametrize("examples", [1, 20])
def test_a_correlation_of_columns_in_different_units(examples):
    random = np.random.default_rng(0)
    a = random.normal(50, 10, (examples, 100))
    calls = list(zip(a, 0.002 * a + random.normal(0, 0.02, a.shape), strict=True))
    model = rf.compile(lambda a, b: np.corrcoef(a, b), calls, tolerance=1e-3)
    np.testing.assert_allclose(model.simulate(*calls[0]), np.corrcoef(*calls[0]), 0, 1e-3)
