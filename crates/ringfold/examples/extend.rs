//! Extends Ringfold from outside: a dialect, a lowering, a handler and an overlay.

use ringfold::ckks::{Engine, ParameterSpec};
use ringfold::dialects::semantic;
use ringfold::interp::MethodTable;
use ringfold::ir::pass::{self, Compilation, PassResult, Pipeline};
use ringfold::ir::rewrite::{Rule, walk};
use ringfold::ir::{Builder, Datum, Dialect, Effect, Op, OperationSpec, Program, registry};
use ringfold::runtime::{CkksDatum, Runnable, Workspace, ckks_error, required_keys};

const TEXT: &str = r#"
!secret = !fhelium_semantic.secret<{shape = [4]}>
func.func @main(%x: !secret) -> !secret {
  %square = "acme.square"(%x) : (!secret) -> !secret
  %triple = "acme.triple"(%square) : (!secret) -> !secret
  return %triple : !secret
}"#;

/// The lowering: `acme.square(x)` is `x * x`.
fn lower_square(program: &mut Program, op: Op) -> ringfold::ir::Result<PassResult> {
    let square = program.op(op);
    if square.name() != "acme.square" {
        return Ok(PassResult::unchanged());
    }
    let (x, ty) = (square.operands()[0], program.type_of(square.results()[0]).clone());
    let product = Builder::before(program, op).value(semantic::multiply(x, x), ty);
    program.replace_op(op, &[product]);
    Ok(PassResult::changed(1))
}

fn run() -> Result<Vec<f64>, Box<dyn std::error::Error>> {
    // The dialect. The verifier now checks its arities, and passes know its effects.
    let spec = |name| OperationSpec::new(name, "acme").with_arity(1, 1).with_effect(Effect::Pure);
    let acme = Dialect::new("acme").with_operations(["acme.square", "acme.triple"].map(spec));
    let source = Program::parse(&registry().with(acme)?, TEXT, "acme.mlir")?;

    let lowering = pass::from_fn("lower-acme", "Expands squares", |compilation| {
        walk(lower_square).apply(&mut compilation.program)
    });
    let program = Pipeline::new([lowering]).run(&Compilation::new(source))?.program;

    let engine = Engine::new(&ParameterSpec::from_levels(13, 1, 40).build()?);
    let secret = engine.generate_secret_key()?;
    let keys =
        engine.generate_keys(&secret, &required_keys(&program, "main", engine.parameters())?)?;
    let mut workspace = Workspace::new();
    workspace.set_engine(engine.clone()).set_evaluation_keys(keys);
    println!("{}", program.readiness(&workspace, "main"));

    // The handler runs what has no lowering.
    let server = engine.clone();
    workspace.set_handler("acme.triple", move |_, operands, _| {
        let triple = server.multiply_integer(&operands[0].ciphertext()?, 3).map_err(ckks_error)?;
        Ok(vec![Datum::from_ciphertext(triple)])
    });

    // The overlay is asked before the built-in method, which it may wrap or replace.
    let log = MethodTable::<Datum>::new(semantic::DIALECT).key("log");
    workspace.add_overlay(log.method(semantic::MULTIPLY, |call| {
        println!("{}: multiplying {:?}", call.op().location(), call.operand(0)?);
        call.next()
    }));

    let x = Datum::from_ciphertext(engine.encrypt_values(&[1.0, 2.0, 3.0, 4.0], &secret)?);
    let y = program.run(vec![x], &workspace, "main")?.remove(0);
    let slots = engine.decrypt_values(&y.ciphertext()?, &secret)?;
    Ok(y.unpack(&slots)?.into_iter().collect())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("3 x² = {:.4?}", run()?);
    Ok(())
}

#[test]
fn gives_three_times_the_square() {
    assert_eq!(format!("{:.4?}", run().unwrap()), "[3.0000, 12.0000, 27.0000, 48.0000]");
}
