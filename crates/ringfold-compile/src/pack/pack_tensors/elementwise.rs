//! Element-wise operations on tensors that share a layout.

use ringfold_ckks::Chebyshev;
use ringfold_dialects::logical::{self, Arithmetic, Sides};
use ringfold_dialects::tensor::Operation;
use ringfold_dialects::tiles::Layout;
use ringfold_ir::{ErrorKind, Result, Value};

use crate::analyses::shapes::Shapes;
use crate::approximate::watch::OperandMarks;
use crate::pack::slots::{Batch, Slots};

/// A tensor's shape and layout, which its public operands must fill.
pub(super) struct Elementwise<'a> {
    pub(super) shapes: &'a Shapes,
    pub(super) shape: &'a [usize],
    pub(super) layout: &'a Layout,
}

impl Elementwise<'_> {
    /// `value` in slots, as it is when the program runs. A term has zeros in the padding; a factor may have anything.
    pub(super) fn live(&self, slots: &mut Slots<'_>, value: Value, is_factor: bool) -> Value {
        let (own, layout) = (self.shapes.shape(value), self.layout);
        let is_number = own == Some(&[]) && (is_factor || !layout.has_padding());
        let is_vector = *self.shape == [layout.period()]
            && own.is_none_or(|own| own == self.shape)
            && slots.lanes == 1;
        if is_number || (is_vector && layout.is_row_major()) {
            return value;
        }
        slots.laid_out(value, self.shape, layout, 0.0)
    }

    /// The same, as a number where that will do.
    fn public(&self, slots: &mut Slots<'_>, value: Value, is_factor: bool) -> Value {
        match self.shapes.uniform(value) {
            Some(number) if is_factor || number == 0.0 => slots.number(number),
            Some(number) => slots.filled(number, self.layout, 0.0),
            None => self.live(slots, value, is_factor),
        }
    }

    /// `operation` on `operands`, each a batch if it is secret.
    pub(super) fn emit(
        &self,
        slots: &mut Slots<'_>,
        operation: &Operation,
        operands: &[(Value, Option<Batch>)],
    ) -> Result<Batch> {
        let arithmetic = match operation {
            Operation::Add => Arithmetic::Add,
            Operation::Subtract => Arithmetic::Subtract,
            _ => Arithmetic::Multiply,
        };
        let (marks, tiles) = (OperandMarks::of(slots.op())?, self.layout.tiles());
        let sides =
            operands.get(1).and_then(|rhs| Sides::new(operands[0].1.is_some(), rhs.1.is_some()));
        match (operation, operands, sides) {
            (_, &[lhs, rhs], Some(sides)) => {
                let [lhs, rhs] = [lhs, rhs].map(|(value, batch)| match batch {
                    Some(batch) => batch.value,
                    None => self.public(slots, value, arithmetic == Arithmetic::Multiply),
                });
                Ok(slots.secret(marks.on(logical::binary(arithmetic, sides, lhs, rhs)), tiles))
            }
            (Operation::Negate, [(_, Some(batch))], _) => {
                Ok(slots.secret(logical::negate(batch.value), tiles))
            }
            (Operation::Polynomial { coefficients, .. }, [(_, Some(batch))], _) => {
                let value = slots.secret(marks.on(operation.to_op([batch.value])), tiles);
                // Padding comes out as the value at 0, which is taken off again.
                let at_zero = Chebyshev::new(coefficients.clone()).value(0.0);
                if at_zero == 0.0 || !self.layout.has_padding() {
                    return Ok(value);
                }
                let excess = slots.filled(0.0, self.layout, at_zero);
                Ok(slots.with_public(Arithmetic::Subtract, value, excess))
            }
            (Operation::Reshape { .. }, &[(_, Some(batch))], _) => Ok(batch),
            _ => Err(slots.op().error(ErrorKind::Structure, "gives a secret, but takes none")),
        }
    }
}
