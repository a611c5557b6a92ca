//! Where each element of a tensor lies in a batch of ciphertexts, its tiles.
//!
//! The index along each axis is written in mixed radix. Each digit moves an element by a stride, either along the slots
//! or across the tiles. A tile has `period` slots, repeated until the ciphertext is full, so a rotation is cyclic over the
//! period in any ring that is large enough. Slots that hold no element are padding.
//!
//! `128=128:32 768=24:t1,32:1 period=4096` is a 128 x 768 matrix in 24 tiles, each with 32 columns of every row. The
//! form follows the tile tensors of HElayers (Aharoni et al., PoPETs 2023) and Fhelipe (Krastev et al., PLDI 2024).

use std::fmt;
use std::str::FromStr;

use ringfold_ir::{Error, ErrorKind, Result};

use crate::tensor::element_count;

/// In a list of elements by slot, a slot that holds none.
pub const PADDING: u32 = u32::MAX;
/// The longest period, and the most slots in all tiles together.
pub(super) const MOST_PERIOD: usize = 1 << 17;
const MOST_SLOTS: usize = 1 << 30;

/// One digit of an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digit {
    /// Its radix.
    pub extent: usize,
    /// How far one step of it moves an element.
    pub stride: isize,
    /// Whether that distance counts tiles, and not slots.
    pub across: bool,
}

/// One axis of a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    /// Its number of indices.
    pub length: usize,
    /// The digits of an index, the most significant first.
    pub digits: Vec<Digit>,
}

/// Stores a matrix by its diagonals: the index along `axis` is taken less that along `by`, modulo `modulus`, within its
/// own run of `modulus` indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Skew {
    /// The axis whose digits then count diagonals.
    pub axis: usize,
    /// The axis along which a diagonal runs.
    pub by: usize,
    /// A power of two.
    pub modulus: usize,
}

/// A layout before it is checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LayoutSpec {
    /// The axes. A tensor of any shape with as many elements can have the layout, by their row-major order.
    pub axes: Vec<Axis>,
    /// The slots of one tile, a power of two.
    pub period: usize,
    /// The slot of the first element.
    pub offset: usize,
    /// The bits of a slot's index along which every element is replicated.
    pub copies: usize,
    /// The skew, if it holds diagonals.
    pub skew: Option<Skew>,
}

/// A place for each element of a tensor, no two alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    spec: LayoutSpec,
    tiles: usize,
}

/// A tile, and a slot in it. A distance between two places wraps around.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The index of the tile.
    pub tile: u32,
    /// The index of the slot.
    pub slot: u32,
}

impl Place {
    /// The distance from `origin`.
    pub fn from(self, origin: Self) -> Self {
        Self {
            tile: self.tile.wrapping_sub(origin.tile),
            slot: self.slot.wrapping_sub(origin.slot),
        }
    }

    fn moved(self, by: Self) -> Self {
        Self { tile: self.tile.wrapping_add(by.tile), slot: self.slot.wrapping_add(by.slot) }
    }
}

impl Axis {
    fn place(&self, mut index: usize) -> Place {
        let mut place = Place::default();
        for (position, digit) in self.digits.iter().enumerate().rev() {
            let value = if position == 0 { index } else { index % digit.extent };
            let part = if digit.across { &mut place.tile } else { &mut place.slot };
            *part = part.wrapping_add((value as u32).wrapping_mul(digit.stride as u32));
            index /= digit.extent;
        }
        place
    }

    /// Drops digits of one value, joins those that count on from each other, and fits the first to `length` indices.
    fn normalize(&mut self, length: usize) -> Option<()> {
        let (mut digits, mut reach) = (Vec::<Digit>::new(), 1_usize);
        for digit in self.digits.iter().rev() {
            let extent = digit.extent.min(length.div_ceil(reach));
            reach = reach.checked_mul(extent).filter(|&reach| reach > 0)?;
            let follows = |low: &&mut Digit| {
                low.across == digit.across
                    && low.stride.checked_mul(low.extent as isize) == Some(digit.stride)
            };
            match digits.last_mut().filter(follows) {
                Some(low) => low.extent *= extent,
                None => digits.extend((extent > 1).then_some(Digit { extent, ..*digit })),
            }
        }
        digits.reverse();
        let lower: usize = digits.iter().skip(1).map(|digit| digit.extent).product();
        digits.iter_mut().take(1).for_each(|first| first.extent = length.div_ceil(lower));
        self.digits = digits;
        (reach >= length).then_some(())
    }

