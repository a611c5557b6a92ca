//! The range of every value: proved by intervals from the bounds of the arguments, or measured on examples.
//!
//! A proof keeps an interval for each element. Every rule runs the operation's own clear meaning on ends of its
//! operands' intervals, so no operation's arithmetic is written a second time.

use std::sync::Arc;

use ndarray::{IxDyn, Zip};
use ringfold_dialects::tensor::{self, Operation, ScalarFunction};
use ringfold_dialects::tiles::{self, Coefficients, Diagonals};
use ringfold_dialects::{Interval, ckks, clear, core, logical, tensor_shape};
use ringfold_ir::interp::{AbstractInterpreter, Call, Flow, Lattice, MethodTable};
use ringfold_ir::pass::Compilation;
use ringfold_ir::standard::arith;
use ringfold_ir::{Block, Datum, OpRef, Program, Result, Tensor, Type, TypeKind, Value};
use ringfold_sync::{Mutex, lock};
use rustc_hash::FxHashMap;

use super::clear_run::ClearRun;
use super::linear_forms::contraction;

/// An interval for each value. One that has none is unbounded, or is no tensor.
pub type ValueRanges = FxHashMap<Value, Interval>;

const UNIT: Interval = Interval { low: 0.0, high: 1.0 };

/// What each element of a value may be.
#[derive(Clone, Debug, PartialEq)]
enum Bounds {
    Unreached,
    Between(Tensor, Tensor),
    /// Diagonals that are too many to list.
    Recipe(Recipe),
    Unbounded,
}

/// The diagonals of the middle of their weights' intervals, and of the radii if those are not all 0.
#[derive(Clone, Debug)]
struct Recipe(Datum, Option<Datum>);

impl PartialEq for Recipe {
    fn eq(&self, _: &Self) -> bool {
        // The same operation gives the same recipe.
        true
    }
}

impl Recipe {
    fn bounds(op: OpRef<'_>, lows: &[Tensor], highs: &[Tensor]) -> Option<Bounds> {
        let with = |weights: Tensor| {
            let operands = [weights].into_iter().chain(lows[1..].iter().cloned()).map(Datum::from);
            Diagonals::of(op, &Vec::from_iter(operands)).ok()
        };
        let (middle, radius) = match is_same(&lows[0], &highs[0]) {
            true => (with(lows[0].clone())?, None),
            false => {
                let radius = with(zip(&lows[0], &highs[0], |low, high| (high - low) / 2.0))?;
                (
                    with(zip(&lows[0], &highs[0], f64::midpoint))?,
                    Some(radius.taking(Coefficients::Absolute)),
                )
            }
        };
        Some(
            match (middle.into_datum().ok()?, radius.map(Diagonals::into_datum).transpose().ok()?) {
                (Datum::Tensor(middle), None) => Bounds::point(middle),
                (Datum::Tensor(middle), Some(Datum::Tensor(radius))) => {
                    Bounds::around(&middle, &radius)
                }
                (middle, radius) => Bounds::Recipe(Self(middle, radius)),
            },
        )
    }

    fn transform(&self, low: &Tensor, high: &Tensor) -> Option<Bounds> {
        let (diagonals, [middle, radius]) = (self.0.downcast::<Diagonals>()?, centred(low, high));
        let mut spread = diagonals.taking(Coefficients::Absolute).transform(&radius).ok()?;
        if let Some(radii) = self.1.as_ref().and_then(Datum::downcast::<Diagonals>) {
            spread += &radii.transform(&zip(&middle, &radius, |m, r| m.abs() + r)).ok()?;
        }
        Some(Bounds::around(&diagonals.transform(&middle).ok()?, &spread))
    }
}

/// Whether two tensors are equal. Weights are their own ends, and are not read for this.
fn is_same(a: &Tensor, b: &Tensor) -> bool {
    Datum::from(a.clone()).is(&b.clone().into()) || a == b
}

/// The middles and the radii of intervals.
fn centred(low: &Tensor, high: &Tensor) -> [Tensor; 2] {
    [zip(low, high, f64::midpoint), zip(low, high, |low, high| (high - low) / 2.0)]
}

impl Bounds {
    fn point(tensor: Tensor) -> Self {
        if super::is_finite(&tensor) {
            Self::Between(tensor.clone(), tensor)
        } else {
            Self::Unbounded
        }
    }

    fn around(middle: &Tensor, radius: &Tensor) -> Self {
        Self::between(zip(middle, radius, |m, r| m - r), zip(middle, radius, |m, r| m + r))
    }

