//! Compares two servers' results bit for bit. Guards are left out, since each has a fresh mask.

use ringfold::files::Stored;
use ringfold::{ClientPlan, Encrypted};

use crate::forgery::Parts;

/// The description of `results`, and the name and the bytes of each tensor that is no guard.
fn unmasked_bits(plan: &ClientPlan, results: &Encrypted) -> (String, Vec<(String, Vec<u8>)>) {
    let Parts { metadata, tensors } = Parts::of(&results.to_bytes().unwrap()).unwrap();
    let parts = tensors.len() / results.calls().div_ceil(plan.batch_size());
    let guard = format!(".{}", parts - 1);
    let kept = tensors.into_iter().filter(|own| !(plan.has_guard() && own.0.ends_with(&guard)));
    let kept: Vec<_> = kept.map(|(name, _, bytes)| (name, bytes)).collect();
    assert!(!kept.is_empty());
    (metadata.to_string(), kept)
}

#[track_caller]
pub fn assert_same_results(plan: &ClientPlan, a: &Encrypted, b: &Encrypted) {
    assert!(unmasked_bits(plan, a) == unmasked_bits(plan, b));
}