    /// Each index that lies in `tile`, with its slot.
    fn within(&self, tile: usize) -> Vec<(usize, isize)> {
        self.digits.iter().fold(vec![(0, 0)], |higher, &Digit { extent, stride, across }| {
            let own = tile / stride.unsigned_abs() % extent;
            let (values, stride) = if across { (own..own + 1, 0) } else { (0..extent, stride) };
            let extend = |(index, slot): (usize, isize)| {
                values.clone().map(move |it| (index * extent + it, slot + it as isize * stride))
            };
            higher.into_iter().flat_map(extend).collect()
        })
    }
}

/// The runs of set bits of `mask`, as digits.
fn fields(mut mask: usize) -> impl Iterator<Item = Digit> {
    std::iter::from_fn(move || {
        let low = (mask != 0).then(|| mask.trailing_zeros())?;
        let extent = 1_usize << (mask >> low).trailing_ones();
        mask &= !((extent - 1) << low);
        Some(Digit { extent, stride: 1 << low, across: false })
    })
}

/// Every number whose bits are among those of `mask`, ascending.
pub(super) fn submasks(mask: usize) -> impl Iterator<Item = usize> + Clone {
    std::iter::successors(Some(0_usize), move |&it| {
        (it != mask).then(|| it.wrapping_sub(mask) & mask)
    })
}

impl LayoutSpec {
    /// The layout, if its elements fit the period and no two can meet.
    pub fn build(mut self) -> Result<Layout> {
        let refuse = |why: &str| Error::new(ErrorKind::Input, format!("a layout {why}"));
        let require = |holds: bool, why: &str| if holds { Ok(()) } else { Err(refuse(why)) };
        let shape = Vec::from_iter(self.axes.iter().map(|axis| axis.length));
        require(element_count(&shape)? > 0, "needs an element")?;
        let (period, rank) = (self.period, shape.len());
        let is_period = |length: usize| length.is_power_of_two() && length <= MOST_PERIOD;
        require(is_period(period), "needs a period that is a power of two, up to 131072")?;
        require(self.copies.max(self.offset) < period, "must stay within its period")?;
        let is_skew =
            |Skew { axis, by, modulus }| axis != by && axis.max(by) < rank && is_period(modulus);
        require(self.skew.is_none_or(is_skew), "is skewed along two axes, by a power of two")?;
        for (index, axis) in self.axes.iter_mut().enumerate() {
            let modulus =
                self.skew.filter(|skew| skew.axis == index).map_or(1, |skew| skew.modulus);
            axis.normalize(axis.length.next_multiple_of(modulus))
                .ok_or_else(|| refuse("needs digits for every index of each axis"))?;
        }
        let digits = self.axes.iter().flat_map(|axis| &axis.digits).copied();
        let mut digits = Vec::from_iter(digits.chain(fields(self.copies)));
        digits.sort_by_key(|digit| digit.stride.unsigned_abs());
        let (mut tiles, mut below, mut above) = (1_usize, 0_usize, 0_usize);
        for Digit { extent, stride, across } in digits {
            if across {
                require(
                    usize::try_from(stride) == Ok(tiles),
                    "must number its tiles without gaps",
                )?;
                tiles = tiles.saturating_mul(extent);
                continue;
            }
            let is_clear = stride.unsigned_abs() > below.saturating_add(above);
            require(is_clear, "needs each stride to pass all that the smaller ones reach")?;
            let side = if stride < 0 { &mut below } else { &mut above };
            *side = side.saturating_add((extent - 1).saturating_mul(stride.unsigned_abs()));
        }
        require(
            below <= self.offset && above < period - self.offset,
            "must stay within its period",
        )?;
        require(tiles <= MOST_SLOTS / period, "may have at most 2^30 slots")?;
        Ok(Layout { spec: self, tiles })
    }
}