    fn between(low: Tensor, high: Tensor) -> Self {
        let is_sound =
            low.shape() == high.shape() && super::is_finite(&low) && super::is_finite(&high);
        if is_sound { Self::Between(low, high) } else { Self::Unbounded }
    }

    fn everywhere(shape: &[usize], interval: Interval) -> Self {
        Self::between(
            Tensor::from_elem(shape, interval.low),
            Tensor::from_elem(shape, interval.high),
        )
    }

    fn interval(&self) -> Option<Interval> {
        let Self::Between(low, high) = self else { return None };
        Some(Interval::of(low).hull(Interval::of(high)))
    }
}

impl Lattice for Bounds {
    fn bottom() -> Self {
        Self::Unreached
    }

    fn top() -> Self {
        Self::Unbounded
    }

    fn join(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Unreached, other) | (other, Self::Unreached) => other.clone(),
            (Self::Recipe(_), Self::Recipe(_)) => self.clone(),
            (Self::Between(a, b), Self::Between(c, d)) if a.shape() == c.shape() => {
                Self::Between(zip(a, c, f64::min), zip(b, d, f64::max))
            }
            _ => Self::Unbounded,
        }
    }

    fn widen(&self, _: &Self) -> Self {
        Self::Unbounded
    }

    fn as_integer(&self) -> Option<i64> {
        let Self::Between(low, high) = self else { return None };
        low.first()
            .filter(|number| low.ndim() == 0 && low == high && number.fract() == 0.0)
            .map(|&number| number as i64)
    }

    fn integer(value: Option<i64>) -> Self {
        value
            .filter(|value| value.unsigned_abs() < 1 << 53)
            .map_or(Self::Unbounded, |value| Self::point(number(value as f64)))
    }
}

fn number(value: f64) -> Tensor {
    Tensor::from_elem(IxDyn(&[]), value)
}

fn zip(a: &Tensor, b: &Tensor, combine: impl Fn(f64, f64) -> f64) -> Tensor {
    Zip::from(a).and(b).map_collect(|&a, &b| combine(a, b)).into_shared()
}

/// How an operation's results depend on its operands.
enum Rule {
    /// No result falls when an operand rises.
    Rising,
    /// Each result follows one element of each operand, and is monotone in it on either side of `turn`.
    Corners { turn: Option<f64> },
    /// As [`Rule::Corners`], if the operand at this position keeps one sign.
    AwayFromZero(usize),
    /// Sums of products of operand 0 with the operand at this position, plus any operand after it.
    Bilinear(usize),
    /// Sums of products of tiles.
    Products,
    /// The results lie in this interval.
    Within(Interval),
    /// Each result is an element of operand 0, or 0.
    Among,
    /// Each result is this function of one element.
    Function(ScalarFunction),
    /// A Chebyshev series with these coefficients.
    Series(Vec<f64>),
}

/// The rule of `op`, whose operands at the positions `varying` are not fixed.
fn rule(op: OpRef<'_>, varying: &[usize]) -> Option<Rule> {
    use Operation::*;
    let is_square = matches!(op.operands(), [a, b, ..] if a == b);
    let corners = Rule::Corners { turn: is_square.then_some(0.0) };
    let Ok(operation) = Operation::of(op) else {
        return match (op.name(), op.dialect()) {
            (logical::LINEAR_TRANSFORM | ckks::LINEAR_TRANSFORM, _) => Some(Rule::Bilinear(1)),
            (ckks::GROUPED_ROTATION_WEIGHTED_SUM, _) => None,
            (ckks::SUM_BATCH | ckks::BOOTSTRAP | tiles::COMBINE | tiles::PICK, _) => {
                Some(Rule::Rising)
            }
            (tiles::COMBINE_PRODUCTS, _) => Some(Rule::Products),
            (tiles::LAY_OUT, _) => Some(corners),
            (_, logical::DIALECT | ckks::DIALECT) => Some(corners),
            _ => None,
        };
    };
    if let Some(function) = operation.scalar_function() {
        return Some(Rule::Function(function));
    }
    let is_steered = operation.index_operand().is_some_and(|index| varying.contains(&index));
    Some(match operation {
        Add | Subtract | Multiply | BatchNorm { .. } => corners,
        Where if is_steered => Rule::Corners { turn: Some(0.0) },
        _ if is_steered => Rule::Among,
        _ if operation.moves_elements() => Rule::Rising,
        Sum { .. }
        | Mean { .. }
        | Max { .. }
        | Min { .. }
        | AveragePool { .. }
        | MaxPool { .. }
        | AdaptiveAveragePool { .. }
        | AdaptiveMaxPool { .. } => Rule::Rising,
        Maximum | Minimum | ReplaceNan { .. } | RoundLarge { .. } | RoundSingle => Rule::Rising,
        Sign | Round { .. } | Sort { .. } => Rule::Rising,
        ArgSort { axis, .. } => {
            let shape = shape_of(op.operand_types().next()?)?;
            let high = shape[tensor::axis(axis, shape.len())?].saturating_sub(1) as f64;
            Rule::Within(Interval { low: 0.0, high })
        }
        Power => Rule::Corners { turn: Some(0.0) },
        Divide => Rule::AwayFromZero(1),
        Matmul | Linear | Conv { .. } => Rule::Bilinear(1),
        LinearMap { .. } => Rule::Bilinear(3),
        Polynomial { coefficients, .. } => Rule::Series(coefficients),
        Softmax { .. } => Rule::Within(UNIT),
        _ => return None,
    })
}

