//! The `scf` dialect: loops and choices whose bodies are regions.

mod structure;
mod syntax;

pub(crate) use structure::check_passed_values;

use super::func::YIELD_SYNTAX;
use super::rules::{integer_array, parent};
use super::{Form, OPERAND_SEGMENTS};
use crate::{Arity, Dialect, Effect, OpRef, OperationSpec, Result, Trait};

/// A counted loop. Its operands are the bounds, the step, and the first values of what it carries.
pub const FOR: &str = "scf.for";
/// Runs its first region if its operand is true, else its second.
pub const IF: &str = "scf.if";
/// Runs its two regions in turn, until the first one's [`CONDITION`] is false.
pub const WHILE: &str = "scf.while";
/// Runs the region of the matching case, else its first region.
pub const INDEX_SWITCH: &str = "scf.index_switch";
/// Runs its region, which may have several blocks, once.
pub const EXECUTE_REGION: &str = "scf.execute_region";
/// A nest of loops whose trips are independent.
pub const PARALLEL: &str = "scf.parallel";
/// Ends a region and gives its operands to the operation around it.
pub const YIELD: &str = "scf.yield";
/// Ends the first region of a [`WHILE`].
pub const CONDITION: &str = "scf.condition";
/// Ends a trip of a [`PARALLEL`], with a region that combines each operand into a result.
pub const REDUCE: &str = "scf.reduce";
/// Ends a region of a [`REDUCE`].
pub const REDUCE_RETURN: &str = "scf.reduce.return";

/// The property that holds the values of a switch's cases.
pub const CASES: &str = "cases";

const NAME: &str = "scf";
const ANY: Arity = Arity::AtLeast(0);

pub(super) fn dialect() -> Dialect {
    let form = |syntax| Form::new(NAME, Some(syntax));
    let spec = |name: &str, summary: &str, form: Form, check: fn(OpRef<'_>) -> Result<()>| {
        OperationSpec::new(name, "control")
            .with_summary(summary)
            .with_effect(Effect::Pure)
            .with_structure(check)
            .with_fact(form)
    };
    let terminator = |name, summary, syntax, check, operands: Arity| {
        spec(name, summary, form(syntax), check)
            .with_arity(operands, 0)
            .with_trait(Trait::Terminator)
    };
    let switch = Form { properties: &[CASES], ..form(syntax::INDEX_SWITCH) };
    let parallel = Form { properties: &[OPERAND_SEGMENTS], ..form(syntax::PARALLEL) };
    Dialect::new(NAME).with_operations([
        spec(FOR, "Repeats its body over a range.", form(syntax::FOR), structure::for_loop)
            .with_arity(Arity::AtLeast(3), ANY)
            .with_regions(1),
        spec(IF, "Runs one of two regions.", form(syntax::IF), structure::if_else)
            .with_arity(1, ANY)
            .with_regions(2),
        spec(WHILE, "Repeats while a condition holds.", form(syntax::WHILE), structure::while_loop)
            .with_regions(2),
        spec(
            INDEX_SWITCH,
            "Runs the region of the matching case.",
            switch,
            structure::index_switch,
        )
        .with_arity(1, ANY)
        .with_regions(Arity::AtLeast(1)),
        spec(EXECUTE_REGION, "Runs its region once.", form(syntax::EXECUTE), structure::execute)
            .with_arity(0, ANY)
            .with_regions(1),
        spec(PARALLEL, "Runs its body for every point of a grid.", parallel, structure::parallel)
            .with_regions(1),
        terminator(
            YIELD,
            "Gives its operands to the operation around it.",
            YIELD_SYNTAX,
            |op| parent(op, &[FOR, IF, WHILE, INDEX_SWITCH, EXECUTE_REGION]).map(drop),
            ANY,
        ),
        terminator(
            CONDITION,
            "Goes on with the loop if its first operand is true.",
            syntax::CONDITION,
            structure::condition,
            Arity::AtLeast(1),
        ),
        terminator(REDUCE, "Combines the trips' values.", syntax::REDUCE, structure::reduce, ANY)
            .with_regions(ANY),
        terminator(
            REDUCE_RETURN,
            "Gives the combination of two values.",
            syntax::REDUCE_RETURN,
            |op| parent(op, &[REDUCE]).map(drop),
            1.into(),
        ),
    ])
}

/// The value for each region of an [`INDEX_SWITCH`] after the first.
pub(crate) fn cases(switch: OpRef<'_>) -> Result<Vec<i64>> {
    switch.required(CASES, "an array<i64>", |attr| integer_array(attr, 64))
}
