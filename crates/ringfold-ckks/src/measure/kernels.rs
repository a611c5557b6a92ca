//! Each kernel's time, beside the least that this machine's arithmetic and memory allow.

use std::hint::black_box;
use std::time::Duration;

use ringfold_ring::{
    Buffer, Device, Domain, InstructionSet, Pointwise, Ring, Sum, Tail, Term, primes,
};

use super::{alone, median};
use crate::{Backend, Error, Result};

/// No cache holds this much.
const UNCACHED_BYTES: usize = 128 << 20;
/// The primes of a timed polynomial, and those of them that a conversion starts from.
const LIMBS: usize = 16;
const DIGIT: usize = 4;
/// The baby steps and the giant steps of a timed matrix.
const STEPS: usize = 8;
/// One call is too little for a GPU, which is timed on this many at once.
const QUEUED_CALLS: usize = 32;

// Floating-point operations, with a fused multiply-add as two.
const PRODUCT_FLOPS: usize = 9;
const BUTTERFLY_FLOPS: usize = PRODUCT_FLOPS + 2;
const TERM_FLOPS: usize = 6;
const SUM_FLOPS: usize = 11;

/// What one thread of this machine can do at most.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ceilings {
    /// The instruction set that the kernels use.
    pub instruction_set: String,
    /// Floating-point operations a second in fused multiply-adds, which count as two.
    pub flops_per_second: f64,
    /// Bytes a second that are read from main memory.
    pub bytes_per_second: f64,
}

/// One call of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelTime {
    /// What was run.
    pub name: &'static str,
    /// log2 of the ring degree.
    pub log_n: u32,
    /// Its time.
    pub seconds: f64,
    /// The floating-point operations of its formula, without reductions that depend on the primes.
    pub flops: f64,
    /// The bytes that must come from main memory; 0 where its operands may stay in a cache.
    pub bytes: f64,
}

impl KernelTime {
    /// The time that the nearer of the two ceilings allows, over the measured time. `None` for a
    /// kernel of integer work, which neither bounds.
    pub fn share_of(&self, ceilings: &Ceilings) -> Option<f64> {
        let arithmetic = self.flops / ceilings.flops_per_second;
        let least = arithmetic.max(self.bytes / ceilings.bytes_per_second);
        (least > 0.0).then(|| least / self.seconds)
    }
}

/// Measures the ceilings, each for `budget`.
pub fn ceilings(budget: Duration) -> Result<Ceilings> {
    let (set, rounds) = (InstructionSet::chosen(), 1 << 18);
    let arithmetic = median(None, budget, || Ok::<_, Error>(set.multiply_adds(rounds)))?;
    let out_of_memory = |_| ringfold_ring::Error::OutOfMemory { bytes: UNCACHED_BYTES };
    let mut memory = memmap2::MmapMut::map_anon(UNCACHED_BYTES).map_err(out_of_memory)?;
    // Limbs lie in huge pages too, where the system has them.
    #[cfg(target_os = "linux")]
    memory.advise(memmap2::Advice::HugePage).ok();
    memory.fill(1);
    let mut reading = f64::INFINITY;
    for read in [read::<1>, read::<4>, read::<8>] {
        reading = reading.min(median(None, budget, || Ok::<_, Error>(read(black_box(&memory))))?);
    }
    Ok(Ceilings {
        instruction_set: set.to_string(),
        flops_per_second: set.multiply_adds(rounds) as f64 / arithmetic,
        bytes_per_second: UNCACHED_BYTES as f64 / reading,
    })
}

/// Touches each cache line, in `STREAMS` parts side by side. Processors differ in the best number.
fn read<const STREAMS: usize>(memory: &[u8]) -> u64 {
    let lines = memory.as_chunks::<64>().0;
    // An odd length keeps the parts out of each other's cache sets.
    let length = lines.len() / STREAMS - 37;
    let parts: [_; STREAMS] = std::array::from_fn(|part| &lines[part * length..][..length]);
    (0..length).map(|i| parts.iter().map(|part| u64::from(part[i][0])).sum::<u64>()).sum()
}

