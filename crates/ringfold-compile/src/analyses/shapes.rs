//! The shape of each value of a straight-line entry function, whether it is secret, and its value where that is
//! known at compile time.
//!
//! A user's materials count as known only under a [`Goal`], whose ranges depend on them anyway. Without one they stay live, so
//! an update in place reaches the lowered program.

use ringfold_dialects::{Role, ckks, clear, core, is_secret, tensor, tensor_shape, torch};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Attr, OpRef, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use crate::goal::Goal;

/// How the symbols of the materials that the compiler makes start.
pub(crate) const DERIVED: &str = "ringfold/";

#[derive(Clone, Debug, Default)]
struct Known {
    shape: Option<Vec<usize>>,
    constant: Option<Tensor>,
    secret: bool,
}

/// What is known of each value before the program runs.
#[derive(Clone, Debug, Default)]
pub struct Shapes(FxHashMap<Value, Known>);

impl Shapes {
    /// Analyses the entry function, which must be one block. Operands whose shapes do not fit are an error.
    pub fn of(compilation: &Compilation) -> Result<Self> {
        let program = &compilation.program;
        let block = program.single_block(compilation.entry())?;
        let is_snapshot = Goal::of(compilation).is_some();
        let mut shapes = Self::default();
        for &argument in program.arguments(block) {
            let ty = program.type_of(argument);
            shapes.0.insert(
                argument,
                Known { shape: tensor_shape(ty), constant: None, secret: is_secret(ty) },
            );
        }
        // Indices say what a program does, so they are never live.
        let is_index = |value| {
            program.uses(value).iter().any(|user| {
                let operation = tensor::Operation::of(program.op(user.op));
                operation
                    .is_ok_and(|operation| operation.index_operand() == Some(user.index as usize))
            })
        };
        for op in program.ops(block) {
            let symbol = core::symbol(op).ok().filter(|_| op.name() == core::MATERIAL_REF);
            let bound = symbol
                .and_then(|symbol| compilation.material_bindings.get(symbol)?.get().tensor().ok());
            match (bound, op.results()) {
                (Some(tensor), &[result])
                    if is_snapshot
                        || is_index(result)
                        || symbol.is_some_and(|symbol| symbol.starts_with(DERIVED)) =>
                {
                    shapes.insert_constant(result, tensor);
                }
                (Some(tensor), &[result]) => {
                    shapes.0.insert(
                        result,
                        Known { shape: Some(tensor.shape().to_vec()), ..Known::default() },
                    );
                }
                _ => shapes.extend(op)?,
            }
        }
        Ok(shapes)
    }

    /// The shape of `value`, if it is known.
    pub fn shape(&self, value: Value) -> Option<&[usize]> {
        self.0.get(&value)?.shape.as_deref()
    }

    /// What `value` always is, if that is known.
    pub fn constant(&self, value: Value) -> Option<&Tensor> {
        self.0.get(&value)?.constant.as_ref()
    }

    /// The number that every element of `value` always is, if there is one.
    pub fn uniform(&self, value: Value) -> Option<f64> {
        let constant = self.constant(value)?;
        constant.first().copied().filter(|first| constant.iter().all(|element| element == first))
    }

    /// Whether `value` is encrypted.
    pub fn is_secret(&self, value: Value) -> bool {
        self.0.get(&value).is_some_and(|known| known.secret)
    }

    /// Whether any operand of `op` is encrypted.
    pub fn takes_secret(&self, op: OpRef<'_>) -> bool {
        op.operands().iter().any(|&operand| self.is_secret(operand))
    }

    pub(crate) fn insert_constant(&mut self, value: Value, tensor: Tensor) {
        self.0.insert(
            value,
            Known { shape: Some(tensor.shape().to_vec()), constant: Some(tensor), secret: false },
        );
    }

    /// Learns the results of `op`, whose operands are known.
    pub(crate) fn extend(&mut self, op: OpRef<'_>) -> Result<()> {
        let shapes: Option<Vec<_>> =
            op.operands().iter().map(|&operand| self.shape(operand)).collect();
        let is_call = op.dialect() == torch::DIALECT;
        let has_rule = tensor::Operation::of(op).is_ok() && (!is_call || torch::is_audited(op));
        let inferred = shapes
            .filter(|_| has_rule)
            .map(|shapes| tensor::result_shape(op, &shapes))
            .transpose()?;
        if let Some(values) = self.evaluate(op, has_rule) {
            op.results()
                .iter()
                .zip(values)
                .for_each(|(&result, tensor)| self.insert_constant(result, tensor));
            return Ok(());
        }
        // A slot-level or unknown operation keeps the shape of its secret, as does arithmetic with a public value
        // that fills whatever slots there are.
        let keeps_shape = !has_rule
            || matches!(
                tensor::Operation::of(op)?,
                tensor::Operation::Add | tensor::Operation::Subtract | tensor::Operation::Multiply
            );
        let secrets = || op.operands().iter().filter(|&&operand| self.is_secret(operand));
        let widest = secrets().map(|&operand| self.shape(operand)).collect::<Option<Vec<_>>>();
        let widest = widest.and_then(|shapes| {
            shapes.into_iter().max_by_key(|shape| shape.iter().product::<usize>())
        });
        let inherited = widest.filter(|_| keeps_shape).map(<[usize]>::to_vec);
        let takes_secret = self.takes_secret(op);
        for (&result, ty) in op.results().iter().zip(op.result_types()) {
            let is_encoding =
                Role::of(ty) == Some(Role::Plaintext) && op.dialect() == ckks::DIALECT;
            let secret = is_secret(ty) || (takes_secret && has_rule && !is_encoding);
            let shape = inferred
                .clone()
                .or_else(|| tensor_shape(ty))
                .or_else(|| inherited.clone().filter(|_| secret));
            self.0.insert(result, Known { shape, constant: None, secret });
        }
        Ok(())
    }

    /// The results of `op`, if they follow from constants alone.
    fn evaluate(&self, op: OpRef<'_>, has_rule: bool) -> Option<Vec<Tensor>> {
        if op.result_types().any(is_secret) {
            return None;
        }
        if op.name() == ringfold_ir::standard::arith::CONSTANT {
            return Some(vec![arith_constant(op)?]);
        }
        let operands: Vec<_> = op
            .operands()
            .iter()
            .map(|&operand| self.constant(operand).cloned())
            .collect::<Option<_>>()?;
        if op.name() == ringfold_ir::standard::builtin::CAST {
            return (operands.len() == op.results().len()).then_some(operands);
        }
        (has_rule || op.name() == core::CONSTANT).then(|| clear::apply(op, &operands).ok())?
    }
}

/// The number or dense tensor of an `arith.constant`.
pub(super) fn arith_constant(op: OpRef<'_>) -> Option<Tensor> {
    let value = op.attr("value")?;
    let number =
        || Attr::as_f64(value).map(|number| Tensor::from_elem(ndarray::IxDyn(&[]), number));
    value.as_tensor().or_else(number)
}
