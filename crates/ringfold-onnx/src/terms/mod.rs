//! The values of a graph while it is read: constants, and operations that wait to be written to the Program.
//!
//! An operation on constants is folded at once. A term comes after its operands, and only the terms that an output
//! needs are written. All folding draws on an allowance that grows with the weights in the file, so that a small
//! file cannot ask for much memory or time.

mod cells;
mod program;
mod singles;
mod text;
mod types;

use std::ops::Index;

use ringfold_dialects::Role;
use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::{MAX_ELEMENTS, Operation, broadcast_shapes, element_count};
use ringfold_ir::{Error, ErrorKind, Location, Name, Result, Tensor};

pub(super) use self::cells::Draft;
use self::cells::Traces;
use super::{invalid, printable, unsupported};

/// The elements that may be computed for a model without weights.
const BASE_ALLOWANCE: usize = 1 << 24;
/// What each stored element adds to that.
const ALLOWANCE_PER_WEIGHT: usize = 8;
/// What a term costs beside its elements.
const TERM_COST: usize = 32;
/// The steps of arithmetic that cost as much as an element.
const STEPS_PER_ELEMENT: usize = 64;

/// The index of a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Term(usize);

/// How a term gets its value.
#[derive(Clone)]
pub(super) enum Form {
    Input(Role),
    /// Known elements, in row-major order.
    Constant(Tensor),
    Apply(Operation, Vec<Term>),
    /// Text outside a model of a table, or a class label that cannot be computed.
    Label,
    Sequence(Vec<Term>),
}

/// What is known of a term.
#[derive(Clone)]
pub(super) struct Facts {
    pub form: Form,
    pub shape: Vec<usize>,
    pub element: Element,
    /// Whether every element is proved to be above 0.
    pub positive: bool,
    /// Whether no element can be below 0.
    pub nonnegative: bool,
    /// Whether it holds the codes of texts.
    pub is_text: bool,
    /// The cells of a table that its elements come from, if any comes from one alone.
    traces: Option<Traces>,
    /// Whether it is a class label: the position of the best score, or what a table of classes makes of that.
    pub is_label: bool,
    /// The term that this one tests for NaN.
    pub nan_test: Option<Term>,
    /// Whether every element is proved to be a whole number.
    whole: bool,
    /// Whether it has been brought to its type, as a node's output is. A step inside an operator is not.
    settled: bool,
    /// Whether it is an integer that depends on an input, and whose range must be checked.
    may_wrap: bool,
    name: Option<Name>,
    location: Location,
}

/// All terms of one model.
pub(super) struct Terms {
    all: Vec<Facts>,
    /// Where new terms come from.
    pub location: Location,
    /// What is known so far, in a model of a table.
    pub table: Option<Draft>,
    weights: usize,
    spent: usize,
}

impl Index<Term> for Terms {
    type Output = Facts;

    fn index(&self, term: Term) -> &Facts {
        &self.all[term.0]
    }
}

impl Terms {
    pub fn new(location: Location) -> Self {
        Self { all: Vec::new(), location, table: None, weights: 0, spent: 0 }
    }

