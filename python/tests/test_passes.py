"""Pipelines and Compilations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from programs import X, extension, square, weighted

import ringfold as rf
from ringfold import _core
from ringfold.interp import Interpreter


def negate(compilation):
    def rule(op, builder):
        return op.name == "my.op" and builder.value("fhelium_semantic.negate", op.operands)

    return rf.ir.rewrite(compilation.program, rule)


class Decide:
    name = "decide"

    def run(self, compilation):
        compilation.workspace["seen"] = compilation.workspace
        place = compilation.program.function().location
        return rf.PassResult(
            square(),
            rf.PassStats(changed=2, skipped=1),
            ("plain", rf.Diagnostic("odd", "warning", place)),
            (rf.DecisionRecord("body", "a square", "it is simple"),),
        )


def test_passes_of_every_form_run_on_a_copy():
    source = rf.Compilation(extension(), rf.Workspace({"policy": "a"}))
    result = rf.Pipeline([negate, "simplify", Decide()]).run(source)
    assert "my.op" in source.program.to_text() and source.reports == ()
    assert result.workspace is source.workspace is source.workspace["seen"]
    assert [report.name for report in result.reports] == ["negate", "simplify", "decide"]
    report = result.reports[2]
    assert report.stats.matched == 3 and report.decisions[0].choice == "a square"
    assert list(map(str, report.diagnostics)) == ["note: plain", "test.mlir:3:1: warning: odd"]
    assert result.program.to_text() == square().to_text()


def test_editing_a_pipeline():
    pipeline = rf.Pipeline("simplify, fold-constants")
    assert pipeline.insert_before("simplify", negate).names[0] == "negate"
    assert pipeline.insert_after("simplify", negate).names[1] == "negate"
    assert pipeline.replace("simplify", Decide()).names == ("decide", "fold-constants")
    assert ([negate] + pipeline.without("simplify")).names == ("negate", "fold-constants")
    assert (pipeline + pipeline[:1]).names == ("simplify", "fold-constants", "simplify")
    assert set(rf.default_pipeline().names) < {step.name for step in _core.all_passes()}
    for attempt in (["no-such"], [3], [Decide], 3):
        with pytest.raises(rf.Error):
            rf.Pipeline(attempt)
    with pytest.raises(rf.InputError, match="no-such"):
        pipeline.without("no-such")


def test_a_python_pass_may_run_a_native_one():
    def both(compilation):
        rf.ir.Builder.at_start(compilation.program.single_block()).constant(1)
        return rf.Pipeline("eliminate-dead-values")[0].run(compilation)

    result = rf.Pipeline([both]).run(square())
    assert result.program.to_text() == square().to_text()
    assert [(report.name, report.stats.changed) for report in result.reports] == [("both", 1)]


def test_a_pass_that_breaks_the_program_is_named():
    def vandal(compilation):
        compilation.program.walk()[-1].erase()

    with pytest.raises(rf.StructureError, match="vandal"):
        rf.Pipeline([vandal]).run(square())
    with pytest.raises(rf.InputError, match="returned str"):
        rf.Pipeline([lambda compilation: "done"]).run(square())


def test_a_pass_changes_materials_of_its_own_copy():
    def double(compilation):
        compilation.material_bindings["w"] *= 2

    source = rf.Compilation(weighted(), material_bindings={"w": np.ones(4)})
    assert_allclose(Interpreter().eval(rf.Pipeline([double]).run(source), X), np.multiply(X, 2))
    assert_allclose(Interpreter().eval(source, X), X)


def test_compile_takes_a_pipeline_and_a_workspace():
    workspace = rf.Workspace()
    pipeline = [negate] + rf.default_pipeline().then(lambda c: c.workspace.update(ran=True))
    model = _core.compile(
        rf.Compilation(extension()), [[X]], pipeline=pipeline, workspace=workspace
    )
    assert workspace["ran"] and model.compilation.workspace is workspace
    assert_allclose(model.run_all([[X]]).outputs[0][0], np.negative(X), atol=model.report.tolerance)


def test_a_role_changes_downstream_too():
    builder = _core.TensorBuilder()
    x, w = (builder.input(name, "encrypted", [4]) for name in "xw")
    gain = builder.apply({"op": "exp"}, [w])
    compilation = builder.finish([builder.apply({"op": "multiply"}, [x, gain])])
    compilation.set_role("w", "message")
    roles = [state.role for state in rf.ir.analyze_value_states(compilation.program)]
    assert roles == ["encrypted", "message", "message", "encrypted"]
    with pytest.raises(rf.InputError, match="another trace"):
        _core.TensorBuilder().shape(x)


def test_an_explanation_has_the_layers_and_the_decisions():
    model = _core.compile(rf.Compilation(square()), [[X]])
    plan, measured = model.explain(), model.debug([X])
    assert plan.report == model.report and plan.decisions
    assert sum(plan.key_bytes.values()) == model.report.key_bytes
    assert (plan.layers[-1].location.line, plan.layers[-1].measured_error) == (4, None)
    assert 0 < measured.layers[-1].measured_error <= model.report.tolerance
    assert "test.mlir:4" in repr(plan) and plan._repr_html_() in plan.to_html()


def test_a_pipeline_leaves_what_it_derives_in_the_workspace():
    x, weight = np.arange(6.0), np.arange(12.0).reshape(3, 4)
    captured = rf.trace(lambda x: (x[1::2] * x[::2]) @ weight, [x])
    first, second = (rf.default_pipeline().run(captured.compilation) for _ in range(2))
    engine = rf.Engine(rf.Parameters(log_n=14, levels=4, scale_bits=40))
    for lowered in (first, second):
        keys = engine.evaluation_keys(lowered.program)
        lowered.workspace.update(engine=engine, evaluation_keys=keys, public_key=engine.public_key)
        y = engine.decrypt(lowered.program.run(x, workspace=lowered.workspace))
        np.testing.assert_allclose(y, (x[1::2] * x[::2]) @ weight, atol=1e-3)
