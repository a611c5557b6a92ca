//! `expand-comparisons`: every comparison, choice and look-up of secrets is written with signs, roundings and ranks, each with a gap.
//!
//! Whole numbers are compared with the threshold half way between two of them, so ties are exact and nothing is refused. So
//! are whole numbers over one denominator. The client then accepts only whole numbers in the arguments that this rests on. Other numbers get a gap: a pair that is
//! nearer is right, or refused by the guard. A result that is whole and follows a comparison is a label.

use std::sync::Arc;

use ndarray::Axis;
use ringfold_dialects::tensor::{
    self,
    Operation::{self, *},
    RoundMode,
};
use ringfold_dialects::{Attribute, Interval, ProgramMetadata};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Block, Error, ErrorKind, Figure, OpRef, Result, Tensor, Value};
use ringfold_plan::{Checks, coarse};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analyses::range::{prove_ranges, values_on};
use crate::analyses::shapes::Shapes;
use crate::analyses::whole::{Whole, common, is_whole};
use crate::cut::look_ups;
use crate::emit::{Emit, finish, straight_line, sweep};
use crate::goal::{Calibration, Goal};

/// The least distance from a tie that a sign, a rounding or a ranking must tell.
pub(crate) const GAP: Attribute<f64> = Attribute::new("ringfold.gap");
/// Marks one whose argument keeps that distance for every input.
pub(crate) const IS_APART: Attribute<bool> = Attribute::new("ringfold.is_apart");

/// The default gap, as a share of the compared numbers' spread: the most for one comparison in a call, and the least.
const WIDEST_GAP: f64 = 1.0 / 1024.0;
const NARROWEST_GAP: f64 = 1.0 / (1 << 18) as f64;
/// The most values that an index may take which is computed under encryption.
const MOST_INDICES: f64 = 4096.0;
/// A larger result is no label. Nor is any, where that would tighten the tolerance of other results by more than this factor.
const LARGEST_LABEL: f64 = 4096.0;
const MOST_TIGHTENING: f64 = 64.0;

/// The pass.
pub fn expand_comparisons() -> Arc<dyn Pass> {
    let summary =
        "Writes comparisons, choices and look-ups of secrets with signs, and sets their gaps.";
    pass::from_fn("expand-comparisons", summary, run)
}

/// The distance from a tie of each thing that the sign, rounding or ranking `operation` decides on `argument`.
pub(crate) fn margins(operation: &Operation, argument: &Tensor) -> Vec<f64> {
    match *operation {
        Round { mode } => {
            let shift = if mode == RoundMode::Nearest { 0.5 } else { 0.0 };
            let margin = |x: &f64| match (x + shift).round() {
                0.0 if mode == RoundMode::TowardsZero => 1.0 - x.abs(),
                nearest => (x + shift - nearest).abs(),
            };
            argument.iter().map(margin).collect()
        }
        ArgSort { axis, descending, count } => {
            let count = count.unwrap_or(usize::MAX);
            let sorted = Sort { axis, descending }.apply(std::slice::from_ref(argument));
            let axis = Axis(tensor::axis(axis, argument.ndim()).unwrap_or(0));
            let rows = sorted.iter().flat_map(|sorted| sorted.lanes(axis));
            rows.flat_map(|row| {
                (1..row.len()).take(count).map(move |at| (row[at] - row[at - 1]).abs())
            })
            .collect()
        }
        AmongFirst { axis, descending, count } => {
            let ranked = margins(&ArgSort { axis, descending, count: Some(count) }, argument);
            ranked.chunks(count.max(1)).filter_map(|row| row.last().copied()).collect()
        }
        _ => argument.iter().map(|x| x.abs()).collect(),
    }
}

