"""A Program's Table alone gives a model its text, missing values and classes, as for ONNX files."""

import json

import numpy as np
import pandas as pd
import pytest

import ringfold as rf
from ringfold import _core

FRAME = pd.DataFrame({"size": [1.0, np.nan, -3.0, 0.25], "kind": ["cat", "dog", "cat", "emu"]})
SCORES, LABELS = [[1.0], [-1.5], [-3.0], [0.25]], ["yes", "no", "no", "yes"]


def program(is_split):
    """The size or else 0.5, less 2 for a dog; from one argument, or from one for each column."""
    builder = _core.TensorBuilder()

    def apply(op, *operands, **attributes):
        values = [builder.number(own) if isinstance(own, float) else own for own in operands]
        return builder.apply({"op": op, **attributes}, values)

    if is_split:
        size, kind = (builder.input(name, "encrypted", [1, 1]) for name in FRAME)
    else:
        row = builder.input("input", "encrypted", [1, 2])
        size, kind = (apply("slice", row, axis=1, start=at, stop=at + 1) for at in (0, 1))
    filled = apply("where", apply("is_nan", size), 0.5, size)
    score = apply("subtract", filled, apply("multiply", apply("equal", kind, 1.0), 2.0))
    columns = [{"takes_missing": True}, {"texts": ["cat", "dog"]}]
    if is_split:
        columns = [own | {"name": name} for own, name in zip(columns, FRAME, strict=True)]
    classes = {"names": ["no", "yes"], "rule": "sign"}
    builder.set_table(json.dumps({"columns": columns, "classes": classes}))
    return builder.finish([score])


@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize("examples", [FRAME, FRAME.to_numpy()], ids=["frame", "objects"])
def test_rows_with_text_reach_the_program(is_split, examples, tmp_path):
    model = rf.compile(program(is_split), examples)
    model.save(tmp_path / "model.rf")
    shuffled = FRAME[["kind", "size"]] if is_split or examples is FRAME else FRAME
    for own in (model, rf.load(tmp_path / "model.rf")):
        assert list(own.classes_) == ["no", "yes"] and not hasattr(own, "predict_proba")
        for rows in (shuffled, FRAME.to_numpy()):
            np.testing.assert_allclose(own.run(rows), SCORES, 0, model.report.tolerance)
            assert list(own.predict(rows)) == LABELS
    client = rf.load_client(tmp_path / "model.client.json")
    reply = model.server(client.evaluation_keys).run(client.encrypt(shuffled))
    assert list(client.labels(reply)) == LABELS


def test_calls_with_text_reach_the_program():
    calls = [([[size]], [[kind]]) for size, kind in FRAME.to_numpy()]
    model = rf.compile(program(is_split=True), calls)
    found = model.run(size=[[None]], kind=np.array([["dog"]]))
    np.testing.assert_allclose(found, [[-1.5]], 0, model.report.tolerance)
    with pytest.raises(rf.RangeError, match='"kind" is missing'):
        model.run([[1.0]], [[pd.NA]])


def test_a_table_needs_no_examples():
    model = rf.compile(program(is_split=False), ranges={"input": (-4, 4)}, tolerance=1e-3)
    np.testing.assert_allclose(model.run([[np.nan, "dog"]]), [[-1.5]], 0, 1e-3)


def test_a_model_without_classes_has_no_labels():
    model = rf.compile(lambda x: x + 1, np.ones((2, 1)))
    client = model.client()
    reply = model.server(client.evaluation_keys).run(client.encrypt(np.ones((1, 1))))
    assert not hasattr(model, "predict") and not hasattr(client, "classes_")
    with pytest.raises(rf.UnsupportedError, match="no classes"):
        client.labels(reply)
