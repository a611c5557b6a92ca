//! `collect-polynomials`: arithmetic that is a polynomial in one secret becomes a `polynomial`, if that is cheaper.
//!
//! One sweep sorts values into families: those that follow from one root by sums and products with numbers and with
//! each other. A family is then replayed on Chebyshev series, for a few choices of the variable. The identity is
//! exact for every input, so the choice is only about conditioning, and the result carries no interval.
//! Past [-1, 1] a series magnifies noise exponentially, so the bounds of an argument shrink to where it does not.

use std::sync::Arc;

use ringfold_ckks::Chebyshev;
use ringfold_dialects::Interval;
use ringfold_dialects::tensor::Operation;
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Op, OpRef, Program, Result, Value};
use rustc_hash::FxHashMap;

use crate::analyses::range::{ValueRanges, measure_ranges};
use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, finish, straight_line, sweep};
use crate::goal::{Calibration, Goal};

const MAX_DEGREE: usize = 255;
/// How far the sum of a series' terms may exceed its values: 6 bits of precision lost to cancellation.
const MAX_CANCELLATION: f64 = 64.0;
/// How large a T_k may grow where the variable leaves [-1, 1].
const MAX_BASIS: f64 = 4096.0;

/// The pass.
pub fn collect_polynomials() -> Arc<dyn Pass> {
    let summary = "Finds polynomials of one secret, to evaluate them at the least depth.";
    pass::from_fn("collect-polynomials", summary, run)
}

/// An operand: a number, or the member of the family at this position.
#[derive(Clone, Copy)]
enum Term {
    Number(f64),
    Member(usize),
}

#[derive(Clone, Copy)]
enum Step {
    Root,
    /// The first term plus the second times a sign.
    Sum(Term, Term, f64),
    Product(Term, Term),
}

#[derive(Clone, Copy)]
struct Member {
    value: Value,
    step: Step,
    /// A bound on the degree.
    degree: usize,
    /// The levels from the root.
    depth: usize,
    /// The levels up to the last product of two secrets. Constant factors after it share one more.
    product_depth: usize,
}

/// A root, and what follows from it in the program's order.
struct Family(Vec<Member>);

/// A family's variable: `factor` times the root, plus `offset`.
#[derive(Clone, Copy)]
struct Variable {
    factor: f64,
    offset: f64,
}

impl Variable {
    const ROOT: Self = Self { factor: 1.0, offset: 0.0 };

    /// The variable that is in [-1, 1] when the root is in `range`.
    fn spanning(range: Interval) -> Self {
        Self { factor: 2.0 / range.width(), offset: -(range.low + range.high) / range.width() }
    }

    fn at(self, root: f64) -> f64 {
        self.factor * root + self.offset
    }

    /// The roots for which no T_k up to `degree` passes [`MAX_BASIS`].
    fn tame_range(self, degree: usize) -> Interval {
        let reach = (MAX_BASIS.acosh() / degree.max(1) as f64).cosh();
        Interval::of(&[-reach, reach].map(|end| (end - self.offset) / self.factor))
    }
}

/// The roots for which a series must be tame.
#[derive(Clone, Copy)]
struct Needs {
    /// In a variable that the user wrote, whose [-1, 1] is the natural domain.
    written: Interval,
    /// In one that the compiler makes up from the examples.
    made: Interval,
    /// The range to make one for, if that is sound.
    wished: Interval,
}

