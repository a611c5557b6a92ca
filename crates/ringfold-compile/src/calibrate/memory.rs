//! What compiling a program will take of memory, worked out from its shapes before any example is run.

use ringfold_dialects::tensor::Operation;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Error, ErrorKind, OpRef, Result, Value};
use ringfold_plan::Bytes;

use crate::analyses::shapes::Shapes;

/// The bytes for each element of a secret: its intervals in the proofs, and its tiles in clear and noisy runs.
const ELEMENT_BYTES: f64 = 96.0;
/// For each element of an argument or a result, beside those of the examples: the probes, and what they give.
const END_BYTES: f64 = 256.0;
/// The first so many of those elements take this many times as much, since a small program gets more probes.
const FEW_ELEMENTS: f64 = (1 << 20) as f64;
const MORE_PROBES: f64 = 4.0;
/// For each multiply-add with a weight, and for each of two secrets: the tiles and the operations that they become.
const PRODUCT_BYTES: [f64; 2] = [0.02, 2.0];
/// For each element and each multiply-add, up to a most: the layouts and the diagonals that the search tries.
const SEARCH_BYTES: f64 = 1024.0;
const MOST_SEARCH_BYTES: f64 = 256e6;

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
    let of_ends = |values: &[Value], others: f64| {
        let count: f64 = values.iter().map(elements).sum();
        (END_BYTES + others) * count + (MORE_PROBES - 1.0) * END_BYTES * count.min(FEW_ELEMENTS)
    };
    // The bytes of a layer, and its elements and multiply-adds.
    let of_layer = |op: OpRef<'_>| {
        let operands = op.operands().iter().map(|&it| shapes.shape(it)).collect::<Option<Vec<_>>>();
        let is_contraction = |it: &Operation| {
            matches!(it, Operation::Matmul | Operation::Linear | Operation::Conv { .. })
        };
        let products = Operation::of(op).ok().filter(is_contraction).zip(operands);
        let products = products.and_then(|(it, sizes)| it.steps(&sizes).ok()).unwrap_or(0) as f64;
        let is_secret = op.operands().iter().take(2).all(|&it| shapes.is_secret(it));
        let own: f64 =
            op.results().iter().filter(|&&it| shapes.constant(it).is_none()).map(elements).sum();
        (ELEMENT_BYTES * own + products * PRODUCT_BYTES[usize::from(is_secret)], own + products)
    };
    let program = &compilation.program;
    let layers = Vec::from_iter(program.ops(block).map(|op| (of_layer(op), op)));
    let results = program.last_op(block).map_or(&[][..], |end| end.operands());
    let ends =
        of_ends(program.arguments(block), ELEMENT_BYTES) + of_ends(results, 8.0 * examples as f64);
    let search =
        (SEARCH_BYTES * layers.iter().map(|it| it.0.1).sum::<f64>()).min(MOST_SEARCH_BYTES);
    let needed = ends + search + layers.iter().map(|it| it.0.0).sum::<f64>();
    let largest = layers.into_iter().max_by(|a, b| a.0.0.total_cmp(&b.0.0));
    let Some(((most, _), op)) = largest.filter(|_| needed > free as f64) else { return Ok(()) };
    let [needed, most, ends] = [needed, most, ends].map(|bytes| Bytes(bytes as u64));
    let message = format!(
        "compiling would take about {needed} of memory, and {} is free. This {} is the largest layer, with {most}; the arguments and results take {ends}",
        Bytes(free),
        op.name()
    );
    Err(Error::new(ErrorKind::Limit, message)
        .at(op.location())
        .note("Compile for smaller inputs, or on a machine with more memory."))
}