/// The bounds of the results of `op`, if its operands are bounded and it has a rule.
fn bound(op: OpRef<'_>, operands: &[Bounds]) -> Option<Vec<Bounds>> {
    // These need no bounds on their operands. A mask may be infinite, and so has none.
    let is_truth = [
        tensor::AMONG_FIRST,
        tensor::GREATER,
        tensor::EQUAL,
        tensor::ONE_HOT,
        tensor::IS_NAN,
        tensor::ORDER_DIGITS,
    ]
    .contains(&op.name());
    let is_fixed = |it: &Bounds| matches!(it, Bounds::Between(low, high) if is_same(low, high));
    if op.name() == tensor::SOFTMAX && operands.len() == 2
        || is_truth && !operands.iter().all(is_fixed)
    {
        return Some(vec![Bounds::everywhere(&shape_of(op.result_types().next()?)?, UNIT)]);
    }
    if let [Bounds::Between(low, high), Bounds::Recipe(recipe), ..] = operands {
        return Some(vec![
            recipe.transform(low, high).filter(|_| op.name() != ckks::DIAGONAL_SUMS)?,
        ]);
    }
    // Keys have no bounds, and the clear meanings ignore them.
    let keys = ckks::keys(op).ok()?;
    let ends = |(bounds, value): (&Bounds, &Value)| match bounds {
        Bounds::Between(low, high) => Some((low.clone(), high.clone())),
        _ => keys.contains(value).then(|| (number(0.0), number(0.0))),
    };
    let (lows, highs): (Vec<_>, Vec<_>) =
        operands.iter().zip(op.operands()).map(ends).collect::<Option<_>>()?;
    let apply = |operands: &[Tensor]| clear::apply(op, operands).ok();
    if op.name() == tiles::DIAGONALS {
        return Some(vec![Recipe::bounds(op, &lows, &highs)?]);
    }
    let varying: Vec<usize> =
        (0..lows.len()).filter(|&index| !is_same(&lows[index], &highs[index])).collect();
    if let Some(bounds) = through_fixed_weights(op, &varying, &lows, &highs) {
        return Some(vec![bounds]);
    }
    if varying.is_empty() {
        return Some(apply(&lows)?.into_iter().map(Bounds::point).collect());
    }
    let corners = |turn: Option<f64>| {
        let mut calls = vec![lows.clone()];
        for &index in
            varying.iter().filter(|&&index| !op.operands()[..index].contains(&op.operands()[index]))
        {
            let turning = turn
                .map(|turn| zip(&lows[index], &highs[index], |low, high| turn.clamp(low, high)));
            let with = |call: &Vec<Tensor>, end: &Tensor| {
                let pick = |(held, value): (&Tensor, &Value)| {
                    if *value == op.operands()[index] { end.clone() } else { held.clone() }
                };
                call.iter().zip(op.operands()).map(pick).collect::<Vec<_>>()
            };
            let others = turning.iter().chain([&highs[index]]);
            let further: Vec<_> =
                others.flat_map(|end| calls.iter().map(|call| with(call, end))).collect();
            calls.extend(further);
        }
        calls.iter().try_fold(vec![Bounds::Unreached; op.results().len()], |bounds, call| {
            Some(
                bounds
                    .iter()
                    .zip(apply(call)?)
                    .map(|(held, result)| held.join(&Bounds::point(result)))
                    .collect(),
            )
        })
    };
    match rule(op, &varying)? {
        Rule::Rising => Some(
            apply(&lows)?
                .into_iter()
                .zip(apply(&highs)?)
                .map(|(low, high)| Bounds::between(low, high))
                .collect(),
        ),
        Rule::Corners { turn } => corners(turn),
        Rule::AwayFromZero(index) => lows[index]
            .iter()
            .zip(&highs[index])
            .all(|(low, high)| low * high > 0.0)
            .then(|| corners(None))?,
        Rule::Within(interval) => Some(
            apply(&lows)?
                .iter()
                .map(|result| Bounds::everywhere(result.shape(), interval))
                .collect(),
        ),
        Rule::Among => {
            let interval = Interval::of(lows[0].iter().chain(&highs[0]).chain(&[0.0]));
            Some(vec![Bounds::everywhere(&shape_of(op.result_types().next()?)?, interval)])
        }
        Rule::Function(function) => {
            let image =
                |&low: &f64, &high: &f64| function.image(low, high).unwrap_or([f64::NAN; 2]);
            let images = Zip::from(&lows[0]).and(&highs[0]).map_collect(image);
            let [low, high] = [0, 1].map(|end| images.map(|image| image[end]).into_shared());
            Some(vec![Bounds::between(low, high)])
        }
        Rule::Series(coefficients) => {
            // |T_k| is at most 1 on [-1, 1], and cosh(k acosh |x|) outside.
            let growth = Interval::of(lows[0].iter().chain(&highs[0])).magnitude().max(1.0).acosh();
            let (middle, others) = coefficients.split_first()?;
            let terms =
                others.iter().zip(1..).map(|(c, k)| c.abs() * (f64::from(k) * growth).cosh());
            let reach: f64 = terms.sum();
            let interval = Interval { low: middle - reach, high: middle + reach };
            Some(vec![Bounds::everywhere(lows[0].shape(), interval)])
        }
        Rule::Products => {
            // |xy - mx my| <= (|mx| + rx) (|my| + ry) - |mx| |my|.
            let of = |part: fn(f64, f64) -> f64| {
                let ends = lows.iter().zip(&highs).map(|(low, high)| zip(low, high, part));
                apply(&Vec::from_iter(ends))?.pop()
            };
            let radius = of(|low, high| low.abs().max(high.abs()))?
                - of(|low, high| low.midpoint(high).abs())?;
            Some(vec![Bounds::around(&of(f64::midpoint)?, &radius)])
        }
        Rule::Bilinear(weight) => {
            let pairs = || lows.iter().zip(&highs);
            let middles: Vec<_> =
                pairs().map(|(low, high)| zip(low, high, f64::midpoint)).collect();
            let radii: Vec<_> =
                pairs().map(|(low, high)| zip(low, high, |low, high| (high - low) / 2.0)).collect();
            // |xw - mx mw| <= rx |mw| + (|mx| + rx) rw.
            let (mut first, mut second) = (radii.clone(), radii.clone());
            // Operands before the weights only say where those stand.
            [&mut first, &mut second]
                .into_iter()
                .for_each(|call| call[1..weight].clone_from_slice(&middles[1..weight]));
            first[weight] = middles[weight].abs().into_shared();
            second[0] = zip(&middles[0], &radii[0], |middle, radius| middle.abs() + radius);
            second[weight + 1..].iter_mut().for_each(|bias| bias.fill(0.0));
            let (middle, mut radius) = (apply(&middles)?.pop()?, apply(&first)?.pop()?);
            if varying.contains(&weight) {
                radius += &apply(&second)?.pop()?;
            }
            Some(vec![Bounds::around(&middle, &radius)])
        }
    }
}

