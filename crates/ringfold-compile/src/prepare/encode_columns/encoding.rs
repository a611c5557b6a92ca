//! What the client makes of its cells, and the server's exact comparisons of them.
//!
//! The client sends the numbers that the server computes with, a flag for each category and missing value, and the
//! hexadecimal digits of each compared float's order-preserving bits. A digit comes as 16 flags, of which one says
//! whether it is under a threshold's digit and the next whether it is at most that. Then `x <= t` is
//! `lt0 + eq0 (lt1 + eq1 (..))`, whose neighbours are joined in pairs, a level for each halving.

use std::collections::{BTreeMap, BTreeSet};

use ringfold_dialects::table::Column;
use ringfold_dialects::tensor::Operation::*;
use ringfold_dialects::tensor::PadMode;
use ringfold_dialects::tensor::float_order::{RADIX, digit_count, digits, key, of_key};
use ringfold_ir::{Result, Value};

use super::bits::Bit;
use super::{ENCODES, marked, sparse};
use crate::emit::Emit;
use crate::prepare::UNFUSED;

/// The values that the client sends.
pub(super) struct Encoding {
    /// The cells that are sent as numbers, with 0 where one is missing.
    pub plain: (Vec<usize>, Option<Value>),
    pub flags: (BTreeMap<Bit, usize>, Option<Value>),
    /// The cells that are compared.
    pub compared: Vec<usize>,
    is_single: bool,
    /// Each is `[RADIX, beside, width]`. At `c` along its middle axis, tensor `j` has digit `c * digits.len() + j`.
    digits: Vec<Value>,
    /// The compared cells, rounded up to a power of two.
    pub width: usize,
    /// The digits of a cell that share a tensor.
    pub beside: usize,
    /// The slots that one sample is expected to have in a ciphertext.
    pub slots: usize,
}

impl Encoding {
    /// Adds what gives `bits` and the numbers in `plain`, from the vector of all `cells`.
    pub(super) fn new(
        emit: &mut Emit<'_>,
        (cells, columns): (Value, &[Column]),
        (plain, bits): (&BTreeSet<usize>, &BTreeSet<Bit>),
        slots: usize,
    ) -> Result<Self> {
        let (mut compared, mut sorted, mut missing, mut is_single) =
            (Vec::new(), Vec::new(), Vec::new(), true);
        for &bit in bits {
            match bit {
                Bit::AtMost(cell, threshold) => {
                    let cut = of_key(threshold);
                    is_single &=
                        threshold == key(f64::INFINITY) || cut as f32 != cut.next_up() as f32;
                    compared.push(cell);
                }
                Bit::Category(cell, _) => sorted.push(cell),
                Bit::Missing(cell) => missing.push(cell),
                Bit::Above(..) => {}
            }
        }
        compared.dedup();
        sorted.dedup();
        let picked = |emit: &mut Emit<'_>, at: &[usize]| {
            emit.gather(cells, &[at.len()], at.iter().copied().map(Some))
        };

        let plain = Vec::from_iter(plain.iter().copied());
        let mut numbers = None;
        if !plain.is_empty() {
            let value = picked(emit, &plain)?;
            let value = emit.op(ReplaceNan { value: 0.0 }, &[value])?;
            numbers = Some(marked(emit, ENCODES, value));
        }

        // Every category of a cell has a flag, so that the client does not see which of them matter.
        let categories = sorted.iter().flat_map(|&cell| {
            columns[cell]
                .categories()
                .into_iter()
                .enumerate()
                .map(move |(at, value)| (Bit::Category(cell, at), (cell, value)))
        });
        let (mut flags, (owners, values)): (Vec<_>, (Vec<_>, Vec<_>)) = categories.unzip();
        let mut parts = Vec::new();
        if !owners.is_empty() {
            let pair = [picked(emit, &owners)?, emit.tensor(&[values.len()], values)?];
            parts.push(emit.op(Equal, &pair)?);
        }
        if !missing.is_empty() {
            let value = picked(emit, &missing)?;
            parts.push(emit.op(IsNan, &[value])?);
            flags.extend(missing.into_iter().map(Bit::Missing));
        }
        let joined =
            (!parts.is_empty()).then(|| emit.op(Concatenate { axis: 0 }, &parts)).transpose()?;
        let flags = (
            flags.into_iter().zip(0..).collect(),
            joined.map(|value| marked(emit, ENCODES, value)),
        );

