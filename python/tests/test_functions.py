"""The table of functions of one number, against SciPy and torch."""

import numpy as np
import pytest
import torch
from scipy import special
from torch.nn import functional as F

import ringfold as rf
from ringfold import _core

ANY, POSITIVE, UNIT, CHANCE = (-4, 4), (0.5, 4), (-0.8, 0.8), (0.1, 0.9)


def of_torch(function, *parameters):
    return lambda x: function(torch.tensor(x), *parameters).numpy()


def named(module, names, interval):
    return {name: (getattr(module, name), interval) for name in names.split()}


# By name and parameters: the oracle, and an interval to compile on.
FUNCTIONS = {
    **named(np, "exp2 expm1 arctan sinh cosh arcsinh sinc square deg2rad rad2deg", ANY),
    **named(np, "log2 log10 log1p cbrt", POSITIVE),
    **named(np, "tan arcsin arccos arctanh", UNIT),
    **named(special, "erfc ndtr log_ndtr dawsn log_expit exprel cosm1 rgamma", ANY),
    **named(special, "j0 j1 i0 i1 i0e i1e", ANY),
    **named(special, "erfcx gamma gammaln digamma entr y0 y1 k0 k1 k0e k1e spence", POSITIVE),
    **named(special, "erfinv erfi exp10", UNIT),
    **named(special, "erfcinv ndtri logit ellipe", CHANCE),
    "decay": (lambda x: np.exp(-x), (0, 30)),
    "ellipk": (special.ellipk, (-1, 0.5)),
    "arccosh": (np.arccosh, (1.5, 5)),
    "airy_ai": (lambda x: special.airy(x)[0], ANY),
    "spherical_bessel_j0": (lambda x: special.spherical_jn(0, x), ANY),
    "polygamma 2": (lambda x: special.polygamma(2, x), (1, 4)),
    "mvlgamma 3": (lambda x: special.multigammaln(x, 3), (2, 5)),
    "logit 0.2": (of_torch(torch.logit, 0.2), (0, 1)),
    "celu -2": (of_torch(F.celu, -2.0), ANY),
    "softshrink 0.7": (of_torch(F.softshrink, 0.7), ANY),
    "swish 1.7": (lambda x: x * special.expit(1.7 * x), ANY),
    "scaled_tanh 2 0.5": (lambda x: 2 * np.tanh(0.5 * x), ANY),
    **{name: (of_torch(getattr(F, name)), ANY) for name in ("selu", "mish", "softsign")},
    **{
        name: (of_torch(getattr(F, name)), ANY)
        for name in ("hardsigmoid", "hardswish", "tanhshrink")
    },
}


def program(text, count):
    name, *parameters = text.split()
    builder = _core.TensorBuilder()
    x = builder.input("x", "encrypted", [count])
    description = {"op": "function", "name": name, "parameters": [*map(float, parameters)]}
    return builder.finish([builder.apply(description, [x])])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_clear_values_are_accurate(name):
    oracle, (low, high) = FUNCTIONS[name]
    sizes = np.geomspace(1e-9, 80, 100)
    x = np.linspace(low, high, 101)
    if not name.startswith("mvlgamma"):
        x = np.concatenate([x, sizes, -sizes[::2] * 1.01])
    expected = oracle(x)
    found = np.asarray(_core.Reference(program(name, len(x))).run([x])[0])
    is_finite = np.isfinite(expected)
    assert not np.isfinite(found[~is_finite]).any()
    np.testing.assert_allclose(found[is_finite], expected[is_finite], rtol=1e-11, atol=1e-14)


# One of each kind of domain and of fit.
QUICK = {"log1p", "cbrt", "tan", "arcsin", "gammaln", "entr", "y0", "sinc", "softshrink 0.7"}
MARKED = [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in FUNCTIONS]


@pytest.mark.parametrize("name", MARKED)
def test_each_compiles_within_its_tolerance(name):
    oracle, interval = FUNCTIONS[name]
    rows = np.random.default_rng(0).uniform(*interval, (41, 8))
    tolerance = np.abs(oracle(rows)).max() / 50
    model = rf.compile(program(name, 8), list(rows[:40]), tolerance=tolerance)
    np.testing.assert_allclose(model.simulate(rows[40]), oracle(rows[40]), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "interval", "words"),
    [
        ("tan", (1, 2), "between two of its poles"),
        ("gammaln", (-0.5, 2), "above 0, or between"),
        ("arcsin", (0, 1.1), "between -1 and 1"),
        ("arctanh", (0, 1), "between -1 and 1"),
    ],
)
def test_a_range_that_leaves_the_domain_is_refused(name, interval, words):
    with pytest.raises(rf.RangeError, match=words + "|every value must be finite"):
        rf.compile(program(name, 2), ranges={"x": interval}, tolerance=0.01)


def test_a_margin_stops_short_of_a_pole():
    rows = np.random.default_rng(0).uniform(2, 4.4, (41, 8))
    model = rf.compile(program("tan", 8), list(rows[:40]), tolerance=0.01)
    np.testing.assert_allclose(model.simulate(rows[40]), np.tan(rows[40]), rtol=0, atol=0.01)
    with pytest.raises(rf.RangeError):
        model.simulate(np.full(8, 4.8))
