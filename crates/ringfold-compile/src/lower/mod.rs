//! Stage 10: lowers CKKS operations to operations on residues, and gathers those into regions for a back end.

pub(crate) mod fuse_regions;
pub(crate) mod lower_ckks_to_rns;
pub(crate) mod select_implementations;
