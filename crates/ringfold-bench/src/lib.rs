//! What `ringfold bench` times: the kernels, the scheme's primitives, small networks and a bootstrap.
//!
//! A time is the median of as many runs as fit a budget, and of at least three. On the processor it is the processor
//! time of one thread. On a GPU it is the wall time until the work is done, the host's share included.

pub mod bootstrap;
pub mod check;
pub mod kernels;
pub mod networks;
pub mod primitives;

use std::hint::black_box;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use ringfold_ckks::{Error, ParameterSpec, Parameters, Result};
use ringfold_ring::Device;

/// The names of the sets of parameters, with their log N, levels and bits of scale.
pub const SETS: [(&str, u32, usize, u32); 3] =
    [("S", 14, 7, 40), ("M", 15, 14, 40), ("L", 16, 24, 45)];

const LEAST_RUNS: usize = 3;

/// The parameters of one of the [`SETS`], at 128-bit security.
fn set(name: &str) -> Result<Parameters> {
    let found = SETS.iter().find(|set| set.0.eq_ignore_ascii_case(name));
    let &(_, log_n, levels, scale_bits) = found.ok_or_else(|| {
        Error::InvalidArgument(format!("there is no set {name:?}; the sets are S, M and L"))
    })?;
    ParameterSpec::from_levels(log_n, levels, scale_bits).build()
}

/// The median seconds of `run` on the processor, or on `device`. The runs before them warm the caches and the pool of
/// buffers, and let a GPU capture its graphs.
fn median<T, E: From<ringfold_ring::Error>>(
    device: Option<&dyn Device>,
    budget: Duration,
    run: impl Fn() -> Result<T, E>,
) -> Result<f64, E> {
    let gpu = device.filter(|device| device.is_queued());
    let once = || -> Result<_, E> {
        let start = (ThreadTime::now(), Instant::now());
        drop(black_box(run()?));
        Ok(match gpu {
            None => start.0.elapsed(),
            Some(gpu) => gpu.synchronize().map(|()| start.1.elapsed())?,
        })
    };
    (0..if gpu.is_some() { 3 } else { 1 }).try_for_each(|_| once().map(drop))?;
    let (mut times, mut spent) = (Vec::new(), Duration::ZERO);
    while times.len() < LEAST_RUNS || spent < budget {
        times.push(once()?);
        spent += times[times.len() - 1];
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64())
}

/// Runs `work` where kernels find no second thread.
fn alone<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(16 << 20).build();
    pool.map_err(|fault| ringfold_ring::Error::Device(fault.to_string()))?.install(work)
}

/// The same `count` numbers in every run, uniform in [-1, 1].
fn uniform(count: usize) -> Vec<f64> {
    let mut bytes = vec![0; 8 * count];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| i64::from_le_bytes(word) as f64 / i64::MAX as f64)
        .collect()
}
