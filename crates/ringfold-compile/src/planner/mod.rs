//! Chooses the ring, the batch and the parameters: the least predicted time that meets the tolerance.

mod bootstrapped;
mod choose_ring;
mod results;
mod select_parameters;
mod size;
mod sizing;
mod taper;
mod trial;

use ringfold_ckks::{KeyPlan, Parameters};

pub(crate) use self::choose_ring::MOST_PLAIN_DEPTH;
pub use self::choose_ring::choose_ring;
pub use self::select_parameters::select_parameters;
use self::size::Size;
use crate::{Cost, Ranges, Residency};

/// What tensors are packed for. `choose-ring` writes it; a user who writes it first decides instead.
#[derive(Clone, Debug)]
pub struct Target {
    /// log2 of twice the slots: of the ring degree, unless the slots turn out to be real.
    pub log_n: u32,
    /// The samples that share a ciphertext, a power of two.
    pub lanes: usize,
    /// Where the search for parameters may start.
    size: Option<Size>,
    /// Parameters much like the final ones, where bootstraps are to be placed.
    pub(crate) bootstrapping: Option<Parameters>,
}

impl Target {
    /// Packs for the ring of degree 2^`log_n`, held to 6..=17, with `lanes` rounded up to a power of two.
    pub fn new(log_n: u32, lanes: usize) -> Self {
        let log_n = log_n.clamp(6, 17);
        Self {
            log_n,
            lanes: lanes.clamp(1, 1 << (log_n - 1)).next_power_of_two(),
            size: None,
            bootstrapping: None,
        }
    }
}

/// What `select-parameters` chose, and what it predicts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The parameters.
    pub parameters: Parameters,
    /// The evaluation keys that the program uses.
    pub keys: KeyPlan,
    /// How the ranges are known.
    pub ranges: Ranges,
    /// The largest error of any output on data like the examples, with high probability, from approximation, noise and flooding together.
    pub predicted_error: f64,
    /// What one run takes.
    pub cost: Cost,
    /// What a server keeps in memory.
    #[doc(hidden)]
    pub residency: Residency,
}
