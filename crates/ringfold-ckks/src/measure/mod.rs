//! Times of this machine: of the kernels, of the scheme's primitives and of a bootstrap.
//!
//! A time is the median of as many runs as fit a budget, and of at least three. On the processor it is the processor
//! time of one thread. On a GPU it is the wall time until the work is done, the host's share included.

mod bootstrap;
mod check;
mod kernels;
mod primitives;

use std::hint::black_box;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use ringfold_ring::Device;

pub use self::bootstrap::{BootstrapTime, bootstrap};
pub use self::check::{Checked, check};
pub use self::kernels::{Ceilings, KernelTime, ceilings, kernels};
pub use self::primitives::{PrimitiveTime, SETS, primitives, set};
use crate::Result;

const LEAST_RUNS: usize = 3;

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
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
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
