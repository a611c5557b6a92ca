//! A function of one cell, with the cuts between which it is monotone.
//!
//! It is evaluated by the operations' own clear meanings, roundings included. Bisection over the order of the floats
//! therefore finds the very last float on one side of a threshold.

use std::rc::Rc;

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::tensor::float_order::{key, of_key};
use ringfold_ir::{Result, Tensor};

use super::steps::{Steps, is_marker, merged, pieces, samples};

/// A formula of more operations is not followed.
const MOST_OPERATIONS: usize = 256;
/// The share of a sum's terms that its formula may lose.
const ROUNDING: f64 = 1e-13;

enum Formula {
    Cell,
    Steps(Steps),
    Apply(Operation, Vec<Rc<Function>>),
}

pub(super) struct Function {
    /// None for a constant.
    pub cell: Option<usize>,
    /// The marker of its cell's column.
    marker: Option<f64>,
    formula: Formula,
    /// On each piece it is monotone, or NaN throughout.
    cuts: Vec<f64>,
    /// If it is this multiple of its cell plus a step function, but for rounding.
    slope: Option<f64>,
    operations: usize,
}

/// Whether [`Function::apply`] can follow `operation`, which then works element by element.
pub(super) fn is_elementwise(operation: &Operation) -> bool {
    let takes_several = matches!(
        operation,
        Add | Subtract
            | Multiply
            | Divide
            | Power
            | Maximum
            | Minimum
            | Where
            | Greater { .. }
            | Equal
    );
    takes_several
        || matches!(operation, IsNan | Sign | Round { .. } | RoundSingle | ReplaceNan { .. })
        || operation.scalar_function().is_some()
}

impl Function {
    pub(super) fn of_cell(cell: usize, marker: Option<f64>) -> Rc<Self> {
        let (cell, slope) = (Some(cell), Some(1.0));
        Rc::new(Self {
            cell,
            marker,
            formula: Formula::Cell,
            cuts: Vec::new(),
            slope,
            operations: 0,
        })
    }

    pub(super) fn of_steps(cell: Option<usize>, steps: Steps) -> Rc<Self> {
        let (cell, cuts) = (cell.filter(|_| steps.number().is_none()), steps.cuts.clone());
        Rc::new(Self {
            cell,
            marker: None,
            formula: Formula::Steps(steps),
            cuts,
            slope: Some(0.0),
            operations: 0,
        })
    }

    pub(super) fn of_number(number: f64) -> Rc<Self> {
        Self::of_steps(None, Steps::constant(number))
    }

    pub(super) fn steps(&self) -> Option<&Steps> {
        if let Formula::Steps(steps) = &self.formula { Some(steps) } else { None }
    }

    fn number(&self) -> Option<f64> {
        self.steps()?.number()
    }

    fn at(&self, points: &[f64]) -> Result<Vec<f64>> {
        Ok(match &self.formula {
            Formula::Cell => points.to_vec(),
            Formula::Steps(steps) => points.iter().map(|&x| steps.at(x)).collect(),
            Formula::Apply(operation, operands) => {
                applied(operation, operands.iter().map(|it| it.at(points)))?
            }
        })
    }

    /// As [`Function::at`], but for the roundings that the server leaves out.
    fn unrounded(&self, points: &[f64]) -> Result<Vec<f64>> {
        match &self.formula {
            Formula::Apply(RoundSingle, operands) => operands[0].unrounded(points),
            Formula::Apply(operation, operands) => {
                applied(operation, operands.iter().map(|it| it.unrounded(points)))
            }
            _ => self.at(points),
        }
    }

