//! One argument of a model, and the values that it may take.

use ringfold_dialects::Interval;
use ringfold_dialects::table::Column;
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
    /// For a model of a table, what each element takes beside numbers within its bounds. Otherwise it is empty.
    pub cells: Vec<Column>,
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
        Self { name, shape, bounds: hull.unwrap_or(bounds), columns, is_whole, cells: Vec::new() }
    }

    /// This, with infinite bounds for the cells that have none, as a user should see it.
    pub fn as_accepted(&self) -> Self {
        if !self.cells.iter().any(|cell| cell.is_unbounded) {
            return self.clone();
        }
        let axis = self.shape.iter().position(|&extent| extent == self.cells.len());
        let own = |(at, cell): (usize, &Column)| match &self.columns {
            _ if cell.is_unbounded => Interval::ALL,
            Some(columns) => columns.bounds[at % columns.bounds.len()],
            None => self.bounds,
        };
        let bounds = self.cells.iter().enumerate().map(own).collect();
        let axis = axis.filter(|_| !self.cells.iter().all(|cell| cell.is_unbounded));
        Self {
            bounds: Interval::ALL,
            columns: axis.map(|axis| Columns { axis, bounds }),
            ..self.clone()
        }
    }

    /// Refuses the first element that it does not take in `tensor`, which has this shape.
    #[doc(hidden)]
    pub fn check(&self, tensor: &Tensor) -> Result<()> {
        let (bounds, stride) = match &self.columns {
            Some(Columns { axis, bounds }) => {
                (&bounds[..], self.shape[axis + 1..].iter().product())
            }
            None => (std::slice::from_ref(&self.bounds), 1),
        };
        let each = bounds.iter().enumerate().flat_map(|own| std::iter::repeat_n(own, stride));
        let mut elements = tensor.iter().zip(each.cycle()).enumerate();
        let stray = elements.find(|&(index, (&value, (_, bounds)))| match self.cells.get(index) {
            Some(cell) if value.is_nan() => !cell.takes_missing,
            Some(cell) if cell.is_closed && !cell.has_category(value) => true,
            Some(cell) if cell.is_unbounded || cell.is_marker(value) => false,
            _ => !bounds.contains(value) || self.is_whole && value.fract() != 0.0,
        });
        let Some((index, (&value, (column, bounds)))) = stray else { return Ok(()) };
        let (name, cell) = (&self.name, self.cells.get(index));
        let place = if let Some(cell) = cell.filter(|cell| !cell.name.is_empty()) {
            format!("the column {:?}", cell.name)
        } else if self.shape.last() == Some(&tensor.len()) && tensor.len() > 1 {
            format!("column {index} of {name}")
        } else if let Some(Columns { axis, .. }) = self.columns {
            let noun = if axis + 1 == self.shape.len() { "column" } else { "channel" };
            format!("element {index} of {name}, in {noun} {column},")
        } else {
            format!("element {index} of {name}")
        };
        let cause = cell.and_then(|cell| match () {
            () if value.is_nan() => {
                Some("is missing, and the model takes no missing value there".into())
            }
            () if !cell.is_closed || cell.has_category(value) => None,
            () if cell.texts.is_some() => {
                Some("holds a category that the model does not know".into())
            }
            () => Some(format!("is {value}, which is a category that the model does not know")),
        });
        if let Some(cause) = cause {
            return Err(Error::new(ErrorKind::Range, format!("{place} {cause}")));
        }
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
