//! Stage 2: brings a source to one block of tensor operations, with its public work folded.

pub(crate) mod fold_constants;
pub(crate) mod raise_to_ckks;
pub(crate) mod simplify;
