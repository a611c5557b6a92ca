//! The `arith` dialect: integer and floating-point arithmetic, on numbers and on tensors and vectors of them.

pub(crate) mod flags;
mod structure;
mod syntax;

use super::Form;
use crate::{Dialect, Effect, OpRef, OperationSpec, Result, Trait};
use flags::{FAST_MATH, OVERFLOW};

/// The property that holds a constant's value.
pub const VALUE: &str = "value";
/// The property that holds a comparison's position in [`INTEGER_PREDICATES`] or [`FLOAT_PREDICATES`].
pub const PREDICATE: &str = "predicate";

/// The comparisons of [`CMPI`].
pub(crate) const INTEGER_PREDICATES: [&str; 10] =
    ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];
/// The comparisons of [`CMPF`]. Where an operand is NaN, those with `o` are false and those with `u` true.
pub(crate) const FLOAT_PREDICATES: [&str; 16] = [
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule",
    "une", "uno", "true",
];

pub(crate) const NAME: &str = "arith";

/// What a family of operations has in common.
struct Family {
    name: &'static str,
    operands: usize,
    results: usize,
    form: Form,
    check: fn(OpRef<'_>) -> Result<()>,
}

const INTEGER: Family = Family {
    name: "arithmetic",
    operands: 2,
    results: 1,
    form: Form::new(NAME, Some(syntax::plain::<2, 1>())),
    check: structure::integer,
};
const WRAPPING: Family = Family {
    form: Form { flags: Some(&OVERFLOW), ..Form::new(NAME, Some(syntax::WRAPPING)) },
    ..INTEGER
};
const WIDE: Family =
    Family { results: 2, form: Form::new(NAME, Some(syntax::plain::<2, 2>())), ..INTEGER };
const CARRYING: Family =
    Family { form: Form::new(NAME, Some(syntax::CARRYING)), check: structure::carrying, ..WIDE };
const FLOAT: Family = Family {
    form: Form { flags: Some(&FAST_MATH), ..Form::new(NAME, Some(syntax::float::<2>())) },
    check: structure::float,
    ..INTEGER
};
const NEGATION: Family = Family {
    operands: 1,
    form: Form { syntax: Some(syntax::float::<1>()), ..FLOAT.form },
    ..FLOAT
};
const INTEGER_COMPARISON: Family = Family {
    name: "comparison",
    form: Form { properties: &[PREDICATE], ..Form::new(NAME, Some(syntax::CMPI)) },
    check: structure::comparison,
    ..INTEGER
};
const FLOAT_COMPARISON: Family = Family {
    form: Form { properties: &[PREDICATE], syntax: Some(syntax::CMPF), ..FLOAT.form },
    ..INTEGER_COMPARISON
};
const CHOICE: Family = Family {
    operands: 3,
    form: Form::new(NAME, Some(syntax::SELECT)),
    check: structure::select,
    ..INTEGER_COMPARISON
};
const LITERAL: Family = Family {
    name: "constant",
    operands: 0,
    results: 1,
    form: Form { properties: &[VALUE], ..Form::new(NAME, Some(syntax::CONSTANT)) },
    check: structure::constant,
};
const CAST: Family = Family {
    name: "cast",
    operands: 1,
    results: 1,
    form: Form::new(NAME, Some(syntax::CAST)),
    check: structure::cast,
};

macro_rules! operations {
    ($($constant:ident $name:literal $family:ident $(+ $promise:ident)? $summary:literal,)*) => {
        $(#[doc = $summary] pub const $constant: &str = concat!("arith.", $name);)*

        pub(super) fn dialect() -> Dialect {
            Dialect::new(NAME).with_operations([
                $(spec($constant, $summary, &$family)$(.with_trait(Trait::$promise))?,)*
            ])
        }
    };
}

fn spec(name: &str, summary: &str, family: &Family) -> OperationSpec {
    OperationSpec::new(name, family.name)
        .with_summary(summary)
        .with_arity(family.operands, family.results)
        .with_effect(Effect::Pure)
        .with_structure(family.check)
        .with_fact(family.form)
}

operations! {
    CONSTANT "constant" LITERAL "Gives its value.",
    ADDI "addi" WRAPPING + Commutative "Adds integers, wrapping round.",
    SUBI "subi" WRAPPING "Subtracts integers, wrapping round.",
    MULI "muli" WRAPPING + Commutative "Multiplies integers, wrapping round.",
    ADDUI_EXTENDED "addui_extended" CARRYING + Commutative "Gives an unsigned sum and its carry.",
    MULSI_EXTENDED "mulsi_extended" WIDE + Commutative "Gives the low and the high half of a signed product.",
    MULUI_EXTENDED "mului_extended" WIDE + Commutative "Gives the low and the high half of an unsigned product.",
    DIVSI "divsi" INTEGER "Divides signed integers, rounding towards zero.",
    DIVUI "divui" INTEGER "Divides unsigned integers, rounding down.",
    FLOORDIVSI "floordivsi" INTEGER "Divides signed integers, rounding down.",
    CEILDIVSI "ceildivsi" INTEGER "Divides signed integers, rounding up.",
    CEILDIVUI "ceildivui" INTEGER "Divides unsigned integers, rounding up.",
    REMSI "remsi" INTEGER "Gives the remainder with the sign of the dividend.",
    REMUI "remui" INTEGER "Gives the unsigned remainder.",
    MINSI "minsi" INTEGER + Commutative "Gives the smaller signed integer.",
    MAXSI "maxsi" INTEGER + Commutative "Gives the larger signed integer.",
    MINUI "minui" INTEGER + Commutative "Gives the smaller unsigned integer.",
    MAXUI "maxui" INTEGER + Commutative "Gives the larger unsigned integer.",
    ANDI "andi" INTEGER + Commutative "Gives the bits set in both operands.",
    ORI "ori" INTEGER + Commutative "Gives the bits set in either operand.",
    XORI "xori" INTEGER + Commutative "Gives the bits set in just one operand.",
    SHLI "shli" WRAPPING "Shifts left.",
    SHRSI "shrsi" INTEGER "Shifts right, repeating the sign.",
    SHRUI "shrui" INTEGER "Shifts right, filling with zeros.",
    ADDF "addf" FLOAT + Commutative "Adds floats.",
    SUBF "subf" FLOAT "Subtracts floats.",
    MULF "mulf" FLOAT + Commutative "Multiplies floats.",
    DIVF "divf" FLOAT "Divides floats.",
    NEGF "negf" NEGATION "Negates a float.",
    MINIMUMF "minimumf" FLOAT + Commutative "Gives the smaller float, or NaN if either is NaN.",
    MAXIMUMF "maximumf" FLOAT + Commutative "Gives the larger float, or NaN if either is NaN.",
    MINNUMF "minnumf" FLOAT + Commutative "Gives the smaller float, passing over a NaN.",
    MAXNUMF "maxnumf" FLOAT + Commutative "Gives the larger float, passing over a NaN.",
    CMPI "cmpi" INTEGER_COMPARISON "Compares integers.",
    CMPF "cmpf" FLOAT_COMPARISON "Compares floats.",
    SELECT "select" CHOICE "Gives its second operand if the first is true, else its third.",
    BITCAST "bitcast" CAST "Reads the same bits as another type.",
    INDEX_CAST "index_cast" CAST "Converts between index and a signed integer.",
    FPTOSI "fptosi" CAST "Rounds a float towards zero, to a signed integer.",
    FPTOUI "fptoui" CAST "Rounds a float towards zero, to an unsigned integer.",
    SITOFP "sitofp" CAST "Converts a signed integer to a float.",
    UITOFP "uitofp" CAST "Converts an unsigned integer to a float.",
    EXTF "extf" CAST "Converts to a wider float.",
    TRUNCF "truncf" CAST "Rounds to a narrower float.",
    EXTSI "extsi" CAST "Widens an integer, repeating the sign.",
    EXTUI "extui" CAST "Widens an integer, filling with zeros.",
    TRUNCI "trunci" CAST "Keeps the low bits of an integer.",
}

/// The name of the comparison that a [`CMPI`] or a [`CMPF`] makes.
#[doc(hidden)]
pub fn predicate(op: OpRef<'_>) -> Result<&'static str> {
    let names: &[&str] = if op.name() == CMPF { &FLOAT_PREDICATES } else { &INTEGER_PREDICATES };
    op.required(PREDICATE, "the number of a comparison", |attr| {
        names.get(attr.as_usize()?).copied()
    })
}
