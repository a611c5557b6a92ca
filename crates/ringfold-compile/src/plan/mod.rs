//! Stage 9: chooses the ring, the batch and the parameters, for the least predicted time that meets the tolerance.
//!
//! `choose-ring` runs before the packing and the schedule, since it prices them.

pub(crate) mod assign_ckks_state;
mod bit_widths;
mod bootstrapped;
mod candidate;
pub(crate) mod choose_ring;
mod kept_keys;
mod parameter_search;
mod results;
mod scale_offsets;
pub(crate) mod select_parameters;

use ringfold_ckks::{KeyPlan, Parameters};
use ringfold_plan::{Cost, Ranges, Residency};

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
    /// What one run takes if everything is kept in memory.
    pub cost: Cost,
    /// Its work with what the server does not keep.
    pub work: ringfold_plan::Work,
    /// What a server keeps in memory.
    #[doc(hidden)]
    pub residency: Residency,
}

ringfold_ir::workspace_entry! { Plan = "plan" }
