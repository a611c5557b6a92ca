//! Stage 6: fuses linear operations, and chooses where the elements of tensors go in slots. Nothing here needs encryption.

pub(crate) mod fuse_linear_maps;
mod kernels;
mod layouts;
pub(crate) mod memo;
pub(crate) mod pack_tensors;
pub(crate) mod relative;
mod search;
mod slots;
mod target;

use ringfold_dialects::Attribute;
use ringfold_ir::Location;
use rustc_hash::FxHashMap;

pub use self::target::Target;

/// On the sum that ends a fold: the number of slots after which its result repeats.
pub const PERIOD: Attribute<usize> = Attribute::new("ringfold.period");

/// In words, the layout of the last tensor that each place in the source gives. `pack-tensors` writes it.
#[derive(Clone, Debug, Default)]
pub struct Layouts(pub FxHashMap<Location, String>);

ringfold_ir::workspace_entry! { Layouts = "layouts" }
