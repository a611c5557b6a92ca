//! Programs run on ciphertexts, and are compared with plain arithmetic.

mod ckks_level;
mod collectives;
mod eager_levels;
mod extensions;
mod fhelium_programs;
mod fixture;
mod fusion;
mod groups;
mod lowering;
mod partition;
mod public_work;
mod readiness;
mod threads;
