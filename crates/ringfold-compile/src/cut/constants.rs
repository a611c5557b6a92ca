//! Which constants a client file may hold: those that are not fitted, and the weights that the user shares.

use ringfold_dialects::core;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Error, ErrorKind, OpRef, Result, Value};
use rustc_hash::FxHashSet;

use crate::analyses::shapes::{DERIVED, Shapes};

/// Every other number counts as fitted.
const UNFITTED: [f64; 5] = [0.0, 1.0, -1.0, 2.0, 0.5];
/// The most names that a message lists.
const LISTED_NAMES: usize = 12;

/// The references to the weights that are shared.
pub(super) struct Constants(FxHashSet<Value>);

impl Constants {
    /// For the weights whose names match one of the shell `patterns`.
    pub(super) fn new(
        compilation: &Compilation,
        block: Block,
        patterns: &[String],
    ) -> Result<Self> {
        let references =
            compilation.program.ops(block).filter(|op| op.name() == core::MATERIAL_REF);
        let named =
            references.filter_map(|op| Some((core::symbol(op).ok()?, *op.results().first()?)));
        let named = Vec::from_iter(named.filter(|(name, _)| !name.starts_with(DERIVED)));
        let mut shared = FxHashSet::default();
        for text in patterns {
            let refusal =
                |why: String| Error::new(ErrorKind::Input, format!("share has {text:?}, {why}"));
            let pattern = glob::Pattern::new(text)
                .map_err(|why| refusal(format!("which is no pattern: {}", why.msg)))?;
            let matches = Vec::from_iter(
                named.iter().filter(|(name, _)| pattern.matches(name)).map(|it| it.1),
            );
            if matches.is_empty() {
                let names = Vec::from_iter(named.iter().take(LISTED_NAMES).map(|it| it.0));
                let rest = if named.len() > LISTED_NAMES { " and more" } else { "" };
                return Err(refusal(format!(
                    "which matches no weight; the weights are {names:?}{rest}"
                )));
            }
            shared.extend(matches);
        }
        Ok(Self(shared))
    }

    /// Whether `op` takes a shared weight.
    pub(super) fn are_shared_with(&self, op: OpRef<'_>) -> bool {
        op.operands().iter().any(|operand| self.0.contains(operand))
    }

    /// The operation that `op` is, if a client may see its attributes and every operand of it that is no secret.
    pub(super) fn allow(&self, op: OpRef<'_>, shapes: &Shapes) -> Option<Operation> {
        let operation = Operation::of(op).ok()?;
        let is_unfitted = |number: &f64| UNFITTED.contains(number);
        let hides_nothing = match &operation {
            Call(_) | LinearMap { .. } | LinearNest { .. } | Polynomial { .. } | TreeEnsemble => {
                false
            }
            LayerNorm { .. } | BatchNorm { .. } => self.are_shared_with(op),
            Pad { value, .. } | ReplaceNan { value } => is_unfitted(value),
            LeakyRelu { slope: number } | Elu { alpha: number } | Softplus { beta: number, .. } => {
                is_unfitted(number)
            }
            Clamp { min, max } => min.iter().chain(max).all(is_unfitted),
            Function { parameters, .. } => parameters.iter().all(is_unfitted),
            _ => true,
        };
        // The indices of a move are a part of its shape. A condition is not.
        let indices = operation.index_operand().filter(|_| operation != Where);
        let may_see = |(at, &operand): (usize, &Value)| {
            shapes.is_secret(operand)
                || shapes.constant(operand).is_some()
                    && (self.0.contains(&operand) || indices == Some(at))
                || shapes.uniform(operand).is_some_and(|number| is_unfitted(&number))
        };
        (hides_nothing && op.operands().iter().enumerate().all(may_see)).then_some(operation)
    }
}
