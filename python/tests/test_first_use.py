"""What people try first: each works, or is refused with a way out."""

import numpy as np
import pandas as pd
import pytest
import torch
from programs import X, extension, square

import ringfold as rf

RNG = np.random.default_rng(0)


def test_a_data_frame_is_matched_by_name(tmp_path):
    table = pd.DataFrame(RNG.uniform(1, 2, (40, 3)), columns=["a", "b", "c"])
    weight = np.array([1.0, 10, 100])
    compiled = rf.compile(lambda x: x @ weight, table, tolerance=0.01)
    compiled.save(tmp_path / "m.rf")
    for model in (compiled, rf.load(tmp_path / "m.rf")):
        shuffled = table[["c", "a", "b"]]
        for given in (
            shuffled.assign(town="Oslo"),
            shuffled.rename(columns=lambda name: f" {name.title()}"),
            [row for _, row in shuffled.iterrows()],
            list(shuffled.itertuples(index=False)),
            shuffled.join(table["a"].rename(0)),
            table.to_numpy(),
            pd.DataFrame(table.to_numpy()),
        ):
            np.testing.assert_allclose(model.reference(given), table.to_numpy() @ weight)
        for labels, cause in [
            (["a", "b", "label"], '(?s)model has "a", "b", "c".*header has "a", "b", "label"'),
            (["p", "q", "r"], 'lacks the model\'s columns "a", "b", "c"'),
            (["c", "b", 0], 'lacks the model\'s columns "a"'),
            (["c", "a", "a"], "not clear"),
            (pd.MultiIndex.from_product([["c", "a", "b"], ["mean"]]), "several rows of names"),
        ]:
            with pytest.raises(rf.InputError, match=cause):
                model.run(table.set_axis(labels, axis=1))


def test_the_names_of_examples_are_kept_in_every_form():
    table, weight = pd.DataFrame(RNG.uniform(1, 2, (9, 2)), columns=["p", "q"]), np.array([1.0, 10])
    by_row = rf.compile(lambda x: x @ weight, [row for _, row in table.iterrows()])
    assert by_row.reference(table.iloc[0][::-1]) == pytest.approx(table.iloc[0] @ weight)
    by_cell = rf.compile(rf.trace(lambda a, b: a + 10 * b, [(1.0, 2.0)]), table)
    for given in (table[["q", "p"]], table[["q", "p"]].set_axis(["b", "a"], axis=1)):
        np.testing.assert_allclose(by_cell.reference(given), table @ weight)
    with pytest.raises(rf.InputError, match="lacks"):
        by_cell.reference(table.set_axis(["a", "label"], axis=1))
    spaced = table.set_axis(["p", "q (kg)"], axis=1)
    model = rf.compile(lambda x: x @ weight, spaced)
    np.testing.assert_allclose(model.reference([*spaced.itertuples(index=False)]), table @ weight)


def test_a_data_frame_feeds_a_model_with_an_argument_for_each_column(tmp_path):
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    table = pd.DataFrame(RNG.uniform(1, 2, (40, 3)), columns=["a", "b b", "c"], dtype="f4")
    scale = make_column_transformer((StandardScaler(), ["a"]), remainder="passthrough")
    fitted = make_pipeline(scale, LinearRegression()).fit(table, table @ [1.0, 10, 100])
    (tmp_path / "m.onnx").write_bytes(to_onnx(fitted, table[:1]).SerializeToString())
    compiled = rf.compile(tmp_path / "m.onnx", table, tolerance=0.01)
    compiled.save(tmp_path / "m.rf")
    given = table[["c", "a", "b b"]][:3].assign(label=1)
    for model in (compiled, rf.load(tmp_path / "m.rf", memory_limit="1GB")):
        np.testing.assert_allclose(model.run(given), fitted.predict(table[:3])[:, None], atol=0.011)
    assert model.report.memory_limit == 10**9


@pytest.mark.parametrize(
    ("source", "examples", "way_out"),
    [
        ("model.rf", [X], "rf.load"),
        ("model.pt2", [X], "torch.export.load"),
        (type("Estimator", (), {"predict": None})(), [X], "no model of scikit-learn"),
        (np.square, "train.csv", "pandas.read_csv"),
    ],
)
def test_a_wrong_source_has_a_way_out(source, examples, way_out):
    with pytest.raises(rf.InputError, match=way_out):
        rf.compile(source, examples)


