//! The imaginary parts of the slots, which hold only noise.
//!
//! A linear operation treats them as it does the real parts. A product mixes the two, so a polynomial with a steep slope
//! magnifies them, and they come back squared in the real parts of the next.

use ndarray::{Array1, IxDyn};
use ringfold_dialects::ckks::{self, attr};
use ringfold_dialects::clear;
use ringfold_ir::{Datum, OpRef, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use crate::analyses::ckks_state::is_handled;

/// `slots` repeated or cut to the shape of `like`.
pub(super) fn fitted(slots: Tensor, like: &Tensor) -> Tensor {
    if slots.shape() == like.shape() {
        return slots;
    }
    let repeated = slots.iter().copied().cycle().take(like.len()).collect();
    Tensor::from_shape_vec(like.shape(), repeated).unwrap_or_else(|_| Tensor::zeros(like.shape()))
}

/// The imaginary parts of the results of `op`, from the `known` ones of its operands.
///
/// `results` hold what it makes of the real parts alone, and get what the imaginary parts add to that.
pub(super) fn of_results(
    op: OpRef<'_>,
    (operands, results): (&[Datum], &mut [Datum]),
    known: &FxHashMap<Value, Tensor>,
) -> Result<Vec<Tensor>> {
    let zero = || Tensor::zeros(IxDyn(&[]));
    let part = |index: usize| op.operands().get(index).and_then(|value| known.get(value)).cloned();
    let Some(first) = part(0).filter(|_| !is_handled(op)) else {
        return Ok(vec![zero(); results.len()]);
    };
    Ok(match (op.name(), results) {
        (ckks::MULTIPLY, [Datum::Tensor(real)]) => {
            let parts =
                [operands[0].tensor()?, first, operands[1].tensor()?, part(1).unwrap_or_else(zero)];
            let [a, i, b, j] = parts.map(|part| fitted(part, real));
            let slots = a.iter().zip(&i).zip(b.iter().zip(&j));
            let imaginary = Array1::from_iter(slots.map(|((a, i), (b, j))| a * j + i * b));
            *real -= &(&i * &j);
            vec![imaginary.into_dyn().into_shared()]
        }
        (ckks::ADD | ckks::SUBTRACT, _) => {
            clear::apply(op, &[first, part(1).unwrap_or_else(zero)])?
        }
        (ckks::CONJUGATE, _) => vec![-first],
        (ckks::BOOTSTRAP, _) if attr::IS_REAL.get(op)? == Some(true) => vec![zero()],
        (
            ckks::ADD_SCALAR
            | ckks::ADD_PLAINTEXT
            | ckks::ADD_COMPRESSED_PLAINTEXT
            | ckks::RESCALE
            | ckks::RELINEARIZE
            | ckks::MOD_SWITCH,
            _,
        ) => vec![first],
        _ => {
            // Keys are no tensors, and have no clear meaning.
            let others =
                operands[1..].iter().map(|other| other.tensor().unwrap_or_else(|_| zero()));
            clear::apply(op, &Vec::from_iter([first].into_iter().chain(others)))?
        }
    })
}
