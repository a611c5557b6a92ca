//! Rows that a table accepts and that examples seldom hold: on thresholds, in rare categories, and with missing values.

use std::collections::BTreeSet;

use ringfold_dialects::table::{Column, UNKNOWN};
use ringfold_dialects::tensor::float_order::of_key;
use ringfold_ir::Tensor;

use super::bits::Bit;
use crate::goal::probes::{generator, uniform};

const ROWS: usize = 32;
/// The share of their cells that are missing, where that is accepted.
const MISSING: f64 = 0.125;

/// Copies of `examples` with such values in the cells that `bits` test. On a threshold every digit adds its noise.
pub(super) fn made_up(
    examples: &[Vec<Tensor>],
    columns: &[Column],
    bits: &BTreeSet<Bit>,
) -> Vec<Vec<Tensor>> {
    let mut choices = vec![Vec::new(); columns.len()];
    for &bit in bits {
        match bit {
            Bit::AtMost(cell, cut) if columns[cell].is_unbounded => choices[cell].push(of_key(cut)),
            Bit::Category(cell, _) if choices[cell].is_empty() => {
                choices[cell] = columns[cell].categories();
                let takes_others = columns[cell].texts.is_some() && !columns[cell].is_closed;
                choices[cell].extend(takes_others.then_some(UNKNOWN));
            }
            _ => {}
        }
    }
    let mut generator = generator(10);
    let unusual = |(row, example): (usize, &Vec<Tensor>)| {
        let mut call = example.clone();
        for ((value, choices), column) in call.iter_mut().flatten().zip(&choices).zip(columns) {
            let draw = uniform(&mut generator);
            if column.takes_missing && row % 2 == 1 && draw < MISSING {
                *value = f64::NAN;
            } else if !choices.is_empty() && (column.marker().is_none() || draw > 0.5) {
                *value = choices[(uniform(&mut generator) * choices.len() as f64) as usize];
            }
        }
        call
    };
    let spread = examples.iter().step_by((examples.len() / ROWS).max(1));
    spread.cycle().take(ROWS).enumerate().map(unusual).collect()
}
