//! What each element of each secret is, for as long as some are functions of one cell.

use std::rc::Rc;

use ringfold_dialects::table::Column;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::{Error, ErrorKind, OpRef, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use super::function::{Function, is_elementwise};
use super::steps::{Steps, merged, samples};
use crate::analyses::shapes::Shapes;

/// A larger tensor is not followed, nor an operation that takes more steps on all pieces of a cell.
const MOST_ELEMENTS: usize = 1 << 20;
const MOST_STEPS: usize = 1 << 30;

#[derive(Clone)]
pub(super) struct Element {
    pub function: Option<Rc<Function>>,
    /// The value that computes it, and its position there. Moves do not change these.
    pub origin: (Value, usize),
}

impl Element {
    /// 1 where it is not 0, if it is a step function.
    pub(super) fn truth(&self) -> Option<Self> {
        let function = self.function.as_ref()?;
        let truth = function.steps()?.map(|value| (value != 0.0).into());
        Some(Self { function: Some(Function::of_steps(function.cell, truth)), ..*self })
    }
}

pub(super) struct Elements<'a> {
    shapes: &'a Shapes,
    followed: FxHashMap<Value, Vec<Element>>,
}

fn tensor(shape: &[usize], numbers: impl Iterator<Item = f64>) -> Result<Tensor> {
    Tensor::from_shape_vec(shape, numbers.collect())
        .map_err(|it| Error::wrap(ErrorKind::Structure, it))
}

impl<'a> Elements<'a> {
    /// For `arguments`, whose elements are the cells in order.
    pub(super) fn new(shapes: &'a Shapes, arguments: &[Value], columns: &[Column]) -> Self {
        let (mut own, mut first) = (Self { shapes, followed: FxHashMap::default() }, 0);
        for &argument in arguments {
            let cells = first..first + own.count(argument);
            first = cells.end;
            if shapes.is_secret(argument) {
                own.insert(
                    argument,
                    cells.map(|cell| Some(Function::of_cell(cell, columns[cell].marker()))),
                );
            }
        }
        own
    }

    fn insert(&mut self, value: Value, functions: impl IntoIterator<Item = Option<Rc<Function>>>) {
        let element = |(at, function)| Element { function, origin: (value, at) };
        self.followed.insert(value, functions.into_iter().enumerate().map(element).collect());
    }

