//! Stage 8: turns work on slot vectors into CKKS operations, with their bootstraps, their guard and their rescales.

pub(crate) mod expand_polynomials;
mod key_sharing;
pub(crate) mod lower_logical_to_ckks;
pub(crate) mod place_bootstraps;
pub(crate) mod place_guard;
pub(crate) mod place_rescales;
mod side_branches;
pub(crate) mod split_tiles;
mod tile_order;
