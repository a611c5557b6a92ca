//! A GPU's kernels beside the processor's.

use std::fmt;

use ringfold_ckks::{Backend, Error, Result};
use ringfold_gpu::{Arithmetic, GpuDevice, compare};
use ringfold_ring::{Ring, primes};
use serde::Serialize;

/// The rings of one degree on which all kernels gave the processor's bits.
#[derive(Serialize)]
pub struct Check {
    log_n: u32,
    device: String,
    rings: Vec<Checked>,
}

#[derive(Serialize)]
struct Checked {
    kind: &'static str,
    prime_bits: u32,
    arithmetic: &'static str,
    cases: usize,
}

/// Compares every kernel of a GPU with the processor's at the degree of `set`, in both kinds of ring and in both
/// arithmetics, on the widest primes that each takes. A difference is an error.
pub fn measure(set: &str, backend: Backend) -> Result<Check> {
    let log_n = crate::set(set)?.log_n();
    let gpu = backend.gpu()?.ok_or_else(|| {
        Error::InvalidArgument(
            "the check compares a GPU with the processor; choose cuda or opencl".into(),
        )
    })?;
    let mut checked = Vec::new();
    for (own, arithmetic, prime_bits) in
        [(Arithmetic::Doubles, "doubles", 50), (Arithmetic::Integers, "integers", 61)]
    {
        let mut moduli = Vec::new();
        while moduli.len() < 11 {
            moduli.push(primes::below(
                if moduli.len() == 2 { 30 } else { prime_bits },
                log_n + 1,
                &moduli,
            )?);
        }
        let rings = [Ring::new(log_n, moduli.clone())?, Ring::conjugate_invariant(log_n, moduli)?];
        for (ring, kind) in rings.into_iter().zip(["standard", "conjugate-invariant"]) {
            let cases = compare(&GpuDevice::with_arithmetic(gpu.clone(), ring, own)?)?;
            checked.push(Checked { kind, prime_bits, arithmetic, cases });
        }
    }
    Ok(Check { log_n, device: gpu.name(), rings: checked })
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "At N = 2^{}, {} gives the processor's bits", self.log_n, self.device)?;
        self.rings.iter().try_for_each(|Checked { kind, prime_bits, arithmetic, cases }| {
            writeln!(f, "  in {cases} cases on the {kind} ring, with {prime_bits}-bit primes in {arithmetic}")
        })
    }
}
