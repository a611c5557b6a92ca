//! One approximation of a function on [-1, 1]: its polynomials, its depth and its error.

use std::fmt;

use ringfold_ckks::Chebyshev;

/// The gap of a composite sign is narrower than this many times its error.
const GAP_IN_ERRORS: f64 = 32.0;

/// How the polynomials of a fit are put together.
#[derive(Clone, Debug)]
pub(crate) enum Form {
    /// One series.
    Single(Chebyshev),
    /// A constant, plus for each kink (x - kink) times a chain of series, the first applied to x.
    Composite { constant: f64, kinks: Vec<(f64, Vec<Chebyshev>)> },
}

/// An approximation.
#[derive(Clone, Debug)]
pub(crate) struct Fit {
    pub form: Form,
    /// The levels that it takes at most.
    pub depth: usize,
    /// The largest error on [-1, 1].
    pub error: f64,
}

impl Fit {
    /// Replaces each of `points` with the value there.
    pub(crate) fn apply(&self, points: &mut [f64]) {
        match &self.form {
            Form::Single(series) => series.apply(points),
            Form::Composite { constant, kinks } => {
                let arguments = points.to_vec();
                points.fill(*constant);
                for (kink, stages) in kinks {
                    let mut slopes = arguments.clone();
                    stages.iter().for_each(|stage| stage.apply(&mut slopes));
                    for ((sum, x), slope) in points.iter_mut().zip(&arguments).zip(slopes) {
                        *sum += (x - kink) * slope;
                    }
                }
            }
        }
    }

    /// The share of the largest error that the error can reach near `x`. A single polynomial reaches it everywhere.
    /// A composite does in the gap around a kink; beyond that its error is the sign's, times the distance.
    pub(crate) fn envelope(&self, x: f64) -> f64 {
        let Form::Composite { kinks, .. } = &self.form else { return 1.0 };
        let share = |(kink, _): &(f64, _)| {
            let distance = (x - kink).abs() / (1.0 + kink.abs());
            if distance < GAP_IN_ERRORS * self.error { 1.0 } else { distance }
        };
        kinks.iter().map(share).fold(0.0, f64::max)
    }

    /// The largest imaginary part that the argument of a composite may have. Near a kink its sign magnifies that part
    /// by its whole slope, and a stage whose argument is far from real grows exponentially.
    pub(crate) fn imaginary_room(&self) -> Option<f64> {
        let Form::Composite { kinks, .. } = &self.form else { return None };
        let room = |(kink, stages): &(f64, Vec<Chebyshev>)| {
            let (step, mut far) = (self.error / 64.0, [-1.0, 1.0]);
            let mut near = [kink - step, kink + step];
            stages.iter().for_each(|stage| stage.apply(&mut near));
            stages.iter().for_each(|stage| stage.apply(&mut far));
            (step * (far[1] - far[0]) / (near[1] - near[0])).abs()
        };
        kinks.iter().map(room).reduce(f64::min)
    }

    /// About how often the error changes sign on [-1, 1].
    pub(crate) fn swings(&self) -> f64 {
        1.0 + self.degrees().iter().map(|&degree| degree as f64).product::<f64>()
    }

    fn degrees(&self) -> Vec<usize> {
        match &self.form {
            Form::Single(series) => vec![series.degree()],
            Form::Composite { kinks, .. } => kinks[0].1.iter().map(Chebyshev::degree).collect(),
        }
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.degrees()[..] {
            [degree] => write!(f, "degree {degree}")?,
            degrees => write!(f, "a composite of degrees {degrees:?}")?,
        }
        write!(f, " at depth {}", self.depth)
    }
}
