//! Where a model of a table must round to 32-bit floats.
//!
//! Which side of a threshold a value is on depends on each rounding on its way from the input. So those are written
//! to the Program, as far back as the steps work on one element at a time. All other values stay real numbers.

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::Operation::*;

use super::cells::{limits, passes_nan};
use super::{Facts, Form, Terms};

impl Terms {
    /// For each term, whether it is rounded. Only the `needed` ones count.
    pub(super) fn rounded(&self, needed: &[bool]) -> Vec<bool> {
        let mut is_tested = vec![false; self.all.len()];
        for (index, facts) in self.all.iter().enumerate().rev().filter(|own| needed[own.0]) {
            let Form::Apply(operation, operands) = &facts.form else { continue };
            let tests = matches!(operation, TreeEnsemble | Greater { .. } | Equal | Round { .. });
            let passes = operation.moves_elements() || passes_nan(operation) || limits(operation);
            if tests || is_tested[index] && passes {
                operands.iter().for_each(|operand| is_tested[operand.0] = true);
            }
        }
        let rounds = |(facts, is_tested): (&Facts, bool)| {
            is_tested && facts.traces.is_some() && self.may_be_no_single(facts)
        };
        self.all.iter().zip(is_tested).map(rounds).collect()
    }

    /// Whether the source holds a term as a 32-bit float, and the Program may give it more digits.
    fn may_be_no_single(&self, facts: &Facts) -> bool {
        facts.element == Element::Float
            && match &facts.form {
                Form::Input(_) => true,
                Form::Apply(Reshape { .. }, operands) => {
                    !matches!(self[operands[0]].element, Element::Float | Element::Boolean)
                }
                Form::Apply(operation, _) => facts.settled && passes_nan(operation),
                _ => false,
            }
    }
}