/// Times each kernel for `budget`, on 16 limbs of 45-bit primes at degree 2^`log_n`.
pub fn kernels(log_n: u32, backend: Backend, budget: Duration) -> Result<Vec<KernelTime>> {
    let mut moduli = Vec::new();
    while moduli.len() < LIMBS {
        moduli.push(primes::below(45, log_n, &moduli)?);
    }
    let device = backend.device(Ring::new(log_n, moduli)?)?;
    alone(|| Ok(time_kernels(&*device, budget)?))
}

fn time_kernels(device: &dyn Device, budget: Duration) -> ringfold_ring::Result<Vec<KernelTime>> {
    let (log_n, n) = (device.ring().log_n(), device.ring().degree());
    let all: &[usize] = &Vec::from_iter(0..LIMBS);
    let (digit, rest) = all.split_at(DIGIT);
    let uniform = |index| device.uniform(all, &[0; 32], index as u32);
    let count = (UNCACHED_BYTES / (8 * n * LIMBS)).clamp(2 * STEPS, 512);
    let many = (0..count).map(uniform).collect::<Result<Vec<_>, _>>()?;
    let (a, b) = (&many[0], &many[1]);
    let coefficients = device.transform(all, a, Domain::Coefficient)?;
    let values: Vec<_> = (0..n).map(|i| (i * i % 1009) as f64 * 1e9).collect();
    let short = device.lift_periodic(all, &values[..n.div_ceil(8)])?;

    let mut times = Vec::new();
    // The work is for each coefficient: operations, and words from main memory.
    let mut time =
        |name, flops: usize, words: usize, run: &dyn Fn() -> ringfold_ring::Result<()>| {
            let (flops, bytes) = ((flops * n) as f64, (8 * words * n) as f64);
            let calls = if device.is_queued() { QUEUED_CALLS } else { 1 };
            let seconds = median(Some(device), budget, || (0..calls).try_for_each(|_| run()));
            seconds.map(|all| {
                times.push(KernelTime { name, log_n, seconds: all / calls as f64, flops, bytes })
            })
        };
    let transforms = LIMBS * BUTTERFLY_FLOPS * log_n as usize / 2;
    time("forward NTT", transforms, 0, &|| {
        device.transform(all, &coefficients, Domain::Ntt).map(drop)
    })?;
    time("inverse NTT", transforms, 0, &|| {
        device.transform(all, a, Domain::Coefficient).map(drop)
    })?;
    let conversion = DIGIT * PRODUCT_FLOPS + rest.len() * (DIGIT * TERM_FLOPS + SUM_FLOPS);
    time("basis conversion", conversion, 0, &|| {
        device.extend(rest, &coefficients, digit).map(drop)
    })?;
    time("product", LIMBS * PRODUCT_FLOPS, 0, &|| {
        device.pointwise(all, Pointwise::Multiply(a, b)).map(drop)
    })?;
    let terms: Vec<Term<'_>> = many.chunks_exact(3).map(|x| (&x[0], [&x[1], &x[2]])).collect();
    let sum = |terms: usize| 2 * LIMBS * (terms * TERM_FLOPS + SUM_FLOPS);
    let streamed = 3 * LIMBS * terms.len();
    time("inner product", sum(terms.len()), streamed, &|| {
        device.dot(all, &terms, [None; 2]).map(drop)
    })?;
    let pairs = many.as_chunks::<2>().0.iter().take(STEPS).map(<[Buffer; 2]>::each_ref);
    let terms: Vec<Term<'_>> = pairs.map(|pair| (&short, pair)).collect();
    let sums = [Sum { terms: &terms, addends: [None; 2], tail: Tail::NONE }; STEPS];
    time("periodic matrix", STEPS * sum(STEPS), 0, &|| device.dots(all, &sums).map(drop))?;
    time("automorphism", 0, 0, &|| device.automorphism(all, a, 5).map(drop))?;
    if !device.is_queued() {
        time("seed expansion", 0, 0, &|| uniform(0).map(drop))?;
    }
    Ok(times)
}
