//! Bounds for each column or channel of an argument, where these differ in their units.

use ndarray::Axis;
use ringfold_ir::Tensor;

use crate::Interval;

/// An interval for each index along one axis of an argument. All lie within the argument's own bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Columns {
    /// The axis.
    pub axis: usize,
    /// The values that the elements at each of its indices may take.
    pub bounds: Vec<Interval>,
}

impl Columns {
    /// The least and the greatest value of each element of an argument of `shape`.
    pub(crate) fn ends(&self, shape: &[usize]) -> [Tensor; 2] {
        let ends: [fn(&Interval) -> f64; 2] = [|bounds| bounds.low, |bounds| bounds.high];
        ends.map(|end| {
            let mut tensor = Tensor::zeros(shape);
            let columns = tensor.axis_iter_mut(Axis(self.axis)).zip(&self.bounds);
            columns.for_each(|(mut column, bounds)| column.fill(end(bounds)));
            tensor
        })
    }
}
