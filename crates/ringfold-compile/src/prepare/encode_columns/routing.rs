//! Sums of bits as sparse matrices, with the comparisons in slots that leave those matrices few diagonals.
//!
//! Each cell's thresholds go down one column of a grid, whose rows are cut into chunks of one ciphertext. Where digits
//! share a tensor, only one slot in `beside` ends with a comparison. A few rotations can then *spread* the chunks over
//! the other slots, in copies that are some rows apart, so that each sum finds all its bits within a narrow band.

use std::collections::BTreeSet;

use ringfold_dialects::tensor::Operation::{Add, Greater, Roll};
use ringfold_dialects::tensor::float_order::{RADIX, of_key};
use ringfold_ir::{Result, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::bits::{Bit, Sum};
use super::encoding::Encoding;
use crate::emit::Emit;
use crate::prepare::UNFUSED;

/// In rotations at the first level: a product with a diagonal and a rotation half way down, the spreading of a
/// chunk, and the leaves' polynomial and sum on one ciphertext.
const DIAGONAL: f64 = 0.04;
const ROTATION: f64 = 0.5;
const SPREADING: f64 = 9.0;
const LEAVES: f64 = 8.0;

/// The position of a result, that of its operand, and the factor.
type Term = (usize, usize, f64);

pub(super) struct Routing<'a> {
    sums: &'a [Sum],
    encoding: &'a Encoding,
    /// The slots of the sums, with the padding that fills their ciphertexts.
    pub period: usize,
    /// The rows of one chunk.
    rows: usize,
    /// For each chunk, the row, the column and the threshold of each comparison.
    chunks: Vec<Vec<(usize, usize, u64)>>,
    /// The chunks that are spread over one tensor, if they are spread.
    spread: Option<usize>,
}

/// The least power of two or multiple of `tile` that holds `count`.
fn padded(count: usize, tile: usize) -> usize {
    count.next_power_of_two().min(count.max(1).next_multiple_of(tile))
}

impl<'a> Routing<'a> {
    /// The cheaper one of the two ways.
    pub(super) fn new(sums: &'a [Sum], encoding: &'a Encoding) -> Self {
        let Encoding { width, beside, slots, .. } = *encoding;
        let (mut heights, mut grid) = (vec![0; width], Vec::new());
        for bit in BTreeSet::from_iter(sums.iter().flat_map(|sum| &sum.terms).map(|term| term.0)) {
            let Bit::AtMost(cell, threshold) = bit else { continue };
            let column = encoding.compared.partition_point(|&other| other < cell);
            grid.push((heights[column], column, threshold));
            heights[column] += 1;
        }
        let (height, in_tile) =
            (heights.into_iter().max().unwrap_or(0), (slots / (beside * width)).max(1));
        // Digits that share a tensor are joined by rotations, which must stay in one ciphertext.
        let rows = padded(height.max(RADIX.min(in_tile)), in_tile).min(if beside > 1 {
            in_tile
        } else {
            usize::MAX
        });
        let mut chunks = vec![Vec::new(); height.div_ceil(rows)];
        grid.into_iter()
            .for_each(|(row, column, it)| chunks[row / rows].push((row % rows, column, it)));
        let spread = (beside > 1).then(|| chunks.len().next_power_of_two().min(beside));
        let direct =
            Self { sums, encoding, period: padded(sums.len(), slots), rows, chunks, spread: None };
        let spread = Self { spread, chunks: direct.chunks.clone(), ..direct };
        if spread.cost() < direct.cost() { spread } else { direct }
    }

    /// How many of `sums` should share their comparisons. Smaller groups repeat some, and have narrower matrices.
    pub(super) fn group_size(sums: &[Sum], encoding: &Encoding) -> usize {
        let cost = |size: usize| {
            sums.chunks(size).map(|own| Routing::new(own, encoding).cost()).sum::<f64>()
        };
        let sizes =
            (encoding.slots.min(256).ilog2()..=sums.len().next_power_of_two().ilog2()).rev();
        let costs = sizes.map(|bits| (1 << bits, cost(1 << bits)));
        costs.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(sums.len(), |best| best.0)
    }

    fn size(&self) -> usize {
        self.rows * self.encoding.beside * self.encoding.width
    }

    /// The chunks in one tensor, the copies of each, and the slots by which each copy lies after the last.
    fn spreading(&self) -> (usize, usize, usize) {
        let (width, row) = (self.encoding.width, self.size() / self.rows);
        let (together, copies) = self.spread.map_or((1, 1), |it| (it, self.encoding.beside / it));
        let rows = (self.period.min(self.size()) / row).div_ceil(copies).max(1);
        (together, copies, together * width + rows * row)
    }

    /// The tensor that holds a comparison of `chunk`, and the slot of each copy there.
    fn copies(
        &self,
        chunk: usize,
        row: usize,
        column: usize,
    ) -> (usize, impl Iterator<Item = usize>) {
        let ((together, copies, apart), size) = (self.spreading(), self.size());
        let first =
            (row + 1) * (size / self.rows) + chunk % together * self.encoding.width + column
                - self.encoding.width;
        (chunk / together, (0..copies).map(move |copy| (first + copy * apart) % size))
    }

