//! Operators on each element: arithmetic and activations.

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::Result;

use super::Rule::{Direct, One};
use super::{MANY, Operator, Takes, operator};
use crate::node::Node;
use crate::terms::{Term, Terms};
use crate::{idioms, invalid, unsupported};

/// ONNX's softplus has no threshold. Past this one, it and `x` are the same `f64`.
const SOFTPLUS: Operation = Softplus { beta: 1.0, threshold: 40.0 };

pub(super) const OPERATORS: &[Operator] = &[
    operator("Add", 2, &[], Direct(|_| Ok(Add))),
    operator("Sub", 2, &[], Direct(|_| Ok(Subtract))),
    operator("Mul", 2, &[], One(|n, t| idioms::multiply(t, n.input(0)?, n.input(1)?))),
    operator("Div", 2, &[], One(|n, t| idioms::divide(t, n.input(0)?, n.input(1)?))),
    operator("Pow", 2, &[], Direct(|_| Ok(Power))),
    operator("Neg", 1, &[], Direct(|_| Ok(Negate))),
    operator("Sum", MANY, &[], One(|n, t| join(n, t, Add))),
    operator("Mean", MANY, &[], One(mean)),
    operator("Max", MANY, &[], One(|n, t| join(n, t, Maximum))),
    operator("Min", MANY, &[], One(|n, t| join(n, t, Minimum))),
    operator("Reciprocal", 1, &[], One(|n, t| idioms::reciprocal(t, n.input(0)?))),
    operator("Abs", 1, &[], Direct(|_| Ok(Abs))),
    operator("Sqrt", 1, &[], Direct(|_| Ok(Sqrt))),
    operator("Exp", 1, &[], Direct(|_| Ok(Exp))),
    operator("Log", 1, &[], Direct(|_| Ok(Log))),
    operator("Expm1", 1, &[], One(exp_minus_one)),
    operator("Log1p", 1, &[], One(log_one_plus)),
    operator("Erf", 1, &[], Direct(|_| Ok(Erf))),
    operator("Sin", 1, &[], Direct(|_| Ok(Sin))),
    operator("Cos", 1, &[], Direct(|_| Ok(Cos))),
    operator("Tanh", 1, &[], Direct(|_| Ok(Tanh))),
    operator("Sigmoid", 1, &[], Direct(|_| Ok(Sigmoid))),
    operator("Relu", 1, &[], Direct(|_| Ok(Relu))),
    operator("Softplus", 1, &[], Direct(|_| Ok(SOFTPLUS))),
    operator("LeakyRelu", 1, &["alpha"], Direct(|n| Ok(LeakyRelu { slope: alpha(n, 0.01)? }))),
    operator("Elu", 1, &["alpha"], Direct(|n| Ok(Elu { alpha: alpha(n, 1.0)? }))),
    operator("Gelu", 1, &["approximate"], Direct(gelu)),
    operator("Selu", 1, &["alpha", "gamma"], One(selu)),
    operator("Celu", 1, &["alpha"], One(|n, t| stretched(n, t, Elu { alpha: 1.0 }, f64::recip))),
    operator("Swish", 1, &["alpha"], One(|n, t| stretched(n, t, Silu, |alpha| alpha))),
    operator("PRelu", 2, &[], One(parametric_relu)),
    operator("Mish", 1, &[], One(mish)),
    operator("Softsign", 1, &[], One(softsign)),
    operator("HardSigmoid", 1, &["alpha", "beta"], One(|n, t| hard_sigmoid(n, t, 0.2))),
    operator("HardSwish", 1, &[], One(hard_swish)),
    operator("Clip", 3, &["min", "max"], One(clip)),
    operator("Identity", 1, &[], One(|n, _| n.input(0))).taking(Takes::Anything),
    operator("Dropout", 3, &["ratio", "seed"], One(dropout)),
];

fn alpha(node: &Node<'_>, default: f64) -> Result<f64> {
    Ok(node.float("alpha")?.unwrap_or(default))
}

fn join(node: &Node<'_>, terms: &mut Terms, operation: Operation) -> Result<Term> {
    let all = node.all()?;
    all[1..].iter().try_fold(all[0], |joint, &x| terms.apply(operation.clone(), &[joint, x]))
}

