//! `torch`: calls that a front end kept as they were, with a descriptor of their arguments.
//!
//! A target is a name and nothing more: text never causes code to be imported. A call runs through a handler that
//! the user binds, or, if it is [audited](is_audited), as the tensor operation that it is known to mean.

mod audited;
mod call;

use ringfold_ir::{Dialect, Effect, OpRef};

pub use audited::{Input, Meaning, audited_targets, is_audited};
pub use call::{Argument, Call};

use crate::Expect::Any;
use crate::define::{define, many, names};
use crate::is_secret;

names! {
    DIALECT = "torch";
    CALL = "torch.call";
    TENSOR_CALL = "torch.tensor_call";
}

/// The attributes.
pub mod attr {
    use crate::Role;

    crate::attribute::attributes! {
        /// `function`, `method` or `module`.
        KIND: String = "fhelium.call.kind";
        /// The exact name of what is called.
        TARGET: String = "fhelium.call.target";
        /// The arguments, as JSON text; without it they are the operands, in order.
        ARGUMENTS: String = "fhelium.call.arguments";
        /// The role of the result.
        ROLE: Role = "fhelium.role";
    }
}

/// What `op` means, if it is a Torch call on secrets that compiles without a handler.
pub fn lowered_meaning(op: OpRef<'_>) -> Option<Meaning> {
    let is_call = matches!(op.name(), CALL | TENSOR_CALL);
    let on_secrets =
        op.operand_types().any(is_secret) && op.result_types().map(is_secret).eq([true]);
    (is_call && on_secrets).then(|| Call::of(op).ok()?.meaning().ok())?
}

pub(crate) fn dialect() -> Dialect {
    let operations = [
        (CALL, "A call of a Torch target, which may do anything.", Effect::Opaque),
        (TENSOR_CALL, "A call of a Torch target that only computes its result.", Effect::Pure),
    ];
    Dialect::new(DIALECT).with_operations(operations.map(|(name, summary, effect)| {
        define(name, "call", summary)
            .takes(&[many("arguments", Any)])
            .gives(Any)
            .allows(attr::KIND)
            .needs(attr::TARGET)
            .allows(attr::ARGUMENTS)
            .allows(attr::ROLE)
            .effect(effect)
            .validator(|op| Call::of(op).map(drop))
            .finish()
    }))
}