fn compares(op: OpRef<'_>, shapes: &Shapes) -> Option<Operation> {
    let is_open = shapes.takes_secret(op) && op.attr(GAP.name()).is_none();
    Operation::of(op).ok().filter(|operation| match operation {
        Greater { .. }
        | Equal
        | Sign
        | Round { .. }
        | ArgSort { .. }
        | AmongFirst { .. }
        | Sort { .. }
        | OneHot { .. } => is_open,
        Where => shapes.is_secret(op.operands()[0]),
        _ => false,
    })
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let mut result = PassResult::unchanged();
    let (Some(calibration), Some(block)) =
        (Calibration::of(compilation), straight_line(compilation))
    else {
        return Ok(result);
    };
    let mut shapes = Shapes::of(compilation)?;
    result.stats.changed += look_ups::to_products(compilation, &mut shapes, block, |_| true)?;
    let program = &compilation.program;
    let ops =
        Vec::from_iter(program.ops(block).filter_map(|op| Some((op.id(), compares(op, &shapes)?))));
    if ops.is_empty() {
        return Ok(result);
    }
    let operands = Vec::from_iter(ops.iter().flat_map(|it| program.op(it.0).operands()).copied());
    let whole = Whole::of(program, block, &shapes);
    let follow = results_after_jumps(compilation, block, &shapes);
    let mut facts = Facts {
        seen: values_on(compilation, &calibration.examples, &operands)?,
        types: calibration.names.iter().map(|name| program.integer_input(name)).collect(),
        asked_gap: Goal::of(compilation).and_then(|goal| goal.gap),
        calibration: (*calibration).clone(),
        whole,
        decisions: Vec::new(),
    };
    // The last first, so that the operands of each are still those that the facts are about.
    for (id, operation) in ops.into_iter().rev() {
        let op = compilation.program.op(id);
        let (operands, location) = (op.operands().to_vec(), op.location().clone());
        let mut emit = Emit::before(compilation, &mut shapes, id);
        if let Some(value) =
            facts.expand(&mut emit, operation, &operands).map_err(|it| it.at(&location))?
        {
            emit.replace(value);
            result.stats.changed += 1;
        }
        result.decisions.extend(facts.decisions.drain(..).map(|it| it.at(&location)));
    }
    result.decisions.reverse();
    facts.find_labels(&follow);
    sweep(compilation, block);
    finish(compilation);
    facts.calibration.store(compilation);
    Ok(result)
}

/// Each result of `block` that is secret, and whether it follows a jump.
fn results_after_jumps(
    compilation: &Compilation,
    block: Block,
    shapes: &Shapes,
) -> Vec<Option<(Value, bool)>> {
    let (program, mut after) = (&compilation.program, FxHashSet::<Value>::default());
    for op in program.ops(block) {
        let jumps = compares(op, shapes).is_some_and(|it| !matches!(it, Sort { .. } | Where));
        if jumps || op.operands().iter().any(|it| after.contains(it)) {
            after.extend(op.results());
        }
    }
    let results = program.last_op(block).map_or(&[][..], |end| end.operands());
    results.iter().map(|&it| shapes.is_secret(it).then(|| (it, after.contains(&it)))).collect()
}

struct Facts {
    calibration: Calibration,
    whole: Whole,
    /// The limits of each argument that has a type of integers.
    types: Vec<Option<Interval>>,
    asked_gap: Option<f64>,
    /// The operands of the comparisons on each example.
    seen: FxHashMap<Value, Vec<Tensor>>,
    decisions: Vec<DecisionRecord>,
}

impl Facts {
    /// The arguments that make all of `values` whole numbers over one denominator, and that, if they are whole in the examples.
    fn needs(&self, values: &[Value]) -> Option<(Vec<usize>, f64)> {
        let all = values.iter().map(|&it| self.whole.fraction(it)).collect::<Option<Vec<_>>>()?;
        let denominator = common(all.iter().map(|it| it.1))? as f64;
        let all = Vec::from_iter(all.into_iter().flat_map(|it| it.0).copied());
        let holds =
            |&at: &usize| self.calibration.examples.iter().all(|example| is_whole(&example[at]));
        all.iter().all(holds).then_some((all, denominator))
    }

    /// Has a client accept only whole numbers in those arguments, and gives the denominator.
    fn require(&mut self, values: &[Value]) -> Option<f64> {
        let (arguments, denominator) = self.needs(values)?;
        for at in arguments {
            let (bounds, limits) =
                (self.calibration.bounds[at], self.types[at].unwrap_or(Interval::ALL));
            let [low, high] = [bounds.low.ceil(), bounds.high.floor()]
                .map(|it| it.clamp(limits.low, limits.high));
            (self.calibration.bounds[at], self.calibration.whole[at]) =
                (Interval { low, high }, true);
        }
        Some(denominator)
    }

    /// The same, if their types ask for it, or the examples have a tie among `margins`.
    fn prefers_whole(&mut self, values: &[Value], margins: &[Vec<f64>]) -> Option<f64> {
        let (arguments, _) = self.needs(values)?;
        let is_due = arguments.iter().all(|&at| self.calibration.whole[at]);
        let are_typed = arguments.iter().all(|&at| self.types[at].is_some());
        let is_meant = are_typed || margins.iter().flatten().any(|&margin| margin == 0.0);
        let prefers = is_due || is_meant && self.asked_gap.is_none_or(|gap| gap >= 1.0);
        prefers.then(|| self.require(values))?
    }