    /// Adds the tensors of comparisons.
    fn compare(&self, emit: &mut Emit<'_>) -> Result<Vec<Value>> {
        let (together, copies, apart) = self.spreading();
        let with_rolled = |emit: &mut Emit<'_>, value: Value, other: Value, slots: usize| {
            let rolled =
                emit.op(Roll { shift: (slots % self.size()) as i64, dimension: None }, &[other])?;
            emit.op(Add, &[value, rolled]).map(|sum| emit.marked(UNFUSED, sum))
        };
        let mut tensors = Vec::new();
        for (last, others) in self.chunks.chunks(together).filter_map(<[_]>::split_last) {
            let form = (self.rows, self.spread.is_some());
            let mut value = self.encoding.compare(emit, form, last)?;
            for chunk in others.iter().rev() {
                let own = self.encoding.compare(emit, form, chunk)?;
                value = with_rolled(emit, own, value, self.encoding.width)?;
            }
            for bit in 0..copies.ilog2() {
                value = with_rolled(emit, value, value, apart << bit)?;
            }
            tensors.push(value);
        }
        Ok(tensors)
    }

    /// For each tensor of comparisons, the terms that take from it. Each takes the next copy after its own slot.
    fn terms(&self) -> Vec<Vec<Term>> {
        let mut places = FxHashMap::default();
        for (chunk, own) in self.chunks.iter().enumerate() {
            let bit =
                |column: usize, threshold| Bit::AtMost(self.encoding.compared[column], threshold);
            places.extend(
                own.iter().map(|&(row, column, it)| (bit(column, it), (chunk, row, column))),
            );
        }
        let mut terms = vec![Vec::new(); self.chunks.len().div_ceil(self.spread.unwrap_or(1))];
        for (at, sum) in self.sums.iter().enumerate() {
            for (&(chunk, row, column), factor) in
                sum.terms.iter().filter_map(|it| Some((places.get(&it.0)?, it.1)))
            {
                let (tensor, slots) = self.copies(chunk, row, column);
                terms[tensor].extend(
                    slots.min_by_key(|&slot| self.step(at, slot)).map(|slot| (at, slot, factor)),
                );
            }
        }
        terms
    }

    /// The diagonal on which a result at `to` takes an operand at `from`.
    fn step(&self, to: usize, from: usize) -> usize {
        from.wrapping_sub(to) % self.period.min(self.size()).min(self.encoding.slots)
    }

    fn cost(&self) -> f64 {
        let slots = self.encoding.slots;
        let [before, after] = [self.size(), self.period].map(|size| size.div_ceil(slots) as f64);
        let matrix = |terms: Vec<Term>| {
            let diagonals =
                terms.iter().map(|&(to, from, _)| (to / slots, from / slots, self.step(to, from)));
            let diagonals = FxHashSet::from_iter(diagonals);
            let steps = FxHashSet::from_iter(diagonals.iter().map(|it| it.2)).len() as f64;
            DIAGONAL * diagonals.len() as f64 + ROTATION * 2.0 * (steps * before * after).sqrt()
        };
        let chunk =
            self.encoding.work() as f64 + if self.spread.is_some() { SPREADING } else { 0.0 };
        chunk * before * self.chunks.len() as f64
            + self.terms().into_iter().map(matrix).sum::<f64>()
            + LEAVES * after
    }

    /// Adds the sums, and zeros up to `length`. `features` are those that some of their bits compare under a gap.
    pub(super) fn emit(
        &self,
        emit: &mut Emit<'_>,
        features: Option<Value>,
        length: usize,
    ) -> Result<Value> {
        let mut parts = Vec::from_iter(self.compare(emit)?.into_iter().zip(self.terms()));
        let all = || {
            self.sums
                .iter()
                .enumerate()
                .flat_map(|(at, sum)| sum.terms.iter().map(move |it| (at, it)))
        };
        let among = |position: &dyn Fn(&Bit) -> Option<usize>| {
            Vec::from_iter(
                all().filter_map(|(at, (bit, factor))| Some((at, position(bit)?, *factor))),
            )
        };
        let (positions, flags) = &self.encoding.flags;
        parts.extend(flags.map(|flags| (flags, among(&|bit| positions.get(bit).copied()))));
        let above =
            all().filter_map(
                |(_, it)| if let Bit::Above(at, cut) = it.0 { Some((at, cut)) } else { None },
            );
        let above = Vec::from_iter(BTreeSet::from_iter(above));
        if let Some(features) = features.filter(|_| !above.is_empty()) {
            let pair = [
                emit.gather(features, &[above.len()], above.iter().map(|it| Some(it.0)))?,
                emit.tensor(&[above.len()], above.iter().map(|it| of_key(it.1)).collect())?,
            ];
            let position = |bit: &Bit| match *bit {
                Bit::Above(at, cut) => above.binary_search(&(at, cut)).ok(),
                _ => None,
            };
            parts.push((emit.op(Greater { or_equal: false }, &pair)?, among(&position)));
        }
        let constants = self.sums.iter().map(|sum| sum.constant).chain(std::iter::repeat(0.0));
        let mut total = emit.tensor(&[length], constants.take(length).collect())?;
        for (bits, terms) in parts.into_iter().filter(|part| !part.1.is_empty()) {
            let part = emit.sparse(bits, length, terms)?;
            total = emit.op(Add, &[part, total])?;
        }
        Ok(total)
    }
}
