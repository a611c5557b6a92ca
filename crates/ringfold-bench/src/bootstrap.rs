//! Bootstraps at N = 2^16, a 40-bit scale and 128-bit security, each checked against its values.

use std::fmt;
use std::time::{Duration, Instant};

use ringfold_ckks::{
    Backend, BootstrapOptions, BootstrapPlan, Bootstrapping, Engine, Error, KeyPlan, ParameterSpec,
    Parameters, Result,
};
use ringfold_plan::Bytes;
use serde::Serialize;

use crate::{alone, median, uniform};

const LOG_N: u32 = 16;
const SCALE_BITS: u32 = 40;

/// Both forms of the bootstrap at one precision.
#[derive(Serialize)]
pub struct Bootstraps {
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

/// The parameters for a bootstrap of `slots` to `precision_bits` that leaves `levels`.
pub fn parameters(precision_bits: u32, levels: usize, slots: usize) -> Result<Parameters> {
    let request = Bootstrapping::new(precision_bits).with_slots(slots);
    ParameterSpec::from_levels(LOG_N, levels, SCALE_BITS).with_bootstrapping(request).build()
}

/// Times the complex and the real bootstrap of `parameters`, for `budget` each. A result that is less precise than
/// they ask for is an error.
pub fn measure(parameters: &Parameters, backend: Backend, budget: Duration) -> Result<Bootstraps> {
    let precision_bits = parameters.bootstrapping().map_or(0, |request| request.precision_bits());
    let plan_for =
        |is_real| parameters.bootstrap_plan(BootstrapOptions::default().with_real(is_real));
    let (complex, mut wanted, start) = (plan_for(false)?, KeyPlan::new(parameters), Instant::now());
    complex.require_keys(&mut wanted)?;
    let engine = Engine::on(parameters, backend)?;
    let secret = engine.generate_secret_key()?;
    let keys = engine.generate_keys(&secret, &wanted)?;
    engine.prepare_bootstrap(&complex)?;
    engine.synchronize()?;
    let setup_seconds = start.elapsed().as_secs_f64();

    let signed = uniform(complex.period());
    let vectors =
        [signed.clone(), signed.iter().map(|x| x.abs()).collect(), vec![1.0; signed.len()]];
    let spend = |values: &[f64]| {
        let plaintext = engine.encode(values, parameters.levels(), parameters.base_scale())?;
        engine.transfer(&engine.encrypt(&plaintext, &secret)?)
    };
    let measure = |is_real| {
        let (plan, mut bits) = (plan_for(is_real)?, [0.0; 3]);
        for (values, kept) in vectors.iter().zip(&mut bits) {
            let found = engine
                .decrypt_values(&engine.bootstrap(&spend(values)?, &plan, &keys)?, &secret)?;
            let errors = found.iter().zip(values.iter().cycle()).map(|(a, b)| (a - b).abs());
            *kept = -errors.max_by(f64::total_cmp).unwrap_or(f64::NAN).log2();
            if kept.is_nan() || *kept < precision_bits.into() {
                return Err(Error::InvalidArgument(format!(
                    "a bootstrap kept {kept:.1} bits, not {precision_bits}"
                )));
            }
        }
        let (spent, device) = (spend(&signed)?, Some(&**engine.rns().device()));
        let seconds = alone(|| median(device, budget, || engine.bootstrap(&spent, &plan, &keys)))?;
        let (key_bytes, matrix_bytes) = (wanted.bytes(), BootstrapPlan::matrix_bytes([&plan]));
        let form = if is_real { "real" } else { "complex" };
        Ok(Form { form, ms: 1e3 * seconds, bits, setup_seconds, key_bytes, matrix_bytes })
    };
    let forms = vec![measure(false)?, measure(true)?];
    let (parameters, device) = (parameters.to_string(), engine.device_name());
    Ok(Bootstraps { precision_bits, slots: complex.period(), parameters, device, forms })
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