fn mean(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let sum = join(node, terms, Add)?;
    terms.scale(sum, 1.0 / node.inputs.len() as f64)
}

fn exp_minus_one(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let power = terms.apply(Exp, &[node.input(0)?])?;
    terms.shift(power, -1.0)
}

fn log_one_plus(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let sum = terms.shift(node.input(0)?, 1.0)?;
    terms.apply(Log, &[sum])
}

fn gelu(node: &Node<'_>) -> Result<Operation> {
    Ok(Gelu { tanh: node.choice("approximate", "none", &[("none", false), ("tanh", true)])? })
}

fn selu(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let alpha = alpha(node, 1.673_263_192_176_818_8)?;
    let elu = terms.apply(Elu { alpha }, &[node.input(0)?])?;
    terms.scale(elu, node.float("gamma")?.unwrap_or(1.050_701_022_148_132_3))
}

/// `function(k * x) / k`, where `k` is `factor(alpha)`.
fn stretched(
    node: &Node<'_>,
    terms: &mut Terms,
    function: Operation,
    factor: fn(f64) -> f64,
) -> Result<Term> {
    let alpha = alpha(node, 1.0)?;
    if alpha <= 0.0 {
        return Err(unsupported(format!("alpha must be positive, not {alpha}")));
    }
    let argument = terms.scale(node.input(0)?, factor(alpha))?;
    let value = terms.apply(function, &[argument])?;
    terms.scale(value, factor(alpha).recip())
}

/// `relu(x) + slope * (x - relu(x))`.
fn parametric_relu(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, slope) = (node.input(0)?, node.input(1)?);
    let above = terms.apply(Relu, &[x])?;
    let below = terms.apply(Subtract, &[x, above])?;
    let below = terms.apply(Multiply, &[below, slope])?;
    terms.apply(Add, &[above, below])
}

fn mish(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let x = node.input(0)?;
    let soft = terms.apply(SOFTPLUS, &[x])?;
    let gate = terms.apply(Tanh, &[soft])?;
    terms.apply(Multiply, &[x, gate])
}

fn softsign(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let x = node.input(0)?;
    let size = terms.apply(Abs, &[x])?;
    let divisor = terms.shift(size, 1.0)?;
    terms.apply(Divide, &[x, divisor])
}

fn hard_sigmoid(node: &Node<'_>, terms: &mut Terms, slope: f64) -> Result<Term> {
    let line = terms.scale(node.input(0)?, alpha(node, slope)?)?;
    let line = terms.shift(line, node.float("beta")?.unwrap_or(0.5))?;
    terms.apply(Clamp { min: Some(0.0), max: Some(1.0) }, &[line])
}

fn hard_swish(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let gate = hard_sigmoid(node, terms, 1.0 / 6.0)?;
    terms.apply(Multiply, &[node.input(0)?, gate])
}

fn clip(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let mut x = node.input(0)?;
    if node.inputs[1..].iter().flatten().any(|&bound| terms.scalar(bound).is_none()) {
        for (index, operation) in [(1, Maximum), (2, Minimum)] {
            if let Some(bound) = node.optional(index) {
                x = terms.apply(operation, &[x, bound])?;
            }
        }
        return Ok(x);
    }
    // The extremes of a float stand for no bound.
    let bound = |index, name, sign: f64| match node.scalar(index, terms)?.or(node.float(name)?) {
        Some(bound) if bound.is_nan() => Err(invalid(format!("its {name} is NaN"))),
        bound => Ok(bound.filter(|bound| sign * bound < f32::MAX.into())),
    };
    match (bound(1, "min", -1.0)?, bound(2, "max", 1.0)?) {
        (None, None) => Ok(x),
        (min, max) => terms.apply(Clamp { min, max }, &[x]),
    }
}

fn dropout(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let is_on = |index| Ok(node.scalar(index, terms)?.map(|number| number != 0.0));
    let (ratio, training): (Result<_>, Result<_>) = (is_on(1), is_on(2));
    if training? == Some(true) && ratio? != Some(false) {
        return Err(in_training_mode());
    }
    node.input(0)
}

pub(super) fn in_training_mode() -> ringfold_ir::Error {
    unsupported("the model is in training mode").note("call model.eval() before exporting it")
}
