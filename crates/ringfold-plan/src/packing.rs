//! How a call's tensors become the arguments of a packed program, and its results become tensors again.
//!
//! Several samples may share the ciphertexts, each in a lane: slot `s` of lane `l` is slot `s * lanes + l`.

use ringfold_ir::{Error, ErrorKind, Result, Tensor};

use crate::{Checks, Layout, PADDING};

/// One argument of the packed program.
#[derive(Clone, Debug, PartialEq)]
pub struct Feed {
    /// The argument of the source program that it is made from.
    pub argument: usize,
    /// For a ciphertext, the element in each slot of a lane, with `u32::MAX` for a zero. A public argument has none,
    /// and is passed as it is.
    pub table: Option<Vec<u32>>,
}

/// One result of the source program.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// Its shape.
    pub shape: Vec<usize>,
    /// Its place in the next results of the packed program. A public result has none, and is one of them.
    pub layout: Option<Layout>,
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
    /// The clear arguments of one run on `calls`, of which there are from one to `lanes`.
    ///
    /// Spare lanes repeat the calls, since zeros might lie outside the range of a polynomial.
    pub fn pack(&self, calls: &[impl AsRef<[Tensor]>]) -> Vec<Tensor> {
        self.feeds.iter().map(|feed| self.pack_feed(feed, calls)).collect()
    }

    /// The one of those arguments that `feed` describes.
    pub fn pack_feed(&self, feed: &Feed, calls: &[impl AsRef<[Tensor]>]) -> Tensor {
        let Some(table) = &feed.table else { return calls[0].as_ref()[feed.argument].clone() };
        let mut slots = vec![0.0; table.len() * self.lanes];
        for (lane, call) in calls.iter().cycle().take(self.lanes).enumerate() {
            let elements: Vec<f64> = call.as_ref()[feed.argument].iter().copied().collect();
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
            let parts = rest
                .split_off(..output.layout.as_ref().map_or(1, Layout::parts))
                .ok_or_else(unfit)?;
            let Some(layout) = &output.layout else { return Ok(parts[0].clone()) };
            let element = |&position: &u32| {
                let slots = parts[position as usize / layout.period()].as_slice()?;
                let slot = position as usize % layout.period() * self.lanes + lane;
                slots.get(slot.checked_rem(slots.len())?).copied()
            };
            let elements = layout.positions().iter().map(element).collect::<Option<Vec<_>>>();
            Tensor::from_shape_vec(output.shape.clone(), elements.ok_or_else(unfit)?)
                .map_err(|_| unfit())
        };
        self.outputs.iter().map(&mut output).collect()
    }
}
