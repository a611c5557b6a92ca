//! A composite operation, written in simpler ones for operands of given shapes.
//!
//! One recipe is the operation's shape rule, its clear meaning, and what the compiler puts in its place. It holds no
//! tensor, so it is cheap whatever the shapes.

use std::cell::RefCell;

use ringfold_ir::{Error, ErrorKind, Result, Tensor};

use super::Operation::{self, *};
use super::shape::{Rule, axis_rule, element_count, reduced_axes};

/// The most steps of one recipe, which bounds the length of a recurrent layer.
const MAX_STEPS: usize = 1 << 20;

/// The value that one step of a [`Recipe`] gives.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Step(usize);

/// What one step of a [`Recipe`] does, with values of type `V`.
#[doc(hidden)]
pub enum StepKind<'a, V> {
    /// Gives a constant.
    Constant(Tensor),
    /// Applies an operation that is not composite.
    Apply(&'a Operation, Vec<V>),
}

enum Source {
    Operand,
    Table(Box<dyn Fn() -> Vec<f64>>),
    Apply(Operation, Vec<Step>),
}

/// The steps of a composite operation. The first are its operands, and the last is its result.
#[doc(hidden)]
pub struct Recipe {
    steps: RefCell<Vec<(Source, Vec<usize>)>>,
    operands: usize,
    result: Step,
}

impl Operation {
    /// Its recipe for operands of `shapes`, if it is composite.
    #[doc(hidden)]
    pub fn recipe(&self, shapes: &[&[usize]]) -> Result<Option<Recipe>> {
        self.check_count(shapes.len()).map_err(|why| self.refusal(shapes, &why))?;
        let operands = shapes.iter().map(|shape| (Source::Operand, shape.to_vec()));
        let steps = RefCell::new(operands.collect());
        let recipe = Recipe { steps, operands: shapes.len(), result: Step(0) };
        let result = match self {
            Function { name, parameters } => super::functions::decompose(&recipe, name, parameters),
            _ => self.decompose(&recipe),
        };
        let named = |fault: Error| {
            Error::new(fault.kind(), self.refusal(shapes, fault.message()).message())
        };
        Ok(result.transpose().map_err(named)?.map(|result| Recipe { result, ..recipe }))
    }
}

