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
use ringfold_dialects::tensor::float_order::{RADIX, digit_count, digits, of_key};
use ringfold_ir::{Result, Value};

use super::ENCODES;
use super::bits::Bit;
use crate::emit::Emit;
use crate::prepare::UNFUSED;

/// The values that the client sends.
pub(super) struct Encoding {
    /// The cells that are sent as numbers, with 0 where one is missing or holds its marker.
    pub plain: (Vec<usize>, Option<Value>),
    pub flags: (BTreeMap<Bit, usize>, Option<Value>),
    /// The cells that are compared.
    pub compared: Vec<usize>,
    is_single: bool,
    /// Each is `[RADIX, beside, width]`. At `c` from the end of its middle axis, tensor `j` has digit `c * digits.len() + j`.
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
                    is_single &= cut == f64::INFINITY || cut as f32 != cut.next_up() as f32;
                    compared.push(cell);
                }
                Bit::Category(cell, _) => sorted.push(cell),
                Bit::Missing(cell) => missing.push(cell),
                Bit::Above(..) => {}
            }
        }
        compared.dedup();
        sorted.dedup();
        // Whether a missing value acts as 0 or as no category is a fitted fact, so all such cells have a flag, or none has.
        if !missing.is_empty() {
            missing.extend(sorted.iter().chain(plain).filter(|&&cell| columns[cell].takes_missing));
            missing.sort_unstable();
            missing.dedup();
        }
        let picked = |emit: &mut Emit<'_>, at: &[usize]| {
            emit.gather(cells, &[at.len()], at.iter().copied().map(Some))
        };

        // Whether each of some cells holds its one of `values`.
        let holds = |emit: &mut Emit<'_>, at: &[usize], values: Vec<f64>| {
            let mut value = picked(emit, at)?;
            if at.iter().any(|&cell| columns[cell].is_single) {
                let rounds = at.iter().map(|&cell| columns[cell].is_single.into()).collect();
                let operands =
                    [emit.tensor(&[at.len()], rounds)?, emit.op(RoundSingle, &[value])?, value];
                value = emit.op(Where, &operands)?;
            }
            let values = emit.tensor(&[at.len()], values)?;
            emit.op(Equal, &[value, values])
        };

        let plain = Vec::from_iter(plain.iter().copied());
        let mut numbers = None;
        if !plain.is_empty() {
            let mut value = picked(emit, &plain)?;
            let markers =
                Vec::from_iter(plain.iter().map(|&cell| columns[cell].marker().unwrap_or(0.0)));
            if markers.iter().any(|&marker| marker != 0.0) {
                let operands = [holds(emit, &plain, markers)?, emit.number(0.0), value];
                value = emit.op(Where, &operands)?;
            }
            let value = emit.op(ReplaceNan { value: 0.0 }, &[value])?;
            numbers = Some(emit.marked(ENCODES, value));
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
            parts.push(holds(emit, &owners, values)?);
        }
        if !missing.is_empty() {
            let value = picked(emit, &missing)?;
            parts.push(emit.op(IsNan, &[value])?);
            flags.extend(missing.into_iter().map(Bit::Missing));
        }
        let joined =
            (!parts.is_empty()).then(|| emit.op(Concatenate { axis: 0 }, &parts)).transpose()?;
        let flags =
            (flags.into_iter().zip(0..).collect(), joined.map(|value| emit.marked(ENCODES, value)));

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
            // The digits are then joined by rotations in the direction of those that pick them, which can share keys.
            let value = emit.op(Slice { axis: 1, start: None, stop: None, step: -1 }, &[value])?;
            let value = emit.op(Permute { axes: vec![2, 3, 1, 0] }, &[value])?;
            for at in 0..(count / beside) as i64 {
                let own = emit.op(
                    Slice { axis: 0, start: Some(at), stop: Some(at + 1), step: 1 },
                    &[value],
                )?;
                let own = emit.reshape(own, &[RADIX * beside * width])?;
                digits.push(emit.marked(ENCODES, own));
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

    /// Adds a tensor of `[rows, beside, width]`. At the end of its middle axis, it says for each of `thresholds`, which
    /// come with their row and the place of their cell, whether the cell is at most that. The rest is 0 if it must be
    /// `clean`, and otherwise lies in [0, 1].
    pub(super) fn compare(
        &self,
        emit: &mut Emit<'_>,
        (rows, clean): (usize, bool),
        thresholds: &[(usize, usize, u64)],
    ) -> Result<Value> {
        let (row, tensors) = (self.beside * self.width, self.digits.len());
        let mut terms = vec![[Vec::new(), Vec::new()]; tensors];
        for &(own, place, threshold) in thresholds {
            for (at, digit) in digits(of_key(threshold), self.is_single).enumerate() {
                let slot = row - (at / tensors + 1) * self.width + place;
                let term = |digit: usize| (own * row + slot, digit * row + slot, 1.0);
                let is_last = at + 1 == digit_count(self.is_single);
                let [under, at_most] = &mut terms[at % tensors];
                under.extend(digit.checked_sub(usize::from(!is_last)).map(term));
                at_most.push(term(digit));
            }
        }
        let is_first = |slot: usize| slot % row >= row - self.width;
        let mut all = Vec::new();
        for (&flags, [under, at_most]) in self.digits.iter().zip(terms) {
            let difference =
                under.iter().map(|&(to, from, _)| (to, from, -1.0)).chain(at_most.iter().copied());
            let first = (clean && all.is_empty())
                .then(|| difference.filter(|term| is_first(term.0)).collect());
            let mut picked =
                |terms| emit.sparse(flags, rows * row, terms).map(|it| emit.marked(UNFUSED, it));
            let (first, under, at_most) =
                (first.map(&mut picked).transpose()?, picked(under)?, picked(at_most)?);
            let equal = emit.op(Subtract, &[at_most, under])?;
            all.push(Order { under, equal: emit.marked(UNFUSED, equal), first });
        }
        while all.len() > 1 {
            all = all.chunks(2).map(|two| two[0].join(emit, two[1])).collect::<Result<_>>()?;
        }
        let mut order = all[0];
        for step in (0..self.beside.ilog2()).map(|bit| self.width << bit) {
            let mut later = |value| emit.op(Roll { shift: step as i64, dimension: None }, &[value]);
            let later =
                Order { under: later(order.under)?, equal: later(order.equal)?, first: None };
            // What is only added in the last join has a level to spare for its mask.
            if let Some(first) = order.first.filter(|_| 2 * step == row) {
                let mask = emit.tensor(
                    &[rows * row],
                    (0..rows * row).map(|it| is_first(it).into()).collect(),
                )?;
                order = Order {
                    under: emit.op(Multiply, &[order.under, mask])?,
                    equal: first,
                    first: None,
                };
            }
            order = order.join(emit, later)?;
        }
        Ok(emit.marked(UNFUSED, order.under))
    }
}

/// How a run of a cell's digits compares with the same run of a threshold's.
#[derive(Clone, Copy)]
struct Order {
    under: Value,
    equal: Value,
    /// As `equal` for the run that starts with the first digit, and otherwise 0.
    first: Option<Value>,
}

impl Order {
    /// That of this run and the `later` one together.
    fn join(self, emit: &mut Emit<'_>, later: Self) -> Result<Self> {
        let decided = emit.op(Multiply, &[self.equal, later.under])?;
        let under = emit.op(Add, &[self.under, decided])?;
        let mut both = |equal| emit.op(Multiply, &[equal, later.equal]);
        Ok(Self { under, equal: both(self.equal)?, first: self.first.map(both).transpose()? })
    }
}
