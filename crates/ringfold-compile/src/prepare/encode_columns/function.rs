//! A function of one cell, with the cuts between which it is monotone.
//!
//! It is evaluated by the operations' own clear meanings, roundings included. Bisection over the order of the floats
//! therefore finds the very last float on one side of a threshold.

use std::rc::Rc;

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::tensor::float_order::{key, of_key};
use ringfold_ir::{Result, Tensor};

use super::steps::{Steps, merged, pieces, samples};

/// A formula of more operations is not followed.
const MOST_OPERATIONS: usize = 256;
/// A piece that is narrower than this share of its size is one number, but for rounding to 32 bits.
const POINT: f64 = 1.0 / (1 << 22) as f64;

enum Formula {
    Cell,
    Steps(Steps),
    Apply(Operation, Vec<Rc<Function>>),
}

pub(super) struct Function {
    /// None for a constant.
    pub cell: Option<usize>,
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
    pub(super) fn of_cell(cell: usize) -> Rc<Self> {
        let (cell, slope) = (Some(cell), Some(1.0));
        Rc::new(Self { cell, formula: Formula::Cell, cuts: Vec::new(), slope, operations: 0 })
    }

    pub(super) fn of_steps(cell: Option<usize>, steps: Steps) -> Rc<Self> {
        let (cell, cuts) = (cell.filter(|_| steps.number().is_none()), steps.cuts.clone());
        Rc::new(Self {
            cell,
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
            Formula::Apply(operation, operands) => applied(operation, operands, points)?,
        })
    }

    /// Its slope and the step function that is added, if it is such a sum. A missing cell counts as 0 in the product.
    pub(super) fn as_line(&self) -> Result<Option<(f64, Steps)>> {
        let Some(slope) = self.slope else { return Ok(None) };
        let points = samples(&self.cuts);
        let offset = |(value, x): (f64, &f64)| if x.is_nan() { value } else { value - slope * x };
        let offsets = self.at(&points)?.into_iter().zip(&points).map(offset);
        Ok(Some((slope, self.steps().cloned().unwrap_or_else(|| Steps::new(&self.cuts, offsets)))))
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
            let values = applied(operation, &operands, &samples(&cuts))?;
            return Ok(Some(Self::of_steps(cell, Steps::new(&cuts, values))));
        }
        if *operation == Multiply && varying.len() == 2 {
            let trends = operands[0].trends(&cuts)?.into_iter().zip(operands[1].trends(&cuts)?);
            if trends.into_iter().any(|(a, b)| a * b < 0.0) {
                return Ok(None);
            }
        }
        let slope = slope(operation, &operands, &cuts);
        let formula = Formula::Apply(operation.clone(), operands);
        Ok(Some(Rc::new(Self { cell, formula, cuts, slope, operations })))
    }
}

fn applied(operation: &Operation, operands: &[Rc<Function>], points: &[f64]) -> Result<Vec<f64>> {
    let tensor =
        |operand: &Rc<Function>| Ok(ndarray::ArcArray::from_vec(operand.at(points)?).into_dyn());
    let operands = operands.iter().map(tensor).collect::<Result<Vec<Tensor>>>()?;
    Ok(operation.apply(&operands)?.into_iter().collect())
}

/// The slope of `operation` of `operands`, if it is the same on every piece between `cuts` but single numbers.
fn slope(operation: &Operation, operands: &[Rc<Function>], cuts: &[f64]) -> Option<f64> {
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
            let is_wide = |(low, high): &(f64, f64)| high - low > POINT * low.abs().max(1e-30);
            let taken = |(low, _)| slope(if condition.at(low) != 0.0 { 1 } else { 2 });
            let slopes = pieces(cuts).filter(is_wide).map(taken).collect::<Option<Vec<_>>>()?;
            slopes.first().copied().filter(|first| slopes.iter().all(|other| other == first))?
        }
        _ => return None,
    };
    slope.is_finite().then_some(slope)
}
