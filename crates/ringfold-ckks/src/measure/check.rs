//! A GPU's kernels beside the processor's.

use ringfold_gpu::{Arithmetic, GpuDevice, compare};
use ringfold_ring::{Ring, primes};

use crate::{Backend, Error, Result, RingKind};

/// One ring on which every kernel gave the processor's bits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checked {
    /// log2 of its degree.
    pub log_n: u32,
    /// Its kind.
    pub kind: RingKind,
    /// The bits of its widest primes.
    pub prime_bits: u32,
    /// The arithmetic of the kernels.
    pub arithmetic: &'static str,
    /// The cases that were compared.
    pub cases: usize,
}

/// Compares every kernel of a GPU with the processor's at degree 2^`log_n`, in both kinds of ring and in both
/// arithmetics, on the widest primes that each takes. A difference is an error.
pub fn check(log_n: u32, backend: Backend) -> Result<Vec<Checked>> {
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
        for (ring, kind) in
            rings.into_iter().zip([RingKind::Standard, RingKind::ConjugateInvariant])
        {
            let cases = compare(&GpuDevice::with_arithmetic(gpu.clone(), ring, own)?)?;
            checked.push(Checked { log_n, kind, prime_bits, arithmetic, cases });
        }
    }
    Ok(checked)
}
