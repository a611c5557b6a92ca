//! Reading users' files: samples from `.csv`, `.npy` and `.json`; materials from `.safetensors`, `.npz` and `.json`.
//!
//! Every sample and tensor that comes out is finite and in row-major order. Every error names the file and the place in it.
//! No length in a file is believed before it is checked against the file's size, and limits are checked before any number is read.

pub use ringfold_data::{SampleFile, Samples, read_materials, read_samples, read_samples_for};
