//! Inputs that the client replicates before it encrypts them, which saves the server rotations.
//!
//! A map whose target has period `p` can use `r` times as many slots, and fold them at the end for `log2(r)`
//! rotations. The client fills those slots so that few diagonals are left, or only one.
//!
//! The client sees which slot takes which element, so that must not depend on which weights are zero.

use super::relative;
use super::{Layout, PADDING, Sparse};

/// The client sends at most this many times the ciphertexts that the input needs by itself.
const MOST_EXPANSION: usize = 8;

/// A copy of an input that is laid out for one map.
pub(crate) struct ClientCopy {
    /// The element of the input in each slot, part after part.
    pub(crate) table: Vec<u32>,
    /// The layout of the slots that are filled.
    pub(crate) layout: Layout,
    /// The map, from the filled slots.
    pub(crate) map: Sparse,
}

/// The copies that are worth costing for `map` into `target`.
pub(super) fn offers(
    map: &Sparse,
    target: &Layout,
    slots: usize,
) -> impl Iterator<Item = ClientCopy> {
    unrolled(map, target, slots).into_iter().chain(banded(map, target, slots))
}

/// Every entry's source is put in the slot where its product is needed: one diagonal for each ciphertext.
fn unrolled(map: &Sparse, target: &Layout, slots: usize) -> Option<ClientCopy> {
    let (period, taps) = (target.period(), map.longest_row());
    let copies = taps.next_power_of_two().min(slots / period);
    let rounds = taps.div_ceil(copies);
    if map.is_pruned || rounds * target.parts() > MOST_EXPANSION * map.width().div_ceil(slots) {
        return None;
    }
    ClientCopy::new(map, copies * period, Vec::new(), |row, tap, _| {
        let position = target.positions()[row] as usize;
        let part = position / period * rounds + tap / copies;
        (part * copies + tap % copies) * period + position % period
    })
}

/// Each of `copies` stretches of one period repeats its own band of the columns, so a band's width of diagonals is
/// enough: the slots from any `i - band` to `i` of all stretches hold every column once.
fn banded(map: &Sparse, target: &Layout, slots: usize) -> Option<ClientCopy> {
    let (period, columns) = (target.period(), map.width().next_power_of_two());
    let cost = |copies: usize| {
        let steps = Vec::from_iter(0..(columns / copies) as i64);
        relative::transform(&steps) + f64::from(copies.ilog2()) * relative::KEYED_ROTATION
    };
    let options = (1..=(slots / period).min(columns).ilog2()).map(|bit| 1 << bit);
    let copies = options
        .filter(|copies| columns / copies < period)
        .min_by(|&a, &b| cost(a).total_cmp(&cost(b)))?;
    let band = columns / copies;
    let column = |slot: usize| slot / period * band + slot % band;
    let element = |slot| if column(slot) < map.width() { column(slot) as u32 } else { PADDING };
    let table = (0..copies * period).map(element).collect();
    ClientCopy::new(map, copies * period, table, |row, _, column| {
        let position = target.positions()[row] as usize;
        column / band * period
            + position.wrapping_sub(position.wrapping_sub(column) % band) % period
    })
}

impl ClientCopy {
    /// The copy in which entry number `tap` of `row`, which reads `column`, finds it at `position(row, tap, column)`.
    /// It starts from `table`, which grows as needed.
    fn new(
        map: &Sparse,
        period: usize,
        mut table: Vec<u32>,
        position: impl Fn(usize, usize, usize) -> usize,
    ) -> Option<Self> {
        let filled = (0..table.len() as u32).filter(|&slot| table[slot as usize] != PADDING);
        let mut positions: Vec<u32> = filled.collect();
        let mut elements = vec![0; table.len()];
        positions.iter().zip(0..).for_each(|(&slot, element)| elements[slot as usize] = element);
        let mut rows = Vec::with_capacity(map.len());
        for row in 0..map.height() {
            for (tap, &column) in map.row_columns(row).iter().enumerate() {
                let position = position(row, tap, column as usize);
                if position >= table.len() {
                    table.resize((position + 1).next_multiple_of(period), PADDING);
                    elements.resize(table.len(), 0);
                }
                if table[position] == PADDING {
                    (table[position], elements[position]) = (column, positions.len() as u32);
                    positions.push(position as u32);
                }
                rows.push(elements[position]);
            }
        }
        let mut copy = Sparse::new(positions.len());
        for span in map.offsets().windows(2).map(|pair| pair[0]..pair[1]) {
            let columns = rows[span.clone()].iter().map(|&element| element as usize);
            copy.push_row(columns.zip(map.weights()[span].iter().copied()));
        }
        Some(Self { table, layout: Layout::new(positions, period)?, map: copy })
    }
}