def test_an_argument_of_the_wrong_type_is_an_input_error(engine):
    for call, words in [
        (lambda: engine.rotate(1, 2), "Engine.rotate.*Ciphertext"),
        (lambda: engine.rotate(engine.encrypt(X), "1"), "Engine.rotate.*str"),
        (lambda: rf.Parameters(2**70, 1, 1), "too large"),
        (lambda: rf.Engine(14), "Parameters"),
        (lambda: rf.Compilation("text"), "Program"),
        (lambda: rf.ir.Type(3), "str"),
        (lambda: setattr(square().module, "name", 3), "str"),
        (lambda: engine.encrypt(), "values"),
        (lambda: rf.ir.parse(b"text"), "Program.parse"),
        (lambda: rf.ir.inventory_program("text"), "inventory_program"),
        (lambda: rf.compile(np.square, [X], tolerance="small"), "compile.*str"),
        (lambda: rf.compile(np.square, [X], ranges={"x": (1, 2, 3)}), "two numbers"),
        (lambda: rf.trace(np.square, [X], inputs=3), "inputs="),
    ]:
        with pytest.raises(rf.InputError, match=words):
            call()


def test_a_type_error_of_a_callback_stays_its_own():
    def broken(compilation):
        return len(3)

    with pytest.raises(TypeError) as caught:
        rf.Pipeline([broken]).run(square())
    assert not isinstance(caught.value, rf.Error)


def test_an_exponent_that_is_an_argument_is_explained():
    def power(x, n):
        return x**n

    with pytest.raises(rf.RangeError, match=r"(?s)exponent is not a constant.*rf\.static"):
        rf.jit(power)(np.array(X), 3)
    cube = rf.jit(power, inputs={"n": rf.static()}, tolerance=1e-3)(np.array(X), 3)
    np.testing.assert_allclose(cube, np.array(X) ** 3, atol=1e-3)


@pytest.mark.parametrize(
    ("function", "pole"),
    [(np.tan, np.pi / 2), (torch.tan, np.pi / 2), (rf.elementwise(lambda x: (x - 1.7) ** -2), 1.7)],
)
def test_a_margin_stops_before_a_pole(function, pole):
    x = np.array([-1.1, 0.5, 1.0, 1.2])
    model = rf.compile(lambda x: function(x), [x], tolerance=0.01)
    np.testing.assert_allclose(
        model.simulate(x), function(torch.tensor(x) if function is torch.tan else x), atol=0.01
    )
    with pytest.raises(rf.RangeError):
        model.simulate(np.full(4, pole + 0.1))
    with pytest.raises(rf.RangeError, match="to be finite between|between two of its poles"):
        rf.compile(lambda x: function(x), [x + 1])


@pytest.mark.parametrize(
    ("dropped", "before"),
    [("fhelium_semantic.multiply", "calibrate"), ("fhelium_ckks.negate", "fuse-elementwise")],
)
def test_a_pass_that_changes_the_results_is_named(dropped, before):
    def drop(op, builder):
        return op.operands[0] if op.name == dropped else None

    pipeline = rf.Pipeline("default").insert_before(before, drop)
    for more in ([], ["lower-ckks-to-rns", lambda compilation: None]):
        with pytest.raises(rf.ToleranceError, match=r"passes \(drop.*\) changes"):
            rf.compile(lambda x: -(x * x), [X], pipeline=pipeline + more)


def test_another_librarys_spelling_of_an_attribute_is_refused():
    def compiled(**attributes):
        def leak(op, builder):
            if op.name == "ringfold_tensor.tanh":
                return builder.value(
                    "ringfold_tensor.leaky_relu", op.operands, attributes=attributes
                )

        return rf.compile(rf.Pipeline([leak]).run(rf.trace(np.tanh, [X])), [X], tolerance=0.1)

    assert compiled(slope=0.5, mine=1).reference(-np.ones(4)).tolist() == [-0.5] * 4
    with pytest.raises(rf.Error, match='no attribute "negative_slope"; write "slope"'):
        compiled(negative_slope=0.5)


def test_a_weight_that_a_pass_changes_is_the_one_that_runs(engine):
    def double(compilation):
        for symbol, weight in compilation.material_bindings.items():
            compilation.material_bindings[symbol] = 2 * weight

    weight = np.arange(4.0)
    source = rf.trace(lambda x: x * weight, [X]).compilation
    once = rf.Pipeline([double]).run(source)
    twice = rf.Pipeline([double]).run(once)
    source.workspace.update(engine=engine, public_key=engine.public_key)
    for factor, each in [(1, source), (2, once), (4, twice)]:
        expected = factor * weight * X
        np.testing.assert_allclose(rf.compile(each, [X]).reference(X), expected)
        result = each.program.run(X, workspace=source.workspace)
        np.testing.assert_allclose(engine.decrypt(result), expected, atol=1e-6)


