//! Writing terms to a Program.

use ringfold_dialects::{Interval, TensorBuilder};
use ringfold_ir::Result;
use ringfold_ir::pass::Compilation;

use super::{Form, Term, Terms};
use crate::Integers;

impl Terms {
    /// The Program that gives `outputs`, with the [`Integers`] that it computes on the way.
    pub fn finish(self, outputs: &[Term]) -> Result<Compilation> {
        let mut compilation = self.write(outputs)?;
        let (needed, all) = (self.needed(outputs), (0..self.all.len()).map(Term));
        let integers: Vec<_> = all.filter(|&term| needed[term.0] && self[term].may_wrap).collect();
        if !integers.is_empty() {
            let inputs = self.all.iter().filter(|facts| matches!(facts.form, Form::Input(_)));
            let typed = |&term: &Term| (self[term].element, self[term].location.clone());
            Integers {
                compilation: self.write(&integers)?,
                inputs: inputs.map(|facts| facts.element).collect(),
                results: integers.iter().map(typed).collect(),
            }
            .store(&mut compilation);
        }
        Ok(compilation)
    }

    /// For each term, whether `outputs` depend on it.
    fn needed(&self, outputs: &[Term]) -> Vec<bool> {
        let mut needed = vec![false; self.all.len()];
        outputs.iter().for_each(|output| needed[output.0] = true);
        for (index, facts) in self.all.iter().enumerate().rev() {
            if let (true, Form::Apply(_, operands)) = (needed[index], &facts.form) {
                operands.iter().for_each(|operand| needed[operand.0] = true);
            }
        }
        needed
    }

    /// The Program of every input, and of the terms that `outputs` need.
    fn write(&self, outputs: &[Term]) -> Result<Compilation> {
        let needed = self.needed(outputs);
        let mut builder = TensorBuilder::new();
        let mut values = vec![None; self.all.len()];
        let written = |values: &[_], terms: &[Term]| -> Vec<_> {
            terms.iter().filter_map(|term| values[term.0]).collect()
        };
        for (index, facts) in self.all.iter().enumerate() {
            let name = facts.name.as_deref().unwrap_or_default();
            builder.set_location(facts.location.clone());
            values[index] = match &facts.form {
                Form::Input(role) => {
                    if let Some(range) = facts.element.integers() {
                        builder.set_integer(
                            name,
                            Interval { low: range.start, high: range.end - 1.0 },
                        );
                    }
                    Some(builder.input(name, *role, &facts.shape)?)
                }
                Form::Constant(tensor) if needed[index] => Some(builder.constant(name, tensor)?),
                Form::Apply(operation, operands) if needed[index] => {
                    Some(builder.apply(operation, &written(&values, operands))?)
                }
                _ => None,
            };
        }
        let (program, materials) = builder.finish(&written(&values, outputs))?;
        Ok(Compilation::new(program).with_materials(materials))
    }
}
