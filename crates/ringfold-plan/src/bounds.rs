//! The bounds of an argument's columns, and how the ranges of the values inside a model are known.

use std::fmt;

use ndarray::Axis;
use ringfold_dialects::Interval;
use ringfold_ir::Tensor;
use serde::{Deserialize, Serialize};

/// An interval for each index along one axis of an argument. All lie within the argument's own bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Columns {
    /// The axis.
    pub axis: usize,
    /// The values that the elements at each of its indices may take.
    pub bounds: Vec<Interval>,
}

impl Columns {
    /// These bounds, cut to those of their argument.
    #[must_use]
    #[doc(hidden)]
    pub fn within(mut self, common: Interval) -> Self {
        for bounds in &mut self.bounds {
            let [low, high] =
                [bounds.low, bounds.high].map(|end| end.clamp(common.low, common.high));
            *bounds = Interval { low, high };
        }
        self
    }

    /// The least and the greatest value of each element of an argument of `shape`.
    #[doc(hidden)]
    pub fn ends(&self, shape: &[usize]) -> [Tensor; 2] {
        let ends: [fn(&Interval) -> f64; 2] = [|bounds| bounds.low, |bounds| bounds.high];
        ends.map(|end| {
            let mut tensor = Tensor::zeros(shape);
            let columns = tensor.axis_iter_mut(Axis(self.axis)).zip(&self.bounds);
            columns.for_each(|(mut column, bounds)| column.fill(end(bounds)));
            tensor
        })
    }
}

/// How the ranges of intermediate values are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ranges {
    /// By intervals: they hold for every input within the bounds. In a plan, so does the bound on the error.
    Proved,
    /// From the examples, with a margin. An input that leaves them is refused at decryption.
    Measured,
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Proved => "proved",
            Self::Measured => "measured",
        })
    }
}
