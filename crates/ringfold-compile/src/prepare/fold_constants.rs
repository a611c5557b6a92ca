//! The structural fold, and then tensor arithmetic on `fhelium.constant`s by its clear meaning.
//!
//! Only a finite number becomes a new constant, so no tensor is ever written into the text. Materials are not
//! constants: what they are bound to may change.

use std::sync::Arc;

use ringfold_dialects::{clear, core, is_secret, semantic, tensor};
use ringfold_ir::pass::{self, Pass, PassResult};
use ringfold_ir::rewrite::{Rule, walk};
use ringfold_ir::{Builder, Op, OpRef, Program, Result, passes};

/// The pass `fold-constants`, which does all that [`passes::fold_constants`] does.
pub fn fold_constants() -> Arc<dyn Pass> {
    let structural = passes::fold_constants();
    let (name, summary) = (structural.name().to_owned(), structural.summary().to_owned());
    pass::from_fn(name, summary, move |compilation| {
        let mut result = structural.run(compilation)?;
        result.merge(walk(fold_literals).apply(&mut compilation.program)?);
        Ok(result)
    })
}

fn fold_literals(program: &mut Program, op: Op) -> Result<PassResult> {
    let Some(number) = number(program.op(op)) else { return Ok(PassResult::unchanged()) };
    let ty = program.type_of(program.op(op).results()[0]).clone();
    let constant = Builder::before(program, op).value(core::constant(number), ty);
    program.replace_op(op, &[constant]);
    Ok(PassResult::changed(1))
}

/// The one public number that `op` computes from constants alone.
fn number(op: OpRef<'_>) -> Option<f64> {
    let is_arithmetic = [semantic::DIALECT, tensor::DIALECT].contains(&op.dialect());
    if !is_arithmetic
        || !op.is_pure()
        || op.results().len() != 1
        || op.result_types().any(is_secret)
    {
        return None;
    }
    let producers = op.operands().iter().map(|&operand| {
        op.program().producer(operand).filter(|producer| producer.name() == core::CONSTANT)
    });
    let literals =
        producers.map(|constant| core::literal(constant?).ok().filter(|x| x.ndim() == 0));
    let results = clear::apply(op, &literals.collect::<Option<Vec<_>>>()?).ok()?;
    let result = results.first().filter(|result| result.ndim() == 0)?;
    result.first().copied().filter(|number| number.is_finite())
}
