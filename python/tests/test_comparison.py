"""A capture gives what its untouched source gives, or is refused with the place where they part."""

import functools

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import ringfold as rf
from ringfold import _core
from ringfold.capture.values import leaves

torch.set_num_threads(1)
X = np.array([[1.0, 2], [3, 4]])
MASK = torch.tensor([False, True])


def written(write):
    def function(x):
        y = x * 1
        write(y)
        return y

    return function


def adds_under_a_mask(y):
    y[MASK] += y[~MASK]


NUMPY = {
    "write through einsum": written(lambda y: np.einsum("ii->i", y).__iadd__(1)),
    "write through a transposing einsum": written(lambda y: np.einsum("...j->j...", y)[0].fill(7)),
    "write through astype": written(lambda y: y.astype(float, copy=False).__imul__(2)),
    "write to a copy by astype": written(lambda y: y.astype(float).__imul__(2)),
    "write through real": written(lambda y: y.real.__imul__(2)),
    "out": written(lambda y: np.add(y, 1, out=y)),
    "out without axes": written(lambda y: np.add(y[0, 0], 9, out=y[1, 1, ...])),
    "isinstance": lambda x: x * 2 if isinstance(x, np.ndarray) else x,
    "attributes": lambda x: (x.real, x.imag, x.mT, x.conj(), x * x.itemsize),
    "questions": lambda x: x.astype(np.result_type(x, 1)) * np.isrealobj(x),
    "atleast_2d": lambda x: np.atleast_2d(x[0], x[0, 0], 3.0),
}
TORCH = {
    "write through data": written(lambda y: y.data.mul_(2)),
    "out": written(lambda y: torch.add(y, 1, out=y)),
    "attributes": lambda x: (x.real, x.mT, x.mH),
    "atleast_2d": lambda x: torch.atleast_2d(x[0], x[0, 0], torch.ones(2)),
    "masks": lambda x: (x[MASK], x[:, ~MASK], x[torch.eye(2) > 0], x[[True, False]], x[X > 1]),
    "positions": lambda x: (x[MASK.nonzero()], x[0].masked_select(MASK), x[torch.where(MASK)]),
    "a scale that keeps an extent": lambda x: nn.functional.interpolate(
        x[None, None], scale_factor=(1.1, 2), mode="bilinear"
    ),
    "write under a mask": written(adds_under_a_mask),
}


@pytest.mark.parametrize(
    ("function", "form"),
    [pytest.param(each, np.array, id=f"numpy {name}") for name, each in NUMPY.items()]
    + [pytest.param(each, torch.tensor, id=f"torch {name}") for name, each in TORCH.items()],
)
def test_the_program_computes_what_the_source_does(function, form):
    found = _core.Reference(rf.trace(function, [form(X)]).compilation).run([X * X])
    for result, expected in zip(found, leaves(function(form(X * X))), strict=True):
        np.testing.assert_array_equal(result, np.asarray(expected, float), strict=True)


def follows_memory(x):
    y = x + 1
    z = y.T.flatten("K")
    return z * 2


def branches_on_the_class(x):
    y = x + 1
    if type(x) in (np.ndarray, torch.Tensor):
        y = y * 2
    return y - 1


def wraps(x):
    y = x + 1
    z = y * 100
    return z / 2


@pytest.mark.parametrize(
    ("function", "x", "line", "how"),
    [
        (follows_memory, X, 2, r"z at \[1\] is 3 in the source and 4 in the Program"),
        (branches_on_the_class, X, 2, "the source goes on to"),
        (branches_on_the_class, torch.tensor(X), 1, "the source goes on to"),
        (wraps, X.astype(np.uint8), 2, r"z at \[0, 1\] is 44 in the source and 300"),
        (wraps, torch.tensor(X).byte(), 2, r"the result of mul at \[0, 1\] is 44 in the source"),
    ],
)
def test_a_difference_is_refused_where_it_starts(function, x, line, how):
    place = f"test_comparison.py:{function.__code__.co_firstlineno + line}"
    for capture in rf.trace, rf.compile, lambda source, calls: rf.jit(source)(*calls):
        with pytest.raises(rf.UnsupportedError, match=f"{place}: .*part here, where {how}"):
            capture(function, [x])