impl Recipe {
    /// The result for `operands`, where `step` makes the value of each step.
    pub fn follow<V: Clone>(
        &self,
        operands: &[V],
        mut step: impl FnMut(StepKind<'_, V>) -> Result<V>,
    ) -> Result<V> {
        let mut values = operands.to_vec();
        for (source, shape) in self.steps.borrow().iter() {
            values.push(step(match source {
                Source::Operand => continue,
                Source::Table(elements) => StepKind::Constant(
                    Tensor::from_shape_vec(&shape[..], elements())
                        .map_err(|cause| Error::wrap(ErrorKind::Structure, cause))?,
                ),
                Source::Apply(operation, steps) => StepKind::Apply(
                    operation,
                    steps.iter().map(|it| values[it.0].clone()).collect(),
                ),
            })?);
        }
        Ok(values.swap_remove(self.result.0))
    }

    pub(crate) fn run(&self, operands: &[Tensor]) -> Result<Tensor> {
        self.follow(operands, |step| match step {
            StepKind::Constant(tensor) => Ok(tensor),
            StepKind::Apply(operation, operands) => operation.apply(&operands),
        })
    }

    pub(super) fn result_shape(&self) -> Vec<usize> {
        self.shape(self.result)
    }

    /// The sum of [`Operation::steps`] over all of its operations and tables.
    pub(super) fn steps(&self) -> Result<usize> {
        let steps = self.steps.borrow();
        steps.iter().try_fold(0_usize, |sum, (source, shape)| {
            Ok(sum.saturating_add(match source {
                Source::Apply(operation, operands) => operation
                    .steps(&Vec::from_iter(operands.iter().map(|it| &steps[it.0].1[..])))?,
                _ => super::weight_count(shape)?,
            }))
        })
    }

    /// The first operands.
    pub(super) fn operands<const N: usize>(&self) -> [Step; N] {
        std::array::from_fn(Step)
    }

    /// The operand at `index`, if there is one.
    pub(super) fn optional(&self, index: usize) -> Option<Step> {
        (index < self.operands).then_some(Step(index))
    }

    pub(super) fn shape(&self, step: Step) -> Vec<usize> {
        self.steps.borrow()[step.0].1.clone()
    }

    fn push(&self, source: Source, shape: Vec<usize>) -> Result<Step> {
        element_count(&shape)?;
        let mut steps = self.steps.borrow_mut();
        if steps.len() >= MAX_STEPS {
            let message = format!("it passes the limit of {MAX_STEPS} simpler operations");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        steps.push((source, shape));
        Ok(Step(steps.len() - 1))
    }

    /// Adds `operation`, or its own steps if it is composite too.
    pub(super) fn op(&self, operation: Operation, operands: &[Step]) -> Result<Step> {
        let shapes = Vec::from_iter(operands.iter().map(|&operand| self.shape(operand)));
        let shapes = Vec::from_iter(shapes.iter().map(Vec::as_slice));
        let Some(Self { steps, result, .. }) = operation.recipe(&shapes)? else {
            let shape = operation.result_shape(&shapes)?;
            return self.push(Source::Apply(operation, operands.to_vec()), shape);
        };
        let mut own = operands.to_vec();
        for (mut source, shape) in steps.into_inner().into_iter().skip(operands.len()) {
            if let Source::Apply(_, operands) = &mut source {
                operands.iter_mut().for_each(|operand| *operand = own[operand.0]);
            }
            own.push(self.push(source, shape)?);
        }
        Ok(own[result.0])
    }

    /// Adds a constant of `shape`, whose `elements` are computed only when it is needed.
    pub(super) fn table(
        &self,
        shape: &[usize],
        elements: impl Fn() -> Vec<f64> + 'static,
    ) -> Result<Step> {
        self.push(Source::Table(Box::new(elements)), shape.to_vec())
    }

    /// Adds the matrix that is 1 where `holds` of the row and the column, and otherwise 0.
    pub(super) fn indicator(
        &self,
        [rows, columns]: [usize; 2],
        holds: impl Fn(i64, i64) -> bool + 'static,
    ) -> Result<Step> {
        self.table(&[rows, columns], move || {
            let at = |index| f64::from(holds((index / columns) as i64, (index % columns) as i64));
            (0..rows * columns).map(at).collect()
        })
    }

    pub(super) fn number(&self, number: f64) -> Result<Step> {
        self.table(&[], move || vec![number])
    }

    /// `factor * x + offset`, without the steps that change nothing.
    pub(super) fn affine(&self, mut x: Step, factor: f64, offset: f64) -> Result<Step> {
        for (operation, number, neutral) in [(Multiply, factor, 1.0), (Add, offset, 0.0)] {
            if number != neutral {
                x = self.op(operation, &[x, self.number(number)?])?;
            }
        }
        Ok(x)
    }

    pub(super) fn reshape(&self, x: Step, shape: &[usize]) -> Result<Step> {
        element_count(shape)?;
        if self.shape(x) == shape {
            return Ok(x);
        }
        self.op(Reshape { shape: shape.iter().map(|&extent| extent as i64).collect() }, &[x])
    }

    pub(super) fn permute(&self, x: Step, axes: &[usize]) -> Result<Step> {
        if axes.is_sorted() {
            return Ok(x);
        }
        self.op(Permute { axes: axes.iter().map(|&axis| axis as i64).collect() }, &[x])
    }

    /// `x` with `axis` and its last axis exchanged.
    pub(super) fn swap_with_last(&self, x: Step, axis: usize) -> Result<Step> {
        let mut order = Vec::from_iter(0..self.shape(x).len());
        let last = order.len() - 1;
        order.swap(axis, last);
        self.permute(x, &order)
    }

    /// `count` positions of `axis`, from `start` on.
    pub(super) fn slice(&self, x: Step, axis: i64, start: usize, count: usize) -> Result<Step> {
        let (start, stop) = (Some(start as i64), Some((start + count) as i64));
        self.op(Slice { axis, start, stop, step: 1 }, &[x])
    }

    /// The axis of `x` that `index` names.
    pub(super) fn axis(&self, x: Step, index: i64) -> Result<usize> {
        checked(axis_rule(index, self.shape(x).len()))
    }

    /// The axes of `x` that a reduction over `axes` takes, and the shape of its result.
    pub(super) fn reduction(
        &self,
        x: Step,
        axes: &[i64],
        keepdims: bool,
    ) -> Result<(Vec<usize>, Vec<usize>)> {
        let shape = self.shape(x);
        let result = Sum { axes: axes.to_vec(), keepdims }.result_shape(&[&shape])?;
        Ok((reduced_axes(axes, shape.len()).unwrap_or_default(), result))
    }
}

/// The refusal of operands or attributes that do not fit.
pub(super) fn misfit<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::new(ErrorKind::Input, why.into()))
}

pub(super) fn checked<T>(rule: Rule<T>) -> Result<T> {
    rule.or_else(misfit)
}
