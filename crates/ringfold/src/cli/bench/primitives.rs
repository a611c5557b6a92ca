//! Single operations on full, fresh ciphertexts, as other libraries offer them.

use std::fmt;
use std::time::Duration;

use ringfold_ckks::measure::{self, PrimitiveTime};
use ringfold_ckks::{Backend, Engine, KeyKind, Result};
use serde::Serialize;

/// All that was measured at one set of parameters.
#[derive(Serialize)]
pub(super) struct Primitives {
    set: String,
    log_n: u32,
    levels: usize,
    scale_bits: u32,
    description: String,
    /// One rotation key, as it is stored.
    key_bytes: u64,
    operations: Vec<Operation>,
}

#[derive(Serialize)]
struct Operation {
    operation: &'static str,
    ms: f64,
    /// -log2 of the largest error.
    bits: f64,
    mean_bits: f64,
}

/// Times and checks each operation at `set`, for about `budget` each.
pub(super) fn measure(set: &str, backend: Backend, budget: Duration) -> Result<Primitives> {
    let parameters = measure::set(set)?.build()?;
    let engine = Engine::on(&parameters, backend)?;
    let description = format!(
        "Ringfold {} on {}, log QP {:.0}, {} digits",
        env!("CARGO_PKG_VERSION"),
        engine.device_name(),
        parameters.log_qp(),
        parameters.digits(0)
    );
    let operation = |PrimitiveTime { name, seconds, worst_bits, mean_bits, .. }| Operation {
        operation: name,
        ms: 1e3 * seconds,
        bits: worst_bits,
        mean_bits,
    };
    Ok(Primitives {
        set: set.to_uppercase(),
        log_n: parameters.log_n(),
        levels: parameters.levels(),
        scale_bits: parameters.base_scale().log2().round() as u32,
        description,
        key_bytes: parameters.stored_key_bytes(KeyKind::Rotation(1), 0),
        operations: measure::primitives(&parameters, backend, budget)?
            .into_iter()
            .map(operation)
            .collect(),
    })
}

impl fmt::Display for Primitives {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { set, log_n, levels, scale_bits, description, key_bytes, .. } = self;
        writeln!(
            f,
            "Set {set}: N = 2^{log_n}, {levels} levels, scale 2^{scale_bits}; {description}"
        )?;
        writeln!(f, "  {:<20}{:>10}   bits, worst / mean", "operation", "ms")?;
        for Operation { operation, ms, bits, mean_bits } in &self.operations {
            writeln!(f, "  {operation:<20}{ms:>10.3}   {bits:.1} / {mean_bits:.1}")?;
        }
        writeln!(f, "  A stored rotation key has {:.1} MB.", *key_bytes as f64 / 1e6)
    }
}