    /// The gap for numbers of `spread`, whose distances from a tie in each example are `margins`.
    fn gap(&mut self, margins: &[Vec<f64>], spread: f64) -> f64 {
        self.calibration.has_gaps = true;
        let spread = if spread > 0.0 { spread } else { 1.0 };
        let least =
            margins.iter().flatten().filter(|&&it| it > 0.0).fold(f64::INFINITY, |a, &b| a.min(b));
        let widest = WIDEST_GAP * spread / margins[0].len().max(1) as f64;
        let gap =
            self.asked_gap.unwrap_or(coarse::down(least.min(widest).max(NARROWEST_GAP * spread)));
        let near = margins.iter().filter(|call| call.iter().any(|&it| it < gap)).count();
        let why = if self.asked_gap.is_some() {
            "it was asked for"
        } else {
            "it follows from the examples"
        };
        let reason =
            format!("{why}; {near} of {} have a nearer pair, which may be refused", margins.len());
        self.decisions.push(DecisionRecord::new("gap", Figure(gap).to_string(), reason));
        gap
    }

    /// The range of `value` for all arguments within the bounds.
    fn proved(&self, emit: &Emit<'_>, value: Value) -> Result<Interval> {
        Ok(prove_ranges(emit.compilation, &self.calibration.bounds)?
            .remove(&value)
            .unwrap_or(Interval::ALL))
    }

    /// What takes the place of `operation`, if anything does.
    fn expand(
        &mut self,
        emit: &mut Emit<'_>,
        operation: Operation,
        operands: &[Value],
    ) -> Result<Option<Value>> {
        let (x, shape) = (operands[0], emit.shape(operands[0])?);
        let seen = self.seen.get(&x).cloned().unwrap_or_default();
        let extent = |axis| tensor::axis(axis, shape.len()).map_or(1, |axis| shape[axis]);
        let own =
            |operation: &Operation| Vec::from_iter(seen.iter().map(|it| margins(operation, it)));
        let range = Interval::of(seen.iter().flatten());
        Ok(Some(match operation {
            Greater { or_equal } => {
                let pairs = seen.iter().zip(&self.seen[&operands[1]]);
                let leads = pairs
                    .map(|(a, b)| Subtract.apply(&[a.clone(), b.clone()]))
                    .collect::<Result<Vec<_>>>()?;
                self.greater(emit, ([x, operands[1]], operands), or_equal, &leads)?
            }
            Equal => {
                let difference = emit.op(Subtract, operands)?;
                self.is_zero(emit, difference, operands)?
            }
            Where => {
                let is_truth = self.require(&[x]) == Some(1.0)
                    && Interval { low: 0.0, high: 1.0 }.hull(self.proved(emit, x)?).width() == 1.0;
                let (truth, yes, no) = match is_truth {
                    true => (x, operands[1], operands[2]),
                    false => (self.is_zero(emit, x, &[x])?, operands[2], operands[1]),
                };
                let rise = emit.op(Subtract, &[yes, no])?;
                let chosen = emit.op(Multiply, &[truth, rise])?;
                emit.op(Add, &[chosen, no])?
            }
            Sign => match self.prefers_whole(&[x], &own(&Sign)) {
                Some(denominator) => around_zero(emit, (x, denominator), [0.5, 0.5])?,
                None => with_gap(emit, Sign, x, self.gap(&own(&Sign), range.magnitude()), false)?,
            },
            Round { mode } => match self.prefers_whole(&[x], &own(&operation)) {
                Some(1.0) => x,
                // The points where it jumps are among the multiples of twice the gap, like all that it takes.
                Some(denominator) => {
                    let halves = mode == RoundMode::Nearest && denominator % 2.0 == 1.0;
                    with_gap(
                        emit,
                        operation,
                        x,
                        if halves { 0.25 } else { 0.5 } / denominator,
                        true,
                    )?
                }
                None => with_gap(emit, Round { mode }, x, self.gap(&own(&operation), 1.0), false)?,
            },
            Sort { axis, .. } if extent(axis) < 2 => x,
            ArgSort { axis, .. } if extent(axis) < 2 => emit.affine(x, 0.0, 0.0)?,
            ArgSort { axis, descending, count: Some(1) } if extent(axis) == 2 => {
                let sides = if descending { [1, 0] } else { [0, 1] };
                let [a, b] =
                    sides.map(|at| Slice { axis, start: Some(at), stop: Some(at + 1), step: 1 });
                let lead = |it: &Tensor| {
                    Ok(a.apply(std::slice::from_ref(it))? - b.apply(std::slice::from_ref(it))?)
                };
                let leads = seen.iter().map(lead).collect::<Result<Vec<_>>>()?;
                let pair = [emit.op(a, &[x])?, emit.op(b, &[x])?];
                self.greater(emit, (pair, &[x]), false, &leads)?
            }
            AmongFirst { axis, count, .. } if count == 0 || count >= extent(axis) => {
                emit.affine(x, 0.0, (count > 0).into())?
            }
            ArgSort { axis, descending, .. } | AmongFirst { axis, descending, .. } => {
                let Some(denominator) = self.prefers_whole(&[x], &own(&operation)) else {
                    let gap = self.gap(&own(&operation), range.width());
                    return with_gap(emit, operation, x, gap, false).map(Some);
                };
                // Less than one unit in all puts the earlier of equal elements first.
                let (count, later) =
                    (extent(axis), shape.len() - 1 - tensor::axis(axis, shape.len()).unwrap_or(0));
                let step = if descending { -1.0 } else { 1.0 } / (denominator * count as f64);
                let ties = emit.tensor(
                    &[vec![count], vec![1; later]].concat(),
                    (0..count).map(|at| at as f64 * step).collect(),
                )?;
                let distinct = emit.op(Add, &[x, ties])?;
                with_gap(emit, operation, distinct, step.abs(), true)?
            }
            OneHot { count, step, width } => {
                self.one_hot(emit, x, count, (step, width.unwrap_or(count)))?
            }
            _ => return Ok(None),
        }))
    }