    /// Counts stored elements, which raise the allowance.
    pub fn admit_weights(&mut self, count: usize) -> Result<()> {
        if self.weights + count > MAX_ELEMENTS {
            let message = format!("the model passes the limit of {MAX_ELEMENTS} stored numbers");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.weights += count;
        Ok(())
    }

    /// Pays for computing a tensor of `shape`, and gives its number of elements.
    pub fn afford(&mut self, shape: &[usize]) -> Result<usize> {
        let count = element_count(shape)?;
        self.spend(count).map(|()| count)
    }

    fn spend(&mut self, count: usize) -> Result<()> {
        let allowance = BASE_ALLOWANCE + ALLOWANCE_PER_WEIGHT * self.weights;
        if self.spent.saturating_add(count) > allowance {
            let message = format!("reading the model would compute more than {allowance} numbers");
            return Err(Error::new(ErrorKind::Limit, message)
                .note("fold the constants when exporting it, so that the file holds them"));
        }
        self.spent += count;
        Ok(())
    }

    /// Adds a term as it is.
    pub fn push(&mut self, form: Form, shape: Vec<usize>, element: Element) -> Result<Term> {
        self.spend(TERM_COST)?;
        let positive = match &form {
            Form::Constant(tensor) => tensor.iter().all(|&x| x > 0.0),
            Form::Apply(operation, operands) => self.stays_positive(operation, operands),
            _ => false,
        };
        let nonnegative = match &form {
            Form::Constant(tensor) => tensor.iter().all(|&x| x >= 0.0),
            Form::Apply(operation, operands) => {
                positive || self.stays_nonnegative(operation, operands)
            }
            _ => false,
        };
        let whole = self.is_whole(&form, element);
        self.all.push(Facts {
            is_label: matches!(form, Form::Label),
            form,
            shape,
            element,
            positive,
            nonnegative,
            is_text: false,
            traces: None,
            nan_test: None,
            whole,
            settled: false,
            may_wrap: false,
            name: None,
            location: self.location.clone(),
        });
        Ok(Term(self.all.len() - 1))
    }

    fn stays_positive(&self, operation: &Operation, operands: &[Term]) -> bool {
        use Operation::*;
        match operation {
            Exp | Sigmoid | Softmax { .. } => true,
            Concatenate { .. } if self.table.is_none() => false,
            Add
            | Multiply
            | Divide
            | Reciprocal
            | Sum { .. }
            | Reshape { .. }
            | Concatenate { .. } => {
                operands.iter().all(|&x| self[x].positive && !self[x].shape.contains(&0))
            }
            _ => false,
        }
    }

    fn stays_nonnegative(&self, operation: &Operation, operands: &[Term]) -> bool {
        use Operation::*;
        let mut each = operands.iter().map(|&x| self[x].nonnegative);
        match operation {
            Equal | Greater { .. } | Abs | Sqrt | Relu => true,
            Take { .. } => self[operands[0]].nonnegative,
            Clamp { min: Some(min), max } => *min >= 0.0 && max.is_none_or(|max| max >= 0.0),
            Maximum => each.any(|own| own),
            Add | Multiply | Divide | Reciprocal | Sum { .. } | Max { .. } => each.all(|own| own),
            Reshape { .. } | Concatenate { .. } => each.all(|own| own),
            _ => false,
        }
    }

    /// Marks `term` as a label, unless it is a constant.
    pub fn as_label(&mut self, term: Term) -> Term {
        self.all[term.0].is_label |= self.known(term).is_none();
        term
    }

    /// Adds a term that is not a tensor of numbers.
    pub fn opaque(&mut self, form: Form) -> Result<Term> {
        self.push(form, Vec::new(), Element::INT64)
    }

    /// Adds a constant whose elements are stored or paid for.
    pub fn constant(
        &mut self,
        shape: &[usize],
        element: Element,
        elements: impl IntoIterator<Item = f64>,
    ) -> Result<Term> {
        let elements: Vec<_> = elements.into_iter().collect();
        let count = elements.len();
        let tensor = Tensor::from_shape_vec(shape, elements)
            .map_err(|_| invalid(format!("{count} numbers do not make the shape {shape:?}")))?;
        self.push(Form::Constant(tensor), shape.to_vec(), element)
    }

    /// Adds the constant that has `number(i)` at row-major position `i`.
    pub fn tabulate(
        &mut self,
        shape: &[usize],
        element: Element,
        number: impl FnMut(usize) -> f64,
    ) -> Result<Term> {
        let count = self.afford(shape)?;
        self.constant(shape, element, (0..count).map(number))
    }

    pub fn number(&mut self, number: f64) -> Result<Term> {
        self.constant(&[], Element::Double, [number])
    }

    /// Names `term`, unless it has a name. The name of a constant becomes its material's symbol.
    pub fn name(&mut self, term: Term, name: &str) {
        self.all[term.0].name.get_or_insert_with(|| name.into());
    }

    /// `term` under another type, with the same elements.
    pub fn with_element(&mut self, term: Term, element: Element) -> Result<Term> {
        if self[term].element == element {
            return Ok(term);
        }
        let shape = self[term].shape.iter().map(|&extent| extent as i64).collect();
        let copy = self.apply(Operation::Reshape { shape }, &[term])?;
        self.all[copy.0].element = element;
        Ok(copy)
    }

    pub fn rank(&self, term: Term) -> usize {
        self[term].shape.len()
    }

    pub fn shape(&self, term: Term) -> Vec<usize> {
        self[term].shape.clone()
    }

    /// The elements of `term`, if it is a constant.
    pub fn known(&self, term: Term) -> Option<&[f64]> {
        match &self[term].form {
            Form::Constant(tensor) => tensor.as_slice(),
            _ => None,
        }
    }

    /// The one element of `term`, if it is such a constant.
    pub fn scalar(&self, term: Term) -> Option<f64> {
        self.known(term).filter(|known| known.len() == 1).map(|known| known[0])
    }

    /// The number that fills `term`, if it is such a constant.
    pub fn uniform(&self, term: Term) -> Option<f64> {
        let known = self.known(term)?;
        known.first().copied().filter(|first| known.iter().all(|x| x == first))
    }

    /// Where `x` is NaN. Of what is encrypted, only the cells of a table can be.
    pub fn is_nan(&mut self, x: Term) -> Result<Term> {
        if self.known(x).is_some() {
            return self.combine([x], Element::Boolean, |[x]| x.is_nan().into());
        }
        let test = match self.is_traced(x) {
            true => self.apply(Operation::IsNan, &[x])?,
            false => self.tabulate(&self.shape(x), Element::Boolean, |_| 0.0)?,
        };
        self.all[test.0].nan_test = Some(x);
        Ok(test)
    }

    /// The elements of `term`, which must be a constant.
    pub fn numbers(&self, term: Term) -> Result<&[f64]> {
        self.known(term).ok_or_else(|| {
            let name = printable(self[term].name.as_deref().unwrap_or_default());
            unsupported(format!("\"{name}\" must be a constant here, but depends on an input"))
        })
    }

    /// The elements of a constant as integers. One past 2^53 is rounded, which an end of a slice bears.
    pub fn integers(&self, term: Term) -> Result<Vec<i64>> {
        Ok(self.numbers(term)?.iter().map(|&x| x as i64).collect())
    }

    /// Refuses a term that is not a tensor which can be computed.
    pub fn check_tensor(&self, term: Term) -> Result<()> {
        let what = match self[term].form {
            Form::Label => "text, or a label that is no number",
            Form::Sequence(_) => "a sequence, where a tensor is needed",
            _ => return Ok(()),
        };
        Err(unsupported(format!("it takes {what}")).note(format!("from {}", self[term].location)))
    }

    /// `operation` on `operands`, folded if all are constants. It has the type of the first that is no condition.
    pub fn apply(&mut self, operation: Operation, operands: &[Term]) -> Result<Term> {
        let is_text = self.gives_text(&operation, operands)?;
        let result = self.fold_or_defer(operation.clone(), operands)?;
        self.all[result.0].is_text = is_text;
        self.follow(&operation, operands, result)?;
        self.check_arithmetic(&operation, operands, result).map(|()| result)
    }

    fn fold_or_defer(&mut self, operation: Operation, operands: &[Term]) -> Result<Term> {
        operands.iter().try_for_each(|&operand| self.check_tensor(operand))?;
        let shapes: Vec<_> = operands.iter().map(|&x| self[x].shape.as_slice()).collect();
        let shape = operation.result_shape(&shapes)?;
        let element = match operation {
            Operation::Greater { .. } | Operation::Equal | Operation::IsNan => Element::Boolean,
            Operation::ArgSort { .. } => Element::INT64,
            Operation::Where => self[operands[1]].element,
            _ => self[operands[0]].element,
        };
        let constant = |&operand: &Term| match &self[operand].form {
            Form::Constant(tensor) => Some(tensor.clone()),
            _ => None,
        };
        let Some(tensors) = operands.iter().map(constant).collect::<Option<Vec<_>>>() else {
            return self.push(Form::Apply(operation, operands.to_vec()), shape, element);
        };
        let steps = operation.steps(&shapes)?;
        self.afford(&shape)?;
        self.spend(steps / STEPS_PER_ELEMENT)?;
        let folded = self.push(Form::Constant(operation.apply(&tensors)?), shape, element)?;
        // A transposed or scaled weight keeps the name that its author knows.
        let largest = operands.iter().zip(&tensors).max_by_key(|(_, tensor)| tensor.len());
        self.all[folded.0].name = largest.and_then(|(&operand, _)| self[operand].name.clone());
        Ok(folded)
    }

    /// `operation` on `x` and a number.
    pub fn with_number(&mut self, operation: Operation, x: Term, number: f64) -> Result<Term> {
        let number = self.number(number)?;
        self.apply(operation, &[x, number])
    }

    /// `factor * x`.
    pub fn scale(&mut self, x: Term, factor: f64) -> Result<Term> {
        if factor == 1.0 { Ok(x) } else { self.with_number(Operation::Multiply, x, factor) }
    }

    pub fn reshape(&mut self, x: Term, shape: &[usize]) -> Result<Term> {
        element_count(shape)?;
        if self[x].shape == shape {
            return Ok(x);
        }
        self.apply(Operation::Reshape { shape: shape.iter().map(|&n| n as i64).collect() }, &[x])
    }

    pub fn permute(&mut self, x: Term, axes: &[usize]) -> Result<Term> {
        if axes.iter().copied().eq(0..self.rank(x)) {
            return Ok(x);
        }
        self.apply(Operation::Permute { axes: axes.iter().map(|&a| a as i64).collect() }, &[x])
    }

    pub fn broadcast(&mut self, x: Term, shape: &[usize]) -> Result<Term> {
        if self[x].shape == shape {
            return Ok(x);
        }
        self.apply(Operation::Broadcast { shape: shape.to_vec() }, &[x])
    }

    /// The positions of `x` from `start` up to `stop` on `axis`.
    pub fn slice(&mut self, x: Term, axis: usize, start: usize, stop: usize) -> Result<Term> {
        if (start, Some(&stop)) == (0, self[x].shape.get(axis)) {
            return Ok(x);
        }
        let (start, stop) = (Some(start as i64), Some(stop as i64));
        self.apply(Operation::Slice { axis: axis as i64, start, stop, step: 1 }, &[x])
    }

    /// The shape that `operands` broadcast to.
    pub fn joint_shape(&self, operands: &[Term]) -> Result<Vec<usize>> {
        operands.iter().try_fold(Vec::new(), |joint, &x| {
            let shape = &self[x].shape;
            let wider = broadcast_shapes(&joint, shape).ok_or_else(|| {
                invalid(format!("the shapes {joint:?} and {shape:?} do not broadcast"))
            })?;
            element_count(&wider).map(|_| wider)
        })
    }

    /// `f` on the elements of constants that broadcast.
    pub fn combine<const N: usize>(
        &mut self,
        operands: [Term; N],
        element: Element,
        f: impl Fn([f64; N]) -> f64,
    ) -> Result<Term> {
        let shape = self.joint_shape(&operands)?;
        let count = self.afford(&shape)?;
        let mut columns = Vec::new();
        for operand in operands {
            self.numbers(operand)?;
            let full = self.broadcast(operand, &shape)?;
            columns.push(self.numbers(full)?.to_vec());
        }
        let number = |index: usize| f(std::array::from_fn(|operand| columns[operand][index]));
        self.constant(&shape, element, (0..count).map(number))
    }
}
