"""The fusion passes from Python, on any number of threads."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

import ringfold as rf

ROWS = [tuple(call) for call in np.random.default_rng(1).uniform(-1, 1, (16, 3, 8))]
CALL = ROWS[0]


def blend(x: Any, y: Any, z: Any) -> Any:
    return 0.3 * x + 0.2 * y - 0.4 * z


@pytest.mark.parametrize("passes", [(), ("lower-ckks-to-rns", "fuse-rns")])
def test_a_fused_model_gives_the_same_numbers_on_any_number_of_threads(
    passes: tuple[str, ...], monkeypatch: pytest.MonkeyPatch
) -> None:
    pipeline = rf.default_pipeline().then(*passes)
    model = rf.compile(blend, ROWS, tolerance=1e-3, batch_size=1, pipeline=pipeline)
    assert "fhelium_fusion.execute" in {operation.name for operation in model.program.walk()}
    client = model.client()
    server, rows = model.server(client.evaluation_keys), client.encrypt(*CALL)
    results = []
    for threads in "123":
        monkeypatch.setenv("RINGFOLD_THREADS", threads)
        results.append(client.decrypt(server.run(rows)))
    assert all(np.array_equal(result, results[0]) for result in results)
    assert np.abs(results[0] - blend(*CALL)).max() < 1e-3


def test_a_fused_model_is_saved_and_loaded(tmp_path: Path) -> None:
    rf.compile(blend, ROWS, tolerance=1e-3).save(tmp_path / "model.rf")
    model = rf.load(tmp_path / "model.rf")
    assert "fhelium_fusion.execute" in {operation.name for operation in model.program.walk()}
    for results in (model.run(*CALL), model.simulate(*CALL)):
        assert np.abs(results - blend(*CALL)).max() < 1e-3