    /// 1 where the first of `pair` is the greater. They come from `sources`, and differ by `leads` on the examples.
    fn greater(
        &mut self,
        emit: &mut Emit<'_>,
        (mut pair, sources): ([Value; 2], &[Value]),
        or_equal: bool,
        leads: &[Tensor],
    ) -> Result<Value> {
        let margins = Vec::from_iter(leads.iter().map(|it| margins(&Sign, it)));
        let varying = Vec::from_iter(
            sources.iter().copied().filter(|&it| emit.shapes.constant(it).is_none()),
        );
        let denominator = self.prefers_whole(&varying, &margins);
        for (side, value) in pair.iter_mut().enumerate() {
            if let Some((constant, unit)) = emit.shapes.constant(*value).zip(denominator) {
                // The nearest multiple on the side that leaves each outcome as the source's floats have it.
                let way = if (side == 0) == or_equal { -1.0 } else { 1.0 };
                let multiple = |it: f64| {
                    let near = (it * unit).round();
                    (near + way * f64::from(way * (near / unit - it) < 0.0)) / unit
                };
                let multiples = constant.mapv(multiple).into_shared();
                *value = emit.constant(multiples);
            }
        }
        let lead = emit.op(Subtract, &pair)?;
        let (offset, gap) = match denominator {
            Some(unit) => (if or_equal { 0.5 } else { -0.5 } / unit, 0.5 / unit),
            None => (0.0, self.gap(&margins, Interval::of(leads.iter().flatten()).magnitude())),
        };
        let (lead, is_apart) = (emit.affine(lead, 1.0, offset)?, denominator.is_some());
        let sign = with_gap(emit, Sign, lead, gap, is_apart)?;
        emit.affine(sign, 0.5, 0.5)
    }

    /// 1 where `x`, which is whole if `sources` are, is 0.
    fn is_zero(&mut self, emit: &mut Emit<'_>, x: Value, sources: &[Value]) -> Result<Value> {
        if let Some(denominator) = self.require(sources) {
            return around_zero(emit, (x, denominator), [0.5, -0.5]);
        }
        let message = "this tests secrets for equality, which needs whole numbers, since encryption adds noise";
        Err(Error::new(ErrorKind::Unsupported, message)
            .note("Give integers, or test abs(a - b) < a small number."))
    }

