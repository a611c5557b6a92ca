"""What a client gives away and what it can lose: noise, clear arguments, keys and client files."""

import copy
import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from deployed import apart
from numpy.testing import assert_allclose, assert_array_equal

import ringfold as rf
from ringfold.conventions import Convention

ROWS = np.random.default_rng(0).uniform(-1, 1, (6, 4))
Pair = namedtuple("Pair", "square double")


def square(x):
    return x * x


def served(model, client, *args):
    return model.server(client.evaluation_keys).run(client.encrypt(*args))


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("flooding", [None, rf.Flooding(20, 9)])
def test_results_lie_on_the_grid_and_zeros_have_no_sign(flooding):
    x = np.concatenate([np.zeros(64), np.linspace(-1, 1, 64)])
    model = rf.compile(square, [x], tolerance=1e-3, flooding=flooding)
    for y in model.run(x), apart(model, x):
        assert_allclose(y, x * x, 0, 1e-3)
        assert_array_equal(y * 8192, np.round(y * 8192))
        assert (y * 4096 % 1).any()
        assert (y == 0).any()
        assert not np.signbit(y[y == 0]).any()


def test_a_loaded_client_sends_in_the_clear_only_what_is_named():
    model = rf.compile(lambda x, w: x * w, [tuple(ROWS[:2])], inputs={"w": rf.message()})
    model.save("m.rf")
    key, (x, w) = model.client().public_key, ROWS[:2]
    for client in rf.load_client("m.client.json"), rf.load_client("m.client.json", public_key=key):
        with pytest.raises(rf.InputError, match=r'public=\["w"\]'):
            client.encrypt(x, w)
    with pytest.raises(rf.InputError, match="in the clear"):
        client.encrypt_to_file("x.ct", x, w)
    for public, words in (["v"], '"v" is named as public'), (True, "names"), ([1], "str"):
        with pytest.raises(rf.InputError, match=words):
            rf.load_client("m.client.json", public=public)
    for client in rf.load_client("m.client.json", public=["w"]), rf.load("m.rf").client():
        y = client.decrypt(served(model, client, x, w))
        assert_allclose(y, x * w, 0, model.report.tolerance)


def test_the_client_file_confirms_no_guess_of_the_weights():
    def client_file(weight):
        options = {"ranges": {"x": (-1, 1)}, "tolerance": 0.01, "flooding": rf.Flooding(20, 9)}
        rf.compile(lambda x: x * weight, ROWS, **options).save("m.rf")
        with open("m.client.json") as file:
            plan = json.load(file)
        return plan["model_id"], plan["flooding"]

    (one, flood), (again, _), (_, nearby) = map(client_file, [0.7, 0.7, 0.70001])
    assert one != again
    assert flood == nearby


def test_results_on_their_way_outlive_a_new_compilation(tmp_path):
    model = rf.compile(square, ROWS)
    model.save("m.rf")
    client, before = rf.load_client("m.client.json"), (tmp_path / "m.client.json").read_bytes()
    request = client.encrypt(ROWS)
    for save in request.save, lambda path: client.encrypt_to_file(path, ROWS):
        with pytest.raises(rf.InputError, match=r"secret_key\.save"):
            save("x.ct")
    with pytest.raises(rf.InputError, match=r"secret_key\.save"):
        rf.ArtifactStore("store").put("x", request)
    assert not os.path.exists("x.ct")
    client.secret_key.save("secret.key")
    request.save("x.ct")
    model.server(client.evaluation_keys).run_file("x.ct", "y.ct")

    rf.load("m.rf").save("m.rf")
    assert not list(tmp_path.glob("m.*.client.json"))
    rf.compile(square, ROWS, parameters=model.parameters).save("m.rf")
    (kept,) = tmp_path.glob("m.*.client.json")
    assert kept.read_bytes() == before
    with pytest.raises(rf.InputError, match=f"replaced: {kept.name}"):
        rf.load_client("m.client.json", "secret.key").decrypt_file("y.ct")
    y = rf.load_client(kept, "secret.key").decrypt_file("y.ct")
    assert_allclose(y, ROWS**2, 0, model.report.tolerance)


