//! Evaluation keys: their symbols and types.

use ringfold_ckks::KeyKind;
use ringfold_ir::{ErrorKind, NewOp, OpRef, Program, Result, Type, Value};

use super::EVALUATION_KEY;
use crate::{State, core};

const ROTATION: &str = "rotation-key";
const RELINEARIZATION: &str = "relinearization-key";
const CONJUGATION: &str = "conjugation-key";

/// An evaluation key that follows from the secret key alone. Other keys are named by their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key {
    /// For a rotation by this step, in the direction of `numpy.roll`.
    Rotation(i64),
    /// For relinearization.
    Relinearization,
    /// For complex conjugation.
    Conjugation,
}

impl Key {
    /// The key that a material `symbol` names.
    pub fn from_symbol(symbol: &str) -> Option<Self> {
        match symbol.split_once(':') {
            Some((ROTATION, step)) => step.parse().ok().map(Self::Rotation),
            None if symbol == RELINEARIZATION => Some(Self::Relinearization),
            None if symbol == CONJUGATION => Some(Self::Conjugation),
            _ => None,
        }
    }

    /// The key that `value` is, by its type or else by its symbol. Casts are looked through.
    pub fn of(program: &Program, value: Value) -> Option<Self> {
        let by_type = |value| {
            let state = State::of(program.type_of(value));
            state.rotation_step.map(Self::Rotation).or_else(|| Self::from_symbol(&state.kind?))
        };
        let source = core::uncast(program, value);
        by_type(value).or_else(|| by_type(source)).or_else(|| {
            let reference =
                program.producer(source).filter(|op| op.name() == core::MATERIAL_REF)?;
            Self::from_symbol(core::symbol(reference).ok()?)
        })
    }

    /// The symbol that the key is bound by.
    pub fn symbol(self) -> String {
        match self {
            Self::Rotation(step) => format!("{ROTATION}:{step}"),
            Self::Relinearization => RELINEARIZATION.into(),
            Self::Conjugation => CONJUGATION.into(),
        }
    }

    /// The key's type, which carries a rotation's step.
    pub fn ty(self) -> Type {
        let rotation_step = if let Self::Rotation(step) = self { Some(step) } else { None };
        State { rotation_step, ..State::default() }.to_type(EVALUATION_KEY)
    }

    /// The reference to the key; its result has the type [`Key::ty`].
    pub fn reference(self) -> NewOp {
        core::material_ref(&self.symbol())
    }
}

/// The scheme's name for `key`.
pub fn key_kind(key: Key) -> KeyKind {
    match key {
        Key::Rotation(step) => KeyKind::Rotation(step),
        Key::Relinearization => KeyKind::Relinearization,
        Key::Conjugation => KeyKind::Conjugation,
    }
}

/// The step of `key`, which `op` rotates with.
pub fn rotation_step(op: OpRef<'_>, key: Value) -> Result<i64> {
    match Key::of(op.program(), key) {
        Some(Key::Rotation(step)) => Ok(step),
        _ => Err(op.error(ErrorKind::Structure, "its key has no rotation step").note(format!(
            "Put rotation_step on the key's type, or name its symbol \"{ROTATION}:STEP\"."
        ))),
    }
}