    /// One digit of the indices `x` among `count`, from a sign between each two values that they can take.
    fn one_hot(
        &mut self,
        emit: &mut Emit<'_>,
        x: Value,
        count: usize,
        (step, width): (usize, usize),
    ) -> Result<Value> {
        let range = match self.require(&[x]) {
            Some(1.0) => remainders(emit, x).map_or_else(|| self.proved(emit, x), Ok)?,
            _ => Interval::ALL,
        };
        let (low, high) = (range.low.ceil(), range.high.floor());
        if !(low >= -(count as f64) && high < count as f64) {
            let message = format!(
                "this secret index is not known to be a whole number below {count}: it may span {range}"
            );
            return Err(
                Error::new(ErrorKind::Range, message).note("Round it and clamp it to the table.")
            );
        }
        if high - low > MOST_INDICES {
            let message = format!(
                "an index that is computed under encryption may take {MOST_INDICES} values, and this one spans {range}"
            );
            return Err(Error::new(ErrorKind::Limit, message)
                .note("Make the index an argument of its own."));
        }
        let digit =
            |at: usize| (low as i64 + at as i64).rem_euclid(count as i64) as usize / step % width;
        let borders = ((high - low) as usize).max(1);
        let (mut rises, mut middle) = (vec![0.0; borders * width], vec![0.0; width]);
        for border in 0..borders {
            rises[border * width + digit(border)] -= 0.5;
            rises[border * width + digit(border + 1)] += 0.5;
        }
        [0, borders].into_iter().for_each(|end| middle[digit(end)] += 0.5);
        let column = emit.reshape(x, &[emit.shape(x)?, vec![1]].concat())?;
        let places =
            emit.tensor(&[borders], (0..borders).map(|at| low + at as f64 + 0.5).collect())?;
        let leads = emit.op(Subtract, &[column, places])?;
        let (signs, rises) =
            (with_gap(emit, Sign, leads, 0.5, true)?, emit.tensor(&[borders, width], rises)?);
        let (digits, middle) = (emit.op(Matmul, &[signs, rises])?, emit.tensor(&[width], middle)?);
        emit.op(Add, &[digits, middle])
    }

    /// Marks the `results` that are labels, and tightens the tolerance so that a client can round them.
    fn find_labels(&mut self, results: &[Option<(Value, bool)>]) {
        let Calibration { expected, whole, tolerance, .. } = &self.calibration;
        let is_label = |(index, result): (usize, &Option<(Value, bool)>)| {
            let needs = result.filter(|it| it.1).and_then(|it| self.whole.needs(it.0));
            needs.is_some_and(|arguments| arguments.iter().all(|&at| whole[at]))
                && Interval::of(expected.iter().flat_map(|it| &it[index])).magnitude()
                    <= LARGEST_LABEL
        };
        let labels = Vec::from_iter(results.iter().enumerate().map(is_label));
        let are_all =
            labels.iter().zip(results).all(|(&is_label, result)| is_label || result.is_none());
        if labels.contains(&true)
            && (are_all || *tolerance <= MOST_TIGHTENING * Checks::LABEL_TOLERANCE)
        {
            self.calibration.tolerance = tolerance.min(Checks::LABEL_TOLERANCE);
            self.calibration.labels = labels;
        }
    }
}

fn with_gap(
    emit: &mut Emit<'_>,
    operation: Operation,
    x: Value,
    gap: f64,
    is_apart: bool,
) -> Result<Value> {
    let (shape, op) =
        (operation.result_shape(&[&emit.shape(x)?])?, GAP.on(operation.to_op([x]), gap));
    emit.shaped(if is_apart { IS_APART.on(op, true) } else { op }, &[x], shape)
}

/// The range of the whole number `x` if it is a remainder, a - floor(a / d) d, which intervals alone do not see.
fn remainders(emit: &Emit<'_>, x: Value) -> Option<Interval> {
    let operands = |value: Value, operation: Operation| {
        let op = emit.compilation.program.producer(value)?;
        (Operation::of(op).ok()? == operation).then(|| op.operands())
    };
    let &[whole, taken] = operands(x, Subtract)? else { return None };
    let &[count, divisor] = operands(taken, Multiply)? else { return None };
    let quotient = operands(count, Round { mode: RoundMode::Down })?[0];
    let (divided, size) = (operands(quotient, Divide)?, emit.shapes.uniform(divisor)?);
    (divided[0] == whole && emit.shapes.uniform(divided[1])? == size && size >= 1.0)
        .then_some(Interval { low: 0.0, high: size - 1.0 })
}

/// The signs of `x`, a whole number over `denominator`, plus half a unit and less that, times `weights`.
fn around_zero(
    emit: &mut Emit<'_>,
    (x, denominator): (Value, f64),
    weights: [f64; 2],
) -> Result<Value> {
    let (shape, half) = ([vec![2], vec![1; emit.shape(x)?.len()]].concat(), 0.5 / denominator);
    let (halves, weights) =
        (emit.tensor(&shape, vec![half, -half])?, emit.tensor(&shape, weights.into())?);
    let leads = emit.op(Add, &[x, halves])?;
    let signs = with_gap(emit, Sign, leads, half, true)?;
    let terms = emit.op(Multiply, &[signs, weights])?;
    emit.op(Sum { axes: vec![0], keepdims: false }, &[terms])
}
