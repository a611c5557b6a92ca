"""What Programs, specs, materials, readiness and interpreters promise, where no other file holds it."""

import numpy as np
import pytest
from programs import SECRET, X, extension, function, keyed, square, weighted

import ringfold as rf
from ringfold import interp


def test_a_clone_is_verified():
    program = square()
    program.single_block().operations[-1].erase()
    assert "multiply" in program.to_text()
    with pytest.raises(rf.StructureError):
        program.clone()


def test_descriptions_survive_text_passes_and_files(tmp_path):
    program, note = weighted(), {"label": 'a "gain"\n', "shape": [2], "é": None}
    program.material_descriptions["w"] = note
    program.material_descriptions["gone"] = 1
    del program.material_descriptions["gone"]
    program.save(tmp_path / "p.mlir")
    source = rf.Compilation(rf.ir.load(tmp_path / "p.mlir"), material_bindings={"w": np.ones(4)})
    rf.save_compilation(rf.Pipeline(["simplify"]).run(source), tmp_path / "c")
    assert rf.load_compilation(tmp_path / "c").program.material_descriptions == {"w": note}
    # The note on the shape binds nothing.
    np.testing.assert_array_equal(interp.Interpreter().eval(source, X), X)
    with pytest.raises(rf.InputError, match="not JSON data"):
        program.material_descriptions["w"] = object()


def test_absent_materials_are_prepared_and_bound_ones_stay(engine):
    program = function("""
      %a = "fhelium.material.ref"() {symbol = "a"} : () -> !p
      %b = "fhelium.material.ref"() {symbol = "b", kind = "weight"} : () -> !p
      %k = "fhelium.material.ref"() {symbol = "rotation-key:1"} : () -> !fhelium_ckks.evaluation_key<{rotation_step = 1}>
      %r = "fhelium_ckks.rotate"(%x, %k) : (!s, !fhelium_ckks.evaluation_key<{rotation_step = 1}>) -> !s
      %s = "fhelium_semantic.add"(%r, %a) : (!s, !p) -> !s
      %y = "fhelium_semantic.add"(%s, %b) : (!s, !p) -> !s""")
    a, b = np.ones(4), np.arange(4.0)
    compilation = rf.Compilation(program, material_bindings={"a": a})
    assert compilation.prepare_material_bindings() == ["b", "rotation-key:1"]
    providers = (lambda symbol, kind: None), (lambda symbol, kind: b if kind == "weight" else 0 * b)
    keys = engine.evaluation_keys(rotations=[1])
    assert compilation.prepare_material_bindings(*providers, keys=keys) == []
    assert compilation.material_bindings["a"] is a and compilation.material_bindings["b"] is b
    result = compilation.run(engine.encrypt(X), workspace={"engine": engine})
    np.testing.assert_allclose(engine.decrypt(result), np.roll(X, 1) + a + b, atol=1e-6)


def test_specs_have_roles_which_readiness_checks(engine):
    spec = rf.ir.DEFAULT_OPERATION_SPECS["fhelium_logical.add.encrypted_public"]
    assert (spec.operand_roles, spec.result_roles) == (("encrypted", "public"), ("encrypted",))
    workspace = keyed(engine, handlers={"my.op": lambda op, operands, workspace: operands[0]})

    def report(role):
        spec = rf.ir.OperationSpec("my.op", 1, 1, operand_roles=(role,))
        return extension(dialects=[rf.ir.Dialect("my", [spec])]).readiness(workspace)

    assert report("encrypted").runnable
    assert not report("public").runnable and "operand 0 must be public" in str(report("public"))


def test_the_registry_is_immutable_and_refuses_a_second_spec():
    with pytest.raises(TypeError):
        rf.ir.DEFAULT_OPERATION_SPECS["my.op"] = rf.ir.OperationSpec("my.op")
    with pytest.raises(rf.Error, match=r"my\.op"):
        extension(dialects=[rf.ir.Dialect("my", [rf.ir.OperationSpec("my.op")] * 2)])


def test_a_schedule_that_is_not_finished_is_not_ready(engine):
    pipeline = rf.default_pipeline()
    half = pipeline[: pipeline.names.index("place-rescales")].run(square())
    report = half.readiness(keyed(engine))
    assert report.has("invalid-executable-graph") and "run place-rescales" in str(report)
    assert rf.Pipeline(["place-rescales"]).run(half).readiness(keyed(engine)).runnable


@pytest.mark.parametrize("wrap", [interp.WrapException, lambda fault: fault])
@pytest.mark.parametrize("fault", [AssertionError("no"), interp.InterpreterError("no")])
def test_a_method_ends_the_run_with_its_exception(fault, wrap):
    class Failing(interp.MethodTable):
        @interp.impl("my.op")
        def fail(self, interpreter, frame, op):
            raise wrap(fault)

    with pytest.raises(type(fault)) as caught:
        interp.Interpreter(Failing).eval(extension(), X)
    assert caught.value is fault


def test_a_value_that_is_not_in_the_frame_is_an_interpreter_error():
    class Early(interp.MethodTable):
        @interp.impl("my.op")
        def read(self, interpreter, frame, op):
            return (frame.get(op.result),)

    with pytest.raises(interp.InterpreterError):
        interp.Interpreter(Early).eval(extension(), X)


def test_eval_takes_a_function_or_a_capture():
    program = rf.ir.parse(
        "func.func @add(%a: i64, %b: i64) -> i64 {\n%c = arith.addi %a, %b : i64\nreturn %c : i64 }"
    )
    assert interp.Interpreter().eval(program.function("add"), 1, 2) == 3
    captured = rf.trace(lambda x: x * np.arange(4), [X])
    np.testing.assert_array_equal(interp.Interpreter().eval(captured, X), X * np.arange(4))


def test_a_built_tensor_operation_has_its_shape():
    def body(builder, x):
        with pytest.raises(rf.InputError, match="attributes="):
            builder.value("ringfold_tensor.sum", [x], {"keepdims": True})
        return builder.value("ringfold_tensor.sum", [x], attributes={"keepdims": True})

    total = rf.Program.from_function(body, [SECRET]).single_block().operations[0].result
    assert (total.type.shape, total.role) == ((1,), "encrypted")
