//! Operators on each element: arithmetic, functions of one number, and choices.

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::Result;

use super::Rule::{Direct, One};
use super::{MANY, Operator, Takes, operator};
use crate::node::Node;
use crate::terms::{Term, Terms};
use crate::{invalid, unsupported};

/// The functions without attributes, which [`Operation::function`] knows by these names.
const FUNCTIONS: &str = "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 HardSwish Log Log1p Mish Neg \
                         Reciprocal Relu Sigmoid Sin Sinh Softsign Sqrt Tan Tanh";
/// ONNX's softplus has no threshold. Past this one, it and `x` are the same `f64`.
pub(super) const SOFTPLUS_THRESHOLD: f64 = 40.0;
const SELU: &[(&str, f64)] =
    &[("alpha", 1.673_263_192_176_818_8), ("gamma", 1.050_701_022_148_132_3)];

pub(super) const OPERATORS: &[Operator] = &[
    operator("Add", 2, &[], One(|n, t| sum(t, Add, n.operands()?))),
    operator("Sub", 2, &[], One(|n, t| sum(t, Subtract, n.operands()?))),
    operator("Mul", 2, &[], One(product)),
    operator("Pow", 2, &[], Direct(|_| Ok(Power))),
    operator("Sum", MANY, &[], One(|n, t| join(n, t, Add))),
    operator("Mean", MANY, &[], One(mean)),
    operator("Max", MANY, &[], One(|n, t| join(n, t, Maximum))),
    operator("Min", MANY, &[], One(|n, t| join(n, t, Minimum))),
    operator(FUNCTIONS, 1, &[], Direct(|n| function(n, &[]))),
    operator("Elu Celu Swish", 1, &["alpha"], Direct(|n| function(n, &[("alpha", 1.0)]))),
    operator("LeakyRelu", 1, &["alpha"], Direct(|n| function(n, &[("alpha", 0.01)]))),
    operator("Selu", 1, &["alpha", "gamma"], Direct(|n| function(n, SELU))),
    operator(
        "HardSigmoid",
        1,
        &["alpha", "beta"],
        Direct(|n| function(n, &[("alpha", 0.2), ("beta", 0.5)])),
    ),
    operator(
        "Softplus",
        1,
        &[],
        Direct(|_| Ok(Softplus { beta: 1.0, threshold: SOFTPLUS_THRESHOLD })),
    ),
    operator("Gelu", 1, &["approximate"], Direct(gelu)),
    operator("Shrink", 1, &["bias", "lambd"], One(shrink)),
    operator("ThresholdedRelu", 1, &["alpha"], One(thresholded)),
    operator("GeGLU", 2, &["approximate"], One(|n, t| gated(n, t, gelu(n)?))),
    operator("SwiGLU", 2, &["alpha"], One(swiglu)),
    operator("PRelu", 2, &[], Direct(|_| Ok(Prelu))),
    operator("Clip", 3, &["min", "max"], One(clip)),
    operator("IsNaN", 1, &[], One(|n, t| t.is_nan(n.input(0)?))),
    operator("Where", 3, &[], One(choose)),
    operator("Identity", 1, &[], One(|n, _| n.input(0))).taking(Takes::Anything),
    operator("Dropout", 3, &["ratio", "seed"], One(dropout)),
];

/// The function of the node's own name, with these attributes or their defaults as its parameters.
fn function(node: &Node<'_>, attributes: &[(&str, f64)]) -> Result<Operation> {
    let parameters =
        attributes.iter().map(|&(name, default)| Ok(node.float(name)?.unwrap_or(default)));
    Operation::function(&node.proto.op_type, &parameters.collect::<Result<Vec<_>>>()?)
}

/// `operation` on a `pair`. A constant that is too large for its type to hold units absorbs small terms, as a mask of -1e9 does.
fn sum(terms: &mut Terms, operation: Operation, pair: [Term; 2]) -> Result<Term> {
    let (sum, element) = (terms.apply(operation.clone(), &pair)?, terms[pair[0]].element);
    let digits = element.digits();
    let is_large = |x: &f64| x.is_finite() && x.abs() >= (digits as f64).exp2();
    let absorbs = matches!(operation, Add | Subtract)
        && matches!(element, Element::Float | Element::Half | Element::Brain)
        && terms.known(sum).is_none()
        && pair.iter().filter_map(|&side| terms.known(side)).flatten().any(is_large);
    if absorbs { terms.apply(RoundLarge { digits }, &[sum]) } else { Ok(sum) }
}

/// In a model of a table, a product with zeros is a constant. skl2onnx makes one of an input's shape in that way.
fn product(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let operands = node.all()?;
    let product = terms.apply(Multiply, &operands)?;
    if terms.table.is_none() || !operands.iter().any(|&own| terms.uniform(own) == Some(0.0)) {
        return Ok(product);
    }
    terms.lose(product)?;
    terms.tabulate(&terms.shape(product), terms[product].element, |_| 0.0)
}

fn join(node: &Node<'_>, terms: &mut Terms, operation: Operation) -> Result<Term> {
    let all = node.all()?;
    all[1..].iter().try_fold(all[0], |joint, &x| sum(terms, operation.clone(), [joint, x]))
}

fn mean(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let sum = join(node, terms, Add)?;
    terms.scale(sum, 1.0 / node.inputs.len() as f64)
}

fn gelu(node: &Node<'_>) -> Result<Operation> {
    Ok(Gelu { tanh: node.choice("approximate", "none", &[("none", false), ("tanh", true)])? })
}

fn shrink(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (bias, edge) = (node.float("bias")?.unwrap_or(0.0), node.float("lambd")?.unwrap_or(0.5));
    let x = node.input(0)?;
    if bias == edge && edge >= 0.0 {
        return terms.apply(Operation::function("softshrink", &[edge])?, &[x]);
    }
    let (negative, zero) = (terms.apply(Negate, &[x])?, terms.number(0.0)?);
    [(x, -bias), (negative, bias)].into_iter().try_fold(zero, |rest, (side, shift)| {
        let is_past = terms.with_number(Greater { or_equal: false }, side, edge)?;
        let shrunk = terms.with_number(Add, x, shift)?;
        terms.apply(Where, &[is_past, shrunk, rest])
    })
}

fn thresholded(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, alpha) = (node.input(0)?, node.float("alpha")?.unwrap_or(1.0));
    if alpha == 0.0 {
        return terms.apply(Relu, &[x]);
    }
    let operands =
        [terms.with_number(Greater { or_equal: false }, x, alpha)?, x, terms.number(0.0)?];
    terms.apply(Where, &operands)
}

fn swiglu(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    gated(node, terms, Operation::function("swish", &[node.float("alpha")?.unwrap_or(1.0)])?)
}

fn gated(node: &Node<'_>, terms: &mut Terms, function: Operation) -> Result<Term> {
    let gate = terms.apply(function, &[node.input(0)?])?;
    terms.apply(Multiply, &[gate, node.input(1)?])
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

fn choose(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let all @ [condition, yes, no] = node.operands()?;
    let shape = terms.joint_shape(&all)?;
    let chosen =
        match (terms[condition].nan_test == Some(no), terms.uniform(yes), terms.uniform(condition))
        {
            (true, Some(value), _) if !terms.is_traced(no) => {
                terms.apply(ReplaceNan { value }, &[no])?
            }
            (.., Some(0.0)) => no,
            (.., Some(_)) => yes,
            _ => terms.apply(Where, &all)?,
        };
    terms.broadcast(chosen, &shape)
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
