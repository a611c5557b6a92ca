//! Stage 5: writes all work on secrets with sums, products, linear operations and functions of one number.

pub(crate) mod collect_polynomials;
pub(crate) mod expand_arithmetic;
pub(crate) mod expand_comparisons;
pub(crate) mod expand_functions;
pub(crate) mod fold_empty_tensors;

use ringfold_dialects::Attribute;

pub(crate) use crate::prepare::ARGUMENT_RANGE;

/// Marks a function whose argument keeps that range whenever the functions before it keep theirs.
pub(crate) const IS_IMPLIED: Attribute<bool> = Attribute::new("ringfold.is_implied");
/// Marks the logarithm by which a power with a varying exponent is taken.
pub(crate) const OF_POWER: Attribute<bool> = Attribute::new("ringfold.of_power");
/// Marks a function that must not be fitted past that range, since the guard on it checks a mask too.
pub(crate) const IS_CAPPED: Attribute<bool> = Attribute::new("ringfold.is_capped");
