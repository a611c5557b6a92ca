//! Stage 7: fuses linear operations, and chooses where the elements of tensors go in slots. Nothing here needs encryption.

pub(crate) mod fuse_linear_maps;
mod kernels;
mod layouts;
pub(crate) mod memo;
pub(crate) mod pack_tensors;
pub(crate) mod relative;
mod search;
mod shared_factors;
mod slots;
mod target;

use ringfold_ir::Location;
use rustc_hash::FxHashMap;

pub use self::target::Target;
pub use crate::analyses::periods::PERIOD;

/// In words, the layout of the last tensor that each place in the source gives. `pack-tensors` writes it.
#[derive(Clone, Debug, Default)]
pub struct Layouts(pub FxHashMap<Location, String>);

/// Marks a packed program with operations of a user's own on its slots, which need not repeat as its layouts say.
pub(crate) struct OwnSlots;

ringfold_ir::workspace_entry! { Layouts = "layouts", OwnSlots = "own_slots" }
