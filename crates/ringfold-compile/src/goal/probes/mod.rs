//! The calls that a plan is judged on: the examples, and others that a user may send and that are harder.

mod special;
mod variations;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use ringfold_dialects::Interval;
use ringfold_ir::Tensor;

pub(crate) use self::special::{corner_ends, special_calls};
pub(crate) use self::variations::{faintly_lit, variations};

/// The calls of each random kind.
const DRAWS: usize = 8;

/// A call of the source program, with its results.
#[derive(Clone, Debug)]
pub(crate) struct Probe {
    pub(crate) call: Vec<Tensor>,
    pub(crate) expected: Vec<Tensor>,
    pub(crate) kind: Kind,
}

/// What a plan must do on a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It must be right, and never refused.
    Example,
    /// It is made from examples and like them, so the predicted error must hold for it.
    Ordinary,
    /// It must be right unless the guard refuses it.
    Odd,
    /// The same, in a plan that has no limit on its results.
    PastLimit,
}

impl Kind {
    pub(crate) fn is_ordinary(self) -> bool {
        matches!(self, Self::Example | Self::Ordinary)
    }
}

impl Probe {
    pub(crate) fn of_examples(examples: &[Vec<Tensor>], expected: &[Vec<Tensor>]) -> Vec<Self> {
        let probe = |(call, expected): (&Vec<Tensor>, &Vec<Tensor>)| Self {
            call: call.clone(),
            expected: expected.clone(),
            kind: Kind::Example,
        };
        examples.iter().zip(expected).map(probe).collect()
    }
}

impl AsRef<[Tensor]> for Probe {
    fn as_ref(&self) -> &[Tensor] {
        &self.call
    }
}

/// The largest difference between the results of two runs; infinite if one has a NaN.
pub(crate) fn distance(a: &[Tensor], b: &[Tensor]) -> f64 {
    let differences = a.iter().flatten().zip(b.iter().flatten()).map(|(a, b)| (a - b).abs());
    differences.fold(0.0, |most, next| if next.is_nan() { f64::INFINITY } else { most.max(next) })
}

/// A generator for the compiler's own experiments. Its seed is fixed, so that plans repeat; it never makes a secret.
pub(crate) fn generator(stream: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(stream)
}

/// A number from `[0, 1)`.
pub(crate) fn uniform(generator: &mut impl RngCore) -> f64 {
    (generator.next_u64() >> 11) as f64 / (1u64 << 53) as f64
}

/// Calls with every element at one bound, at a random bound, and anywhere between.
pub(crate) fn within(shapes: &[Vec<usize>], bounds: &[Interval]) -> Vec<Vec<Tensor>> {
    let mut generator = generator(0);
    let ends: [fn(f64) -> f64; 2] = [|_| 0.0, |_| 1.0];
    let random: [fn(f64) -> f64; 2] = [f64::round, |share| share];
    let kinds = ends.into_iter().chain(random.into_iter().cycle().take(2 * DRAWS));
    let call = |kind: fn(f64) -> f64| {
        let tensor = |(shape, bounds): (&Vec<usize>, &Interval)| {
            let element =
                || (bounds.low + kind(uniform(&mut generator)) * bounds.width()).min(bounds.high);
            Tensor::from_shape_simple_fn(shape.as_slice(), element)
        };
        shapes.iter().zip(bounds).map(tensor).collect()
    };
    kinds.map(call).collect()
}
