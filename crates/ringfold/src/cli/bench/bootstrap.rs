//! Bootstraps at N = 2^16, a 40-bit scale and 128-bit security.

use std::fmt;
use std::time::Duration;

use clap::Args;
use ringfold_ckks::{Backend, Bootstrapping, Engine, ParameterSpec, Result, measure};
use ringfold_plan::Bytes;
use serde::Serialize;

const LOG_N: u32 = 16;
const SCALE_BITS: u32 = 40;

#[derive(Args)]
pub(super) struct Flags {
    /// The precisions that bootstraps are asked for, in bits
    #[arg(long, value_name = "BITS", value_delimiter = ',', default_value = "16")]
    bootstrap_bits: Vec<u32>,
    /// The levels that a bootstrap leaves
    #[arg(long, value_name = "N", default_value = "10")]
    bootstrap_levels: usize,
    /// The slots that it refreshes
    #[arg(long, value_name = "N", default_value = "32768")]
    bootstrap_slots: usize,
}

/// Both forms of the bootstrap at one precision.
#[derive(Serialize)]
pub(super) struct Bootstraps {
    precision_bits: u32,
    slots: usize,
    parameters: String,
    device: String,
    forms: Vec<Form>,
}

#[derive(Serialize)]
struct Form {
    form: &'static str,
    ms: f64,
    /// -log2 of the largest error on values in [-1, 1], in [0, 1] and all 1.
    bits: [f64; 3],
    setup_seconds: f64,
    key_bytes: u64,
    matrix_bytes: u64,
}

pub(super) fn measure(
    flags: &Flags,
    backend: Backend,
    budget: Duration,
) -> impl Iterator<Item = Result<Bootstraps>> {
    let (levels, slots) = (flags.bootstrap_levels, flags.bootstrap_slots);
    flags.bootstrap_bits.iter().map(move |&precision_bits| {
        let request = Bootstrapping::new(precision_bits).with_slots(slots);
        let parameters = ParameterSpec::from_levels(LOG_N, levels, SCALE_BITS)
            .with_bootstrapping(request)
            .build()?;
        let engine = Engine::on(&parameters, backend)?;
        let form = |time: measure::BootstrapTime| Form {
            form: if time.is_real { "real" } else { "complex" },
            ms: 1e3 * time.seconds,
            bits: time.bits,
            setup_seconds: time.setup_seconds,
            key_bytes: time.key_bytes,
            matrix_bytes: time.matrix_bytes,
        };
        let forms =
            measure::bootstrap(&parameters, backend, budget)?.into_iter().map(form).collect();
        let (parameters, device) = (parameters.to_string(), engine.device_name());
        Ok(Bootstraps { precision_bits, slots, parameters, device, forms })
    })
}

impl fmt::Display for Bootstraps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { precision_bits, slots, parameters, device, forms } = self;
        writeln!(
            f,
            "A bootstrap of {slots} slots to {precision_bits} bits on {device}: {parameters}"
        )?;
        for Form { form, ms, bits: [signed, positive, ones], .. } in forms {
            writeln!(
                f,
                "  {form:<8}{ms:>10.2} ms   bits: {signed:.1} in [-1, 1], {positive:.1} in [0, 1], {ones:.1} on ones"
            )?;
        }
        forms.iter().take(1).try_for_each(
            |&Form { setup_seconds, key_bytes, matrix_bytes, .. }| {
                let (keys, matrices) = (Bytes(key_bytes), Bytes(matrix_bytes));
                writeln!(
                    f,
                    "  {keys} of keys and {matrices} of matrices took {setup_seconds:.1} s to make."
                )
            },
        )
    }
}
