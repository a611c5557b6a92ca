//! Sums of rotations with whole-number weights, which need no product with a plaintext and so no level.
//!
//! Where the steps pair up at one distance `t`, `x + roll(x, t)` halves them, so a sum of `n` evenly spaced rotations
//! takes about `log2(n)`.

/// One round: some terms are taken from the running value, which may then be doubled up.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Round {
    /// `(step, weight)`: the result gains `weight * roll(x, step)`.
    pub(crate) terms: Vec<(i64, f64)>,
    /// The next round works on `x + roll(x, distance)`.
    pub(crate) distance: Option<i64>,
}

/// How to compute the sum of `weight * roll(x, step)` over some terms.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RotationSum(pub(crate) Vec<Round>);

impl RotationSum {
    /// Factors `terms`, which are in order of step and not empty.
    pub(crate) fn new(mut terms: Vec<(i64, f64)>) -> Self {
        // Each pair is stood for by its first term, so start from the end nearer to no rotation.
        if terms.first().zip(terms.last()).is_some_and(|(first, last)| first.0.abs() > last.0.abs())
        {
            terms.reverse();
        }
        let mut rounds = Vec::new();
        while let [first, second, ..] = terms[..] {
            let distance = second.0 - first.0;
            let pairs = terms.chunks_exact(2);
            if !pairs
                .clone()
                .all(|pair| pair[1].0 - pair[0].0 == distance && pair[0].1 == pair[1].1)
            {
                break;
            }
            rounds.push(Round { terms: pairs.remainder().to_vec(), distance: Some(distance) });
            terms = pairs.map(|pair| pair[0]).collect();
        }
        rounds.push(Round { terms, distance: None });
        Self(rounds)
    }

    pub(crate) fn rotations(&self) -> usize {
        let steps = |round: &Round| {
            round
                .terms
                .iter()
                .map(|term| term.0)
                .chain(round.distance)
                .filter(|&step| step != 0)
                .count()
        };
        self.0.iter().map(steps).sum()
    }
}
