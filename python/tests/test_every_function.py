"""Every continuous function of one or two numbers that NumPy, SciPy and PyTorch list."""

import functools

import numpy as np
import pytest
import scipy.special
import torch
from torch import nn

import ringfold as rf
from ringfold import _core
from ringfold.capture.values import leaves

torch.set_num_threads(1)
pytestmark = pytest.mark.filterwarnings("ignore")

JUMPS = set(
    "angle bool byte ceil char divmod eq equal floor floor_divide fmod frac frexp gammasgn ge "
    "greater greater_equal gt hardshrink Hardshrink heaviside int isclose isfinite isinf isnan "
    "isneginf isposinf isreal le less less_equal logical_and logical_not logical_or logical_xor "
    "long lt modf ne nextafter not_equal remainder __rmod__ rint round sgn short sign signbit "
    "spacing trunc".split()
)
COMPLEX = set("cdouble cfloat chalf complex kelvin modfresnelm modfresnelp polar".split())
# Casts that round, kernels for GPUs alone, and what is no function of each element.
OTHERS = set(
    "bfloat16 float half jiterator_binary jiterator_binary_return_by_ref jiterator_unary fill "
    "GLU MultiheadAttention Softmax Softmax2d Softmin LogSoftmax softmax log_softmax logsumexp "
    "matmul matvec vecdot vecmat".split()
)
LEFT_OUT = JUMPS | COMPLEX | OTHERS
# The further arguments of those that need some.
PARAMETERS = {
    **dict.fromkeys(["threshold", "Threshold"], (0.5, 0.5)),
    "prelu": (torch.tensor([0.2], dtype=torch.float64),),
    **dict.fromkeys(["mvlgamma", "multigammaln"], (2,)),
    "copysign": (-1.0,),
    **dict.fromkeys("igamma igammac gammainc gammaincc zeta".split(), (torch.tensor(1.5),)),
    "ldexp": (torch.tensor(3),),
}
# The first of these on which a function is finite.
INTERVALS = [(-1.2, 1.3), (-0.7, 0.8), (0.3, 0.8), (-2.5, -1.3), (1.3, 2.5)]
# These have a pole or an infinite slope in the first intervals.
BETWEEN_POLES = set(
    "cbrt cotdg digamma gamma gammaln keip ker kerp kei lgamma mvlgamma multigammaln polygamma psi "
    "reciprocal shichi sici zeta zetac expi".split()
)


def completed(name, function, count):
    if name == "polygamma":
        return lambda x: function(2, x)
    if name == "ldexp" and isinstance(function, np.ufunc):
        return lambda x: function(x, 3)
    if name in PARAMETERS or "polynomial" in name:
        return lambda x: function(x, *PARAMETERS.get(name, (3,)))
    return (lambda x: function(x)) if count == 1 else lambda x: function(x, x[[1, 2, 3, 0]])


def ufuncs(module, counts):
    named = {each.__name__: each for each in vars(module).values() if isinstance(each, np.ufunc)}
    for name, ufunc in named.items():
        is_real = any(kinds.startswith("d") for kinds in ufunc.types)
        if ufunc.nin in counts and is_real and name not in LEFT_OUT:
            yield name, completed(name, ufunc, ufunc.nin), ufunc.nin


def numpy_functions():
    yield from ufuncs(np, (1, 2))
    yield from ((name, getattr(np, name), 1) for name in ("sinc", "i0", "nan_to_num", "real"))


def scipy_functions():
    yield from ufuncs(scipy.special, (1,))
    for name in "xlogy xlog1py rel_entr kl_div".split():
        yield name, completed(name, getattr(scipy.special, name), 2), 2
    yield "jv", lambda x: scipy.special.jv(2, x), 1


def torch_functions():
    from torch.testing._internal import common_methods_invocations as samples

    for op in samples.op_db:
        name, count = op.name.rpartition(".")[2], 1 + isinstance(op, samples.BinaryUfuncInfo)
        is_ufunc = isinstance(op, samples.UnaryUfuncInfo | samples.BinaryUfuncInfo)
        is_real = op.supports_dtype(torch.float64, "cpu")
        if (
            is_ufunc
            and is_real
            and name not in LEFT_OUT
            and op.variant_test_name[-2:] not in ("_3", "_5")
        ):
            # The samples wrap these two.
            function = {"rrelu": nn.functional.rrelu, "polygamma": torch.polygamma}.get(name, op.op)
            yield name, completed(name, function, count), count
            if op.method_variant and name != "polygamma":
                yield name, completed(name, op.method_variant, count), count
            for alias in op.aliases:
                yield name, completed(name, alias.op, count), count
    for name in set(torch.special.__all__) - LEFT_OUT:
        count = 1 + name.startswith("xlog")
        yield name, completed(name, getattr(torch.special, name), count), count
    for name in set(nn.modules.activation.__all__) - LEFT_OUT:
        yield name, getattr(nn, name)(*PARAMETERS.get(name, ())).double().eval(), 1