@pytest.mark.parametrize("examples", [[np.zeros((2, 2))], [np.ones((2, 2))], None])
def test_examples_that_hide_a_difference_do_not_help_it_through(examples):
    with pytest.raises(rf.UnsupportedError, match="On a made-up example"):
        rf.trace(follows_memory, examples, inputs={"x": rf.encrypted((2, 2))})


def test_many_examples_take_few_calls_and_the_extreme_ones_are_among_them():
    calls, rows = [], np.random.default_rng(0).uniform(size=(5000, 2))

    def clips(x):
        calls.append(x)
        return np.minimum(x, 2) if type(x) is np.ndarray else x

    rf.trace(clips, rows)
    assert len(calls) < 70
    rows[1234, 1] = 3
    for examples in rows, list(rows):
        with pytest.raises(rf.UnsupportedError, match="On example 1234"):
            rf.trace(clips, examples)


@pytest.mark.parametrize("form", [np.array, torch.tensor])
def test_a_source_that_writes_to_its_argument_leaves_the_examples_alone(form):
    for examples in form(X), [form(X)]:
        rf.compile(lambda x: x.__imul__(2), examples)
        np.testing.assert_array_equal(np.squeeze(leaves(examples)[0]), X)


def test_torch_takes_over_only_a_source_that_treats_arrays_alike():
    def converts(factor):
        return lambda x: torch.tanh(
            torch.from_numpy(x) * factor if isinstance(x, np.ndarray) else x
        )

    assert rf.trace(converts(1), [X]).frontend == "torch.export"
    with pytest.raises(rf.UnsupportedError, match="arrays and torch tensors differently"):
        rf.trace(converts(0.5), [X[:, ::-1]])


def test_random_numbers_and_state_are_refused():
    random, counts = np.random.default_rng(0), iter(range(100))
    for function in lambda x: x + random.normal(size=2), lambda x: x * next(counts):
        with pytest.raises(rf.UnsupportedError, match="other results each time"):
            rf.trace(function, [X])


@pytest.mark.parametrize("is_closed_over", [False, True])
def test_a_module_may_fill_a_cache_on_its_first_call(is_closed_over):
    class Positions(nn.Module):
        table = None

        def forward(self, x):
            if self.table is None:
                self.table = torch.arange(2.0)
            return x * self.table + self.by_length.setdefault(len(x), torch.ones(2))

    module, x = Positions(), torch.tensor(X)
    module.by_length = {}
    captured = rf.trace((lambda x: module(x)) if is_closed_over else module, [x])
    np.testing.assert_array_equal(_core.Reference(captured.compilation).run([x])[0], module(x))


def test_any_other_cache_must_be_filled_before_tracing():
    table, x = functools.cache(lambda: torch.arange(2.0)), torch.tensor(X)
    with pytest.raises(rf.InputError, match="call it once before tracing"):
        rf.trace(lambda x: x * table(), [x])


def deep_network(dtype):
    torch.manual_seed(0)
    layers = [[nn.Linear(32, 32), nn.LayerNorm(32), nn.GELU()] for _ in range(6)]
    return nn.Sequential(*functools.reduce(list.__add__, layers)).to(dtype)


NOISE = np.random.default_rng(0).normal(size=4096)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: (x + 1e4) - 1e4, np.float32(NOISE[:8] / 100)),
        (lambda x: (x * x).mean() - x.mean() ** 2, np.float32(NOISE + 1000)),
        (lambda x: (x - x.mean()).sum(), np.float32(NOISE)),
        (lambda x: (x - x.mean()).sum(), NOISE),
        (lambda x: x.sum(0), np.full((20000, 2), 0.1, np.float32)),
        (lambda x: np.tanh(x.astype(np.float16) * 3.1), NOISE),
        (lambda x: nn.functional.layer_norm(x, [64]), torch.tensor(NOISE[:64] + 1e4).float()),
        (deep_network(torch.float16), torch.tensor(NOISE[:32]).half()),
        (deep_network(torch.bfloat16), NOISE[:32]),
    ],
)
def test_the_sources_own_rounding_is_no_difference(function, x):
    assert rf.trace(function, [x]).inputs.popitem()[1].shape == tuple(x.shape)


