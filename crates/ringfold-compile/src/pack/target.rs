//! The ring and the batch that tensors are packed for.

use ringfold_ckks::Parameters;

use super::memo::Memo;

/// What tensors are packed for. `choose-ring` writes it; a user who writes it first decides instead.
#[derive(Clone, Debug)]
pub struct Target {
    /// log2 of twice the slots: of the ring degree, unless the slots turn out to be real.
    pub log_n: u32,
    /// The samples that share a ciphertext, a power of two.
    pub lanes: usize,
    /// Parameters much like the final ones, where bootstraps are to be placed.
    pub(crate) bootstrapping: Option<Parameters>,
    /// What the search for it has worked out.
    pub(crate) memo: Option<Memo>,
}

impl Target {
    /// Packs for the ring of degree 2^`log_n`, held to 6..=17, with `lanes` rounded up to a power of two.
    pub fn new(log_n: u32, lanes: usize) -> Self {
        let log_n = log_n.clamp(6, 17);
        Self {
            log_n,
            lanes: lanes.clamp(1, 1 << (log_n - 1)).next_power_of_two(),
            bootstrapping: None,
            memo: None,
        }
    }
}

ringfold_ir::workspace_entry! { Target = "target" }
