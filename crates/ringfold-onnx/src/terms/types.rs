//! Holding terms to their element types.
//!
//! An operator computes with `f64`, and its outputs are then *settled*. A constant is rounded to its float type, or
//! truncated and wrapped into its integer type. An integer that depends on an input must be whole, and is marked for the
//! check of its range. An integer constant of 2^53 or more may have been rounded, so it can be moved and ordered, as
//! the end of a slice is, but takes part in no arithmetic.

use ringfold_dialects::element::{Element, INEXACT};
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::Result;

use super::{Form, Term, Terms};
use crate::{invalid, unsupported};

/// Whether each element of the result is an element of an operand, or an attribute.
fn only_moves(operation: &Operation) -> bool {
    operation.moves_elements()
        || matches!(
            operation,
            Maximum
                | Minimum
                | Clamp { .. }
                | Max { .. }
                | Min { .. }
                | MaxPool { .. }
                | Sort { .. }
                | TakeAlong { .. }
        )
}

/// Whether each element of the result is a sum of products of the operands' elements.
fn is_sum(operation: &Operation) -> bool {
    matches!(
        operation,
        Sum { .. }
            | CumulativeSum { .. }
            | Norm { order: 1.0, .. }
            | Matmul
            | Linear
            | Conv { .. }
            | Einsum { .. }
    )
}

fn check_size(size: f64) -> Result<()> {
    if size < INEXACT {
        return Ok(());
    }
    Err(unsupported(format!("an integer reaches {size:.3e}, and is exact only below 2^53")))
}

impl Terms {
    /// Brings `output`, which a node has made from `inputs`, to its type.
    pub fn settle(&mut self, output: Term, inputs: &[Term]) -> Result<()> {
        let facts = &mut self.all[output.0];
        let element = facts.element;
        if std::mem::replace(&mut facts.settled, true) {
            return Ok(());
        }
        match &mut facts.form {
            Form::Constant(tensor) => {
                if !element.is_float()
                    && let Some(number) = tensor.iter().find(|number| !number.is_finite())
                {
                    return Err(invalid(format!("it gives {number}, which is no {element}")));
                }
                let settled = |x: f64| element.convert(x).unwrap_or(x);
                if tensor.iter().any(|&x| settled(x).to_bits() != x.to_bits()) {
                    tensor.mapv_inplace(settled);
                    facts.positive = tensor.iter().all(|&x| x > 0.0);
                    facts.whole = tensor.iter().all(|x| x.fract() == 0.0);
                }
            }
            Form::Input(_) | Form::Apply(..)
                if !element.is_float() && element != Element::Boolean =>
            {
                if !facts.whole {
                    return Err(unsupported("its integer result would have to be rounded")
                        .note("use floating-point numbers"));
                }
                if self.table.is_some() && !self.may_leave_its_type(output) {
                    return Ok(());
                }
                for &term in inputs.iter().chain([&output]) {
                    let facts = &mut self.all[term.0];
                    facts.may_wrap = !facts.element.is_float()
                        && matches!(facts.form, Form::Input(_) | Form::Apply(..));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the integer `term` is computed or narrowed. A position, a category or an input as it is cannot wrap.
    fn may_leave_its_type(&self, term: Term) -> bool {
        let Form::Apply(operation, operands) = &self[term].form else { return false };
        let is_narrowed = matches!(operation, Reshape { .. })
            && ![Element::INT64, self[operands[0]].element].contains(&self[term].element);
        is_narrowed || !(operation.moves_elements() || matches!(operation, ArgSort { .. }))
    }

    /// Whether a term of `form` holds only whole numbers.
    pub(super) fn is_whole(&self, form: &Form, element: Element) -> bool {
        let is_whole = |x: &f64| x.fract() == 0.0;
        let (operation, operands) = match form {
            Form::Constant(tensor) => return tensor.iter().all(is_whole),
            Form::Apply(operation, operands) => (operation, operands),
            _ => return !element.is_float(),
        };
        let keeps_whole = match operation {
            Add | Subtract | Multiply | Negate | Abs | Relu | Prelu | Product { .. } => true,
            IsNan => return true,
            Greater { .. } | Equal | Sign | Round { .. } | ArgSort { .. } | OneHot { .. } => {
                return true;
            }
            Power => self.known(operands[1]).is_some_and(|all| all.iter().all(|&x| x >= 0.0)),
            Clamp { min, max } => min.iter().chain(max).all(is_whole),
            Pad { value, .. } => is_whole(value),
            _ => only_moves(operation) || is_sum(operation),
        };
        keeps_whole && operands.iter().all(|&operand| self[operand].whole)
    }

    /// The largest size in `term` if it is a constant of integers, and otherwise 0. Settling refuses what is not finite.
    fn integer_size(&self, term: Term) -> f64 {
        let integers = self.known(term).filter(|_| !self[term].element.is_float());
        integers
            .into_iter()
            .flatten()
            .filter(|x| x.is_finite())
            .fold(0.0, |size, x| x.abs().max(size))
    }

    /// Refuses a constant of integers that may have been rounded.
    pub fn check_exact(&self, term: Term) -> Result<()> {
        check_size(self.integer_size(term))
    }

    /// Refuses integer arithmetic in which a constant operand, a partial sum or a folded `result` may have been rounded.
    pub(super) fn check_arithmetic(
        &self,
        operation: &Operation,
        operands: &[Term],
        result: Term,
    ) -> Result<()> {
        if only_moves(operation) || self[result].element.is_float() {
            return Ok(());
        }
        operands.iter().chain([&result]).try_for_each(|&term| self.check_exact(term))?;
        match self.known(operands[0]) {
            Some(summands) if is_sum(operation) || matches!(operation, Mean { .. }) => {
                let count = if let Einsum { .. } = operation { operands.len() } else { 2 };
                let factors =
                    operands.iter().take(count).map(|&operand| self.integer_size(operand));
                check_size(factors.product::<f64>() * summands.len() as f64)
            }
            _ => Ok(()),
        }
    }

    /// Refuses to compare a `pair` of integer constants that rounding may have made equal.
    pub fn check_ties(&mut self, pair: [Term; 2]) -> Result<()> {
        if pair.iter().any(|&side| self.integer_size(side) < INEXACT) {
            return Ok(());
        }
        let ties = self.combine(pair, Element::INT64, |[a, b]| if a == b { a } else { 0.0 })?;
        self.check_exact(ties)
    }
}
