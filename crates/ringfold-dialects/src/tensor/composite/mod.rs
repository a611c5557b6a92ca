//! The decompositions of composite operations. Each checks its operands, and writes its steps into a
//! [`Recipe`](super::Recipe).

pub(super) mod attention;
pub(super) mod einsum;
pub(super) mod norms;
pub(super) mod recurrent;
pub(super) mod resampling;
pub(super) mod scans;