impl Layout {
    /// The elements in order, in as few slots as will do; a tile has at most `slots`, a power of two.
    pub fn row_major(elements: usize, slots: usize) -> Result<Self> {
        let period = elements.next_power_of_two().min(slots);
        let digits = vec![
            Digit { extent: elements.div_ceil(period), stride: 1, across: true },
            Digit { extent: period, stride: 1, across: false },
        ];
        LayoutSpec {
            axes: vec![Axis { length: elements, digits }],
            period,
            ..LayoutSpec::default()
        }
        .build()
    }

    /// What it was built from, in its shortest form.
    pub fn spec(&self) -> &LayoutSpec {
        &self.spec
    }

    /// The slots of one tile, before they repeat.
    pub fn period(&self) -> usize {
        self.spec.period
    }

    /// The number of ciphertexts.
    pub fn tiles(&self) -> usize {
        self.tiles
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.spec.axes.iter().map(|axis| axis.length).product()
    }

    /// Whether some slot holds no element.
    pub fn has_padding(&self) -> bool {
        self.elements() << self.spec.copies.count_ones() < self.tiles * self.period()
    }

    /// Whether each element is in the slot of its index, and in no other.
    pub fn is_row_major(&self) -> bool {
        let is_in_order = |element: usize| {
            let Place { tile, slot } = self.place(element);
            tile as usize * self.period() + slot as usize == element
        };
        self.spec.copies == 0 && (0..self.elements()).all(is_in_order)
    }

    /// The place of the element at `index`, or of its first copy.
    pub fn place_at(&self, index: &[usize]) -> Place {
        self.place_of(|axis| index[axis])
    }

    /// The same for the element with this row-major position.
    pub fn place(&self, element: usize) -> Place {
        if self.spec.skew.is_some() {
            return self
                .place_of(|axis| element / self.axis_stride(axis) % self.spec.axes[axis].length);
        }
        let (mut place, mut rest) = (Place { tile: 0, slot: self.spec.offset as u32 }, element);
        for axis in self.spec.axes.iter().rev() {
            (place, rest) = (place.moved(axis.place(rest % axis.length)), rest / axis.length);
        }
        place
    }

    fn place_of(&self, index: impl Fn(usize) -> usize) -> Place {
        let start = Place { tile: 0, slot: self.spec.offset as u32 };
        self.spec.axes.iter().enumerate().fold(start, |place, (position, axis)| {
            let own = index(position);
            place.moved(axis.place(match self.spec.skew {
                Some(Skew { axis, by, modulus }) if axis == position => {
                    own - own % modulus + own.wrapping_sub(index(by)) % modulus
                }
                _ => own,
            }))
        })
    }

    /// The row-major distance between neighbours along `axis`.
    pub(super) fn axis_stride(&self, axis: usize) -> usize {
        self.spec.axes[axis + 1..].iter().map(|axis| axis.length).product()
    }

    /// Whether a place is the sum of those of the row-major position's parts above and below `stride`, skew apart.
    pub(super) fn separates(&self, stride: usize) -> bool {
        let mut rest = stride;
        for axis in self.spec.axes.iter().rev() {
            if rest.is_multiple_of(axis.length) {
                rest /= axis.length;
                continue;
            }
            if !axis.length.is_multiple_of(rest) {
                return false;
            }
            for digit in axis.digits.iter().skip(1).rev() {
                if !rest.is_multiple_of(digit.extent) {
                    return digit.extent.is_multiple_of(rest);
                }
                rest /= digit.extent;
            }
            break;
        }
        true
    }

