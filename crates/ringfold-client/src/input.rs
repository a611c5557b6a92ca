//! One argument of a model, and the values that it may take.

use ringfold_dialects::Interval;
use ringfold_ir::{Error, ErrorKind, Figure, Result, Tensor};
use ringfold_plan::Columns;

use crate::refused::CHECK_VALUES;

/// One argument of a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Input {
    /// Its name.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// The values that its elements may take. If it has `columns`, this is the hull of their bounds.
    pub bounds: Interval,
    /// Narrower bounds for each column or channel, where these differ in their units.
    pub columns: Option<Columns>,
    /// Whether it takes only whole numbers, as an index does.
    pub is_whole: bool,
}

impl Input {
    /// An argument whose elements lie both within `bounds` and within those of their `columns`.
    #[doc(hidden)]
    pub fn new(
        name: String,
        shape: Vec<usize>,
        bounds: Interval,
        columns: Option<Columns>,
        is_whole: bool,
    ) -> Self {
        let columns = columns.map(|columns| columns.within(bounds));
        let hull = columns.iter().flat_map(|own| &own.bounds).copied().reduce(Interval::hull);
        Self { name, shape, bounds: hull.unwrap_or(bounds), columns, is_whole }
    }

    /// Refuses the first element that it does not take in `tensor`, which has this shape.
    pub(crate) fn check(&self, tensor: &Tensor) -> Result<()> {
        let (bounds, stride) = match &self.columns {
            Some(Columns { axis, bounds }) => {
                (&bounds[..], self.shape[axis + 1..].iter().product())
            }
            None => (std::slice::from_ref(&self.bounds), 1),
        };
        let each = bounds.iter().enumerate().flat_map(|own| std::iter::repeat_n(own, stride));
        let mut elements = tensor.iter().zip(each.cycle()).enumerate();
        let stray = elements.find(|(_, (value, (_, bounds)))| {
            !bounds.contains(**value) || self.is_whole && value.fract() != 0.0
        });
        let Some((index, (&value, (column, bounds)))) = stray else { return Ok(()) };
        let name = &self.name;
        let place = if self.shape.last() == Some(&tensor.len()) && tensor.len() > 1 {
            format!("column {index} of {name}")
        } else if let Some(Columns { axis, .. }) = self.columns {
            let noun = if axis + 1 == self.shape.len() { "column" } else { "channel" };
            format!("element {index} of {name}, in {noun} {column},")
        } else {
            format!("element {index} of {name}")
        };
        if bounds.contains(value) {
            let message =
                format!("{place} is {value}, and the model takes only whole numbers there");
            return Err(Error::new(ErrorKind::Range, message).note(CHECK_VALUES));
        }
        let message = format!("{place} is {}, outside the planned range {bounds}", Figure(value));
        let fault = Error::new(ErrorKind::Range, message);
        Err(if value.is_finite() { fault.note(CHECK_VALUES) } else { fault })
    }
}