    /// Its slope and the step function that is added, if it is such a sum. A missing cell and a marker count as 0 in the product.
    pub(super) fn as_line(&self) -> Result<Option<(f64, Steps)>> {
        let Some(slope) = self.slope else { return Ok(None) };
        if let Some(steps) = self.steps() {
            return Ok(Some((0.0, steps.clone())));
        }
        let lacking =
            self.marker.filter(|_| !pieces(&self.cuts).any(|it| is_marker(it, self.marker)));
        let ends = Vec::from_iter(lacking.into_iter().flat_map(|it| [it.next_down(), it]));
        let cuts = merged(self.cuts.iter().chain(&ends));
        let points = samples(&cuts);
        let is_sent = pieces(&cuts).map(|piece| !is_marker(piece, self.marker)).chain([false]);
        let offset = |((value, x), is_sent): ((f64, &f64), bool)| {
            if is_sent { value - slope * x } else { value }
        };
        let mut offsets = Vec::from_iter(
            self.unrounded(&points)?.into_iter().zip(&points).zip(is_sent).map(offset),
        );
        // Far from 0 the offset is lost in rounding. It does not change at a marker, so the nearer side has it.
        if let Some(at) = pieces(&cuts)
            .position(|it| is_marker(it, self.marker))
            .filter(|&at| at > 0 && at < cuts.len())
        {
            let (near, far) = if points[at] > 0.0 { (at - 1, at + 1) } else { (at + 1, at - 1) };
            if (offsets[far] - offsets[near]).abs()
                <= ROUNDING * (offsets[near].abs() + (slope * points[far]).abs())
            {
                offsets[far] = offsets[near];
            }
        }
        Ok(Some((slope, Steps::new(&cuts, offsets))))
    }

    /// For each of `count` tests of its value, the step function that is 1 where it holds. Each test is monotone.
    pub(super) fn tested(
        &self,
        count: usize,
        holds: impl Fn(usize, f64) -> bool,
    ) -> Result<Vec<Steps>> {
        let (lows, highs): (Vec<_>, Vec<_>) = pieces(&self.cuts).unzip();
        let (at_lows, at_highs) = (self.at(&lows)?, self.at(&highs)?);
        // Each search keeps the keys of two floats with different outcomes.
        let mut searches = Vec::new();
        for (test, piece) in (0..count).flat_map(|test| (0..lows.len()).map(move |it| (test, it))) {
            let below = holds(test, at_lows[piece]);
            if below != holds(test, at_highs[piece]) {
                searches.push((test, below, [key(lows[piece]), key(highs[piece])]));
            }
        }
        while searches.iter().any(|(.., [low, high])| high - low > 1) {
            let middles = searches.iter().map(|&(.., [low, high])| of_key(low.midpoint(high)));
            let values = self.at(&Vec::from_iter(middles))?;
            for ((test, below, ends), value) in searches.iter_mut().zip(values) {
                ends[usize::from(holds(*test, value) != *below)] = ends[0].midpoint(ends[1]);
            }
        }
        let mut cuts = vec![self.cuts.clone(); count];
        searches.into_iter().for_each(|(test, _, [low, _])| cuts[test].push(of_key(low)));
        let outcomes = |(test, cuts): (usize, &Vec<f64>)| {
            let cuts = merged(cuts);
            let values = self.at(&samples(&cuts))?;
            Ok(Steps::new(&cuts, values.into_iter().map(|value| holds(test, value).into())))
        };
        cuts.iter().enumerate().map(outcomes).collect()
    }

    /// The cuts at which it reaches and leaves `number`.
    fn crossings(&self, number: f64) -> Result<Vec<f64>> {
        let sides = self.tested(2, |test, value| value < number || test == 1 && value == number)?;
        Ok(sides.into_iter().flat_map(|side| side.cuts).collect())
    }

    /// Whether its size rises or falls on each piece between `cuts`, which must include its zeros.
    fn trends(&self, cuts: &[f64]) -> Result<Vec<f64>> {
        let (lows, highs): (Vec<_>, Vec<_>) = pieces(cuts).unzip();
        let ends = self.at(&lows)?.into_iter().zip(self.at(&highs)?);
        Ok(ends.map(|(a, b)| f64::from(b.abs() > a.abs()) - f64::from(b.abs() < a.abs())).collect())
    }

