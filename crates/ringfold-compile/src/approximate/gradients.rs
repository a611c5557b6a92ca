//! A backward pass: how a weighted sum of some values of one clear run changes with every earlier value.
//!
//! A linear operation passes the weights back through its transposed nest of loops, and a function through its slope. An
//! operation with no rule is taken to hand its operands on as they are. Forward runs check every choice that rests on this.

use ndarray::Axis;
use ringfold_ckks::Chebyshev;
use ringfold_dialects::tensor::Operation;
use ringfold_dialects::tiles::{Nest, Weights};
use ringfold_ir::{Block, Op, Program, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use crate::analyses::linear_forms::{contraction, linear_form};
use crate::analyses::shapes::Shapes;

/// The step of a difference quotient, on the scale on which an interval is [-1, 1].
pub(super) const SLOPE_STEP: f64 = 1e-6;

/// How an operation's result depends on one operand.
enum Rule {
    /// By this transposed map, with these weights.
    Linear(Nest, Weights),
    /// By this transposed map, whose weights are the run's value of the other operand.
    Contraction(Nest, Value),
    /// Element by element, with broadcasting: by a number, by the run's value of another operand, or by a slope.
    Scaled(f64),
    Times(Value),
    Series(Chebyshev),
    Site,
}

/// An operand, its shape, and how a gradient reaches it.
type Operand = (Value, Vec<usize>, Rule);

/// The operations of a block, the last first, with a rule for each operand that is no constant.
pub(super) struct Backward {
    steps: Vec<(Value, Vec<Operand>)>,
}

/// A tensor for some values of a run.
pub(super) type ByValue = FxHashMap<Value, Tensor>;

/// Whether the backward pass needs the operands that the operation `name` had in the run.
pub(super) fn needs_operands(name: &str) -> bool {
    use ringfold_dialects::tensor::{CONV, LINEAR, MATMUL, MULTIPLY, POLYNOMIAL};
    [MULTIPLY, MATMUL, LINEAR, CONV, POLYNOMIAL].contains(&name)
}

impl Backward {
    pub(super) fn new(
        program: &Program,
        block: Block,
        shapes: &Shapes,
        is_site: impl Fn(Op) -> bool,
    ) -> Result<Self> {
        use Operation::*;
        let mut steps = Vec::new();
        for op in program.ops(block).filter(|&op| shapes.takes_secret(op)) {
            let (operands, operation) = (op.operands(), Operation::of(op).ok());
            let shape = |at: usize| shapes.shape(operands[at]).unwrap_or_default();
            let mut form = match &operation {
                None | Some(Add | Subtract | Multiply | Negate | Matmul | Linear | Conv { .. }) => {
                    None
                }
                Some(operation) => linear_form(op, operation, shapes)?,
            };
            let mut rule = |at: usize| {
                let term = form.as_mut().and_then(|form| {
                    let position = form.terms.iter().position(|term| term.0 == operands[at])?;
                    form.terms.remove(position).1
                });
                Ok(
                    match (&operation, term.and_then(|map| Some((map.known_weights()?, map.nest))))
                    {
                        _ if is_site(op.id()) => Rule::Site,
                        (_, Some((weights, nest))) => Rule::Linear(nest.transposed(), weights),
                        (Some(Negate), _) => Rule::Scaled(-1.0),
                        (Some(Subtract), _) if at == 1 => Rule::Scaled(-1.0),
                        (Some(Multiply), _) => Rule::Times(operands[1 - at]),
                        (Some(own @ (Matmul | Linear | Conv { .. })), _) if at < 2 => {
                            Rule::Contraction(
                                contraction(own, [shape(0), shape(1)], at)?.transposed(),
                                operands[1 - at],
                            )
                        }
                        (Some(Polynomial { coefficients, .. }), _) => {
                            Rule::Series(Chebyshev::new(coefficients.clone()))
                        }
                        _ => Rule::Scaled(1.0),
                    },
                )
            };
            for &result in op.results() {
                let secrets = (0..operands.len()).filter(|&at| shapes.is_secret(operands[at]));
                let rules = secrets.map(|at| Ok((operands[at], shape(at).to_vec(), rule(at)?)));
                steps.push((result, rules.collect::<Result<_>>()?));
            }
        }
        steps.reverse();
        Ok(Self { steps })
    }

    /// The gradient of the sum of `seeds` times their values, at each site's result and at each argument.
    ///
    /// `run` holds the operands that were needed, and `slopes` the slope of each site, by its result.
    pub(super) fn gradients(&self, mut seeds: ByValue, run: &ByValue, slopes: &ByValue) -> ByValue {
        for (result, rules) in &self.steps {
            let Some(outer) = seeds.remove(result) else { continue };
            for (operand, shape, rule) in rules {
                let Some(own) = back(&outer, (*operand, *result), rule, run, slopes)
                    .and_then(|it| summed_to(it, shape))
                else {
                    continue;
                };
                seeds.entry(*operand).and_modify(|held| *held += &own).or_insert(own);
            }
            if slopes.contains_key(result) {
                seeds.insert(*result, outer);
            }
        }
        seeds
    }
}

fn back(
    outer: &Tensor,
    (operand, result): (Value, Value),
    rule: &Rule,
    run: &ByValue,
    slopes: &ByValue,
) -> Option<Tensor> {
    let through = |nest: &Nest, weights: &Weights| {
        let inner = nest.apply(weights, outer.as_standard_layout().as_slice()?).ok()?;
        Some(ndarray::Array1::from(inner).into_dyn())
    };
    let inner = match rule {
        Rule::Linear(nest, weights) => through(nest, weights)?,
        Rule::Contraction(nest, weights) => through(nest, &run.get(weights)?.clone().into())?,
        Rule::Scaled(factor) => outer * *factor,
        Rule::Times(other) => outer * &run.get(other)?.broadcast(outer.shape())?,
        Rule::Site => outer * &slopes.get(&result)?.to_shape(outer.shape()).ok()?,
        Rule::Series(series) => {
            let slope = |x: f64| {
                (series.value(x + SLOPE_STEP) - series.value(x - SLOPE_STEP)) / (2.0 * SLOPE_STEP)
            };
            outer * &run.get(&operand)?.mapv(slope)
        }
    };
    Some(inner.into_shared())
}

/// `tensor` in `shape`: with the same elements, or summed over the axes along which `shape` was broadcast.
fn summed_to(mut tensor: Tensor, shape: &[usize]) -> Option<Tensor> {
    if tensor.len() != shape.iter().product::<usize>() {
        let extra = tensor.ndim().checked_sub(shape.len())?;
        for axis in (0..tensor.ndim()).filter(|&axis| axis < extra || shape[axis - extra] == 1) {
            tensor = tensor.sum_axis(Axis(axis)).insert_axis(Axis(axis)).into_shared();
        }
    }
    tensor.into_shape_clone(shape).ok()
}
