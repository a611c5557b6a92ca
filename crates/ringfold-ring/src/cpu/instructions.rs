//! The instruction sets that kernels are compiled for, and the choice among them.

#![cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64")),
    allow(unused, reason = "no lanes")
)]

use std::{fmt, hint::black_box, str::FromStr};

use ringfold_sync::OnceLock;

use super::{
    CpuDevice,
    kernels::Kernels,
    vector::{self, VectorKernels},
};
use crate::{Device, Domain, Error, Pointwise, Result, Ring, Tail, primes};

/// Names the instruction set to use in place of the widest.
const VARIABLE: &str = "RINGFOLD_INSTRUCTIONS";

/// The instructions that a [`CpuDevice`] uses for primes under `2^50`. All give the same results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InstructionSet {
    /// As [`Avx512`](Self::Avx512), with sums of products in the 52-bit integers of AVX-512 IFMA.
    Avx512Ifma,
    /// Eight lanes of doubles, with AVX-512F.
    Avx512,
    /// Four lanes of doubles, with AVX2 and FMA.
    Avx2,
    /// Two lanes of doubles, on AArch64.
    Neon,
    /// 64-bit integers, on any processor.
    Scalar,
}

/// `Some` of an expression in the lanes of a set, if it has lanes and this processor has the set.
macro_rules! with_lanes {
    ($set:expr, |$lanes:ident| $value:expr) => {
        match $set {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512Ifma => vector::avx512::Avx512Ifma::detect().map(|$lanes| $value),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 => vector::avx512::Avx512::detect().map(|$lanes| $value),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => vector::avx2::Avx2::detect().map(|$lanes| $value),
            #[cfg(target_arch = "aarch64")]
            InstructionSet::Neon => vector::neon::Neon::detect().map(|$lanes| $value),
            _ => None,
        }
    };
}

impl InstructionSet {
    /// Widest first.
    const ALL: [Self; 5] = [Self::Avx512Ifma, Self::Avx512, Self::Avx2, Self::Neon, Self::Scalar];

    /// Those that this processor has, widest first.
    pub fn present() -> impl Iterator<Item = Self> {
        let is_present = |&set: &Self| set == Self::Scalar || with_lanes!(set, |_l| ()) == Some(());
        Self::ALL.into_iter().filter(is_present)
    }

    /// The one that `RINGFOLD_INSTRUCTIONS` names, or else the widest that is present. One that
    /// fails its [check](Self::check) is passed over, with a warning on standard error.
    pub fn chosen() -> Self {
        static CHOSEN: OnceLock<InstructionSet> = OnceLock::new();
        *CHOSEN.get_or_init(|| {
            let named = std::env::var_os(VARIABLE).filter(|name| !name.is_empty());
            let named = named.map(|name| name.to_string_lossy().parse());
            let usable = |set: Result<Self>| {
                let checked = set.and_then(|set| set.check().map(|()| set));
                checked.inspect_err(|fault| eprintln!("warning: {fault}; see {VARIABLE}")).ok()
            };
            named
                .into_iter()
                .chain(Self::present().map(Ok))
                .find_map(usable)
                .unwrap_or(Self::Scalar)
        })
    }

    /// Refuses a set that this processor lacks, or whose kernels differ here from the scalar ones
    /// on a small ring of either kind. That takes about a millisecond.
    pub fn check(self) -> Result<()> {
        let fault = |cause: &str| Err(Error::Instructions(format!("{self}: {cause}")));
        if Self::present().all(|set| set != self) {
            return fault("this processor does not have it");
        }
        let primes = [50, 49, 30].map(|bits| primes::below(bits, 11, &[]));
        let primes = primes.into_iter().collect::<Result<Vec<_>>>()?;
        for ring in [Ring::new(9, primes.clone())?, Ring::conjugate_invariant(8, primes)?] {
            let run = |set| transcript(&CpuDevice::assemble(ring.clone(), set));
            if self != Self::Scalar && run(self)? != run(Self::Scalar)? {
                return fault("its results differ from the scalar path's; please report this");
            }
        }
        Ok(())
    }

    /// The number of lanes.
    pub fn width(self) -> usize {
        match self {
            Self::Avx512Ifma | Self::Avx512 => 8,
            Self::Avx2 => 4,
            Self::Neon => 2,
            Self::Scalar => 1,
        }
    }

    /// Runs `rounds` of independent multiply-adds in registers, and returns the number of
    /// floating-point operations, counting two for each. Their rate is the kernels' ceiling.
    pub fn multiply_adds(self, rounds: usize) -> usize {
        with_lanes!(self, |lanes| vector::multiply_adds(lanes, rounds)).unwrap_or_else(|| {
            let (mut sums, half) = ([1.0f64; 12], black_box(0.5));
            (0..rounds).for_each(|_| sums.iter_mut().for_each(|sum| *sum = *sum * half + half));
            2 * black_box(sums).len() * rounds
        })
    }

    /// The vector kernels of one prime, if this set can take it.
    pub(super) fn kernels(self, ring: &Ring, prime: usize) -> Option<Box<dyn Kernels>> {
        with_lanes!(self, |lanes| {
            VectorKernels::new(lanes, ring, prime).map(|kernels| Box::new(kernels) as _)
        })?
    }
}

/// The residues of a computation that passes through every operation on lanes.
fn transcript(device: &CpuDevice) -> Result<Vec<u64>> {
    let (all, n) = (&[0, 1, 2], device.ring().degree());
    let a = device.uniform(all, &[1; 32], 0)?;
    let short = device.lift_periodic(all, &[3e20, -1.5, 7.0, 1e9])?;
    let [b, c, d] = device.tensor(all, [&a, &short], [&a, &a])?;
    // Enough terms for several sweeps, and for an integer sum of the widest prime to pass 2^104.
    let [e, f] = device.dot(all, &[(&short, [&b, &c]); 32], [Some((&d, &[3, 4, 5])), None])?;
    // A digit of two primes reaches the third as a sum of rows.
    let (digits, tail) = ([(&all[..2], [&e, &f])], Tail { element: 5, total: Some([&b, &c]) });
    let [g, h] = device.key_product_then(all, &d, &digits, [None; 2], tail)?;
    let difference = device.pointwise(all, Pointwise::Subtract(&g, &h))?;
    let mut quotient = device.divide(&all[1..], &difference, &[0])?;
    device.transform_in_place(&mut quotient, Domain::Coefficient)?;
    let mut residues = vec![0; 2 * n];
    device.download(&all[1..], &quotient, &mut residues)?;
    Ok(residues)
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avx512Ifma => "avx512-ifma",
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
            Self::Neon => "neon",
            Self::Scalar => "scalar",
        })
    }
}

impl FromStr for InstructionSet {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let is_named = |set: &Self| set.to_string().eq_ignore_ascii_case(name);
        Self::ALL.into_iter().find(is_named).ok_or_else(|| {
            let present: Vec<_> = Self::present().map(|set| set.to_string()).collect();
            Error::Instructions(format!("{name:?}: this processor has {}", present.join(", ")))
        })
    }
}
