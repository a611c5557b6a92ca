//! The table of operators. Each names the attributes that it implements, and a node with any other is refused.

mod arithmetic;
mod attention;
mod constants;
mod contraction;
mod distances;
mod encoders;
mod forest;
mod indexing;
mod layout;
mod learning;
mod normalization;
mod orders;
mod quantization;
mod recurrent;
mod reductions;
mod resampling;
mod support_vectors;
mod trees;
mod windows;

use ringfold_dialects::tensor::Operation;
use ringfold_ir::Result;

pub(super) use self::distances::Scanning;
use super::node::Node;
use super::proto::NodeProto;
use super::terms::{Form, Term, Terms};
use super::{invalid, printable, unsupported};

/// The domain of scikit-learn's operators.
pub(super) const LEARNING: &str = "ai.onnx.ml";
/// The number of inputs of an operator that takes any number.
const MANY: usize = usize::MAX;

pub(super) struct Operator {
    /// Those of the operators that share the rule, with spaces between.
    names: &'static str,
    most_inputs: usize,
    attributes: &'static [&'static str],
    pub rule: Rule,
    takes: Takes,
}

/// How a node's outputs follow from its inputs.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    One(fn(&Node<'_>, &mut Terms) -> Result<Term>),
    Several(fn(&Node<'_>, &mut Terms) -> Result<Vec<Term>>),
    /// One operation, on all inputs.
    Direct(fn(&Node<'_>) -> Result<Operation>),
    /// One of two graphs, which the walk enters.
    Branch,
    /// A graph for distances, which the walk enters once.
    Scan,
}

/// What an operator's inputs may be.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Tensors,
    /// Labels too: from labels and constants it gives a label.
    Labels,
    /// Anything, which its rule looks at.
    Anything,
}

const fn operator(
    names: &'static str,
    most_inputs: usize,
    attributes: &'static [&'static str],
    rule: Rule,
) -> Operator {
    Operator { names, most_inputs, attributes, rule, takes: Takes::Tensors }
}

const TABLES: &[&[Operator]] = &[
    arithmetic::OPERATORS,
    attention::OPERATORS,
    constants::OPERATORS,
    contraction::OPERATORS,
    distances::OPERATORS,
    indexing::OPERATORS,
    layout::OPERATORS,
    normalization::OPERATORS,
    orders::OPERATORS,
    quantization::OPERATORS,
    recurrent::OPERATORS,
    reductions::OPERATORS,
    resampling::OPERATORS,
    windows::OPERATORS,
];

pub(super) fn is_default(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The operator of `node`, if it can take that node's attributes and number of inputs.
pub(super) fn find(node: &NodeProto) -> Result<&'static Operator> {
    let tables = match node.domain.as_str() {
        domain if is_default(domain) => TABLES,
        LEARNING => &[
            encoders::OPERATORS,
            learning::OPERATORS,
            support_vectors::OPERATORS,
            trees::OPERATORS,
        ],
        "com.microsoft" => &[distances::RUNTIME_OPERATORS, quantization::RUNTIME_OPERATORS],
        domain => {
            let message = format!("operators of \"{}\" are not supported", printable(domain));
            return Err(unsupported(message)
                .note("if the file defines it as a function, expand it with onnx.inliner"));
        }
    };
    let is_meant =
        |operator: &&Operator| operator.names.split(' ').any(|name| name == node.op_type);
    let operator = tables.iter().copied().flatten().find(is_meant);
    let operator = operator.ok_or_else(|| unsupported("this operator is not supported"))?;
    let names = node.attribute.iter().map(|attribute| attribute.name.as_str());
    let strays: Vec<_> = names.filter(|name| !operator.attributes.contains(name)).collect();
    if !strays.is_empty() {
        let strays = printable(&strays.join("\", \""));
        return Err(unsupported(format!("the attribute \"{strays}\" is not supported")));
    }
    if node.input.len() > operator.most_inputs {
        let (found, most) = (node.input.len(), operator.most_inputs);
        return Err(invalid(format!("it has {found} inputs, but takes at most {most}")));
    }
    Ok(operator)
}

impl Operator {
    const fn taking(self, takes: Takes) -> Self {
        Self { takes, ..self }
    }

    /// The outputs of `node`, or the first few of them.
    pub fn evaluate(&self, node: &Node<'_>, terms: &mut Terms) -> Result<Vec<Term>> {
        let inputs = || node.inputs.iter().flatten().copied();
        let gives_label = self.takes == Takes::Labels
            && inputs().any(|input| terms[input].is_label)
            && inputs().all(|input| terms[input].is_label || terms.known(input).is_some());
        match self.compute(node, terms) {
            Ok(outputs) if gives_label => {
                Ok(outputs.into_iter().map(|it| terms.as_label(it)).collect())
            }
            // Its classes may be text, which matters only if the label is not left out.
            Err(_) if gives_label => Ok(vec![terms.opaque(Form::Label)?]),
            outcome => outcome,
        }
    }

    fn compute(&self, node: &Node<'_>, terms: &mut Terms) -> Result<Vec<Term>> {
        let inputs = || node.inputs.iter().flatten().copied();
        if self.takes != Takes::Anything {
            inputs().try_for_each(|input| terms.check_tensor(input))?;
        }
        let outputs = match self.rule {
            Rule::One(rule) => vec![rule(node, terms)?],
            Rule::Several(rule) => rule(node, terms)?,
            Rule::Direct(rule) => vec![terms.apply(rule(node)?, &node.all()?)?],
            Rule::Branch | Rule::Scan => Vec::new(),
        };
        let inputs: Vec<_> = inputs().collect();
        outputs.iter().try_for_each(|&output| terms.settle(output, &inputs))?;
        Ok(outputs)
    }
}
