"""New models for the keys that clients have. Every run is encrypted, under keys that were made for the first model."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier

import ringfold as rf

ROWS, UNSEEN = np.split(np.random.default_rng(0).uniform(-1, 1, (203, 8)), [200])


class Keys:
    """A client's files, which are written once."""

    def __init__(self, model):
        model.save("first.rf")
        client = rf.load_client("first.client.json")
        client.secret_key.save("secret.key")
        client.evaluation_keys.save("eval.keys")

    def assert_serve(self, model, function, x=UNSEEN):
        model.save("later.rf")
        client = rf.load_client("later.client.json", secret_key="secret.key")
        reply = rf.load("later.rf").server("eval.keys").run(client.encrypt(x))
        assert_allclose(client.decrypt(reply), function(x), 0, model.report.tolerance)


def layers(count, seed=0, gain=1.0):
    weights = np.random.default_rng(seed).uniform(-1, 1, (count, 8, 8)) / 8**0.5

    def function(x):
        for weight in weights:
            x = (x @ weight) ** 2
        return gain * x

    return function


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_ten_retrainings_of_an_mlp_keep_the_keys():
    x, y = load_digits(return_X_y=True)
    x, unseen = x[:600] / 16, x[700:701] / 16

    def trained(seed):
        return MLPClassifier((16,), max_iter=60, random_state=seed).fit(x, y[:600])

    earlier = rf.compile(trained(0), x, tolerance=0.05)
    keys = Keys(earlier)
    for seed in range(1, 11):
        network = trained(seed)
        earlier = rf.compile(network, x, tolerance=0.05, compatible_with=earlier)
        keys.assert_serve(earlier, network.predict_proba, unseen)


def test_with_headroom_trees_of_other_shapes_keep_the_keys():
    x, y = load_wine(return_X_y=True)
    forests = [RandomForestClassifier(4, max_depth=3, random_state=n).fit(x, y) for n in range(3)]
    with pytest.raises(rf.ToleranceError, match="rotation key(.|\n)*headroom=1"):
        rf.compile(forests[2], x, compatible_with=rf.compile(forests[0], x))
    keys = Keys(rf.compile(forests[0], x, headroom=1))
    for forest in forests[1:]:
        model = rf.compile(forest, x, compatible_with="first.client.json")
        keys.assert_serve(model, forest.predict_proba, x[::100] * 1.01)


def test_kept_keys_keep_their_flooding_and_its_count():
    def compiled(seed, **options):
        return rf.compile(lambda x: x * ROWS[seed], ROWS, tolerance=0.01, **options)

    first = compiled(0, flooding=rf.Flooding(20, 4), headroom=1)
    keys = Keys(first)
    keys.assert_serve(first, lambda x: x * ROWS[0])
    keys.assert_serve(compiled(1, compatible_with=first), lambda x: x[:1] * ROWS[1], UNSEEN[:1])
    assert rf.load_client("later.client.json", secret_key="secret.key").decryptions_left == 0
    for weaker in rf.Flooding(19, 4), rf.Flooding(20, 5):
        with pytest.raises(rf.Error, match="flooded to 20 bits for 4"):
            compiled(1, compatible_with=first, flooding=weaker)


@pytest.mark.parametrize("later", [layers(1), lambda x: x + 1, lambda x: np.roll(x * x, 3, -1)])
def test_a_smaller_model_is_served_and_passes_on_all_keys(later):
    first = rf.compile(layers(2), ROWS, tolerance=0.01, headroom=1)
    keys = Keys(first)
    between = rf.compile(later, ROWS, tolerance=0.01, compatible_with=first)
    keys.assert_serve(between, later)
    assert between.report.key_bytes == first.report.key_bytes
    last = rf.compile(layers(2, 2), ROWS, tolerance=0.01, compatible_with=between)
    keys.assert_serve(last, layers(2, 2))


def test_the_batch_size_is_kept():
    first = rf.compile(layers(1), ROWS, tolerance=0.01, batch_size=16)
    later = rf.compile(layers(1, 1), ROWS, tolerance=0.01, compatible_with=first)
    assert later.report.batch_size == first.report.batch_size
    Keys(first).assert_serve(later, layers(1, 1))


@pytest.mark.parametrize(
    ("later", "tolerance"),
    [(lambda x: np.sin(3 * layers(1)(x)), 0.01), (layers(1), 1e-8), (layers(1, gain=1e6), 0.01)],
)
def test_the_headroom_that_a_refusal_names_is_enough(later, tolerance):
    def compiled(headroom):
        first = rf.compile(layers(1), ROWS, tolerance=0.01, headroom=headroom)
        return first, rf.compile(later, ROWS, tolerance=tolerance, compatible_with=first)

    with pytest.raises(rf.ToleranceError, match="headroom=") as refusal:
        compiled(0)
    first, model = compiled(int(re.search(r"headroom=(\d+)", str(refusal.value))[1]))
    Keys(first).assert_serve(model, later)


def test_what_no_headroom_allows_for_is_named():
    sums = rf.compile(lambda x: x + 1, ROWS, headroom=3)
    with pytest.raises(rf.ToleranceError, match="first model with the layers"):
        rf.compile(lambda x: x * x, ROWS, compatible_with=sums)
    products = rf.compile(lambda x: x * x, ROWS, headroom=3)
    with pytest.raises(rf.ToleranceError, match="rotation.*lack"):
        rf.compile(layers(1), ROWS, compatible_with=products)
    with pytest.raises(rf.ToleranceError, match="No headroom"):
        rf.compile(layers(3), ROWS, compatible_with=rf.compile(layers(1), ROWS))


def test_kept_keys_never_lower_the_security():
    first = rf.compile(layers(1), ROWS)
    with pytest.raises(rf.ToleranceError, match="256"):
        rf.compile(layers(1), ROWS, security=256, compatible_with=first)
    with pytest.raises(rf.Error, match="none can be pinned"):
        rf.compile(layers(1), ROWS, parameters=first.parameters, compatible_with=first)
    with pytest.raises(rf.Error, match="from 0 to 16"):
        rf.compile(layers(1), ROWS, headroom=17)


def test_the_command_replaces_a_model_and_keeps_its_keys():
    def command(line):
        subprocess.run([sys.executable, "-m", "ringfold", *line.split()], check=True)

    np.savetxt("rows.csv", ROWS, delimiter=",")
    for name, function in ("square", lambda x: x * x), ("cube", lambda x: x * x * x):
        with open(f"{name}.mlir", "w") as file:
            file.write(str(rf.trace(function, [ROWS[0]]).program))
    command("compile square.mlir --examples rows.csv --headroom 2 -o m.rf")
    keys = Keys(rf.load("m.rf"))
    command("compile cube.mlir --examples rows.csv --compatible-with m.client.json -o m.rf")
    keys.assert_serve(rf.load("m.rf"), lambda x: x**3, UNSEEN[0])
