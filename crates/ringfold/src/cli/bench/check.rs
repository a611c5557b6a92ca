//! Every kernel of a GPU beside the processor's.

use std::fmt;

use ringfold_ckks::{Backend, Result, RingKind, measure};
use serde::Serialize;

/// The rings of one degree on which all kernels gave the processor's bits.
#[derive(Serialize)]
pub(super) struct Check {
    log_n: u32,
    device: String,
    rings: Vec<Ring>,
}

#[derive(Serialize)]
struct Ring {
    kind: &'static str,
    prime_bits: u32,
    arithmetic: &'static str,
    cases: usize,
}

pub(super) fn measure(set: &str, backend: Backend) -> Result<Check> {
    let log_n = measure::set(set)?.build()?.log_n();
    let ring = |checked: measure::Checked| Ring {
        kind: if checked.kind == RingKind::Standard { "standard" } else { "conjugate-invariant" },
        prime_bits: checked.prime_bits,
        arithmetic: checked.arithmetic,
        cases: checked.cases,
    };
    let rings = measure::check(log_n, backend)?.into_iter().map(ring).collect();
    Ok(Check { log_n, device: backend.gpu()?.map(|gpu| gpu.name()).unwrap_or_default(), rings })
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "At N = 2^{}, {} gives the processor's bits", self.log_n, self.device)?;
        self.rings.iter().try_for_each(|Ring { kind, prime_bits, arithmetic, cases }| {
            writeln!(f, "  in {cases} cases on the {kind} ring, with {prime_bits}-bit primes in {arithmetic}")
        })
    }
}
