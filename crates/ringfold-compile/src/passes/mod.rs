//! The passes that know of the FHE dialects, the default pipeline, and the table that names every pass.

mod approximate_functions;
pub(crate) mod assign_ckks_state;
mod calibrate;
mod collect_polynomials;
pub(crate) mod emit;
mod expand_arithmetic;
mod expand_functions;
mod expand_polynomials;
mod fold_constants;
mod fold_empty_tensors;
mod fuse_linear_maps;
mod fuse_regions;
mod key_sharing;
mod lower_ckks_to_rns;
mod lower_logical_to_ckks;
mod lower_torch_calls;
mod pack_tensors;
mod partition_model;
pub(crate) mod place_bootstraps;
mod place_guard;
mod place_rescales;
pub(crate) mod raise_to_ckks;
mod select_implementations;
mod simplify;
pub(crate) mod upgrade_dialects;

use std::sync::Arc;

use ringfold_ir::pass::{Pass, PassTable, Pipeline};
use ringfold_ir::passes as structural;

pub use crate::planner::{choose_ring, select_parameters};
pub use approximate_functions::approximate_functions;
pub use assign_ckks_state::assign_ckks_state;
pub use calibrate::{NARROW_MARGIN, calibrate};
pub use collect_polynomials::collect_polynomials;
pub use expand_arithmetic::expand_arithmetic;
pub use expand_functions::expand_functions;
pub use expand_polynomials::expand_polynomials;
pub use fold_constants::fold_constants;
pub use fold_empty_tensors::fold_empty_tensors;
pub use fuse_linear_maps::fuse_linear_maps;
pub use fuse_regions::{fuse_elementwise, fuse_rns};
pub use lower_ckks_to_rns::lower_ckks_to_rns;
pub use lower_logical_to_ckks::{PERIOD, UNPLACED, lower_logical_to_ckks};
pub use lower_torch_calls::{is_lowerable_torch_call, lower_torch_calls};
pub use pack_tensors::pack_tensors;
pub use partition_model::{BYTE_SECONDS, MESSAGE_SECONDS, RANKS, partition_model, share_of_rank};
pub use place_bootstraps::place_bootstraps;
pub use place_guard::place_guard;
pub use place_rescales::place_rescales;
pub use raise_to_ckks::{is_on_residues, raise_to_ckks};
pub use select_implementations::{Offers, select_implementations};
pub use simplify::{simplify, specialize_integers};
pub use upgrade_dialects::upgrade_dialects;

/// The passes that give a source a clear meaning in today's dialects, and leave its structure alone.
pub fn reading() -> Vec<Arc<dyn Pass>> {
    vec![upgrade_dialects(), lower_torch_calls()]
}

/// The passes that bring it to one block.
fn preparing() -> Vec<Arc<dyn Pass>> {
    vec![raise_to_ckks(), specialize_integers(), structural::flatten_control_flow(), simplify()]
}

/// The passes that leave only sums, products, polynomials and linear maps.
fn approximating() -> Vec<Arc<dyn Pass>> {
    vec![
        calibrate(),
        fold_empty_tensors(),
        expand_functions(),
        expand_arithmetic(),
        collect_polynomials(),
        approximate_functions(),
        fuse_linear_maps(),
    ]
}

/// The passes that turn those into a CKKS schedule for some number of slots.
pub(crate) fn scheduling() -> Vec<Arc<dyn Pass>> {
    vec![
        pack_tensors(),
        place_bootstraps(),
        expand_polynomials(),
        lower_logical_to_ckks(),
        place_guard(),
        place_rescales(),
    ]
}

/// The passes that take a program from any level to CKKS operations with exact states, and fuse their element-wise runs.
pub fn default_pipeline() -> Pipeline {
    let closing = vec![select_parameters(), assign_ckks_state(), fuse_elementwise()];
    Pipeline::new(
        [reading(), preparing(), approximating(), vec![choose_ring()], scheduling(), closing]
            .concat(),
    )
}

/// Every pass, by name.
pub fn pass_table() -> PassTable {
    let mut own = default_pipeline().passes().to_vec();
    own.extend([fold_constants(), lower_ckks_to_rns(), fuse_rns(), select_implementations()]);
    own.push(partition_model());
    let mut all = structural::all();
    all.retain(|pass| own.iter().all(|wider| wider.name() != pass.name()));
    PassTable::new(own.into_iter().chain(all)).expect("names are distinct")
}
