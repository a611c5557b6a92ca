//! Writing terms to a Program.

use ringfold_dialects::table::{Classes, Table};
use ringfold_dialects::tensor::Operation::RoundSingle;
use ringfold_dialects::{Interval, TensorBuilder};
use ringfold_ir::Result;
use ringfold_ir::pass::Compilation;

use super::{Form, Term, Terms};
use crate::Integers;

impl Terms {
    /// The Program that gives `outputs`, with the [`Integers`] that it computes on the way.
    pub fn finish(mut self, outputs: &[Term], classes: Option<Classes>) -> Result<Compilation> {
        outputs.iter().try_for_each(|&output| self.lose(output))?;
        let table = self.table.as_ref().map(|draft| draft.table(classes));
        let mut compilation = self.write(outputs, table.as_ref())?;
        let (needed, all) = (self.needed(outputs), (0..self.all.len()).map(Term));
        let integers: Vec<_> = all.filter(|&term| needed[term.0] && self[term].may_wrap).collect();
        if !integers.is_empty() {
            let inputs = self.all.iter().filter(|facts| matches!(facts.form, Form::Input(_)));
            let typed = |&term: &Term| (self[term].element, self[term].location.clone());
            Integers {
                compilation: self.write(&integers, table.as_ref())?,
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
    fn write(&self, outputs: &[Term], table: Option<&Table>) -> Result<Compilation> {
        let needed = self.needed(outputs);
        let (mut builder, rounded) = (TensorBuilder::new(), self.rounded(&needed));
        table.into_iter().for_each(|table| builder.set_table(table));
        let mut columns = table.map_or(&[][..], |table| &table.columns);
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
                    let input = builder.input(name, *role, &facts.shape)?;
                    let own = columns.split_off(..facts.shape.iter().product::<usize>());
                    Some(match (&self.table, own) {
                        (Some(draft), Some(own)) if facts.is_text && needed[index] => {
                            draft.texts.recode(&mut builder, input, &facts.shape, own)?
                        }
                        _ => input,
                    })
                }
                Form::Constant(tensor) if needed[index] => Some(builder.constant(name, tensor)?),
                Form::Apply(operation, operands) if needed[index] => {
                    Some(builder.apply(operation, &written(&values, operands))?)
                }
                _ => None,
            };
            if let (true, Some(value)) = (rounded[index], &mut values[index]) {
                *value = builder.apply(&RoundSingle, &[*value])?;
            }
        }
        let (program, materials) = builder.finish(&written(&values, outputs))?;
        Ok(Compilation::new(program).with_materials(materials))
    }
}