/// The bounds of a contraction in which one operand varies. The other may be huge, so it is not copied.
fn through_fixed_weights(
    op: OpRef<'_>,
    varying: &[usize],
    lows: &[Tensor],
    highs: &[Tensor],
) -> Option<Bounds> {
    use Operation::*;
    let (operation, &[side @ (0 | 1)]) = (Operation::of(op).ok()?, varying) else { return None };
    let nest = match &operation {
        Matmul | Linear | Conv { .. } => {
            contraction(&operation, [lows[0].shape(), lows[1].shape()], side).ok()?
        }
        LinearNest { loops, factor, .. } if side == 0 => {
            tiles::Nest::parse(loops, &lows[2..], *factor).ok()?
        }
        _ => return None,
    };
    let ([middle, radius], mut middles) = (centred(&lows[side], &highs[side]), lows.to_vec());
    middles[side] = middle;
    let sizes = tiles::Weights::from(lows[1 - side].clone()).taking(Coefficients::Absolute);
    let (middle, radius) =
        (operation.apply(&middles).ok()?, nest.apply(&sizes, &Vec::from_iter(radius)).ok()?);
    Some(Bounds::around(&middle, &Tensor::from_shape_vec(middle.shape(), radius).ok()?))
}

/// The ranges that hold for all arguments within `bounds`. Arguments need their shapes on their types.
pub fn prove_ranges(compilation: &Compilation, bounds: &[Interval]) -> Result<ValueRanges> {
    let program = &compilation.program;
    let start = |(&argument, &interval): (&Value, &Interval)| {
        shape_of(program.type_of(argument))
            .map_or(Bounds::Unbounded, |shape| Bounds::everywhere(&shape, interval))
    };
    let arguments = program.function_arguments(compilation.entry())?;
    let starts = arguments.iter().zip(bounds).map(start).collect();
    Ok(Proof::of_bounds(compilation, starts, ValueRanges::default())?.ranges())
}

