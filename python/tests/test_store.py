"""Saved Compilations and the artifact store."""

import multiprocessing
import pickle

import numpy as np
import pytest
from safetensors.numpy import load_file

import ringfold as rf

W, B, X = np.array([2.0, -3.0]), np.array([0.5, 0.25]), np.array([1.0, 4.0])


@pytest.fixture(scope="module")
def model():
    return rf.compile(lambda x: x * W + B, [X])


@pytest.fixture
def store(tmp_path):
    return rf.ArtifactStore(tmp_path / "store")


def symbol_of(compilation, values):
    return next(s for s, v in compilation.material_bindings.items() if np.array_equal(v, values))


def test_a_compilation_is_saved_with_no_all_or_selected_bindings(model, tmp_path):
    source, path = model.source, tmp_path / "affine.compilation"
    weights = symbol_of(source, W)
    for bindings, kept in [("none", []), ({weights}, [weights]), ("all", source.material_bindings)]:
        rf.save_compilation(source, path, bindings)
        loaded = rf.load_compilation(path)
        assert loaded.program.to_text() == source.program.to_text()
        assert sorted(loaded.material_bindings) == sorted(kept)
    for bindings in (weights, ["absent"], [1], 2):
        with pytest.raises(rf.InputError):
            rf.save_compilation(source, path, bindings)
    np.testing.assert_array_equal(load_file(path)[f"tensors/{weights}"], W)
    np.testing.assert_allclose(rf.compile(loaded, [X]).run(X), X * W + B, atol=0.02)


def test_no_binding_is_lost_silently(model, engine, store, tmp_path):
    source, path = model.source.clone(), tmp_path / "c"
    arrays = sorted(source.material_bindings)
    source.material_bindings.update(function=np.tanh, key=model.client().public_key)
    rf.save_compilation(source, path)
    source.material_bindings.update(roots=np.array([1j]), hidden=engine.encrypt(X))
    for save in lambda: rf.save_compilation(source, path), lambda: store.put("c", source):
        with pytest.raises(rf.InputError, match=r'(?s)"hidden" cannot be saved.*"roots" cannot'):
            save()
    assert sorted(rf.load_compilation(path).material_bindings) == arrays
    assert "c" not in store


def test_every_kind_comes_back_and_works(model, store):
    client = model.client()
    store.put("model", model)
    store.put("keys", client.evaluation_keys)
    store.put("public", client.public_key)
    store.put("parameters", model.parameters)
    with pytest.raises(rf.InputError, match="only on request"):
        store.put("secret", client.secret_key)
    store.put("secret", client.secret_key, allow_secret=True)

    loaded = store.get("model")
    store.put("x", loaded.client(public_key=store.get("public")).encrypt(X))
    store.put("y", loaded.server(store.get("keys")).run(store.get("x")))
    found = loaded.client(store.get("secret")).decrypt(store.get("y"))
    np.testing.assert_allclose(found, X * W + B, atol=model.report.tolerance)
    assert store.get("parameters") == model.parameters

    engine = rf.Engine(rf.Parameters(log_n=13, levels=1, scale_bits=40))
    store.put("ciphertext", engine.encrypt(X))
    np.testing.assert_allclose(engine.decrypt(store.get("ciphertext")), X, atol=1e-6)


def test_names_are_listed_inspected_and_deleted(store):
    first = store.put("../a", np.arange(6, dtype=np.int8).reshape(2, 3).T)
    store.put("b", 1.5)
    assert store.list("../") == [first] == [store.inspect("../a")] and first.kind == "tensor"
    assert (store.folder / "objects" / f"{first.digest}.safetensors").stat().st_size == first.bytes
    assert store.get("../a").tolist() == [[0, 3], [1, 4], [2, 5]] and store.get("b") == 1.5
    with pytest.raises(rf.InputError, match="left as it is"):
        store.put("b", 2.5, overwrite=False)
    assert store.delete("b") and "b" not in store and not store.delete("b")
    with pytest.raises(rf.InputError, match='no artifact named "b"'):
        store.get("b")
    for name, value in [(1, X), ("\ud800", X), ("x", b"bytes"), ("x", {"a": 1}), ("x", 1j)]:
        with pytest.raises(rf.InputError):
            store.put(name, value)


def test_an_entry_is_a_lazy_material(model, store):
    source, symbol = model.source.clone(), symbol_of(model.source, W)
    store.put("w", 2 * W)
    used, resolved, piped, unused = (store.material("w") for _ in range(4))
    compiled = rf.compile(source, [X], workspace={"materials": {symbol: used}})
    np.testing.assert_allclose(compiled.run(X), 2 * X * W + B, atol=compiled.report.tolerance)

    def resolver(symbol, kind, binding, workspace):
        return binding

    workspace = {"materials": {symbol: resolved}, "material_resolver": resolver}
    assert rf.compile(source, [X], workspace=workspace).reference(X)[1] == -23.75
    source.material_bindings[symbol] = piped
    lowered = rf.default_pipeline().run(source)
    assert all(isinstance(value, np.ndarray) for value in lowered.material_bindings.values())

    store.put("w", W)
    np.testing.assert_array_equal(used.load(), 2 * W)
    with pytest.raises(rf.InputError, match="has been replaced"):
        unused.load()


def fill(store, worker):
    for number in range(10):
        store.put(f"{worker}/{number}", [number])


def test_forked_processes_share_a_store(store):
    store.put("before the fork", X)
    context = multiprocessing.get_context("fork")
    workers = [context.Process(target=fill, args=(store, worker)) for worker in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    again = pickle.loads(pickle.dumps(store))
    assert len(again.list()) == 31 and again.get("2/9") == [9]
