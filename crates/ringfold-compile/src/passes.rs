//! The passes that know of the FHE dialects, the default pipeline, and the table that names every pass.

use std::sync::Arc;

pub use ringfold_dialects::upgrade::upgrade_dialects;
use ringfold_ir::pass::{Pass, PassTable, Pipeline};
use ringfold_ir::passes as structural;

pub use crate::approximate::approximate_functions;
pub use crate::calibrate::calibrate;
pub use crate::cut::cut_client_parts;
pub use crate::expand::collect_polynomials::collect_polynomials;
pub use crate::expand::expand_arithmetic::expand_arithmetic;
pub use crate::expand::expand_comparisons::expand_comparisons;
pub use crate::expand::expand_functions::expand_functions;
pub use crate::expand::fold_empty_tensors::fold_empty_tensors;
pub use crate::lower::fuse_regions::{fuse_elementwise, fuse_rns};
pub use crate::lower::lower_ckks_to_rns::lower_ckks_to_rns;
pub use crate::lower::select_implementations::select_implementations;
pub use crate::pack::PERIOD;
pub use crate::pack::fuse_linear_maps::fuse_linear_maps;
pub use crate::pack::pack_tensors::pack_tensors;
pub use crate::partition::{BYTE_SECONDS, MESSAGE_SECONDS, RANKS, partition_model, share_of_rank};
pub use crate::plan::assign_ckks_state::assign_ckks_state;
pub use crate::plan::select_parameters::select_parameters;
pub use crate::prepare::decompose_operations::decompose_operations;
pub use crate::prepare::encode_columns::encode_columns;
pub use crate::prepare::fold_constants::fold_constants;
pub use crate::prepare::fold_masks::fold_masks;
pub use crate::prepare::raise_to_ckks::raise_to_ckks;
pub use crate::prepare::recognize_functions::recognize_functions;
pub use crate::prepare::simplify::{simplify, specialize_integers};
pub use crate::read::lower_torch_calls::lower_torch_calls;
pub use crate::schedule::expand_polynomials::expand_polynomials;
pub use crate::schedule::lower_logical_to_ckks::lower_logical_to_ckks;
pub use crate::schedule::place_bootstraps::place_bootstraps;
pub use crate::schedule::place_guard::place_guard;
pub use crate::schedule::place_rescales::place_rescales;
pub use crate::schedule::split_tiles::{split_tiles, tiles_of_values};

/// The passes that give a source a clear meaning in today's dialects, and leave its structure alone.
pub fn reading() -> Vec<Arc<dyn Pass>> {
    vec![upgrade_dialects(), lower_torch_calls()]
}

/// The passes that bring it to one block of simple operations, with written-out functions and masks made whole.
fn preparing() -> Vec<Arc<dyn Pass>> {
    vec![
        raise_to_ckks(),
        specialize_integers(),
        structural::flatten_control_flow(),
        simplify(),
        encode_columns(),
        decompose_operations(),
        recognize_functions(),
        fold_masks(),
    ]
}

/// The passes that leave only sums, products, polynomials and linear maps.
fn approximating() -> Vec<Arc<dyn Pass>> {
    vec![
        calibrate(),
        fold_empty_tensors(),
        cut_client_parts(),
        expand_comparisons(),
        expand_functions(),
        expand_arithmetic(),
        collect_polynomials(),
        approximate_functions(),
        fuse_linear_maps(),
    ]
}

/// The passes that turn those into a CKKS schedule for some number of slots.
fn scheduling() -> Vec<Arc<dyn Pass>> {
    vec![
        pack_tensors(),
        place_bootstraps(),
        expand_polynomials(),
        lower_logical_to_ckks(),
        place_guard(),
        place_rescales(),
    ]
}

/// The pass `choose-ring`. Where its pipeline ends early, it prices the rest of the default one too.
pub fn choose_ring() -> Arc<dyn Pass> {
    Arc::new(crate::plan::choose_ring::ChooseRing { usual: scheduling() })
}

/// The passes that take a program from any level to CKKS operations with exact states, and fuse their element-wise runs.
pub fn default_pipeline() -> Pipeline {
    let closing = vec![select_parameters(), assign_ckks_state(), split_tiles(), fuse_elementwise()];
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