fn shape_of(ty: &Type) -> Option<Vec<usize>> {
    let is_number = matches!(ty.kind(), TypeKind::Int(..) | TypeKind::Index | TypeKind::Float(_));
    tensor_shape(ty).or(is_number.then(Vec::new))
}

/// The least and the greatest that each element of each value can be, where some values are assumed to keep a range.
pub(crate) struct Proof {
    ends: FxHashMap<Value, [Tensor; 2]>,
    /// What each such value can be, given only the assumptions before it.
    reach: ValueRanges,
}

impl Proof {
    /// For arguments between their `ends`.
    pub(crate) fn new(
        compilation: &Compilation,
        ends: Vec<[Tensor; 2]>,
        assumed: ValueRanges,
    ) -> Result<Self> {
        let starts = ends.into_iter().map(|[low, high]| Bounds::between(low, high)).collect();
        Self::of_bounds(compilation, starts, assumed)
    }

    fn of_bounds(
        compilation: &Compilation,
        starts: Vec<Bounds>,
        assumed: ValueRanges,
    ) -> Result<Self> {
        let program = &compilation.program;
        let materials = compilation.material_bindings.clone();
        let reach = Arc::new(Mutex::new(ValueRanges::default()));
        let reached = reach.clone();
        let assume = move |program: &Program, value: Value, bounds: Bounds| {
            let Some(&range) = assumed.get(&value) else { return bounds };
            lock(&reached).extend(bounds.interval().map(|interval| (value, interval)));
            let within = |end: Tensor| end.clamp(range.low, range.high).into_shared();
            match (bounds, shape_of(program.type_of(value))) {
                (Bounds::Between(low, high), _) => Bounds::Between(within(low), within(high)),
                (_, Some(shape)) => Bounds::everywhere(&shape, range),
                (bounds, None) => bounds,
            }
        };
        let arguments = program.function_arguments(compilation.entry())?;
        let starts =
            arguments.iter().zip(starts).map(|(&value, start)| assume(program, value, start));
        let starts = starts.collect();
        let table = MethodTable::new("*").fallback(move |call: &mut Call<'_, Bounds>| {
            let op = call.op();
            let known = match op.name() {
                core::MATERIAL_REF => {
                    materials.get(core::symbol(op)?).and_then(|binding| binding.get().tensor().ok())
                }
                arith::CONSTANT => super::shapes::arith_constant(op),
                _ => None,
            };
            let results = known
                .map(|tensor| vec![Bounds::point(tensor)])
                .or_else(|| bound(op, call.operands()));
            let results =
                match results.map_or_else(|| call.next(), |known| Ok(Flow::Values(known)))? {
                    Flow::Values(results) => op.results().iter().zip(results),
                    flow => return Ok(flow),
                };
            let assumed = results.map(|(&value, bounds)| assume(op.program(), value, bounds));
            Ok(Flow::Values(assumed.collect()))
        });
        let interpreter = AbstractInterpreter::new(["main"]).register(table);
        let facts = interpreter.analyze(program, compilation.entry(), starts)?;
        let ends = |&value: &Value| match facts.get(value) {
            Bounds::Between(low, high) => Some((value, [low.clone(), high.clone()])),
            _ => None,
        };
        let values = arguments.iter().chain(program.walk().flat_map(OpRef::results));
        let reach = std::mem::take(&mut *lock(&reach));
        Ok(Self { ends: values.filter_map(ends).collect(), reach })
    }

    pub(crate) fn ends(&self, value: Value) -> Option<&[Tensor; 2]> {
        self.ends.get(&value)
    }

    pub(crate) fn range(&self, value: Value) -> Option<Interval> {
        let hull = |[low, high]: &[Tensor; 2]| match is_same(low, high) {
            true => Interval::of(low),
            false => Interval::of(low).hull(Interval::of(high)),
        };
        self.ends(value).map(hull)
    }

    pub(crate) fn ranges(&self) -> ValueRanges {
        self.ends.keys().filter_map(|&value| Some((value, self.range(value)?))).collect()
    }

    /// What an assumed `value` can be without that assumption.
    pub(crate) fn reach(&self, value: Value) -> Interval {
        self.reach.get(&value).copied().unwrap_or(Interval::ALL)
    }

    /// The largest size of any result of `block`, if all are bounded.
    pub(crate) fn largest_result(&self, program: &Program, block: Block) -> Option<f64> {
        let results = program.last_op(block)?.operands().iter();
        results
            .copied()
            .try_fold(0.0, |most: f64, result| Some(most.max(self.range(result)?.magnitude())))
    }
}

