//! Kernels compile for an H100 and keep all their values in registers. NVRTC needs no GPU for that.

use std::collections::BTreeSet;

use ringfold_gpu::{Arithmetic, Source, Target, compile_for_cuda, sample_regions};

use crate::fixture::{every_ring, ring};

const NO_SPILLS: &str = " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads";

/// Checks every built-in kernel and those of the sample regions, for each degree, kind of ring and arithmetic.
fn check(targets: impl IntoIterator<Item = (u32, bool, Arithmetic)>) {
    let mut seen = BTreeSet::new();
    for (log_n, is_conjugate_invariant, arithmetic) in targets {
        let target = Target::new(&ring(log_n, is_conjugate_invariant, &[45]), arithmetic).unwrap();
        let generated = sample_regions().iter().flat_map(|region| target.region(region)).collect();
        let sources: [Vec<Source>; 2] = [target.built_in(), generated];
        for source in sources.concat().into_iter().filter(|source| seen.insert(source.text.clone()))
        {
            let compiled = compile_for_cuda(&source, 90).unwrap();
            assert!(compiled.binary.starts_with(b"\x7fELF"));
            assert!(compiled.log.contains(NO_SPILLS), "{target:?}: {}", compiled.log);
        }
    }
    assert!(seen.len() > 20);
}

#[test]
#[ignore = "needs RINGFOLD_NVRTC"]
fn no_kernel_in_doubles_spills_needs_nvrtc() {
    check([(16, false), (13, true)].map(|(log_n, is_real)| (log_n, is_real, Arithmetic::Doubles)));
}

#[test]
#[ignore = "needs RINGFOLD_NVRTC"]
fn no_kernel_in_integers_spills_needs_nvrtc() {
    check([(16, false, Arithmetic::Integers)]);
}

#[test]
#[ignore = "needs RINGFOLD_NVRTC, and compiles every kernel for 23 rings in both arithmetics"]
fn no_kernel_of_any_ring_spills_slow_needs_nvrtc() {
    check(every_ring().flat_map(|(n, is_real)| {
        [Arithmetic::Doubles, Arithmetic::Integers].map(|own| (n, is_real, own))
    }));
}