        let (width, count) = (compared.len().next_power_of_two(), digit_count(is_single));
        let (beside, mut digits) = ((slots / (RADIX * width)).clamp(1, count), Vec::new());
        if !compared.is_empty() {
            let value = picked(emit, &compared)?;
            let value = emit.op(OrderDigits { single: is_single }, &[value])?;
            let after = vec![(width - compared.len()) as i64, 0, 0];
            let value = emit.op(
                Pad { before: vec![0; 3], after, mode: PadMode::Constant, value: 0.0 },
                &[value],
            )?;
            let value = emit.reshape(value, &[width, beside, count / beside, RADIX])?;
            let value = emit.op(Permute { axes: vec![2, 3, 1, 0] }, &[value])?;
            for at in 0..(count / beside) as i64 {
                let own = emit.op(
                    Slice { axis: 0, start: Some(at), stop: Some(at + 1), step: 1 },
                    &[value],
                )?;
                let own = emit.reshape(own, &[RADIX * beside * width])?;
                digits.push(marked(emit, ENCODES, own));
            }
        }
        Ok(Self {
            plain: (plain, numbers),
            flags,
            compared,
            is_single,
            digits,
            width,
            beside,
            slots,
        })
    }

    /// The products and rotations of ciphertexts with which [`Encoding::compare`] fills one tile.
    pub(super) fn work(&self) -> usize {
        /// The rotations that pick a flag for each slot.
        const PICKING: usize = 5;
        2 * (PICKING + 1) * self.digits.len() + 4 * self.beside.ilog2() as usize
    }

    /// Adds a tensor of `[rows, beside, width]`. At the start of its middle axis, it says for each of `thresholds`, which
    /// come with their row and the place of their cell, whether the cell is at most that. The rest lies in [0, 1] too.
    pub(super) fn compare(
        &self,
        emit: &mut Emit<'_>,
        rows: usize,
        thresholds: &[(usize, usize, u64)],
    ) -> Result<Value> {
        let (row, tensors) = (self.beside * self.width, self.digits.len());
        let mut terms = vec![[Vec::new(), Vec::new()]; tensors];
        for &(own, place, threshold) in thresholds {
            for (at, digit) in digits(of_key(threshold), self.is_single).enumerate() {
                let slot = at / tensors * self.width + place;
                let term = |digit: usize| (own * row + slot, digit * row + slot, 1.0);
                let is_last = at + 1 == digit_count(self.is_single);
                let [under, at_most] = &mut terms[at % tensors];
                under.extend(digit.checked_sub(usize::from(!is_last)).map(term));
                at_most.push(term(digit));
            }
        }
        let mut pairs = Vec::new();
        for (&flags, [under, at_most]) in self.digits.iter().zip(terms) {
            let (under, at_most) = (
                sparse(emit, flags, rows * row, under)?,
                sparse(emit, flags, rows * row, at_most)?,
            );
            let pair = [under, emit.op(Subtract, &[at_most, under])?];
            pairs.push(pair.map(|value| marked(emit, UNFUSED, value)));
        }
        let join =
            |emit: &mut Emit<'_>, [under, equal]: [Value; 2], later: [Value; 2]| -> Result<_> {
                let decided = emit.op(Multiply, &[equal, later[0]])?;
                Ok([emit.op(Add, &[under, decided])?, emit.op(Multiply, &[equal, later[1]])?])
            };
        while pairs.len() > 1 {
            pairs = pairs.chunks(2).map(|two| join(emit, two[0], two[1])).collect::<Result<_>>()?;
        }
        let mut pair = pairs[0];
        for bit in 0..self.beside.ilog2() {
            let roll = Roll { shift: -((self.width << bit) as i64), dimension: None };
            let later = [emit.op(roll.clone(), &[pair[0]])?, emit.op(roll, &[pair[1]])?];
            pair = join(emit, pair, later)?;
        }
        Ok(pair[0])
    }
}