/// Runs `compilation` on `examples` in the clear, shows `visit` every tensor or number that an operation gives, and
/// returns the results with what `visit` has gathered.
pub(crate) fn observe<S: Default + Send + 'static>(
    compilation: &Compilation,
    examples: &[Vec<Tensor>],
    visit: impl Fn(&mut S, OpRef<'_>, Value, &Tensor) -> Result<()> + Send + Sync + 'static,
) -> Result<(Vec<Vec<Tensor>>, S)> {
    let state = Arc::new(Mutex::new(S::default()));
    let shared = state.clone();
    let overlay = MethodTable::new("*").key("observe").observing().fallback(
        move |call: &mut Call<'_, Datum>| {
            let (op, flow) = (call.op(), call.pass_on()?);
            if let Flow::Values(results) = &flow {
                let mut state = lock(&shared);
                for (&value, result) in op
                    .results()
                    .iter()
                    .zip(results)
                    .filter(|pair| !matches!(pair.1, Datum::Object(_)))
                {
                    visit(&mut state, op, value, &result.tensor()?)?;
                }
            }
            Ok(flow)
        },
    );
    let run = ClearRun::with_overlay(compilation, overlay)?;
    let results = examples.iter().map(|example| run.run(example)).collect::<Result<_>>()?;
    let gathered = std::mem::take(&mut *lock(&state));
    Ok((results, gathered))
}

/// What each of `values` of the entry function holds on each of `examples`.
pub(crate) fn values_on(
    compilation: &Compilation,
    examples: &[Vec<Tensor>],
    values: &[Value],
) -> Result<FxHashMap<Value, Vec<Tensor>>> {
    type Seen = FxHashMap<Value, Vec<Tensor>>;
    let wanted = rustc_hash::FxHashSet::from_iter(values.iter().copied());
    let (_, mut seen) =
        observe(compilation, examples, move |seen: &mut Seen, _, value, tensor| {
            if wanted.contains(&value) {
                seen.entry(value).or_default().push(tensor.clone());
            }
            Ok(())
        })?;
    let arguments = compilation.program.function_arguments(compilation.entry())?.iter().zip(0..);
    for (&argument, index) in arguments.filter(|it| values.contains(it.0)) {
        seen.insert(argument, examples.iter().filter_map(|it| it.get(index).cloned()).collect());
    }
    Ok(seen)
}

/// The ranges that the values of the entry function take on `examples`.
pub fn measure_ranges(compilation: &Compilation, examples: &[Vec<Tensor>]) -> Result<ValueRanges> {
    let note = |ranges: &mut ValueRanges, value, tensor: &Tensor| {
        let interval = Interval::of(tensor);
        ranges.entry(value).and_modify(|held| *held = held.hull(interval)).or_insert(interval);
    };
    let (_, mut ranges) =
        observe(compilation, examples, move |ranges: &mut ValueRanges, op, value, tensor| {
            // Weights are the same in every run, and may be far larger than all else together.
            if op.name() != core::MATERIAL_REF || !ranges.contains_key(&value) {
                note(ranges, value, tensor);
            }
            Ok(())
        })?;
    let arguments = compilation.program.function_arguments(compilation.entry())?;
    for example in examples {
        arguments.iter().zip(example).for_each(|(&value, tensor)| note(&mut ranges, value, tensor));
    }
    Ok(ranges)
}
