//! How a call's tensors become the arguments of a packed program, and its results become tensors again.
//!
//! Several samples may share the ciphertexts, each in a lane: slot `s` of lane `l` is slot `s * lanes + l`.

use std::borrow::Cow;
use std::sync::Arc;

use ringfold_dialects::tiles::{Layout, PADDING};
use ringfold_ir::{Error, ErrorKind, Result, Tensor};

use crate::Checks;

/// What the slots of one lane of a ciphertext hold.
#[derive(Clone, Debug, PartialEq)]
pub enum Tile {
    /// The tile of a layout with this index.
    Of(Arc<Layout>, usize),
    /// The element in each slot, or [`PADDING`]. An argument's elements may be in any number of them.
    Listed(Vec<u32>),
}

impl Tile {
    /// Every tile of `layout`.
    pub fn all(layout: &Layout) -> Vec<Self> {
        let layout = Arc::new(layout.clone());
        (0..layout.tiles()).map(|index| Self::Of(layout.clone(), index)).collect()
    }

    /// The number of slots.
    pub fn period(&self) -> usize {
        match self {
            Self::Of(layout, _) => layout.period(),
            Self::Listed(table) => table.len(),
        }
    }

    /// The element in each slot, or [`PADDING`].
    pub fn table(&self) -> Cow<'_, [u32]> {
        match self {
            Self::Of(layout, index) => layout.table(*index).into(),
            Self::Listed(table) => table.into(),
        }
    }

    /// The fewest slots after which it can repeat, which it does if its elements are all alike. Padding holds zeros.
    pub fn least_period(&self) -> usize {
        let table = self.table();
        let repeats = |&period: &usize| {
            table.iter().zip(&table[period..]).all(|(&a, &b)| (a == PADDING) == (b == PADDING))
        };
        (0..=table.len().ilog2()).map(|bits| 1 << bits).find(repeats).unwrap_or(table.len())
    }
}

/// One argument of the packed program.
#[derive(Clone, Debug, PartialEq)]
pub struct Feed {
    /// The argument of the source program that it is made from.
    pub argument: usize,
    /// What a ciphertext holds. A public argument has none, and is passed as it is.
    pub tile: Option<Tile>,
}

/// One result of the source program.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// Its shape.
    pub shape: Vec<usize>,
    /// What the next results of the packed program hold of it. A public result has none, and is one of them.
    pub tiles: Option<Vec<Tile>>,
    /// Whether it holds whole numbers that comparisons decide. A server masks those, and a client rounds them.
    pub is_label: bool,
}

impl Output {
    /// The number of results of the packed program that it takes.
    pub fn parts(&self) -> usize {
        self.tiles.as_ref().map_or(1, Vec::len)
    }
}

/// What a client must know of a packed program. It holds no weight.
#[derive(Clone, Debug, PartialEq)]
pub struct Packing {
    /// The number of samples in one run.
    pub lanes: usize,
    /// The slots that the longest vector of the program takes, all lanes together.
    pub slots: usize,
    /// Whether some tensor takes more than one ciphertext.
    pub is_split: bool,
    /// The arguments of the packed program.
    pub feeds: Vec<Feed>,
    /// The results of the source program.
    pub outputs: Vec<Output>,
    /// What a client checks before it trusts them.
    pub checks: Checks,
}

impl Packing {
    /// For each result of the packed program but the guard, the output that it belongs to.
    pub fn owners(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().flat_map(|output| std::iter::repeat_n(output, output.parts()))
    }

    /// The clear arguments of one run on `calls`, of which there are from one to `lanes`.
    ///
    /// Spare lanes repeat the calls, since zeros might lie outside the range of a polynomial.
    pub fn pack(&self, calls: &[impl AsRef<[Tensor]>]) -> Vec<Tensor> {
        self.feeds.iter().map(|feed| self.pack_feed(feed, calls)).collect()
    }

    /// The one of those arguments that `feed` describes.
    pub fn pack_feed(&self, feed: &Feed, calls: &[impl AsRef<[Tensor]>]) -> Tensor {
        let Some(table) = feed.tile.as_ref().map(Tile::table) else {
            return calls[0].as_ref()[feed.argument].clone();
        };
        let mut slots = vec![0.0; table.len() * self.lanes];
        for (lane, call) in calls.iter().cycle().take(self.lanes).enumerate() {
            let elements = call.as_ref()[feed.argument].as_standard_layout();
            let elements = elements.as_slice().unwrap_or_default();
            for (slot, &element) in table.iter().enumerate().filter(|entry| *entry.1 != PADDING) {
                slots[slot * self.lanes + lane] = elements[element as usize];
            }
        }
        ndarray::Array1::from(slots).into_dyn().into_shared()
    }

    /// The results of the call in `lane`, from the clear results of a run.
    pub fn unpack(&self, results: &[Tensor], lane: usize) -> Result<Vec<Tensor>> {
        let unfit = || Error::new(ErrorKind::Input, "these results do not come from this model");
        let mut rest = results;
        let mut output = |output: &Output| {
            let parts = rest.split_off(..output.parts()).ok_or_else(unfit)?;
            let Some(tiles) = &output.tiles else { return Ok(parts[0].clone()) };
            let mut elements = vec![0.0; output.shape.iter().product()];
            for (tile, slots) in tiles.iter().zip(parts) {
                let slots = slots.as_slice().filter(|slots| !slots.is_empty()).ok_or_else(unfit)?;
                for (slot, &element) in
                    tile.table().iter().enumerate().filter(|it| *it.1 != PADDING)
                {
                    elements[element as usize] = slots[(slot * self.lanes + lane) % slots.len()];
                }
            }
            Tensor::from_shape_vec(output.shape.clone(), elements).map_err(|_| unfit())
        };
        self.outputs.iter().map(&mut output).collect()
    }
}
