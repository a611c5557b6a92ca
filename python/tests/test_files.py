"""Saved models, keys and ciphertexts, and client and server that share only files."""

import copy
import json
import os
import pickle
import subprocess
import sys
import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from safetensors import safe_open

import ringfold as rf

torch.set_num_threads(1)
FIXTURES = Path(__file__).parents[2] / "crates" / "ringfold" / "tests" / "fixtures" / "v1"
RANDOM = np.random.default_rng(0)
W, ROWS = RANDOM.normal(size=(3, 4)), RANDOM.uniform(-1, 1, (6, 4))
Pair = namedtuple("Pair", "first second")


def dense(x):
    return (x @ W.T) ** 2


def assert_within(model, found, expected):
    assert_allclose(found, expected, rtol=0, atol=model.report.tolerance, strict=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    rf.compile(dense, ROWS).save(folder / "model.rf")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return rf.load(folder / "model.rf")


def reloaded(source, examples, **options):
    return rf.Model.from_bytes(rf.compile(source, examples, **options).to_bytes())


def test_a_loaded_model_does_all_that_a_compiled_one_does(model):
    for backend in ["cpu", "clear", "simulate"]:
        assert_within(model, model.run(ROWS[:3], backend=backend), dense(ROWS[:3]))
    assert model.run(torch.tensor(ROWS[:2])).dtype == torch.float64
    compiled = rf.compile(dense, ROWS)
    assert (model.report, repr(model)) == (compiled.report, repr(compiled))
    assert str(model.explain()) == str(compiled.explain())
    assert not model.compilation.reports


def test_client_and_server_share_only_bytes(folder, model, tmp_path):
    client = rf.load_client(folder / "model.client.json")
    client.secret_key.save(tmp_path / "secret.key")
    stranger = rf.load_client(
        folder / "model.client.json", public_key=rf.PublicKey.from_bytes(bytes(client.public_key))
    )
    client.evaluation_keys.save(tmp_path / "eval.keys")
    server = model.server(rf.EvaluationKeys.load(tmp_path / "eval.keys"))
    for sender, x in [(client, ROWS[:2]), (stranger, torch.tensor(ROWS[:2]))]:
        sent = rf.Encrypted.from_bytes(memoryview(sender.encrypt(x).to_bytes()))
        server.run(sent).save(tmp_path / "y.ct")
        for key in [tmp_path / "secret.key", rf.SecretKey.load(tmp_path / "secret.key")]:
            later = rf.load_client(folder / "model.client.json", secret_key=key)
            y = later.decrypt(pickle.loads(pickle.dumps(rf.Encrypted.load(tmp_path / "y.ct"))))
            assert type(y) is type(x)
            assert_within(model, np.asarray(y), dense(ROWS[:2]))
    with pytest.raises(rf.InputError, match="only the public key"):
        stranger.decrypt(server.run(sent))
    with pytest.raises(rf.KeyMismatchError):
        model.client().decrypt(server.run(sent))
    with pytest.raises(rf.KeyMismatchError):
        server.run(model.client().encrypt(ROWS[:1]))


def test_python_and_the_command_read_each_others_files(folder, tmp_path):
    def command(*arguments):
        program = [sys.executable, "-m", "ringfold", *map(str, arguments)]
        return subprocess.run(program, check=True, stdout=subprocess.PIPE).stdout

    model, plan = folder / "model.rf", folder / "model.client.json"
    secret, keys, x, y = (tmp_path / name for name in ["secret.key", "eval.keys", "x.ct", "y.ct"])
    client = rf.load_client(plan)
    client.secret_key.save(secret)
    client.evaluation_keys.save(keys)
    client.encrypt(ROWS[:2]).save(x)
    command("eval", model, "--evaluation-keys", keys, "--input", x, "-o", y)
    printed = command("decrypt", plan, "--secret-key", secret, "--input", y, "--json")
    assert_within(rf.load(model), json.loads(printed)["outputs"][0], dense(ROWS[:2]))


def test_a_model_from_the_command_takes_one_call_or_a_batch():
    model, x = rf.load(FIXTURES / "model.rf"), np.array([0.5, -1, 0.25, 1])
    assert_within(model, model.run(x), [0.0625, 6.25])
    assert_within(model, model.run([x, x, x]), [[0.0625, 6.25]] * 3)
    with pytest.raises(rf.InputError, match="protect nothing"):
        rf.load_client(FIXTURES / "model.client.json")
    client = rf.load_client(FIXTURES / "model.client.json", FIXTURES / "secret.key", insecure=True)
    assert_within(model, client.decrypt(rf.Encrypted.load(FIXTURES / "y.ct")), [0.0625, 6.25])


@dataclass
class Scores:
    best: object
    rest: object


def test_arguments_and_the_nesting_of_results_survive(tmp_path):
    def source(x, power, w, mode="fast"):
        return {"pair": Pair(x**power, [x * w, None]), 7: Scores(x.sum(), mode)}

    x, w = ROWS[:2]
    inputs = {"power": rf.static(2), "w": rf.message()}
    rf.compile(source, [(x, 2, w, "fast")], inputs=inputs).save(tmp_path / "m.rf")
    model = rf.load(tmp_path / "m.rf")
    client = rf.load_client(tmp_path / "m.client.json", public=["w"])
    assert [each.is_public for each in client.inputs] == [False, True]
    served = client.decrypt(model.server(client.evaluation_keys).run(client.encrypt(x, w)))
    for y in [served, model.run(x, 2, w, "fast"), model.run(x, 2, w), model.simulate(w=w, x=x)]:
        assert (y["pair"].second[1], y[7].rest, type(y[7]).__name__) == (None, "fast", "Scores")
        assert_within(model, y["pair"].first, x**2)
        assert_within(model, y["pair"].second[0], x * w)
        assert_within(model, y[7].best, x.sum())
    with pytest.raises(rf.InputError, match="power is static"):
        model.run(x, 3, w)


def test_a_torch_model_keeps_its_batch_axis():
    layers = [torch.nn.Conv1d(1, 2, 2), torch.nn.SiLU(), torch.nn.Flatten()]
    net, x = torch.nn.Sequential(*layers).eval(), torch.tensor(ROWS).float()[:, None]
    model = reloaded(net, x, tolerance=0.01)
    assert_within(model, model.run(x[:2]).numpy(), net(x[:2]).detach().double().numpy())


def test_a_model_that_was_lowered_further_keeps_its_schedule():
    model = reloaded(dense, ROWS, pipeline=[*rf.default_pipeline(), "lower-ckks-to-rns"])
    assert "fhelium_rns" in model.program.to_text()
    for backend in ["cpu", "simulate"]:
        assert_within(model, model.run(ROWS[:1], backend=backend), dense(ROWS[:1]))
    assert 0 < model.debug(ROWS[:1]).layers[-1].measured_error <= model.report.tolerance


def test_code_is_never_saved(tmp_path):
    model = reloaded(rf.elementwise(np.arctan), ROWS, tolerance=0.01)
    assert_within(model, model.run(ROWS[:1]), np.arctan(ROWS[:1]))
    with pytest.raises(rf.UnsupportedError, match="without its source"):
        model.reference(ROWS[:1])

    program = rf.ir.parse(
        """!s = !fhelium_semantic.secret<{}>
        func.func @main(%x: !s) -> !s {
          %y = "mine.square"(%x) : (!s) -> !s
          func.return %y : !s
        }"""
    )
    handlers = {"mine.square": lambda _, operands, __: operands[0] * operands[0]}
    handled = rf.compile(program, [ROWS[0]], workspace={"handlers": handlers})
    with pytest.raises(rf.UnsupportedError, match=r"(?s)cannot be saved.*mine\.square"):
        handled.save(tmp_path / "m.rf")
    assert not list(tmp_path.iterdir())


def test_threads_share_one_encoding_of_the_weights(folder, model):
    shared, together = rf.load(folder / "model.rf"), threading.Barrier(3)

    def serve(row):
        client = rf.load_client(folder / "model.client.json")
        server, x = shared.server(client.evaluation_keys), client.encrypt(row[None])
        together.wait()
        return client.decrypt(server.run(x))[0]

    with ThreadPoolExecutor(3) as pool:
        assert_within(model, np.array([*pool.map(serve, ROWS[:3])]), dense(ROWS[:3]))
    model.run(ROWS[:1])
    assert shared._compiled.public_work == model._compiled.public_work > 0


def test_a_secret_key_is_written_only_on_request(model, tmp_path):
    key, path = model.client().secret_key, tmp_path / "secret.key"
    for duplicate in [pickle.dumps, copy.copy, copy.deepcopy]:
        with pytest.raises(rf.InputError, match="secret key"):
            duplicate(key)
    assert len(repr(key)) < 30
    key.save(path)
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600
    other = model.client().secret_key
    for save in [other.save, model.save, model.parameters.save]:
        with pytest.raises(rf.FileError):
            save(path)
    assert path.read_bytes() == key.to_bytes()
    other.save(path, overwrite=True)
    assert repr(rf.SecretKey.from_bytes(path.read_bytes())) == repr(other)


def test_an_engines_values_keep_their_shape(engine):
    values = np.arange(6).reshape(2, 3) * (0.25 + 0.5j)
    parameters = rf.Parameters.from_bytes(bytes(engine.parameters))
    later = rf.Engine(parameters, secret_key=rf.SecretKey.from_bytes(engine.secret_key.to_bytes()))
    a = rf.Ciphertext.from_bytes(engine.encrypt(values).to_bytes(), later)
    assert_allclose(engine.decrypt(a * a), values**2, atol=1e-4)
    plaintext = pickle.loads(pickle.dumps(engine.encode(values)))
    assert_allclose(later.decode(plaintext), values, atol=1e-4)
    # A pickle takes no key along.
    keyless = pickle.loads(pickle.dumps(a))
    assert_allclose(engine.decrypt(keyless + keyless), 2 * values, atol=1e-4)
    with pytest.raises(rf.Error, match="no relinearization key"):
        keyless * keyless
    with pytest.raises(rf.KeyMismatchError):
        rf.Engine(
            parameters, secret_key=rf.Engine(parameters).secret_key, public_key=engine.public_key
        )


def test_flooding_hides_the_noise_until_it_is_used_up():
    # Each result lies halfway between two points of the grid, so the flood decides which it gets.
    x = np.sqrt((np.arange(256) + 0.5) / 1024)[None]
    flooding = rf.Flooding(statistical_bits=20, decryptions=2)
    model = reloaded(lambda x: x * x, x, tolerance=0.01, flooding=flooding)
    client = model.client()
    y = model.server(client.evaluation_keys).run(client.encrypt(x))
    first, second = client.decrypt(y), client.decrypt(y)
    assert 0.3 < np.mean(first != second) < 0.7
    assert_within(model, first, x * x)
    assert client.decryptions_left == 0
    with pytest.raises(rf.LimitError, match="2 decryptions"):
        client.decrypt(y)
    with pytest.raises(rf.InputError, match=r"rf\.Flooding"):
        rf.compile(dense, ROWS, flooding=True)


@pytest.mark.parametrize("name", ["secure.parameters", "eval.keys", "x.ct", "model.rf"])
@pytest.mark.parametrize("framework", ["numpy", "pt"])
def test_the_safetensors_package_opens_the_files(name, framework):
    with safe_open(FIXTURES / name, framework) as file:
        assert (file.metadata()["format"], file.metadata()["version"]) == ("ringfold", "1")
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    assert tensors["checksums"].shape == (len(tensors) + 1, 32)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: rf.load(FIXTURES / "lost.rf"), rf.FileError, "lost.rf"),
        (lambda: rf.load(FIXTURES / "eval.keys"), rf.InputError, "holds evaluation keys"),
        (lambda: rf.load(7), rf.InputError, "a path"),
        (lambda: rf.Encrypted.from_bytes("text"), rf.InputError, "bytes"),
        (lambda: rf.PublicKey.from_bytes(b""), rf.InputError, "empty"),
        (lambda: rf.load(FIXTURES / "model.rf").client(3), rf.InputError, "SecretKey"),
    ],
)
def test_bad_files_are_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()