impl Needs {
    /// For a root that the examples put in `seen`, and that may be the argument number `input`.
    fn new(
        compilation: &Compilation,
        calibration: &Calibration,
        seen: Interval,
        input: Option<usize>,
    ) -> Self {
        let padded = |room: f64| Interval { low: seen.low - room, high: seen.high + room };
        // A value that has converged still needs room for its noise.
        let near = padded((seen.width() / 16.0).max(seen.magnitude() / 64.0));
        let Some(index) = input else {
            let wished = seen.widened(calibration.margin).hull(near);
            return Self { written: seen, made: wished, wished };
        };
        let (name, bounds) = (&calibration.names[index], calibration.bounds[index]);
        match Goal::of(compilation)
            .is_some_and(|goal| goal.ranges.iter().any(|range| range.0 == *name))
        {
            true => Self { written: bounds, made: bounds, wished: bounds },
            false => Self { written: seen, made: near, wished: bounds.hull(near) },
        }
    }
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let mut result = PassResult::unchanged();
    let (Some(calibration), Some(block)) =
        (Calibration::of(compilation), straight_line(compilation))
    else {
        return Ok(result);
    };
    let mut calibration = (*calibration).clone();
    let mut shapes = Shapes::of(compilation)?;
    let mut sorter = Sorter::default();
    compilation.program.ops(block).for_each(|op| sorter.add(op, &shapes));
    let mut families = sorter.families;
    families
        .retain(|family| family.0.iter().any(|member| member.degree > 2) || family.products() > 1);
    if families.is_empty() {
        return Ok(result);
    }
    let ranges = measure_ranges(compilation, &calibration.examples)?;
    // The last first, since a root may be a member of an earlier family, which replaces it.
    for family in families.iter().rev() {
        let root = family.0[0].value;
        let Some(&seen) = ranges.get(&root) else { continue };
        let input = compilation.program.arguments(block).iter().position(|&value| value == root);
        let needs = Needs::new(compilation, &calibration, seen, input);
        let Some((variable, gains)) = family.rewrite(&compilation.program, &ranges, needs) else {
            continue;
        };
        if let Some(index) = input {
            let degree = gains.iter().map(|(_, series)| series.degree()).max().unwrap_or(1);
            let (tame, bounds) =
                (variable.tame_range(degree).hull(seen), &mut calibration.bounds[index]);
            *bounds = Interval { low: bounds.low.max(tame.low), high: bounds.high.min(tame.high) };
        }
        let mut argument = None;
        for (member, series) in gains {
            let Some(op) = compilation.program.producer(member.value) else { continue };
            let (choice, reason) = (
                format!("one series of degree {}", series.degree()),
                format!("as written it takes {} levels", member.depth),
            );
            result
                .decisions
                .push(DecisionRecord::new("polynomial", choice, reason).at(op.location()));
            result.stats.changed += 1;
            let op = op.id();
            let mut emit = Emit::before(compilation, &mut shapes, op);
            let x = argument.map_or_else(
                || emit.affine(family.0[0].value, variable.factor, variable.offset),
                Ok,
            )?;
            argument = Some(x);
            let polynomial = Operation::Polynomial {
                coefficients: series.coefficients().to_vec(),
                interval: Vec::new(),
            };
            let value = emit.op(polynomial, &[x])?;
            emit.replace(value);
        }
        for member in family.0[1..].iter().rev() {
            let program = &mut compilation.program;
            let producer = program.producer(member.value).filter(|op| op.block().is_some());
            if let Some(op) =
                producer.filter(|_| program.uses(member.value).is_empty()).map(OpRef::id)
            {
                program.erase_op(op);
            }
        }
    }
    calibration.store(compilation);
    sweep(compilation, block);
    finish(compilation);
    Ok(result)
}

#[derive(Default)]
struct Sorter {
    families: Vec<Family>,
    /// The family of each value that is not its root, and its position there.
    members: FxHashMap<Value, (usize, usize)>,
    roots: FxHashMap<Value, usize>,
}

impl Sorter {
    fn add(&mut self, op: OpRef<'_>, shapes: &Shapes) {
        let (Ok(operation), &[result]) = (Operation::of(op), op.results()) else { return };
        let fits = |&operand: &Value| match shapes.is_secret(operand) {
            true => {
                shapes.shape(operand).is_some() && shapes.shape(operand) == shapes.shape(result)
            }
            false => shapes.uniform(operand).is_some_and(f64::is_finite),
        };
        let is_arithmetic = matches!(
            operation,
            Operation::Add | Operation::Subtract | Operation::Multiply | Operation::Negate
        );
        if !is_arithmetic || !op.operands().iter().all(fits) {
            return;
        }
        // The operation joins the family of its operands. Failing that, one of them is the root of another.
        let secrets = || op.operands().iter().copied().filter(|&operand| shapes.is_secret(operand));
        let inherited = secrets()
            .filter_map(|operand| Some(self.families[self.members.get(&operand)?.0].0[0].value));
        for root in inherited.chain(secrets()).collect::<Vec<_>>() {
            let index = *self.roots.entry(root).or_insert_with(|| {
                self.families.push(Family(vec![Member {
                    value: root,
                    step: Step::Root,
                    degree: 1,
                    depth: 0,
                    product_depth: 0,
                }]));
                self.families.len() - 1
            });
            let term = |operand: &Value| match self.members.get(operand) {
                _ if *operand == root => Some(Term::Member(0)),
                Some(&(family, position)) => (family == index).then_some(Term::Member(position)),
                None => shapes.uniform(*operand).map(Term::Number),
            };
            let step = match (
                &operation,
                op.operands().iter().map(term).collect::<Option<Vec<_>>>().as_deref(),
            ) {
                (Operation::Negate, Some(&[a])) => Step::Product(a, Term::Number(-1.0)),
                (Operation::Add, Some(&[a, b])) => Step::Sum(a, b, 1.0),
                (Operation::Subtract, Some(&[a, b])) => Step::Sum(a, b, -1.0),
                (Operation::Multiply, Some(&[a, b])) => Step::Product(a, b),
                _ => continue,
            };
            let family = &mut self.families[index];
            let member = family.member(result, step);
            if member.degree <= MAX_DEGREE {
                self.members.insert(result, (index, family.0.len()));
                family.0.push(member);
                return;
            }
        }
    }
}

