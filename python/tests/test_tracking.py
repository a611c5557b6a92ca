"""For values that it encrypted, an Engine gives NumPy's result or an error."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ringfold as rf

# 900 modulo 1,024, which is the last modulus over the scale.
WRAPPED = -124


def small(levels, **keywords):
    return rf.Engine(rf.Parameters.insecure(log_n=8, levels=levels, scale_bits=40, **keywords))


@pytest.fixture(scope="module")
def bootstrapping():
    return small(3, bootstrap=True)


def test_a_wrap_names_its_cause_and_a_remedy():
    engine = rf.Engine(rf.Parameters(log_n=14, levels=1, scale_bits=40))
    assert_allclose(engine.decrypt(engine.encrypt([22.0]) ** 2), [484], atol=1e-3)
    with pytest.raises(rf.RangeError, match=r"a product .* reach 901.* room for 512.* base_bits"):
        engine.decrypt(engine.encrypt([30.0]) ** 2 + 1)


def test_the_remedies_work():
    for engine in (small(2), small(1, base_bits=55)):
        assert_allclose(engine.decrypt(engine.encrypt([30.0]) ** 2), [900], atol=1e-3)


def random_program(engine, rng):
    """Ciphertexts, each made from earlier ones, with what NumPy gives for them."""
    size, spread = rng.choice([1, 3, 8, 100, 128]), rng.choice([1, 8, 40])
    unit = rng.choice([0, 1j])

    def draw():
        return spread * (rng.uniform(-1, 1, size) + unit * rng.uniform(-1, 1, size))

    def roll(x, step):
        return x.rotate(step) if isinstance(x, rf.Ciphertext) else np.roll(x, step)

    steps = [
        lambda a, b, w: a + b,
        lambda a, b, w: w - a,
        lambda a, b, w: a * b,
        lambda a, b, w: a * w,
        lambda a, b, w: a**2,
        lambda a, b, w: a * 7 + 100,
        lambda a, b, w: a / 0.3,
        lambda a, b, w: a + roll(b, 2),
        lambda a, b, w: a.conjugate() - b,
    ]
    made = [(engine.encrypt(x), x) for x in (draw(), draw())]
    for _ in range(10):
        (a, x), (b, y) = (made[i] for i in rng.integers(len(made), size=2))
        step, w = steps[rng.integers(len(steps))], draw()
        if min(a.levels, b.levels) > 0:
            made.append((step(a, b, w), step(x, y, w)))
    return made


def test_random_programs_are_refused_exactly_when_they_are_wrong():
    engine, rng, verdicts = small(2), np.random.default_rng(0), []
    for _ in range(60):
        for a, x in random_program(engine, rng):
            is_right = np.abs(engine.decrypt(a.untracked(), complex=True) - x).max() < 1e-2
            if is_right:
                assert_allclose(engine.decrypt(a), x, rtol=0, atol=1e-2)
            else:
                with pytest.raises(rf.RangeError, match="wrap round"):
                    engine.decrypt(a)
            verdicts.append(is_right)
    assert 20 < sum(verdicts) < len(verdicts) - 20


def test_newtons_iteration_is_not_refused():
    engine, x = small(16), np.random.default_rng(1).uniform(0.1, 1.9, 100)
    a, inverse = engine.encrypt(x), engine.encrypt(np.ones(100))
    for _ in range(8):
        inverse = inverse * (2 - a * inverse)
    assert inverse.levels == 0
    assert_allclose(engine.decrypt(inverse), 1 / x, atol=1e-5)


def test_a_long_sum_that_cancels_is_not_refused():
    engine, rows = small(1), np.random.default_rng(2).uniform(-400, 400, (200, 4))
    rows -= rows.mean(0)
    total = sum(engine.encrypt(row, levels=0) for row in rows)
    assert_allclose(engine.decrypt(total), np.zeros(4), atol=1e-6)


def test_a_bootstrap_past_its_bound_is_refused(bootstrapping):
    engine, x = bootstrapping, np.array([0.5, 3, 100, 284])
    with pytest.raises(rf.RangeError, match="bootstrap with a bound of 1 .* reached 284"):
        engine.decrypt(engine.bootstrap(engine.encrypt(x, levels=0)) * 1e-3)
    fresh = engine.bootstrap(engine.encrypt(x) / 284) * 284
    assert_allclose(engine.decrypt(fresh), x, rtol=0, atol=284 * 2**-16)


def test_padding_past_the_bound_refuses_nothing(bootstrapping):
    engine, x = bootstrapping, np.array([19.5, 20.25, 21])
    centred = engine.bootstrap(engine.encrypt(x) - engine.encrypt(20))
    assert_allclose(engine.decrypt(centred.rotate(1)), np.roll(x - 20, 1), rtol=0, atol=2**-15)


def test_a_masked_value_that_disturbs_the_others_is_refused(bootstrapping):
    engine, x = bootstrapping, np.r_[0.5, np.random.default_rng(3).uniform(-1e6, 1e6, 127)]
    with pytest.raises(rf.RangeError, match="bootstrap with a bound of 1"):
        engine.decrypt(engine.bootstrap(engine.encrypt(x)) * (x == 0.5))


def test_a_factor_that_the_scale_cannot_hold_is_refused():
    engine = small(3)
    with pytest.raises(rf.RangeError, match="larger scale"):
        engine.decrypt(engine.encrypt([3e15, 1e15]) / 1e15)


def test_no_record_is_stored():
    engine = small(1)
    a = engine.encrypt([30.0])
    assert a.to_bytes() == a.untracked().to_bytes() and repr(a) == repr(a.untracked())
    for data in (a.to_bytes(), pickle.loads(pickle.dumps(a)).to_bytes()):
        loaded = rf.Ciphertext.from_bytes(data, engine)
        assert_allclose(engine.decrypt(loaded * a), [WRAPPED], atol=0.01)


@pytest.mark.parametrize("store", [bytes, pickle.dumps])
def test_values_that_are_lost_are_not_stored(store):
    with pytest.raises(rf.RangeError, match="wrap round"):
        store(small(1).encrypt([30.0]) ** 2)


def test_a_server_tracks_only_what_it_encrypted():
    engine = small(1)
    keys = engine.evaluation_keys(relinearization=True)
    server = rf.Engine(engine.parameters, public_key=engine.public_key, evaluation_keys=keys)
    a, own = engine.encrypt([30.0]), server.encrypt([30.0])
    for result in (server.multiply(a, a), server.negate(a) ** 2, server.rotate(a, 0) ** 2, own * a):
        assert_allclose(engine.decrypt(result), [WRAPPED], atol=0.01)
    for result in (own**2, server.multiply(own, own), a * own):
        with pytest.raises(rf.RangeError):
            engine.decrypt(result)


def test_a_run_gets_no_record():
    engine = small(1)
    traced = rf.trace(lambda x: x, inputs={"x": rf.encrypted(shape=(1,))})
    same = traced.program.run(engine.encrypt([30.0]), workspace={"engine": engine})
    assert_allclose(engine.decrypt(engine.multiply(same, same)), [WRAPPED], atol=0.01)