def test_a_handler_of_a_program_that_is_not_compiled_may_roll_any_shape(engine):
    program = rf.ir.parse("""!s = !fhelium_semantic.secret<{shape = [3]}>
      func.func @main(%x: !s) -> !s {
        %y = "my.roll"(%x) {ringfold.rotations = [1]} : (!s) -> !s
        return %y : !s }""")
    workspace = {"engine": engine, "handlers": {"my.roll": lambda op, xs, _: xs[0].rotate(1)}}
    assert program.readiness(workspace).has("missing-evaluation-keys")
    workspace["evaluation_keys"] = engine.evaluation_keys(program)
    result = program.run(engine.encrypt([1, 2, 3]), workspace=workspace)
    np.testing.assert_allclose(engine.decrypt(result), [3, 1, 2], atol=1e-6)


def test_a_misspelled_operation_is_called_so():
    with pytest.raises(rf.ProgramNotReadyError, match="Check its spelling"):
        rf.compile(extension(), [X], pipeline=rf.default_pipeline())


@pytest.mark.parametrize("length", [4, 6, 16])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_handler_gets_the_keys_that_its_operation_declares(length, is_mapped):
    def neighbours(op, operands, workspace):
        x = operands[0]
        if isinstance(x, rf.Ciphertext):
            return x.rotate(1) + x.conjugate().rotate(-2)
        return np.roll(x, 1) + np.roll(x, -2)

    weight, x = RNG.uniform(-1, 1, (length, length)), RNG.uniform(-1, 1, length)
    before = (lambda x: (x * x) @ weight) if is_mapped else (lambda x: x)
    captured = rf.trace(lambda x: np.partition(before(x), 1), [x])
    (call,) = (op for op in captured.program.walk() if op.name == "torch.call")
    call.attributes.update({"ringfold.rotations": [1, -2], "ringfold.conjugates": True})
    workspace = {"torch_handlers": {"numpy.partition": neighbours}}
    if length == 6:
        with pytest.raises(rf.UnsupportedError, match="power of two"):
            rf.compile(captured, [x], workspace=workspace)
        return
    model = rf.compile(captured, [x], workspace=workspace, tolerance=1e-3)
    client = model.client()
    result = client.decrypt(model.server(client.evaluation_keys).run(client.encrypt(x)))
    np.testing.assert_allclose(result, np.roll(before(x), 1) + np.roll(before(x), -2), atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "dimension"), [((6,), 0), ((2, 3), -1), ((4, 4), 1), ((4, 2), 0)]
)
def test_the_keys_of_a_roll_follow_from_its_shape(engine, shape, dimension):
    program = rf.ir.parse(f"""!s = !fhelium_semantic.secret<{{}}>
      func.func @main(%x: !s) -> !s {{
        %y = "fhelium_semantic.roll"(%x) {{shift = 1, dimension = {dimension}}} : (!s) -> !s
        return %y : !s }}""")
    x = RNG.uniform(-1, 1, shape)

    def run(keys):
        workspace = {"engine": engine, "evaluation_keys": keys}
        return engine.decrypt(program.run(engine.encrypt(x), workspace=workspace))

    keys = engine.evaluation_keys(program, shapes={"x": shape})
    np.testing.assert_allclose(run(keys), np.roll(x, 1, dimension), atol=1e-6)
    with pytest.raises(rf.Error, match="shapes="):
        run(engine.evaluation_keys(program))


def with_effects(x):
    torch.ops.aten._print("torch.export orders this by a token")
    return (x @ torch.linalg.inv(2 * torch.eye(2, dtype=x.dtype))).mul_(3)


def test_an_exported_program_is_a_source():
    network = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3)).eval()
    rows = torch.randn(40, 4)
    exported = torch.export.export(
        network, (rows,), dynamic_shapes=({0: torch.export.Dim("rows")},)
    )
    torch.testing.assert_close(rf.compile(exported, rows).reference(rows).float(), network(rows))
    fixed = torch.export.export(network, (rows[:2],))
    torch.testing.assert_close(
        rf.compile(fixed, [rows[:2]]).reference(rows[2:4]).float(), network(rows[2:4])
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.nn.functional.scaled_dot_product_attention(
            x, x[:, :2], x[:, 2:], enable_gqa=True
        ),
        lambda x: torch.nn.functional.scaled_dot_product_attention(
            x, x, x, attn_mask=torch.ones(3, 3).tril(-1).bool()
        ),
        lambda x: x.sum().prod(0),
        with_effects,
    ],
)
def test_corners_of_torchs_schemas(function):
    x = torch.randn(1, 4, 3, 2, dtype=torch.float64)
    found = rf.interp.Interpreter().eval(rf.trace(function, [x]), x)
    np.testing.assert_allclose(found, function(x), atol=1e-12)