    fn shape(&self, value: Value) -> &'a [usize] {
        self.shapes.shape(value).unwrap_or_default()
    }

    fn count(&self, value: Value) -> usize {
        self.shape(value).iter().product()
    }

    pub(super) fn is_followed(&self, value: Value) -> bool {
        self.followed.contains_key(&value)
    }

    /// The elements of any value, in row-major order.
    pub(super) fn of(&self, value: Value) -> Vec<Element> {
        self.followed.get(&value).cloned().unwrap_or_else(|| {
            let mut numbers = self.shapes.constant(value).into_iter().flatten();
            let element = |at| Element {
                function: numbers.next().map(|&number| Function::of_number(number)),
                origin: (value, at),
            };
            (0..self.count(value)).map(element).collect()
        })
    }

    /// Learns what `op` gives.
    pub(super) fn follow(&mut self, op: OpRef<'_>) -> Result<()> {
        let (Ok(operation), &[result], operands) = (Operation::of(op), op.results(), op.operands())
        else {
            return Ok(());
        };
        let is_shaped = operands.iter().chain([&result]).all(|&it| self.shapes.shape(it).is_some());
        let is_test = operation == IsNan && self.shapes.is_secret(result);
        let has_cells = operands.iter().any(|&it| self.is_followed(it));
        if !(is_shaped && (is_test || has_cells)) || self.count(result) > MOST_ELEMENTS {
            return Ok(());
        }
        // The guard refuses a NaN that the server computes, but only in a value that the results still need.
        let is_computed = |it: &Element| it.function.is_none();
        if is_test
            && op.program().uses(operands[0]).len() == 1
            && self.of(operands[0]).iter().any(is_computed)
        {
            return Err(op.error(
                ErrorKind::Unsupported,
                "looks for NaN in what is computed from several columns; look in those",
            ));
        }
        let index = operation.index_operand().map(|at| operands[at]);
        if operation.moves_elements() && index.is_none_or(|it| self.shapes.constant(it).is_some()) {
            let moved = self.moved(&operation, operands, result)?;
            self.followed.insert(result, moved);
            return Ok(());
        }
        let functions = match is_elementwise(&operation) {
            true => self.elementwise(&operation, operands, result)?,
            false => self.tabulated(&operation, operands, result)?,
        };
        if functions.iter().any(Option::is_some) {
            self.insert(result, functions);
        }
        Ok(())
    }

    fn moved(
        &self,
        operation: &Operation,
        operands: &[Value],
        result: Value,
    ) -> Result<Vec<Element>> {
        // No fill of a move is a whole number and so odd a fraction.
        const MARK: f64 = 0.314_453_125;
        let mut all = Vec::new();
        let mut numbered = |(at, &operand): (usize, &Value)| match self.shapes.constant(operand) {
            Some(indices) if operation.index_operand() == Some(at) => Ok(indices.clone()),
            _ => {
                let first = all.len();
                all.extend(self.of(operand));
                tensor(self.shape(operand), (first..all.len()).map(|it| it as f64 + MARK))
            }
        };
        let numbers = operands.iter().enumerate().map(&mut numbered).collect::<Result<Vec<_>>>()?;
        let element = |(at, number): (usize, f64)| match all.get(number as usize) {
            Some(element) if number.fract() == MARK => element.clone(),
            _ => Element { function: Some(Function::of_number(number)), origin: (result, at) },
        };
        Ok(operation.apply(&numbers)?.into_iter().enumerate().map(element).collect())
    }

    fn elementwise(
        &self,
        operation: &Operation,
        operands: &[Value],
        result: Value,
    ) -> Result<Vec<Option<Rc<Function>>>> {
        // Arithmetic that spreads cells over a larger tensor is a layer, whose axes the packer needs.
        let spreads =
            operands.iter().all(|&it| !self.is_followed(it) || self.count(it) < self.count(result));
        let is_step = |it: &Element| it.function.as_ref().is_some_and(|own| own.steps().is_some());
        let has_steps =
            operands.iter().filter_map(|it| self.followed.get(it)).flatten().all(is_step);
        if spreads && !has_steps && !matches!(operation, Greater { .. } | Equal | IsNan) {
            return Ok(Vec::new());
        }
        let widen = Broadcast { shape: self.shape(result).to_vec() };
        let wide = operands.iter().map(|&operand| self.moved(&widen, &[operand], result));
        let wide = wide.collect::<Result<Vec<_>>>()?;
        let function = |at: usize| match wide.iter().map(|own| own[at].function.clone()).collect() {
            Some(functions) => Function::apply(operation, functions),
            // No NaN reaches the server.
            None => Ok((*operation == IsNan).then(|| Function::of_number(0.0))),
        };
        (0..self.count(result)).map(function).collect()
    }

    /// The results of any operation on step functions of one cell, by running it on each piece.
    fn tabulated(
        &self,
        operation: &Operation,
        operands: &[Value],
        result: Value,
    ) -> Result<Vec<Option<Rc<Function>>>> {
        let varying = operands.iter().filter(|&&it| self.shapes.constant(it).is_none());
        let Some(varying) = varying.map(|it| self.followed.get(it)).collect::<Option<Vec<_>>>()
        else {
            return Ok(Vec::new());
        };
        let functions = || varying.iter().copied().flatten().map(|it| it.function.as_deref());
        let cell = functions().find_map(|it| it?.cell);
        let steps =
            functions().map(|it| it.filter(|it| it.cell.is_none() || it.cell == cell)?.steps());
        let Some(steps) = steps.collect::<Option<Vec<_>>>() else { return Ok(Vec::new()) };
        let cuts = merged(steps.iter().flat_map(|it| &it.cuts));
        let shapes = Vec::from_iter(operands.iter().map(|&it| self.shape(it)));
        if operation.steps(&shapes)?.saturating_mul(cuts.len()) > MOST_STEPS {
            return Ok(Vec::new());
        }
        let results = |x: f64| {
            let mut numbers = steps.iter().map(|it| it.at(x));
            let mut operand = |&it: &Value| match self.shapes.constant(it) {
                Some(constant) => Ok(constant.clone()),
                None => tensor(self.shape(it), numbers.by_ref().take(self.count(it))),
            };
            // A piece on which it fails, as on an index that is NaN, has no result.
            let outcome =
                operation.apply(&operands.iter().map(&mut operand).collect::<Result<Vec<_>>>()?);
            Ok(outcome.map_or_else(|_| vec![f64::NAN; self.count(result)], Vec::from_iter))
        };
        let table = samples(&cuts).into_iter().map(results).collect::<Result<Vec<_>>>()?;
        let steps = |at: usize| Steps::new(&cuts, table.iter().map(|row| row[at]));
        Ok((0..self.count(result)).map(|at| Some(Function::of_steps(cell, steps(at)))).collect())
    }
}