impl Family {
    fn member(&self, value: Value, step: Step) -> Member {
        let of = |term| match term {
            Term::Member(position) => {
                (self.0[position].degree, self.0[position].depth, self.0[position].product_depth)
            }
            Term::Number(_) => (0, 0, 0),
        };
        let (degree, depth, product_depth) = match step {
            Step::Root => (1, 0, 0),
            Step::Sum(a, b, _) => {
                (of(a).0.max(of(b).0), of(a).1.max(of(b).1), of(a).2.max(of(b).2))
            }
            Step::Product(a, Term::Number(factor)) | Step::Product(Term::Number(factor), a) => {
                (of(a).0, if factor.fract() == 0.0 { of(a).1 } else { of(a).2 + 1 }, of(a).2)
            }
            Step::Product(a, b) => {
                let depth = of(a).1.max(of(b).1) + 1;
                (of(a).0 + of(b).0, depth, depth)
            }
        };
        Member { value, step, degree, depth, product_depth }
    }

    fn products(&self) -> usize {
        self.0
            .iter()
            .filter(|member| matches!(member.step, Step::Product(Term::Member(_), Term::Member(_))))
            .count()
    }

    /// Every member as a series, when the root is the series `root`.
    fn replay(&self, root: &[f64]) -> Vec<Chebyshev> {
        let mut all: Vec<Chebyshev> = Vec::with_capacity(self.0.len());
        for member in &self.0 {
            let of = |term| match term {
                Term::Member(position) => all[position].clone(),
                Term::Number(number) => Chebyshev::new([number]),
            };
            all.push(match member.step {
                Step::Root => Chebyshev::new(root),
                Step::Sum(a, b, sign) => &of(a) + &(&of(b) * sign),
                Step::Product(a, b) => &of(a) * &of(b),
            });
        }
        all
    }

    /// The first variable in which members that are used outside the family gain, and their series.
    fn rewrite(
        &self,
        program: &Program,
        ranges: &ValueRanges,
        needs: Needs,
    ) -> Option<(Variable, Vec<(Member, Chebyshev)>)> {
        let ops: rustc_hash::FxHashSet<Op> = self.0[1..]
            .iter()
            .filter_map(|member| Some(program.producer(member.value)?.id()))
            .collect();
        let is_used_outside =
            |member: &Member| program.uses(member.value).iter().any(|used| !ops.contains(&used.op));
        let outputs: Vec<usize> = (1..self.0.len())
            .filter(|&index| self.0[index].degree > 1 && is_used_outside(&self.0[index]))
            .collect();
        let range = *ranges.get(&self.0[0].value)?;
        let reach =
            |variable: Variable| variable.at(range.low).abs().max(variable.at(range.high).abs());
        let plain = self.replay(&[0.0, 1.0]);
        let samples: Vec<(f64, Vec<Chebyshev>)> = [0.0, 0.23, 0.5, 0.81, 1.0]
            .map(|share| range.low + share * range.width())
            .map(|root| (root, self.replay(&[root])))
            .into();

        // The root itself, the user's own normalization if there is one, and then the compiler's.
        let lines = plain[1..].iter().filter_map(|series| match *series.coefficients() {
            [offset, factor] => Some(Variable { factor, offset }),
            _ => None,
        });
        let own = lines.filter(|&line| (0.1..=1.0).contains(&reach(line))).take(3);
        let spans = [needs.wished, needs.made].into_iter().filter(|range| range.width() > 0.0);
        let written =
            [Variable::ROOT].into_iter().chain(own).map(|variable| (variable, needs.written));
        written.chain(spans.map(|span| (Variable::spanning(span), needs.made))).find_map(
            |(variable, needed)| {
                let all = self.replay(&[-variable.offset / variable.factor, 1.0 / variable.factor]);
                let gains = |&index: &usize| {
                    let (member, series) = (self.0[index], &all[index]);
                    let seen = ranges.get(&member.value)?.magnitude();
                    let size =
                        samples.iter().fold(seen, |size, sample| size.max(sample.1[index].bound()));
                    let basis = |k: usize| (k as f64 * reach(variable).max(1.0).acosh()).cosh();
                    let terms: f64 = series
                        .coefficients()
                        .iter()
                        .enumerate()
                        .map(|(k, c)| c.abs() * basis(k))
                        .sum();
                    let agrees = |(root, values): &(f64, Vec<Chebyshev>)| {
                        (series.value(variable.at(*root)) - values[index].value(0.0)).abs()
                            <= 1e-11 * size
                    };
                    let tame = variable.tame_range(series.degree());
                    let is_sound = tame.hull(needed) == tame
                        && terms <= MAX_CANCELLATION * size
                        && samples.iter().all(agrees);
                    let cost = series.cost();
                    let depth = cost.depth + usize::from(variable.factor.fract() != 0.0);
                    let saves_products = depth <= member.product_depth
                        && outputs.len() == 1
                        && cost.products < self.products();
                    // A level is worth about two products.
                    let saves_levels = depth < member.depth
                        && cost.products <= self.products() + 2 * (member.depth - depth);
                    (is_sound && (saves_levels || saves_products)).then(|| (member, series.clone()))
                };
                let gains: Vec<_> = outputs.iter().filter_map(gains).collect();
                (!gains.is_empty()).then_some((variable, gains))
            },
        )
    }
}