    /// The row-major position of the element in each slot of `tile`, or [`PADDING`].
    pub fn table(&self, tile: usize) -> Vec<u32> {
        let LayoutSpec { axes, period, offset, copies, skew } = &self.spec;
        let mut filled =
            Vec::from_iter(submasks(*copies).map(|copy| (0, (offset + copy) as isize)));
        for (position, axis) in axes.iter().enumerate() {
            let stride = self.axis_stride(position);
            let own = axis.within(tile).into_iter();
            let own: Vec<_> = match *skew {
                Some(skew) if skew.by == position => continue,
                Some(Skew { axis: skewed, by, modulus }) if skewed == position => {
                    let (others, other_stride) = (axes[by].within(tile), self.axis_stride(by));
                    let pairs = own.flat_map(|own| others.iter().map(move |&other| (own, other)));
                    let element =
                        |((diagonal, slot), (other, more)): ((usize, isize), (usize, isize))| {
                            let index =
                                diagonal - diagonal % modulus + (diagonal + other) % modulus;
                            (index < axis.length && other < axes[by].length)
                                .then_some((index * stride + other * other_stride, slot + more))
                        };
                    pairs.filter_map(element).collect()
                }
                _ => own.filter(|it| it.0 < axis.length).map(|it| (it.0 * stride, it.1)).collect(),
            };
            let extend = |&(element, slot): &(usize, isize)| {
                own.iter().map(move |&(more, further)| (element + more, slot + further))
            };
            filled = filled.iter().flat_map(extend).collect();
        }
        let mut table = vec![PADDING; *period];
        filled.into_iter().for_each(|(element, slot)| table[slot as usize] = element as u32);
        table
    }

    /// Its size in words, for people.
    pub fn summary(&self) -> String {
        let order = if self.is_row_major() { "" } else { ", strided," };
        let tiles = if self.tiles > 1 { format!("{} x ", self.tiles) } else { String::new() };
        format!("{} values{order} in {tiles}{} slots", self.elements(), self.period())
    }
}

impl fmt::Display for Digit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}{}", self.extent, if self.across { "t" } else { "" }, self.stride)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LayoutSpec { axes, period, offset, copies, skew } = &self.spec;
        let list =
            |digits: Vec<Digit>| Vec::from_iter(digits.iter().map(Digit::to_string)).join(",");
        for axis in axes {
            write!(f, "{}={} ", axis.length, list(axis.digits.clone()))?;
        }
        write!(f, "period={period}")?;
        if *offset != 0 {
            write!(f, " offset={offset}")?;
        }
        if *copies != 0 {
            write!(f, " copies={}", list(fields(*copies).collect()))?;
        }
        skew.iter().try_for_each(|it| write!(f, " skew={},{},{}", it.axis, it.by, it.modulus))
    }
}

impl LayoutSpec {
    fn read(&mut self, word: &str) -> Option<()> {
        let (key, value) = word.split_once('=')?;
        let digit = |text: &str| {
            let (extent, stride) = text.split_once(':')?;
            let (across, stride) =
                stride.strip_prefix('t').map_or((false, stride), |it| (true, it));
            Some(Digit { extent: extent.parse().ok()?, stride: stride.parse().ok()?, across })
        };
        let digits = || value.split_terminator(',').map(digit).collect::<Option<Vec<_>>>();
        match key {
            "period" => self.period = value.parse().ok()?,
            "offset" => self.offset = value.parse().ok()?,
            "copies" => {
                for Digit { extent, stride, across } in digits()? {
                    let stride = usize::try_from(stride).ok().filter(|it| it.is_power_of_two())?;
                    (extent.is_power_of_two() && !across).then_some(())?;
                    self.copies |= (extent - 1).checked_mul(stride)?;
                }
            }
            "skew" => {
                let numbers =
                    value.split(',').map(|it| it.parse().ok()).collect::<Option<Vec<_>>>()?;
                let [axis, by, modulus] = numbers.try_into().ok()?;
                self.skew = Some(Skew { axis, by, modulus });
            }
            length => self.axes.push(Axis { length: length.parse().ok()?, digits: digits()? }),
        }
        Some(())
    }
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut spec = LayoutSpec::default();
        for word in text.split_whitespace() {
            spec.read(word).ok_or_else(|| {
                let word = String::from_iter(word.chars().take(60));
                Error::new(ErrorKind::Input, format!("{word:?} is no part of a layout"))
                    .note("A layout reads like 128=128:32 768=24:t1,32:1 period=4096.")
            })?;
        }
        spec.build()
    }
}
