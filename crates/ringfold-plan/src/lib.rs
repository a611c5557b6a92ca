//! What the compiler plans for a client and a server, in types that both read without linking the compiler.
//!
//! A client lays its inputs out by a [`Packing`], and judges its results by [`Checks`]. A server orders its work by
//! [`Cost`], and keeps what its [`Residency`] allows.

mod bounds;
mod bytes;
mod checks;
pub mod coarse;
pub mod cost;
mod flooding;
mod memory;
mod offers;
mod packing;
mod parts;
mod work;

pub use bounds::{Columns, Ranges};
pub use bytes::Bytes;
pub use checks::{Checks, Opened, Refusal, WRAP_BITS};
pub use cost::Cost;
pub use flooding::{Flooding, FloodingPlan};
pub use memory::{Memory, Residency};
pub use offers::Offers;
pub use packing::{Feed, Output, Packing, Tile};
pub use parts::{ClientParts, Replies};
pub use work::Work;

ringfold_ir::workspace_entry! {
    ClientParts = "client_parts",
    FloodingPlan = "flooding",
    Replies = "replies",
    Packing = "packing",
}
