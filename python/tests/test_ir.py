"""Programs: text, handles, edits, dialects and analyses."""

import numpy as np
import pytest
from programs import PUBLIC, SECRET, X, extension, function, square, weighted

import ringfold as rf
from ringfold import ir
from ringfold.interp import Interpreter


def find(program, name):
    return next(op for op in program.walk() if op.name == name)


def test_text_round_trips(tmp_path):
    program = weighted()
    program.save(tmp_path / "p.mlir")
    loaded = ir.load(tmp_path / "p.mlir")
    assert loaded.to_text() == program.to_text() == ir.parse(program.to_text(True)).to_text()
    assert '"func.func"' in program.to_text(generic=True)
    assert find(loaded, "fhelium_semantic.multiply").location == ir.Location("test.mlir", 6, 7)


def test_errors_name_their_place(tmp_path):
    with pytest.raises(rf.ParseError, match="bad.mlir:2"):
        ir.parse("\n%", source_name="bad.mlir")
    with pytest.raises(rf.FileError, match="absent.mlir"):
        ir.load(tmp_path / "absent.mlir")
    with pytest.raises(rf.Error, match="main"):
        square().function("other")


def test_handles_lead_to_one_another():
    program = weighted()
    (main,) = program.functions
    block = program.single_block("main")
    material, product, end = block.operations
    assert (main.symbol_name, main.regions, block.parent) == ("main", ((block,),), main)
    assert program.walk() == (program.module, main, material, product, end)
    assert product.operands == (block.arguments[0], material.result)
    assert (material.result.producer, material.result.users) == (material, (product,))
    assert (product.previous, product.next, product.parent) == (material, end, main)
    assert (product.result.name, product.result.type) == ("y", ir.Type(SECRET))
    assert [ir.value_role(value) for value in product.operands] == ["encrypted", "message"]
    assert product.spec == ir.DEFAULT_OPERATION_SPECS[product.name]
    assert (product.spec.operands, product.spec.effect) == (2, "pure")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "unit"),
        (True, "true"),
        (-3, "-3 : i64"),
        ('a "b"\n', r'"a \22b\22\0A"'),
        ((1, 2), "array<i64: 1, 2>"),
        ([1.5, "a", {"b": [False]}], '[1.5 : f64, "a", {b = [false]}]'),
        (ir.Type("f32"), "f32"),
        (ir.Attribute("@f"), "@f"),
    ],
)
def test_attributes_are_natural_values(value, text):
    program = extension()
    find(program, "my.op").attributes["a"] = value
    attributes = find(ir.parse(program.to_text()), "my.op").attributes
    assert attributes == {"gain": 3.0, "a": value}
    assert attributes.exact["a"] == ir.Attribute(text)
    del attributes["a"]
    assert list(attributes) == ["gain"]


def test_arrays_as_attributes_and_bad_ones():
    attributes = find(extension(), "my.op").attributes
    attributes.update(table=np.eye(2), count=np.int32(4))
    assert attributes["table"].tolist() == [[1, 0], [0, 1]] and attributes["count"] == 4
    endless = []
    endless.append(endless)
    for bad in (object(), 2**70, endless, {1: 2}):
        with pytest.raises(rf.InputError):
            attributes["bad"] = bad


def test_types():
    ty = ir.value_type("encrypted", {"shape": [2, 3], "depth": 1})
    assert (ty.name, ty.role, ty.shape) == ("fhelium.encrypted", "encrypted", (2, 3))
    assert ty.with_state(depth=None, mine="x").state == {"shape": [2, 3], "mine": "x"}
    assert ir.Type(str(ty)) == ty and ir.Type("i32").role is None


def test_a_clone_is_apart():
    program = square()
    clone = program.clone()
    find(clone, "fhelium_semantic.multiply").name = "fhelium_semantic.add"
    assert Interpreter().eval(clone, X).tolist() == [2 * x for x in X]
    assert Interpreter().eval(program, X).tolist() == [x * x for x in X]
    with pytest.raises(rf.InputError, match="another Program"):
        find(clone, "func.return").operands = program.single_block().arguments


