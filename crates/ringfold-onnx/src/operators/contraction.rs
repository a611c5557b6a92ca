//! Matrix products.

use ringfold_dialects::tensor::Operation::{self, Add, Einsum, Linear, Matmul};
use ringfold_ir::Result;

use super::Rule::{Direct, One};
use super::{MANY, Operator, operator};
use crate::invalid;
use crate::node::{Node, required};
use crate::terms::{Term, Terms};

pub(super) const OPERATORS: &[Operator] = &[
    operator("MatMul", 2, &[], Direct(|_| Ok(Matmul))),
    operator("Gemm", 3, &["alpha", "beta", "transA", "transB"], One(gemm)),
    operator("Einsum", MANY, &["equation"], Direct(einsum)),
];

fn gemm(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    if terms.rank(b) != 2 {
        return Err(invalid(format!("B must be a matrix, not of the shape {:?}", terms[b].shape)));
    }
    let mut order: Vec<_> = (0..terms.rank(a)).collect();
    if let (true, [.., rows, columns]) = (node.flag("transA", false)?, &mut order[..]) {
        std::mem::swap(rows, columns);
    }
    let value = terms.permute(a, &order)?;
    let weight = terms.scale(b, node.float("alpha")?.unwrap_or(1.0))?;
    let beta = node.float("beta")?.unwrap_or(1.0);
    let bias = node.optional(2).filter(|_| beta != 0.0);
    let bias = bias.map(|bias| terms.scale(bias, beta)).transpose()?;
    if node.flag("transB", false)? {
        return terms.apply(Linear, &[value, weight].into_iter().chain(bias).collect::<Vec<_>>());
    }
    let product = terms.apply(Matmul, &[value, weight])?;
    bias.map_or(Ok(product), |bias| terms.apply(Add, &[product, bias]))
}

fn einsum(node: &Node<'_>) -> Result<Operation> {
    Ok(Einsum { equation: required(node.text("equation")?, "equation")? })
}
