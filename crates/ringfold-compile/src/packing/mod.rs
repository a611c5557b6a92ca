//! Where the elements of tensors go in slots, and how a linear map moves them. Nothing here needs encryption.

mod candidates;
mod checks;
mod client_copies;
mod interface;
mod kernel;
mod layout;
mod rotation_sum;
mod search;
mod sparse;

pub(crate) use checks::WRAP_BITS;
pub use checks::{Checks, Opened, Refusal};
pub use interface::{Feed, Output, Packing};
pub(crate) use kernel::{Kernel, Method, Side};
pub(crate) use layout::PADDING;
pub use layout::{Layout, Layouts};
pub(crate) use rotation_sum::RotationSum;
pub(crate) use search::{Choice, Class, Edge, choose_layouts};
pub(crate) use sparse::Sparse;