def test_building_a_loop():
    def body(builder, x):
        low, high, step = (
            builder.create("arith.constant", [], "index", properties={"value": number}).result
            for number in map(ir.Attribute, ["0 : index", "3 : index", "1 : index"])
        )
        loop = builder.create("scf.for", [low, high, step, x], SECRET, regions=[["index", SECRET]])
        ((block,),) = loop.regions
        inner = ir.Builder.at_start(block)
        half = inner.value("fhelium_semantic.multiply", [inner.constant(0.5), block.arguments[1]])
        inner.create("scf.yield", [half])
        return loop

    program = ir.Program.from_function(body, [SECRET])
    assert Interpreter().eval(ir.parse(program.to_text()), X).tolist() == [x / 8 for x in X]


def test_edits_that_would_break_a_program_are_refused_or_found():
    program = weighted()
    material, product, end = program.single_block().operations
    for attempt in (
        material.erase,
        program.module.erase,
        lambda: product.replace_with([]),
        lambda: product.replace_with(product),
        lambda: program.function().move_before(end),
        lambda: product.add_block(),
    ):
        with pytest.raises(rf.StructureError):
            attempt()
    material.move_after(product)
    with pytest.raises(rf.StructureError, match="test.mlir:6"):
        program.verify_structure(strict=True)
    builder = ir.Builder.before(end)
    end.erase()
    with pytest.raises(rf.InputError, match="erased"):
        builder.constant(1)
    with pytest.raises(rf.StructureError):
        ir.analyze_value_states(program)
    assert "fhelium_semantic.multiply" in program.to_text()
    assert not program.readiness().runnable


def test_rewriting_reaches_a_fixpoint():
    def halve(op, builder):
        if op.name != "my.op":
            return None
        if op.attributes["gain"] == 0:
            return op.operands
        twice = builder.value("fhelium_semantic.add", [op.operands[0]] * 2)
        return builder.value("my.op", [twice], attributes={"gain": op.attributes["gain"] - 1})

    program = extension()
    assert ir.rewrite(program, halve).stats.changed == 4
    assert Interpreter().eval(program, X).tolist() == [8 * x for x in X]
    assert find(program, "fhelium_semantic.add").location.line == 4
    with pytest.raises(rf.LimitError):
        ir.rewrite(program, lambda op, builder: True)


def test_a_dialect_is_verified_and_its_pure_operations_are_merged():
    def verify(op):
        return None if "gain" in op.attributes else "needs a gain"

    spec = ir.OperationSpec("my.op", operands=1, results=1, effect="pure", verifier=verify)
    dialects = [ir.Dialect("my", [spec], types=["my.box"])]
    with pytest.raises(rf.StructureError, match="test.mlir:4.*needs a gain"):
        function('%y = "my.op"(%x) : (!s) -> !s', dialects=dialects)
    with pytest.raises(rf.StructureError, match="operand"):
        function('%y = "my.op"() {gain} : () -> !s', dialects=dialects)

    program = function("""
      %dead = "my.op"(%x) {gain} : (!s) -> !my.box<{}>
      %y = "my.op"(%x) {gain} : (!s) -> !s""")
    sweep = rf.Pipeline(["eliminate-dead-values"])
    assert ir.inventory_program(sweep.run(program).program).operation_counts["my.op"] == 2
    program.register(*dialects)
    assert ir.inventory_program(sweep.run(program).program).operation_counts["my.op"] == 1
    with pytest.raises(rf.Error, match="func"):
        program.register(ir.Dialect("func"))


def test_a_validator_is_part_of_readiness():
    spec = ir.OperationSpec("my.op", validator=lambda op: "has too much gain")
    report = extension(dialects=[ir.Dialect("my", [spec])]).readiness()
    assert "too much gain" in str(report)


def test_analyses():
    program = weighted()
    assert ir.inventory_program(extension()).unregistered == {"my.op"}
    assert ir.analyze_requirements(program).materials == {"w"}
    states = {state.name: state for state in ir.analyze_value_states(program, function="main")}
    assert (states["w"].type, states["w"].role) == (ir.Type(PUBLIC), "message")
    assert states["y"].metadata == {"shape": [4]}
    lowered = rf.default_pipeline().run(square()).program
    assert ir.analyze_evaluation_key_requirements(lowered) == rf.reports.KeyRequirements((), True)
