"""Refusal by sample: the sound results come back, and the others are named."""

import json
import pickle

import numpy as np
import pytest
import torch
from deployed import apart
from sklearn.datasets import load_diabetes

import ringfold as rf

TOLERANCE = 1e-2
RANDOM = np.random.default_rng(0)
# The two columns are near one another, so ODD is within their bounds and far outside the fit.
ROWS = RANDOM.uniform(-1, 1, (64, 1)) + RANDOM.uniform(-1, 1, (64, 2)) / 200
ODD = [0.9, -0.9]


def gap(x):
    return np.tanh(x @ np.array([[100.0], [-100.0]])), x * 0.5


@pytest.fixture(scope="module")
def model():
    pipeline = rf.default_pipeline().without("cut-client-parts")
    return rf.compile(gap, ROWS, tolerance=TOLERANCE, pipeline=pipeline)


def refusal_of(call, *args):
    with pytest.raises(rf.RangeError) as caught:
        call(*args)
    return caught.value


def assert_right_but_for(refusal, samples, rows):
    assert refusal.samples == samples and isinstance(refusal.results, tuple)
    for found, expected in zip(refusal.results, gap(rows), strict=True):
        expected[samples] = np.nan
        np.testing.assert_allclose(np.asarray(found), expected, 0, TOLERANCE, strict=True)


@pytest.mark.parametrize("way", [rf.Model.run, rf.Model.simulate, apart])
@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_the_other_results_come_back_in_the_form_of_the_call(model, way, kind):
    rows = ROWS[:5].copy()
    rows[3] = ODD
    refusal = refusal_of(way, model, kind(rows))
    copy = pickle.loads(pickle.dumps(refusal))
    assert "sample 3 of 5" in str(refusal) and str(copy) == str(refusal)
    for each in refusal, copy:
        assert_right_but_for(each, [3], rows)
        assert type(each.results[0]) is type(kind(rows))


def test_rows_out_of_bounds_stop_encrypt_and_not_run(model):
    rows = ROWS[:5].copy()
    rows[0, 1], rows[4, 0] = 70, np.nan
    refusal = refusal_of(model.client().encrypt, rows)
    assert (refusal.samples, refusal.results) == ([0, 4], None)
    assert "sample 0: column 1 of x is 70, outside the planned range [" in str(refusal)
    rows[2] = ODD
    refusal = refusal_of(model.run, rows)
    assert_right_but_for(refusal, [0, 2, 4], rows)
    assert "ask the model's owner" in str(refusal) and "in @" not in str(refusal)


def test_a_single_call_is_sample_zero():
    model = rf.compile(lambda x: {"y": x * x}, [np.ones(3)])
    refusal = refusal_of(model.simulate, np.full(3, 99.0))
    assert refusal.samples == [0]
    np.testing.assert_array_equal(refusal.results["y"], np.full(3, np.nan), strict=True)


def test_other_range_errors_name_no_sample():
    refusal = refusal_of(rf.compile, np.log, [np.array([-1.0, 1.0])])
    for each in refusal, pickle.loads(pickle.dumps(refusal)), rf.RangeError("one's own"):
        assert (each.samples, each.results) == ([], None)


def test_each_column_has_its_own_bounds_on_both_sides(tmp_path):
    people = load_diabetes(scaled=False).data
    model = rf.compile(lambda x: x @ np.full(10, 0.01), people[:300])
    model.save(tmp_path / "m.rf")
    client = rf.load_client(tmp_path / "m.client.json")
    (own,), (read,), (loaded,) = model.inputs, client.inputs, rf.load(tmp_path / "m.rf").inputs
    assert own.column_bounds == read.column_bounds == loaded.column_bounds
    assert own.shape[own.column_axis] == 10
    assert own.bounds == read.bounds == (np.min(own.column_bounds), np.max(own.column_bounds))
    assert client.encrypt(people).calls == len(people)
    rows = people[400:403].copy()
    rows[1:, 8] = 15, 60
    refusal = refusal_of(client.encrypt, rows)
    assert refusal.samples == [1, 2] and "sample 2: column 8 of x is 60" in str(refusal)

    declared = rf.compile(lambda x: x @ np.full(10, 0.01), people[:300], ranges={"x": (0, 400)})
    assert declared.inputs[0].column_bounds is None
    assert declared.client().encrypt(rows).calls == 3


def test_each_channel_of_an_image_has_its_own_bounds():
    images = np.random.default_rng(0).uniform(0, 1, (40, 2, 3, 3)) * [[[255]], [[1]]]
    model = rf.compile(lambda x: x * 0.5, images)
    images[2, 1, 0, 2] = 200
    refusal = refusal_of(model.client().encrypt, images[:3])
    assert refusal.samples == [2] and "element 11 of x, in channel 1, is 200" in str(refusal)


@pytest.mark.parametrize("function", [lambda x: x * 1e-5, np.log, lambda x: np.tanh(x / 1e5)])
def test_a_client_file_tells_of_no_single_record(function, tmp_path):
    salaries = np.random.default_rng(0).lognormal(11, 0.5, (200, 1)).round(2)
    extremes = (salaries == salaries.max()) | (salaries == salaries.min())
    files = []
    for change in 0, 17.35:
        rf.compile(function, salaries + change * extremes).save(tmp_path / "m.rf")
        file = json.loads((tmp_path / "m.client.json").read_text())
        files.append([file[member] for member in ("inputs", "tolerance")] + [file.get("checks")])
    assert files[0] == files[1]
