//! The slot of each element of a tensor.
//!
//! A tensor takes one or more ciphertexts, its parts. Each holds `period` slots, a power of two, repeated until the
//! ciphertext is full, so a rotation is cyclic over the period in any ring that is large enough. Slots that hold no
//! element are padding.

use std::fmt;

/// In a table of elements by slot, a slot that holds none.
pub const PADDING: u32 = u32::MAX;

/// A place for each element of a tensor, no two alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    period: usize,
    parts: usize,
    positions: Vec<u32>,
}

impl Layout {
    /// The elements in order, in as few slots as will do; a part has at most `slots`.
    pub fn row_major(elements: usize, slots: usize) -> Self {
        let period = elements.next_power_of_two().min(slots);
        Self {
            period,
            parts: elements.div_ceil(period).max(1),
            positions: (0..elements as u32).collect(),
        }
    }

    /// The layout with element `i` in slot `positions[i] % period` of part `positions[i] / period`.
    ///
    /// There is none if the period is no power of two, two elements collide, or a part would be empty.
    pub fn new(positions: Vec<u32>, period: usize) -> Option<Self> {
        let last = *positions.iter().max()? as usize;
        let parts = last
            .checked_div(period)
            .filter(|&last| period.is_power_of_two() && last < positions.len())?
            + 1;
        let layout = Self { period, parts, positions };
        let table = layout.table();
        let is_whole =
            table.iter().filter(|&&element| element != PADDING).count() == layout.positions.len();
        let is_used = |part: &[u32]| part.iter().any(|&element| element != PADDING);
        (is_whole && table.chunks(period).all(is_used)).then_some(layout)
    }

    /// The slots of one part, before they repeat.
    pub fn period(&self) -> usize {
        self.period
    }

    /// The number of ciphertexts.
    pub fn parts(&self) -> usize {
        self.parts
    }

    /// For each element in row-major order, `part * period + slot`.
    pub fn positions(&self) -> &[u32] {
        &self.positions
    }

    /// The element in each slot, part after part.
    pub fn table(&self) -> Vec<u32> {
        let mut table = vec![PADDING; self.parts * self.period];
        self.positions
            .iter()
            .zip(0..)
            .for_each(|(&position, element)| table[position as usize] = element);
        table
    }

    /// The fewest slots after which a part repeats, whatever its elements are. Padding holds zeros.
    pub fn least_period(&self) -> usize {
        let of_part = |part: &[u32]| {
            let repeats = |&period: &usize| {
                part.iter().zip(&part[period..]).all(|(&a, &b)| (a == PADDING) == (b == PADDING))
            };
            (0..=self.period.ilog2()).map(|bits| 1 << bits).find(repeats).unwrap_or(self.period)
        };
        self.table().chunks(self.period).map(of_part).min().unwrap_or(1)
    }

    /// Whether some slot holds no element.
    pub fn has_padding(&self) -> bool {
        self.positions.len() < self.parts * self.period
    }

    /// Whether each element is in the slot of its index.
    pub fn is_row_major(&self) -> bool {
        self.positions.iter().zip(0..).all(|(&position, element)| position == element)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} values{} in ",
            self.positions.len(),
            if self.is_row_major() { "" } else { ", strided," }
        )?;
        if self.parts > 1 {
            write!(f, "{} x ", self.parts)?;
        }
        write!(f, "{} slots", self.period)
    }
}