LIBRARIES = {
    "numpy": (numpy_functions, np.asarray),
    "scipy": (scipy_functions, np.asarray),
    "torch": (torch_functions, torch.tensor),
}


@functools.cache
def functions(library):
    """Each function with its name, and an interval on which it is continuous."""
    listed, form = LIBRARIES[library]

    def interval(name, function, count):
        tried = INTERVALS[-1:] if count == 2 or name in BETWEEN_POLES else INTERVALS
        for low, high in tried:
            results = leaves(function(form(np.linspace(low, high, 4))))
            if all(np.isfinite(np.asarray(y.tolist())).all() for y in results):
                return low, high

    found = [
        (name, function, interval(name, function, count)) for name, function, count in listed()
    ]
    return sorted(found, key=lambda each: each[0])


def as_arrays(results):
    return [np.array(each.tolist()) for each in leaves(results)]


@pytest.mark.parametrize(("library", "least"), [("numpy", 45), ("scipy", 70), ("torch", 250)])
def test_each_is_captured(library, least):
    form, listed = LIBRARIES[library][1], functions(library)
    assert len(listed) >= least

    def every(*arguments):
        return [function(arguments[INTERVALS.index(interval)]) for _, function, interval in listed]

    random = np.random.default_rng(0)
    example, call = ([form(random.uniform(*each, 4)) for each in INTERVALS] for _ in range(2))
    captured = rf.trace(every, tuple(example))
    assert [each.target for each in captured._recording.tape.kept] == []
    found = _core.Reference(captured.compilation).run(call)
    for result, expected in zip(found, as_arrays(every(*call)), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-7, atol=1e-9)


def check_compiled(library, step):
    form, by_name = LIBRARIES[library][1], {each[0]: each for each in functions(library)}
    failures = {}
    for name, function, interval in [*by_name.values()][::step]:
        calls = [form(x) for x in np.random.default_rng(0).uniform(*interval, (24, 4))]
        expected = as_arrays(function(calls[0]))
        tolerance = 1e-3 * max(np.abs(as_arrays([*map(function, calls)])).max(), 1e-3)
        try:
            found = rf.compile(function, calls, tolerance=tolerance).simulate(calls[0])
            np.testing.assert_allclose(as_arrays(found), expected, 0, tolerance)
        except (AssertionError, rf.Error) as failure:
            failures[name] = str(failure)
    assert not failures, "\n".join(map(str, failures.items()))


@pytest.mark.parametrize(("library", "step"), [("numpy", 1), ("scipy", 8), ("torch", 8)])
def test_they_compile(library, step):
    check_compiled(library, step)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["scipy", "torch"])
def test_all_of_them_compile(library):
    check_compiled(library, 1)


@pytest.mark.parametrize("arctan2", [np.arctan2, torch.atan2])
def test_an_angle_is_right_on_both_sides_of_the_vertical(arctan2):
    angles = np.random.default_rng(0).uniform(-2.2, 2.2, (32, 4))
    calls = [(np.sin(each), np.cos(each)) for each in angles]
    model = rf.compile(lambda y, x: arctan2(y, x), calls, tolerance=1e-2)
    np.testing.assert_allclose(model.simulate(*calls[0]), angles[0], 0, 1e-2)
    with pytest.raises(rf.RangeError):
        model.simulate(np.zeros(4), np.full(4, -0.55))


@pytest.mark.parametrize("where", [np.where, torch.where])
def test_a_choice_whose_sides_meet_compiles(where):
    x = np.linspace(-2, 2, 9)
    model = rf.compile(lambda x: where(x > 0, x, 0.1 * x), [x], tolerance=1e-2)
    np.testing.assert_allclose(model.simulate(x), np.maximum(x, 0.1 * x), 0, 1e-2)
    assert "gap" not in [decision.subject for decision in model.explain().decisions]