def test_a_small_difference_is_not_taken_for_rounding():
    with pytest.raises(rf.UnsupportedError, match="part here"):
        rf.trace(lambda x: x * (1.0001 if type(x) is np.ndarray else 1), [np.float32(NOISE)])


@pytest.mark.parametrize(
    ("function", "x", "error", "cause"),
    [
        (lambda x: ~x, X, rf.InputError, "the source fails: .*invert"),
        (lambda x: ~x, torch.tensor(X), rf.InputError, "the source fails: ~"),
        (lambda x: x.reshape(3), X, rf.InputError, "the source fails: cannot reshape"),
        (lambda x: x.flat[0], X, rf.UnsupportedError, "no attribute 'flat'"),
        (lambda x: setattr(x, "data", x * 2) or x, torch.tensor(X), rf.UnsupportedError, ".data"),
        (lambda x: np.diag(x), np.ones(200_000), rf.LimitError, r"2\^28"),
        (lambda x: np.tile(x, 10**10), X, rf.LimitError, r"2\^28"),
        (lambda x: np.pad(x, 10**5), X, rf.LimitError, r"2\^28"),
        (lambda x: np.broadcast_to(x, (10**10, 2, 2)), X, rf.LimitError, r"2\^28"),
        (lambda x: x.repeat(10**5, 10**5), torch.tensor(X), rf.LimitError, r"2\^28"),
    ],
)
def test_a_fault_is_an_error_of_ours_with_its_line(function, x, error, cause):
    line = function.__code__.co_firstlineno
    with pytest.raises(error, match=f"test_comparison.py:{line}: .*{cause}"):
        rf.trace(function, [x])


def test_an_empty_result_is_given_with_the_others(tmp_path):
    x = np.arange(3.0)
    rf.compile(lambda x: np.array_split(x, 4), [x], tolerance=1e-3).save(tmp_path / "m.rf")
    client = rf.load_client(tmp_path / "m.client.json")
    server = rf.load(tmp_path / "m.rf").server(client.evaluation_keys)
    parts = client.decrypt(server.run(client.encrypt(x)))
    assert [part.shape for part in parts] == [(1,), (1,), (1,), (0,)]
    np.testing.assert_allclose(np.concatenate(parts), x, atol=1e-3)


@pytest.mark.parametrize("form", [np.array, torch.tensor])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x * x, x[:, :0]),
        lambda x: (x[:, 2:] * x[:, 2:],),
        lambda x: (x + (2 ** x[:, :0]).sum(1)[:, None],),
    ],
)
def test_empty_values_in_a_batch(function, form, tmp_path):
    rf.compile(function, form(X), tolerance=1e-3, batch_size=2).save(tmp_path / "m.rf")
    for found, expected in zip(rf.load(tmp_path / "m.rf").run(X), function(X), strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3, strict=True)


FRAME = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (40, 3)), columns=list("abc"))
BY_LABEL = pd.Series({"c": 100.0, "a": 1.0, "b": 10.0})


@pytest.mark.parametrize("source", [lambda x: x @ BY_LABEL, lambda x: x.var(axis=1)])
def test_a_source_that_means_something_else_in_pandas_is_refused(source):
    with pytest.raises(rf.UnsupportedError, match="pandas aligns by label"):
        rf.compile(source, FRAME)


@pytest.mark.parametrize(
    ("source", "on_arrays"),
    [
        (lambda x: (x - FRAME.mean()) / FRAME.std(), False),
        (lambda x: x[:, 0] * 2, True),
    ],
)
def test_other_sources_take_frames(source, on_arrays):
    model, rows = rf.compile(source, FRAME), FRAME[:2]
    expected = source(rows.to_numpy() if on_arrays else rows)
    np.testing.assert_allclose(model.simulate(rows), expected, 0, model.report.tolerance)
