//! Where the elements of tensors go in slots, and how a linear map moves them. Nothing here needs encryption.

mod checks;
mod interface;
mod layout;

pub(crate) use checks::WRAP_BITS;
pub use checks::{Checks, Opened, Refusal};
pub use interface::{Feed, Output, Packing};
pub(crate) use layout::PADDING;
pub use layout::{Layout, Layouts};
