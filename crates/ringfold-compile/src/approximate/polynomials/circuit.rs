//! A function of one number as series, products and sums. One description is both run in the clear and emitted.

use ringfold_ckks::Chebyshev;

/// One value of a [`Circuit`], from earlier ones. Value 0 is the argument, and step `i` gives value `i + 1`.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// A series of a value that stays in [-1, 1].
    Series(usize, Chebyshev),
    Product(usize, usize),
    Sum(usize, usize),
    /// A value times a factor, plus an offset. A whole factor takes no level.
    Affine(usize, f64, f64),
}

/// Steps, of which the last gives the result. The first is a series of the argument.
#[derive(Clone, Debug, Default)]
pub(crate) struct Circuit {
    pub steps: Vec<Step>,
    /// The values whose coefficients, or whose offset, the result is proportional to.
    pub outer: Vec<usize>,
}

impl Circuit {
    /// Each of `stages` applied to the one before.
    pub(crate) fn chain(stages: impl IntoIterator<Item = Chebyshev>) -> Self {
        let steps =
            Vec::from_iter(stages.into_iter().zip(0..).map(|(it, of)| Step::Series(of, it)));
        Self { outer: vec![steps.len()], steps }
    }

    /// Adds `step`, and gives the number of its value.
    pub(crate) fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len()
    }

    /// The circuit of `factor` times the function.
    pub(crate) fn scaled(&self, factor: f64) -> Self {
        let mut scaled = self.clone();
        for &value in &self.outer {
            match &mut scaled.steps[value - 1] {
                Step::Series(_, series) => *series = &*series * factor,
                Step::Affine(_, _, offset) => *offset *= factor,
                Step::Product(..) | Step::Sum(..) => {}
            }
        }
        scaled
    }

    /// The values at `points`.
    pub(crate) fn values(&self, points: &[f64]) -> Vec<f64> {
        let mut values = vec![points.to_vec()];
        for step in &self.steps {
            let pairs = |a: usize, b: usize| values[a].iter().zip(&values[b]);
            let next = match *step {
                Step::Series(of, ref series) => {
                    let mut own = values[of].clone();
                    series.apply(&mut own);
                    own
                }
                Step::Product(a, b) => pairs(a, b).map(|(a, b)| a * b).collect(),
                Step::Sum(a, b) => pairs(a, b).map(|(a, b)| a + b).collect(),
                Step::Affine(of, factor, offset) => {
                    values[of].iter().map(|x| factor * x + offset).collect()
                }
            };
            values.push(next);
        }
        values.pop().unwrap_or_default()
    }

    /// The value at `x`.
    pub(crate) fn value(&self, x: f64) -> f64 {
        self.values(&[x])[0]
    }
}
