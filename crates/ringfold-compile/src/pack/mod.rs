//! Stage 6: fuses linear operations, and chooses where the elements of tensors go in slots. Nothing here needs encryption.

mod candidates;
mod client_copies;
pub(crate) mod fuse_linear_maps;
mod kernel;
pub(crate) mod pack_tensors;
pub(crate) mod relative;
mod rotation_sum;
mod search;
mod target;

use ringfold_dialects::Attribute;
use ringfold_ir::Location;
use ringfold_plan::{Layout, PADDING};
use rustc_hash::FxHashMap;

use self::kernel::{Kernel, Method, Side};
use self::rotation_sum::RotationSum;
use self::search::{Choice, Class, Edge, choose_layouts};
pub use self::target::Target;
use crate::analyses::sparse::Sparse;

/// On the sum that ends a fold: the number of slots after which its result repeats.
pub const PERIOD: Attribute<usize> = Attribute::new("ringfold.period");

/// In words, the layout of the last tensor that each place in the source gives. `pack-tensors` writes it.
#[derive(Clone, Debug, Default)]
pub struct Layouts(pub FxHashMap<Location, String>);

ringfold_ir::workspace_entry! { Layouts = "layouts" }