    /// The element-wise `operation` of `operands`, if that is a function of one cell whose course is known.
    pub(super) fn apply(
        operation: &Operation,
        operands: Vec<Rc<Self>>,
    ) -> Result<Option<Rc<Self>>> {
        let cell = operands.iter().find_map(|it| it.cell);
        let operations = 1 + operands.iter().map(|it| it.operations).sum::<usize>();
        if operations > MOST_OPERATIONS
            || operands.iter().any(|it| it.cell.is_some() && it.cell != cell)
        {
            return Ok(None);
        }
        let varying =
            Vec::from_iter((0..operands.len()).filter(|&at| operands[at].steps().is_none()));
        let number = |at: usize| operands[at].number();
        let (turns, is_step) = match (operation, &varying[..]) {
            (_, []) | (IsNan, _) => (Vec::new(), true),
            (Sign, _) => (operands[0].crossings(0.0)?, true),
            (Greater { .. } | Equal, &[at]) => match number(1 - at) {
                Some(other) => (operands[at].crossings(other)?, true),
                None => return Ok(None),
            },
            (Divide, [1]) => (operands[1].crossings(0.0)?, false),
            (Power, [0]) | (Abs | Log | Sqrt | Reciprocal, _) => {
                (operands[0].crossings(0.0)?, false)
            }
            (Operation::Function { name, .. }, _) if name == "log1p" => {
                (operands[0].crossings(-1.0)?, false)
            }
            (Multiply, [_, _]) => {
                ([operands[0].crossings(0.0)?, operands[1].crossings(0.0)?].concat(), false)
            }
            (Add | Subtract | Multiply | Divide | Maximum | Minimum, [_])
            | (Where, [1 | 2, ..])
            | (Negate | Round { .. } | RoundSingle | ReplaceNan { .. } | Clamp { .. }, _)
            | (Relu | Exp | Sigmoid | Tanh, _) => (Vec::new(), false),
            _ => return Ok(None),
        };
        let cuts = merged(operands.iter().flat_map(|it| &it.cuts).chain(&turns));
        if is_step {
            let points = samples(&cuts);
            let values = applied(operation, operands.iter().map(|it| it.at(&points)))?;
            return Ok(Some(Self::of_steps(cell, Steps::new(&cuts, values))));
        }
        if *operation == Multiply && varying.len() == 2 {
            let trends = operands[0].trends(&cuts)?.into_iter().zip(operands[1].trends(&cuts)?);
            if trends.into_iter().any(|(a, b)| a * b < 0.0) {
                return Ok(None);
            }
        }
        let marker = operands.iter().find_map(|it| it.marker);
        let slope = slope(operation, &operands, &cuts, marker);
        let formula = Formula::Apply(operation.clone(), operands);
        Ok(Some(Rc::new(Self { cell, marker, formula, cuts, slope, operations })))
    }
}

fn applied(
    operation: &Operation,
    operands: impl Iterator<Item = Result<Vec<f64>>>,
) -> Result<Vec<f64>> {
    let tensor = |operand: Result<_>| Ok(ndarray::ArcArray::from_vec(operand?).into_dyn());
    let operands = operands.map(tensor).collect::<Result<Vec<Tensor>>>()?;
    Ok(operation.apply(&operands)?.into_iter().collect())
}

/// The slope of `operation` of `operands`, if it is the same on every piece between `cuts` but that of the `marker`.
fn slope(
    operation: &Operation,
    operands: &[Rc<Function>],
    cuts: &[f64],
    marker: Option<f64>,
) -> Option<f64> {
    let (slope, number) = (|at: usize| operands[at].slope, |at: usize| operands[at].number());
    let slope = match operation {
        Add => slope(0)? + slope(1)?,
        Subtract => slope(0)? - slope(1)?,
        Negate => -slope(0)?,
        Multiply => [0, 1].into_iter().find_map(|at| Some(slope(at)? * number(1 - at)?))?,
        Divide => slope(0)? / number(1)?,
        RoundSingle | ReplaceNan { .. } => slope(0)?,
        Where => {
            let condition = operands[0].steps()?;
            let is_wide = |&piece: &(f64, f64)| !is_marker(piece, marker);
            let taken = |(low, _)| slope(if condition.at(low) != 0.0 { 1 } else { 2 });
            let slopes = pieces(cuts).filter(is_wide).map(taken).collect::<Option<Vec<_>>>()?;
            slopes.first().copied().filter(|first| slopes.iter().all(|other| other == first))?
        }
        _ => return None,
    };
    slope.is_finite().then_some(slope)
}
