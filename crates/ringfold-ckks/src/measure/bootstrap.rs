//! A bootstrap of every slot, checked against its values.

use std::time::{Duration, Instant};

use super::{alone, median, uniform};
use crate::{Backend, BootstrapOptions, BootstrapPlan, Engine, Error, KeyPlan, Parameters, Result};

/// The time and the precision of one form of bootstrap.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BootstrapTime {
    /// Whether it clears the imaginary parts.
    pub is_real: bool,
    /// Its time.
    pub seconds: f64,
    /// -log2 of the largest error, on values that are uniform in [-1, 1], uniform in [0, 1], and all 1.
    pub bits: [f64; 3],
    /// The wall time that the keys and the matrices took, on all threads.
    pub setup_seconds: f64,
    /// The memory of the keys.
    pub key_bytes: u64,
    /// The memory of the matrices.
    pub matrix_bytes: u64,
}

/// Times the complex and the real bootstrap of `parameters`, for `budget` each. A result that is less precise than
/// they ask for is an error.
pub fn bootstrap(
    parameters: &Parameters,
    backend: Backend,
    budget: Duration,
) -> Result<Vec<BootstrapTime>> {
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

    let asked = parameters.bootstrapping().map_or(0, |request| request.precision_bits());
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
            if kept.is_nan() || *kept < asked.into() {
                return Err(Error::InvalidArgument(format!(
                    "a bootstrap kept {kept:.1} bits, not {asked}"
                )));
            }
        }
        let (spent, device) = (spend(&signed)?, Some(&**engine.rns().device()));
        let seconds = alone(|| median(device, budget, || engine.bootstrap(&spent, &plan, &keys)))?;
        let (key_bytes, matrix_bytes) = (wanted.bytes(), BootstrapPlan::matrix_bytes([&plan]));
        Ok(BootstrapTime { is_real, seconds, bits, setup_seconds, key_bytes, matrix_bytes })
    };
    [false, true].into_iter().map(measure).collect()
}
