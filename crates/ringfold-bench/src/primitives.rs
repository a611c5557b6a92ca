//! The scheme's primitives on fresh ciphertexts, each checked against its result in the clear.

use std::fmt;
use std::time::Duration;

use ringfold_ckks::{Backend, Ciphertext, Engine, Error, KeyKind, Result};
use serde::Serialize;

use crate::{alone, median, uniform};

/// A result with a larger error in any slot is wrong, and its time means nothing.
const MOST_ERROR: f64 = 1.0 / 1024.0;

/// All that was measured at one set of parameters.
#[derive(Serialize)]
pub struct Primitives {
    set: String,
    log_n: u32,
    levels: usize,
    scale_bits: u32,
    description: String,
    /// One rotation key, as it is stored.
    key_bytes: u64,
    operations: Vec<Operation>,
}

#[derive(Clone, Debug, Serialize)]
struct Operation {
    operation: &'static str,
    ms: f64,
    /// -log2 of the largest error.
    bits: f64,
    mean_bits: f64,
}

/// Times each primitive for `budget`, on values that are uniform in [-1, 1] and encrypted with a
/// public key. Operands are [untracked](Ciphertext::untracked), as a server's are. A result that is off by more
/// than 2^-10 is an error.
///
/// On a GPU, the primitives that run on the host are left out.
pub fn measure(set: &str, backend: Backend, budget: Duration) -> Result<Primitives> {
    let parameters = crate::set(set)?;
    let engine = Engine::on(&parameters, backend)?;
    let description = format!(
        "Ringfold {} on {}, log QP {:.0}, {} digits",
        env!("CARGO_PKG_VERSION"),
        engine.device_name(),
        parameters.log_qp(),
        parameters.digits(0)
    );
    Ok(Primitives {
        set: set.to_uppercase(),
        log_n: parameters.log_n(),
        levels: parameters.levels(),
        scale_bits: parameters.base_scale().log2().round() as u32,
        description,
        key_bytes: parameters.stored_key_bytes(KeyKind::Rotation(1), 0),
        operations: alone(|| time_primitives(&engine, budget))?,
    })
}

fn time_primitives(engine: &Engine, budget: Duration) -> Result<Vec<Operation>> {
    let (slots, scale) = (engine.parameters().slots(), engine.parameters().scale(0));
    let secret = engine.generate_secret_key()?;
    let public = engine.generate_public_key(&secret)?;
    let relinearization = engine.generate_key(&secret, KeyKind::Relinearization, 0)?;
    let rotation_key = || engine.generate_key(&secret, KeyKind::Rotation(-1), 0);
    let rotation = rotation_key()?;

    let mut x = uniform(2 * slots);
    let (y, device) = (x.split_off(slots), Some(&**engine.rns().device()));
    let encrypt = |values| engine.encrypt_public(&engine.encode(values, 0, scale)?, &public);
    let (a, b, plaintext) = (
        engine.transfer(&encrypt(&x)?.untracked())?,
        engine.transfer(&encrypt(&y)?.untracked())?,
        engine.encode(&y, 0, scale)?,
    );
    let product: Vec<_> = x.iter().zip(&y).map(|(x, y)| x * y).collect();
    let rolled = [&x[1..], &x[..1]].concat();

    let checked = |name, seconds: f64, result: &Ciphertext, expected: &[f64]| {
        let found = engine.decrypt_values(result, &secret)?;
        let errors: Vec<_> = found.iter().zip(expected).map(|(a, b)| (a - b).abs()).collect();
        if let Some(slot) = errors.iter().position(|&error| error.is_nan() || error > MOST_ERROR) {
            let fault = format!("{name} is wrong by {:e} in slot {slot}", errors[slot]);
            return Err(Error::InvalidArgument(fault));
        }
        let bits = -errors.iter().copied().fold(0.0, f64::max).log2();
        let mean_bits = -(errors.iter().sum::<f64>() / slots as f64).log2();
        Ok(Operation { operation: name, ms: 1e3 * seconds, bits, mean_bits })
    };
    let timed = |name, run: &dyn Fn() -> Result<Ciphertext>, expected: &[f64]| {
        checked(name, median(device, budget, run)?, &run()?, expected)
    };
    let multiply_plain = || engine.rescale(&engine.multiply_plaintext(&a, &plaintext)?);
    let multiply = || engine.multiply_relinearize_rescale(&a, &b, &relinearization);
    let evaluation = [
        timed("mul_plain_rescale", &multiply_plain, &product)?,
        timed("mul_relin_rescale", &multiply, &product)?,
        timed("rotate", &|| engine.rotate(&a, -1, &rotation), &rolled)?,
    ];
    if engine.is_queued() {
        return Ok(evaluation.into());
    }
    let rotated = engine.rotate(&a, -1, &rotation_key()?)?;
    let ends = [
        timed("encode_encrypt", &|| encrypt(&x), &x)?,
        checked(
            "decrypt_decode",
            median(device, budget, || engine.decrypt_values(&a, &secret))?,
            &a,
            &x,
        )?,
    ];
    let key = checked("rotation_key", median(device, budget, rotation_key)?, &rotated, &rolled)?;
    Ok([&ends[..], &evaluation, &[key]].concat())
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

#[cfg(test)]
mod tests {
    use ringfold_ckks::ParameterSpec;

    use super::*;

    #[test]
    fn primitives_are_checked_against_the_clear_result() -> Result<()> {
        let run = |scale_bits| {
            let parameters = ParameterSpec::from_levels(10, 1, scale_bits).build_insecure()?;
            time_primitives(&Engine::new(&parameters), Duration::ZERO)
        };
        let times = run(40)?;
        assert_eq!(times.len(), 6);
        assert!(times.iter().all(|time| 25.0 < time.bits && time.bits < time.mean_bits));
        assert!(run(18).unwrap_err().to_string().contains("mul_plain_rescale is wrong by"));
        assert_eq!(crate::set("m")?.levels(), 14);
        assert!(crate::set("XL").is_err());
        Ok(())
    }
}
