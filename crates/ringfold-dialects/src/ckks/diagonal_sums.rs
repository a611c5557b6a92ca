//! The inner sums of a linear transform over several tiles, whose baby steps have been taken already.

use ringfold_ir::{Datum, Error, ErrorKind, NewOp, OpRef, Result, Value};

use super::{DIAGONAL_SUMS, attr};
use crate::define::ensure;
use crate::tiles::Diagonals;

/// What one `ringfold_ckks.diagonal_sums` computes: for each giant step `g`, the sum over its ciphertexts of
/// `roll(diagonal, -g) * ciphertext`, with the diagonal whose step is `g` plus that ciphertext's baby step.
#[derive(Clone, Debug, PartialEq)]
pub struct DiagonalSums {
    /// The tile of the result that the sums belong to.
    pub target: usize,
    /// For each ciphertext, the tile of the operand that it is a rotation of.
    pub sources: Vec<usize>,
    /// For each ciphertext, the step of that rotation.
    pub babies: Vec<i64>,
    /// One for each result.
    pub giants: Vec<i64>,
    /// The number of products in all sums.
    pub products: usize,
}

impl DiagonalSums {
    /// Reads `op`.
    pub fn of(op: OpRef<'_>) -> Result<Self> {
        let sums = Self {
            target: attr::TARGET_TILE.require(op)?,
            sources: attr::SOURCE_TILES.require(op)?,
            babies: attr::BABY_STEPS.require(op)?,
            giants: attr::GIANT_STEPS.require(op)?,
            products: attr::TERM_COUNT.require(op)?,
        };
        let fits = [sums.sources.len() + 1, sums.babies.len() + 1] == [op.operands().len(); 2]
            && sums.giants.len() == op.results().len()
            && !sums.giants.is_empty();
        ensure(op, fits, || {
            "needs a tile and a baby step for each ciphertext, and a giant step for each result"
                .into()
        })?;
        Ok(sums)
    }

    /// The operation on `values`, of which there is one or more. It needs a result for each giant step.
    pub fn to_op(self, values: &[Value], diagonals: Value) -> NewOp {
        let op = NewOp::new(DIAGONAL_SUMS)
            .operands([values[0], diagonals])
            .operands(values[1..].to_vec());
        let op = attr::SOURCE_TILES.on(attr::TARGET_TILE.on(op, self.target), self.sources);
        let op = attr::GIANT_STEPS.on(attr::BABY_STEPS.on(op, self.babies), self.giants);
        attr::TERM_COUNT.on(op, self.products)
    }

    /// The diagonals and the ciphertexts among its `operands`.
    pub fn operands(operands: &[Datum]) -> (&Datum, impl Iterator<Item = &Datum>) {
        (&operands[1], operands[..1].iter().chain(&operands[2..]))
    }

    /// The products in the sum of `giant`: each a ciphertext's position and a row of `diagonals`.
    pub fn terms(&self, diagonals: &Diagonals, giant: i64) -> Result<Vec<(usize, usize)>> {
        let term = |(value, (&source, baby)): (usize, (&usize, &i64))| {
            Some((value, diagonals.find(self.target, source, baby.checked_add(giant)?)?))
        };
        let terms =
            Vec::from_iter(self.sources.iter().zip(&self.babies).enumerate().filter_map(term));
        if terms.is_empty() {
            return Err(Error::new(
                ErrorKind::Input,
                format!("no diagonal has the giant step {giant}"),
            ));
        }
        Ok(terms)
    }
}
