//! What compiling a program will take of memory, worked out from its shapes before any example is run.

use ringfold_dialects::tensor::Operation;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Error, ErrorKind, OpRef, Result, Value};
use ringfold_plan::Bytes;

use crate::analyses::shapes::Shapes;

/// The bytes for each element of a secret: its intervals in the proofs, and its tiles in clear and noisy runs.
const ELEMENT_BYTES: f64 = 96.0;
/// For each element of an argument or a result, beside those of the examples: the probes, and what they give.
const END_BYTES: f64 = 1024.0;
/// For each multiply-add with a weight, and for each of two secrets: the tiles and the operations that they become.
const PRODUCT_BYTES: [f64; 2] = [0.02, 2.0];

/// Refuses the program in `block` if compiling it for so many `examples` would take more than is `free`.
pub(super) fn check(
    compilation: &Compilation,
    block: Block,
    examples: usize,
    free: u64,
) -> Result<()> {
    // Shapes that do not fit are for the run of an example to report.
    let Ok(shapes) = Shapes::of(compilation) else { return Ok(()) };
    let elements = |value: &Value| {
        shapes.shape(*value).map_or(0.0, |shape| shape.iter().map(|&it| it as f64).product())
    };
    let bytes = |op: OpRef<'_>| {
        if op.next().is_none() {
            return (END_BYTES + 8.0 * examples as f64)
                * op.operands().iter().map(elements).sum::<f64>();
        }
        let operands = op.operands().iter().map(|&it| shapes.shape(it)).collect::<Option<Vec<_>>>();
        let is_contraction = |it: &Operation| {
            matches!(it, Operation::Matmul | Operation::Linear | Operation::Conv { .. })
        };
        let products = Operation::of(op)
            .ok()
            .filter(is_contraction)
            .zip(operands)
            .and_then(|(it, sizes)| it.steps(&sizes).ok());
        let is_secret = op.operands().iter().take(2).all(|&it| shapes.is_secret(it));
        let own = op
            .results()
            .iter()
            .filter(|&&it| shapes.constant(it).is_none())
            .map(elements)
            .sum::<f64>();
        ELEMENT_BYTES * own + products.unwrap_or(0) as f64 * PRODUCT_BYTES[usize::from(is_secret)]
    };
    let program = &compilation.program;
    let each = Vec::from_iter(program.ops(block).map(|op| (bytes(op), op)));
    let arguments =
        (ELEMENT_BYTES + END_BYTES) * program.arguments(block).iter().map(elements).sum::<f64>();
    let needed = arguments + each.iter().map(|it| it.0).sum::<f64>();
    if needed <= free as f64 {
        return Ok(());
    }
    let (most, op) =
        each.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, program.module()));
    let (most, what, place) = match op.operands().first().filter(|_| op.next().is_none()) {
        _ if arguments > most => (arguments, "the arguments".into(), program.module().location()),
        Some(&result) => (most, "the results".into(), program.value_location(result)),
        None => (most, format!("this layer's {}", op.name()), op.location()),
    };
    let [needed, most] = [needed, most].map(|bytes| Bytes(bytes as u64));
    let message = format!(
        "compiling would take about {needed} of memory, and {} is free; the largest share, {most}, is for {what}",
        Bytes(free)
    );
    Err(Error::new(ErrorKind::Limit, message)
        .at(place)
        .note("Compile for smaller inputs, or on a machine with more memory."))
}
