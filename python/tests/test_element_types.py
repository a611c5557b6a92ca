"""Sources with integer, boolean and short float examples, against NumPy and torch themselves."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import ringfold as rf

torch.set_num_threads(1)
PIXELS = np.uint8([0, 100, 255])
FLAGS = np.array([[True, False, True, False], [True, True, False, False]])
COUNTS = np.array([7, -7, 3])
both = pytest.mark.parametrize("form", [np.array, torch.tensor], ids=["numpy", "torch"])


def scaled(x):
    is_real = x.is_floating_point() if torch.is_tensor(x) else x.dtype.kind == "f"
    return x if is_real else x / 255


def check(function, x, **options):
    found = rf.compile(function, [x], tolerance=1e-3, **options).run(x)
    np.testing.assert_allclose(found, np.asarray(function(x), float), rtol=0, atol=1e-3)


@both
def test_bytes_are_scaled(form):
    check(scaled, form(PIXELS))


@both
def test_a_batch_of_bytes_is_scaled(form):
    rows = form(np.stack([PIXELS, PIXELS[::-1]]))
    np.testing.assert_allclose(rf.compile(scaled, rows).reference(rows), rows / 255, atol=1e-6)


@both
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[0] + x[1],
        lambda x: (x[0] | x[1]) ^ (~x[0] & x[1]),
        lambda x: x[0] * x[1] + True,
        lambda x: x.sum(0),
        lambda x: x * 2.5,
    ],
)
def test_booleans_follow_their_logic(function, form):
    check(function, form(FLAGS))


@both
@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: ~x, PIXELS),
        (lambda x: 255 - x, PIXELS),
        (lambda x: x.sum() / 100, PIXELS),
        (lambda x: ~x, COUNTS),
        (lambda x: x * x - x @ x + x.cumsum(0), COUNTS),
        (lambda x: x / 2, COUNTS),
    ],
)
def test_integers_that_fit_their_type_run(function, x, form):
    check(function, form(x))


def test_a_constant_takes_an_integer_type():
    check(lambda x: x * torch.tensor(2.5).type_as(x), torch.tensor(COUNTS))

    def overwrites(x):
        y = x.copy()
        y[0] = 2.5
        return y * np.array(2.5).astype(x.dtype)

    check(overwrites, COUNTS)


@both
def test_bytes_that_wrap_on_an_example_are_refused(form):
    with pytest.raises(rf.UnsupportedError, match=r"types.py:\d+: .* 255 in the source and -1 in"):
        rf.compile(lambda x: x[0] - x[1], [form(np.uint8([[1], [2]]))])


@both
@pytest.mark.parametrize(
    "function", [lambda x: (x + 200) / 2, lambda x: x * x, lambda x: x @ x, lambda x: x - 3]
)
def test_bytes_that_wrap_within_the_bounds_are_refused(function, form):
    x = form(np.uint8([3, 14]))
    with pytest.raises(rf.UnsupportedError, match=r"types.py:\d+: this uint8 result can wrap"):
        rf.compile(function, [x], ranges={"x": (0, 60)})
    check(function, form(np.uint8([3, 9])), ranges={"x": (3, 11)})


def test_a_narrower_integer_type_must_hold_the_bounds():
    with pytest.raises(rf.UnsupportedError, match=r"int8 result can wrap.*\[-400, 400\]"):
        rf.compile(lambda x: x.astype(np.int8), [np.array([100, 1])])
    check(lambda x: x.astype(np.int8), COUNTS)


def halves_into_integers(x):
    out = np.zeros_like(x)
    out[:] = x / 2
    return out


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: np.mean(x, dtype=int), np.array([2, 4])),
        (lambda x: np.reciprocal(x), np.array([1, 1])),
        (lambda x: torch.zeros_like(x).copy_(x / 2), torch.tensor([2, 4])),
        (lambda x: nn.functional.avg_pool2d(x, 2), torch.full((1, 2, 2), 4)),
    ],
)
def test_truncation_is_refused_though_no_example_shows_it(function, x):
    with pytest.raises(rf.UnsupportedError, match=r"types.py:\d+"):
        rf.compile(function, [x])


def test_integers_that_float64_cannot_tell_apart_are_refused():
    with pytest.raises(rf.UnsupportedError, match="1 in the source and 0 in the Program"):
        rf.trace(lambda x: x[0] - x[1], [np.array([2**60 + 1, 2**60])])


def test_integer_examples_may_stand_for_real_numbers():
    layer, rows = nn.Linear(3, 2), np.stack([COUNTS, -COUNTS])
    expected = layer(torch.tensor(rows / 2).float()).detach()
    for examples in rows, torch.tensor(rows), pd.DataFrame(rows):
        found = rf.compile(layer, examples).reference(rows / 2)
        np.testing.assert_allclose(found, expected, atol=1e-6)

    def halves(x, n):
        x /= 2
        return x + n**-1

    assert rf.compile(halves, [(COUNTS, 4)]).reference([1, 0.5, 0], 0.5)[1] == 2.25
    assert rf.compile(lambda x, n: x * n, [(COUNTS, 4)]).reference(COUNTS / 2, 0.5)[0] == 1.75


@both
def test_fractions_are_refused_where_the_source_would_treat_them_otherwise(form, tmp_path):
    rf.compile(scaled, [form(PIXELS)]).save(tmp_path / "m.rf")
    for call in rf.load(tmp_path / "m.rf").run, rf.load_client(tmp_path / "m.client.json").encrypt:
        with pytest.raises(rf.InputError, match="x was traced as uint8"):
            call(form(PIXELS / 255))


def test_a_capture_is_not_compiled_for_types_that_its_source_treats_otherwise():
    with pytest.raises(rf.InputError, match="traced for float64 and treats uint8 differently"):
        rf.compile(rf.trace(scaled, inputs={"x": rf.encrypted(3)}), [PIXELS])
    with pytest.raises(rf.UnsupportedError, match="can wrap"):
        rf.compile(rf.trace(lambda x: x + 200), [np.uint8([1, 50])])


def test_examples_of_several_types_are_each_compared():
    examples = [PIXELS / 255] * 200
    examples[101] = np.uint8([0, 1, 1])
    with pytest.raises(rf.UnsupportedError, match="On example 101"):
        rf.trace(scaled, examples)


@both
def test_jit_compiles_for_each_element_type(form):
    function = rf.jit(scaled, tolerance=1e-3)
    for x in PIXELS, PIXELS / 255, PIXELS // 2:
        np.testing.assert_allclose(function(form(x)), scaled(x), atol=1e-3)
    assert len(function.specializations) == 2


def test_public_integers_keep_their_type_in_kept_calls():
    def function(x, n):
        return x * (np.sort(n) + 200) + (n >> 1)

    model = rf.compile(function, [(np.ones(3), PIXELS)], inputs={"n": rf.message()})
    n = np.uint8([90, 7, 55])
    np.testing.assert_allclose(model.reference(np.ones(3), n), function(np.ones(3), n))


def test_a_public_index_out_of_range_is_named():
    table, x = nn.Embedding(5, 2), torch.ones(2, 2)
    call = x, torch.tensor([4, 0])
    model = rf.compile(lambda x, i: x * table(i), [call], inputs={"i": rf.message()})
    for index in 5, -1:
        with pytest.raises(rf.InputError, match=r"types.py:\d+: .*there is no index"):
            model.reference(x, torch.tensor([index, 0]))


@pytest.mark.parametrize(
    ("function", "array"),
    [(halves_into_integers, np.array), (lambda x: (x / 2).long(), torch.tensor)],
)
def test_a_cast_to_integers_truncates_though_no_example_shows_it(function, array):
    model = rf.compile(function, [array([2, -4, 6])])
    np.testing.assert_array_equal(model.simulate(array([3, -3, -1])), [1, -1, 0])
