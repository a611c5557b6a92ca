//! Devices and rings for the tests.

use ringfold_gpu::Api;
use ringfold_ring::{Buffer, Device, Ring, primes};

/// The API under test.
pub fn api() -> Api {
    match std::env::var("RINGFOLD_TEST_BACKEND").as_deref() {
        Ok("cuda") => Api::Cuda,
        Ok("opencl") => Api::OpenCl,
        other => panic!("RINGFOLD_TEST_BACKEND must be cuda or opencl: {other:?}"),
    }
}

/// A ring with the largest primes of these widths.
pub fn ring(log_n: u32, is_conjugate_invariant: bool, widths: &[u32]) -> Ring {
    let mut all = Vec::new();
    for &bits in widths {
        all.push(primes::below(bits, log_n + u32::from(is_conjugate_invariant), &all).unwrap());
    }
    let make = if is_conjugate_invariant { Ring::conjugate_invariant } else { Ring::new };
    make(log_n, all).unwrap()
}

/// Each degree with each kind of ring, of which the conjugate-invariant one ends at 2^16.
pub fn every_ring() -> impl Iterator<Item = (u32, bool)> {
    (6..=17).map(|log_n| (log_n, false)).chain((6..=16).map(|log_n| (log_n, true)))
}

pub fn residues(device: &dyn Device, a: &Buffer) -> Vec<u64> {
    let mut residues = vec![0; a.primes().len() * device.ring().degree()];
    device.download(a.primes(), a, &mut residues).unwrap();
    residues
}
