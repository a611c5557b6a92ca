//! The Torch targets whose meaning is known, so that they run without Python.
//!
//! A target counts by its exact name, and a call only if every argument is understood: a keyword such as `out`,
//! `alpha` or `dtype` would change the result, so it is refused rather than ignored.

use ringfold_ir::{Error, ErrorKind, OpRef, Result, Tensor};

use super::call::{Argument, Call, FUNCTION};
use crate::tensor::{Operation, function_names};
use crate::{core, is_secret};

/// Where an operand of a [`Meaning`] comes from.
#[derive(Clone, Debug, PartialEq)]
#[doc(hidden)]
pub enum Input {
    /// The call's operand at this position.
    Operand(usize),
    /// A number in the descriptor.
    Number(f64),
}

/// The semantic or tensor operation that an audited call is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Meaning {
    /// The operation.
    pub operation: Operation,
    /// Its operands.
    pub inputs: Vec<Input>,
}

impl Meaning {
    /// The operands of the operation, from those of the call and a way to make a number.
    pub fn operands<T: Clone>(
        &self,
        given: &[T],
        mut number: impl FnMut(f64) -> T,
    ) -> Result<Vec<T>> {
        let missing = |index| {
            Error::new(
                ErrorKind::Input,
                format!("the call needs operand {index}, and has {}", given.len()),
            )
        };
        let operand = |input: &Input| match *input {
            Input::Operand(index) => given.get(index).cloned().ok_or_else(|| missing(index)),
            Input::Number(value) => Ok(number(value)),
        };
        self.inputs.iter().map(operand).collect()
    }
}

const ALL: Vec<i64> = Vec::new();

/// The names of a function, how many tensors it takes, and what it is.
type Target = (&'static [&'static str], usize, fn() -> Operation);

static TARGETS: &[Target] = &[
    (&["_operator.add", "torch.add"], 2, || Operation::Add),
    (&["_operator.sub", "torch.sub", "torch.subtract"], 2, || Operation::Subtract),
    (&["_operator.mul", "torch.mul", "torch.multiply"], 2, || Operation::Multiply),
    (&["_operator.truediv", "torch.div", "torch.true_divide"], 2, || Operation::Divide),
    (&["_operator.pow", "torch.pow"], 2, || Operation::Power),
    (&["_operator.matmul", "torch.matmul"], 2, || Operation::Matmul),
    (&["torch.maximum"], 2, || Operation::Maximum),
    (&["torch.minimum"], 2, || Operation::Minimum),
    (&["_operator.neg"], 1, || Operation::Negate),
    (&["_operator.abs"], 1, || Operation::Abs),
    (&["torch.sum"], 1, || Operation::Sum { axes: ALL, keepdims: false }),
    (&["torch.mean"], 1, || Operation::Mean { axes: ALL, keepdims: false }),
];

/// The names of the audited functions, but for those of one number.
#[doc(hidden)]
pub fn audited_targets() -> impl Iterator<Item = &'static str> {
    TARGETS.iter().flat_map(|entry| entry.0).copied()
}

/// The function of one number that `target` is in `torch` or `torch.special`.
fn function_of_one_number(target: &str) -> Option<Operation> {
    let name = target.strip_prefix("torch.special.").or(target.strip_prefix("torch."))?;
    let is_exact = function_names().any(|(names, _)| names.contains(&name));
    Operation::function(name, &[]).ok().filter(|_| is_exact)
}

/// Whether `op` runs without a handler: a call with a known [meaning](Call::meaning), on public values.
#[doc(hidden)]
pub fn is_audited(op: OpRef<'_>) -> bool {
    matches!(op.name(), super::CALL | super::TENSOR_CALL)
        && !op.operand_types().chain(op.result_types()).any(is_secret)
        && Call::of(op).is_ok_and(|call| call.meaning().is_ok())
}

impl Call {
    /// The operation that this call is, whatever the roles of its operands; or why that is not known.
    #[doc(hidden)]
    pub fn meaning(&self) -> Result<Meaning> {
        let refuse = |why: &str| {
            Error::new(ErrorKind::Unsupported, format!("the Torch target {:?} {why}", self.target))
                .note("Bind a handler to it, or lower it with a pass.")
        };
        let listed = TARGETS.iter().find(|entry| entry.0.contains(&self.target.as_str()));
        let known = listed.map(|&(_, count, operation)| (count, operation()));
        let known = known.or_else(|| Some((1, function_of_one_number(&self.target)?)));
        let Some((count, operation)) = known.filter(|_| self.kind == FUNCTION) else {
            return Err(refuse("is not an audited function"));
        };
        if let Some((keyword, _)) = self.kwargs.first() {
            return Err(refuse(&format!("is not audited with the keyword {keyword:?}")));
        }
        if self.args.len() != count {
            return Err(refuse(&format!(
                "is audited with {count} arguments, not {}",
                self.args.len()
            )));
        }
        let input = |argument: &Argument| match argument {
            Argument::Operand(index) => Some(Input::Operand(*index)),
            Argument::Literal(json) if !json.is_array() => {
                core::json_tensor(json).as_ref().and_then(Tensor::first).copied().map(Input::Number)
            }
            _ => None,
        };
        let inputs = self.args.iter().map(input).collect::<Option<_>>();
        let inputs =
            inputs.ok_or_else(|| refuse("is audited for tensors and real numbers only"))?;
        Ok(Meaning { operation, inputs })
    }
}
