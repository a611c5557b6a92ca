//! `fhelium_logical` and `ringfold_logical`: arithmetic on slot vectors, with each operand's role in the name.

use ringfold_ir::{Dialect, NewOp, Trait, Type, Value};

use crate::Expect::{Encrypted, Public};
use crate::define::{Definition, define, names, one};
use crate::{Role, State};

names! {
    DIALECT = "fhelium_logical";
    EXTENSION = "ringfold_logical";
    ENCRYPTED = "fhelium_logical.encrypted";
    PUBLIC = "fhelium_logical.public";
    ADD_ENCRYPTED_ENCRYPTED = "fhelium_logical.add.encrypted_encrypted";
    ADD_ENCRYPTED_PUBLIC = "fhelium_logical.add.encrypted_public";
    ADD_PUBLIC_ENCRYPTED = "fhelium_logical.add.public_encrypted";
    SUBTRACT_ENCRYPTED_ENCRYPTED = "fhelium_logical.subtract.encrypted_encrypted";
    SUBTRACT_ENCRYPTED_PUBLIC = "fhelium_logical.subtract.encrypted_public";
    SUBTRACT_PUBLIC_ENCRYPTED = "fhelium_logical.subtract.public_encrypted";
    MULTIPLY_ENCRYPTED_ENCRYPTED = "fhelium_logical.multiply.encrypted_encrypted";
    MULTIPLY_ENCRYPTED_PUBLIC = "fhelium_logical.multiply.encrypted_public";
    MULTIPLY_PUBLIC_ENCRYPTED = "fhelium_logical.multiply.public_encrypted";
    NEGATE = "fhelium_logical.negate.encrypted";
    ROLL = "fhelium_logical.roll.encrypted";
    LINEAR_TRANSFORM = "ringfold_logical.linear_transform";
}

/// The attributes.
pub mod attr {
    pub use crate::semantic::attr::{DIMENSION, SHIFT};

    crate::attribute::attributes! {
        /// The rotation that each diagonal of a linear transform multiplies.
        STEPS: Vec<i64> = "steps";
        /// The tiles of the result of a linear transform by a recipe for diagonals; 1 where absent.
        TILES: usize = "tiles";
        /// Operand 0 must stay in [-1, 1], which stands for this `[low, high]` of a value of the source.
        INTERVAL: Vec<f64> = "ringfold.interval";
    }
}

/// What a binary operation computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    /// `lhs + rhs`.
    Add,
    /// `lhs - rhs`.
    Subtract,
    /// `lhs * rhs`.
    Multiply,
}

/// Which operands of a binary operation are encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sides {
    /// Both.
    EncryptedEncrypted,
    /// The left one.
    EncryptedPublic,
    /// The right one.
    PublicEncrypted,
}

impl Sides {
    /// The sides of two operands; none where neither is secret.
    pub fn new(lhs_is_secret: bool, rhs_is_secret: bool) -> Option<Self> {
        match (lhs_is_secret, rhs_is_secret) {
            (true, true) => Some(Self::EncryptedEncrypted),
            (true, false) => Some(Self::EncryptedPublic),
            (false, true) => Some(Self::PublicEncrypted),
            (false, false) => None,
        }
    }
}

/// The binary operations, by [`Arithmetic`] and then by [`Sides`].
const BINARY: [[&str; 3]; 3] = [
    [ADD_ENCRYPTED_ENCRYPTED, ADD_ENCRYPTED_PUBLIC, ADD_PUBLIC_ENCRYPTED],
    [SUBTRACT_ENCRYPTED_ENCRYPTED, SUBTRACT_ENCRYPTED_PUBLIC, SUBTRACT_PUBLIC_ENCRYPTED],
    [MULTIPLY_ENCRYPTED_ENCRYPTED, MULTIPLY_ENCRYPTED_PUBLIC, MULTIPLY_PUBLIC_ENCRYPTED],
];

