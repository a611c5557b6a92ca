//! Tests of the dialects through their public interface.

mod builder;
mod fhelium_programs;
mod manual;
mod metadata;
mod programs;
mod slots;
mod specs;
mod tensors;
mod text;
mod tiles;
mod torch_calls;