def test_the_count_of_decryptions_follows_the_key(monkeypatch):
    model = rf.compile(square, ROWS, flooding=rf.Flooding(20, 5))
    first = model.client()
    first.secret_key.save("a.key")
    reply = served(model, first, ROWS[:1])
    first.decrypt(reply)
    shutil.copy("a.key", "copy.key")
    os.rename("a.key", "b.key")
    keys = ["copy.key", first.secret_key, rf.SecretKey.load("b.key"), "b.key"]
    for left, key in zip([3, 2, 1, 0], keys, strict=True):
        client = model.client(key)
        client.decrypt(reply)
        assert client.decryptions_left == left
    with pytest.raises(rf.LimitError, match="0 are left"):
        first.decrypt(reply)

    # On another machine, or after an earlier release, there is only the count beside the key.
    for home, key in ("one", lambda: "b.key"), ("two", lambda: rf.SecretKey.load("b.key")):
        monkeypatch.setenv("RINGFOLD_STATE", home)
        for client in model.client(key()), model.client(first.secret_key):
            with pytest.raises(rf.LimitError, match="0 are left"):
                client.decrypt(reply)
    monkeypatch.setenv("RINGFOLD_STATE", "b.key")
    with pytest.raises(rf.FileError, match="Set RINGFOLD_STATE"):
        first.decrypt(reply)


def test_a_model_pickles_without_its_key():
    model = rf.compile(lambda x: Pair(x * x, 2 * x), ROWS)
    before = pickle.dumps(model)
    model.run(ROWS[:1])
    assert pickle.dumps(model) == before
    loaded = rf.Model.from_bytes(model.to_bytes())
    for twin in pickle.loads(before), copy.deepcopy(model), pickle.loads(pickle.dumps(loaded)):
        assert_allclose(twin.run(ROWS).square, ROWS**2, 0, model.report.tolerance)
    assert copy.copy(model).source is model.source
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        (y,) = pool.map(model.run, [ROWS])
    assert type(y) is Pair
    assert_allclose(y.double, 2 * ROWS, 0, model.report.tolerance)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_files_are_streamed():
    code = """if True:
        import numpy as np, os, ringfold as rf
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        x = np.random.default_rng(0).uniform(-1, 1, (600, 4))
        parameters = rf.Parameters(log_n=13, levels=1, scale_bits=40)
        model = rf.compile(lambda x: x + 1, x[:50], parameters=parameters)
        client = model.client()
        server = model.server(client.evaluation_keys)
        before = peak()
        client.encrypt_to_file("x.ct", x)
        print((peak() - before) / os.path.getsize("x.ct"))
        server.run_file("x.ct", "y.ct")
        open("/proc/self/clear_refs", "w").write("5")
        before = peak()
        assert abs(client.decrypt_file("y.ct") - x - 1).max() <= model.report.tolerance
        print((peak() - before) / os.path.getsize("y.ct"))
    """
    settings = os.environ | {"RINGFOLD_THREADS": "1"}
    shares = subprocess.check_output([sys.executable, "-c", code], env=settings).split()
    assert max(map(float, shares)) < 0.25, shares


def test_a_client_file_cannot_route_a_secret_column_to_a_public_argument():
    def plan(columns):
        inputs = [Input("salary", (), False), Input("centre", (), True)]
        return Plan(inputs, json.dumps({"columns": columns}), None)

    Input, Plan = (
        namedtuple("Input", "name shape is_public"),
        namedtuple("Plan", "inputs convention table"),
    )
    table = pd.DataFrame({"centre": [1.0], "salary": [52000.0]})
    for columns in ["salary", "centre"], ["centre", "salary"]:
        calls, _, _ = Convention.of_client_file(plan(columns)).calls([table], {})
        assert calls == [[52000.0, 1.0]]