/// The nine binary operations, with their names.
pub(crate) fn binary_operations() -> impl Iterator<Item = (&'static str, Arithmetic, Sides)> {
    [Arithmetic::Add, Arithmetic::Subtract, Arithmetic::Multiply].into_iter().flat_map(|kind| {
        [Sides::EncryptedEncrypted, Sides::EncryptedPublic, Sides::PublicEncrypted]
            .map(|sides| (BINARY[kind as usize][sides as usize], kind, sides))
    })
}

/// What the binary operation `name` is, if it is one.
#[doc(hidden)]
pub fn as_binary(name: &str) -> Option<(Arithmetic, Sides)> {
    binary_operations().find(|entry| entry.0 == name).map(|(_, kind, sides)| (kind, sides))
}

/// The encrypted or public type of `role`, with the facts in `state`.
pub fn value_type(role: Role, state: &State) -> Type {
    role.choose(ENCRYPTED, PUBLIC, state)
}

/// A sum, difference or product.
pub fn binary(arithmetic: Arithmetic, sides: Sides, lhs: Value, rhs: Value) -> NewOp {
    NewOp::new(BINARY[arithmetic as usize][sides as usize]).operands([lhs, rhs])
}

/// `-value`.
pub fn negate(value: Value) -> NewOp {
    NewOp::new(NEGATE).operands([value])
}

/// The slots moved by `shift` towards higher indices.
pub fn roll(value: Value, shift: i64) -> NewOp {
    attr::SHIFT.on(NewOp::new(ROLL).operands([value]), shift)
}

/// The sum over `k` of `diagonals[k] * roll(value, steps[k])`.
pub fn linear_transform(value: Value, diagonals: Value, steps: &[i64]) -> NewOp {
    attr::STEPS.on(NewOp::new(LINEAR_TRANSFORM).operands([value, diagonals]), steps.to_vec())
}

pub(crate) fn dialect() -> Dialect {
    let binary = binary_operations().map(|(name, arithmetic, sides)| {
        let summary = match arithmetic {
            Arithmetic::Add => "The sum, slot by slot.",
            Arithmetic::Subtract => "The difference, slot by slot.",
            Arithmetic::Multiply => "The product, slot by slot.",
        };
        let lhs = if sides == Sides::PublicEncrypted { Public } else { Encrypted };
        let rhs = if sides == Sides::EncryptedPublic { Public } else { Encrypted };
        let spec = define(name, "arithmetic", summary).takes(&[one("lhs", lhs), one("rhs", rhs)]);
        let commutes = lhs == rhs && arithmetic != Arithmetic::Subtract;
        if commutes { spec.promises(Trait::Commutative) } else { spec }
    });
    let unary = [
        define(NEGATE, "arithmetic", "The negative of every slot."),
        define(ROLL, "rotation", "The slots moved cyclically towards higher indices.")
            .needs(attr::SHIFT)
            .allows(attr::DIMENSION),
    ];
    let all = binary.chain(unary.map(|spec| spec.takes(&[one("value", Encrypted)])));
    let dialect = Dialect::new(DIALECT).with_open_type(ENCRYPTED).with_open_type(PUBLIC);
    dialect.with_operations(all.map(|spec| spec.gives(Encrypted).finish()))
}

/// The start of a linear transform's spec, at this level or the next.
pub(crate) fn define_linear_transform(name: &str, summary: &str) -> Definition {
    define(name, "linear", summary)
        .takes(&[one("value", Encrypted), one("diagonals", Public)])
        .gives(Encrypted)
        .needs(attr::STEPS)
        .allows(attr::TILES)
}

pub(crate) fn extension() -> Dialect {
    let summary = "The sum over `k` of `diagonals[k] * roll(value, steps[k])`.";
    Dialect::new(EXTENSION)
        .with_operations([define_linear_transform(LINEAR_TRANSFORM, summary).finish()])
}
