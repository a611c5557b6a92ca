//! Each kernel's time, beside the least that this machine's arithmetic and memory allow.

use std::fmt;
use std::hint::black_box;
use std::time::Duration;

use ringfold_ckks::{Backend, Error, Result};
use ringfold_ring::{
    Buffer, Device, Domain, InstructionSet, Pointwise, Ring, Sum, Tail, Term, primes,
};
use serde::Serialize;

use crate::{alone, median};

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

/// The ceilings of one thread, and the kernels at the ring degree of one set.
#[derive(Serialize)]
pub struct Kernels {
    log_n: u32,
    /// The instruction set, or the GPU.
    device: String,
    /// Ceilings are measured only on the processor.
    peak_gigaflops: Option<f64>,
    peak_gigabytes_per_second: Option<f64>,
    kernels: Vec<Kernel>,
}

#[derive(Serialize)]
struct Kernel {
    kernel: &'static str,
    ms: f64,
    gigaflops: f64,
    gigabytes_per_second: f64,
    /// None for integer work, which neither ceiling bounds.
    share_of_ceiling: Option<f64>,
}

/// Times the kernels for about `budget` each. The ceilings are measured anew beside them, since a machine drifts.
pub fn measure(set: &str, backend: Backend, budget: Duration) -> Result<Kernels> {
    let (log_n, gpu) = (crate::set(set)?.log_n(), backend.gpu()?);
    let ceilings = gpu.is_none().then(|| ceilings(budget)).transpose()?;
    let kernel = |time: KernelTime| Kernel {
        kernel: time.name,
        ms: 1e3 * time.seconds,
        gigaflops: time.flops / time.seconds / 1e9,
        gigabytes_per_second: time.bytes / time.seconds / 1e9,
        share_of_ceiling: ceilings.as_ref().and_then(|ceilings| time.share_of(ceilings)),
    };
    Ok(Kernels {
        log_n,
        kernels: kernels(log_n, backend, budget)?.into_iter().map(kernel).collect(),
        peak_gigaflops: ceilings.as_ref().map(|own| own.flops_per_second / 1e9),
        peak_gigabytes_per_second: ceilings.as_ref().map(|own| own.bytes_per_second / 1e9),
        device: ceilings
            .map(|own| own.instruction_set)
            .or(gpu.map(|gpu| gpu.name()))
            .unwrap_or_default(),
    })
}

/// What one thread of this machine can do at most.
struct Ceilings {
    /// The instruction set that the kernels use.
    instruction_set: String,
    /// Floating-point operations a second in fused multiply-adds, which count as two.
    flops_per_second: f64,
    /// Bytes a second that are read from main memory.
    bytes_per_second: f64,
}

/// One call of a kernel.
struct KernelTime {
    /// What was run.
    name: &'static str,
    /// Its time.
    seconds: f64,
    /// The floating-point operations of its formula, without reductions that depend on the primes.
    flops: f64,
    /// The bytes that must come from main memory; 0 where its operands may stay in a cache.
    bytes: f64,
}

impl KernelTime {
    /// The time that the nearer of the two ceilings allows, over the measured time. `None` for a
    /// kernel of integer work, which neither bounds.
    fn share_of(&self, ceilings: &Ceilings) -> Option<f64> {
        let arithmetic = self.flops / ceilings.flops_per_second;
        let least = arithmetic.max(self.bytes / ceilings.bytes_per_second);
        (least > 0.0).then(|| least / self.seconds)
    }
}

/// Measures the ceilings, each for `budget`.
fn ceilings(budget: Duration) -> Result<Ceilings> {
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
fn kernels(log_n: u32, backend: Backend, budget: Duration) -> Result<Vec<KernelTime>> {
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
                times.push(KernelTime { name, seconds: all / calls as f64, flops, bytes })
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

impl fmt::Display for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |name: &str, [ms, flops, bytes, share]: [String; 4]| {
            let line = format!("{name:<34}{ms:>10}{flops:>10}{bytes:>8}{share:>12}");
            writeln!(f, "{}", line.trim_end())
        };
        let rate = |rate: f64| if rate > 0.0 { format!("{rate:.1}") } else { String::new() };
        let title = format!("Kernels at N = 2^{}, {}", self.log_n, self.device);
        let ceilings = self.peak_gigaflops.zip(self.peak_gigabytes_per_second);
        row(&title, Default::default())?;
        row(
            "",
            ["ms", "GFLOP/s", "GB/s", if ceilings.is_some() { "of ceiling" } else { "" }]
                .map(Into::into),
        )?;
        if let Some((flops, bytes)) = ceilings {
            row("  FMA and memory ceilings", [0.0, flops, bytes, 0.0].map(rate))?;
        }
        self.kernels.iter().try_for_each(|kernel| {
            let share = kernel.share_of_ceiling.map(|share| format!("{:.0}%", 100.0 * share));
            let [flops, bytes] = [kernel.gigaflops, kernel.gigabytes_per_second].map(rate);
            let cells = [format!("{:.4}", kernel.ms), flops, bytes, share.unwrap_or_default()];
            row(&format!("  {}", kernel.kernel), cells)
        })
    }
}

#[test]
fn kernels_count_their_work() -> Result<()> {
    let times = kernels(8, Backend::Cpu, Duration::ZERO)?;
    // 16 limbs, 8 stages, 128 butterflies.
    assert_eq!((times[0].name, times[0].flops), ("forward NTT", 16.0 * 8.0 * 128.0 * 11.0));
    assert!(kernels(40, Backend::Cpu, Duration::ZERO).is_err());
    Ok(())
}
