//! The scheme's primitives on fresh ciphertexts, each checked against its result in the clear.

use std::time::Duration;

use super::{alone, median, uniform};
use crate::{Backend, Ciphertext, Engine, Error, KeyKind, ParameterSpec, Parameters, Result};

/// The names of the benchmark's sets, with their log N, levels and bits of scale.
pub const SETS: [(&str, u32, usize, u32); 3] =
    [("S", 14, 7, 40), ("M", 15, 14, 40), ("L", 16, 24, 45)];

/// A result with a larger error in any slot is wrong, and its time means nothing.
const MOST_ERROR: f64 = 1.0 / 1024.0;

/// One primitive's time and precision.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PrimitiveTime {
    /// `encode_encrypt`, `decrypt_decode`, `mul_plain_rescale`, `mul_relin_rescale`, `rotate` or
    /// `rotation_key`.
    pub name: &'static str,
    /// Its time.
    pub seconds: f64,
    /// -log2 of the largest error of a slot. For a key, that of a rotation with it.
    pub worst_bits: f64,
    /// -log2 of the mean absolute error.
    pub mean_bits: f64,
    /// The size in memory of the key that it makes, if it makes one.
    pub key_bytes: Option<u64>,
}

/// The request for one of the [`SETS`], at 128-bit security.
pub fn set(name: &str) -> Result<ParameterSpec> {
    let found = SETS.iter().find(|set| set.0.eq_ignore_ascii_case(name));
    let &(_, log_n, levels, scale_bits) = found.ok_or_else(|| {
        Error::InvalidArgument(format!("there is no set {name:?}; the sets are S, M and L"))
    })?;
    Ok(ParameterSpec::from_levels(log_n, levels, scale_bits))
}

/// Times each primitive for `budget`, on values that are uniform in [-1, 1] and encrypted with a
/// public key. Operands are [untracked](Ciphertext::untracked), as a server's are. A result that is off by more
/// than 2^-10 is an error.
///
/// On a GPU, the primitives that run on the host are left out.
pub fn primitives(
    parameters: &Parameters,
    backend: Backend,
    budget: Duration,
) -> Result<Vec<PrimitiveTime>> {
    let engine = Engine::on(parameters, backend)?;
    alone(|| time_primitives(&engine, budget))
}

fn time_primitives(engine: &Engine, budget: Duration) -> Result<Vec<PrimitiveTime>> {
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

    let checked = |name, seconds, result: &Ciphertext, expected: &[f64]| {
        let found = engine.decrypt_values(result, &secret)?;
        let errors: Vec<_> = found.iter().zip(expected).map(|(a, b)| (a - b).abs()).collect();
        if let Some(slot) = errors.iter().position(|&error| error.is_nan() || error > MOST_ERROR) {
            let fault = format!("{name} is wrong by {:e} in slot {slot}", errors[slot]);
            return Err(Error::InvalidArgument(fault));
        }
        let worst_bits = -errors.iter().copied().fold(0.0, f64::max).log2();
        let mean_bits = -(errors.iter().sum::<f64>() / slots as f64).log2();
        Ok(PrimitiveTime { name, seconds, worst_bits, mean_bits, key_bytes: None })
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
    let key = PrimitiveTime {
        key_bytes: Some(rotation.bytes()),
        ..checked("rotation_key", median(device, budget, rotation_key)?, &rotated, &rolled)?
    };
    Ok([&ends[..], &evaluation, &[key]].concat())
}
