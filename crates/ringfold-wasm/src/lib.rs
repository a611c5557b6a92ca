//! [`ringfold_client`] for JavaScript. The npm package in `js/` is its one user, and does all input and output.
//!
//! Samples cross as one `Float64Array`, sample after sample, and within each argument after argument. Results cross alike.
//! On any other target than WebAssembly the crate is empty.

#![cfg(target_family = "wasm")]

mod client;
mod fault;
mod plan;
mod results;
