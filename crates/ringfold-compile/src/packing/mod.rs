//! Where the elements of tensors go in slots.

use ringfold_ir::Location;
pub(crate) use ringfold_plan::{Layout, PADDING, WRAP_BITS};
use rustc_hash::FxHashMap;

/// In words, the layout of the last tensor that each place in the source gives. `pack-tensors` writes it.
#[derive(Clone, Debug, Default)]
pub struct Layouts(pub FxHashMap<Location, String>);
