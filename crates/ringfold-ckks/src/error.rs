//! What the scheme refuses, with the figures and a way out.

use crate::rns::Basis;
use crate::{DeviceError, Domain, Identity, KeyKind, Parameters, Security, Spoilage};

/// The result of a fallible call of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The request for parameters makes no sense.
    #[error("invalid parameters: {0}")]
    InvalidParameters(String),

    /// QP is past the security table.
    #[error(
        "the modulus QP needs {bits} bits, but N = 2^{log_n} allows {allowed} at {security}; use \
         {}fewer levels or a smaller scale",
        sufficient_log_n.map(|log_n| format!("log_n = {log_n}, ")).unwrap_or_default()
    )]
    ModulusTooLarge {
        log_n: u32,
        security: Security,
        bits: u32,
        allowed: u32,
        sufficient_log_n: Option<u32>,
    },

    /// P is smaller than a digit.
    #[error(
        "the special modulus P has {special_bits} bits, but Q has a prime of {prime_bits}: the noise \
         of a key switch grows with their ratio and would spoil the values; give P at least \
         {prime_bits} bits"
    )]
    SpecialModulusTooSmall { special_bits: u32, prime_bits: u32 },

    /// The ring has too few primes of some size.
    #[error(
        "N = 2^{log_n} has too few primes of {bits} bits; use wider primes, or fewer of that size"
    )]
    NotEnoughPrimes { bits: u32, log_n: u32 },

    /// A depth past the last.
    #[error("this needs depth {depth}, but the parameters have {levels} levels; use more levels")]
    OutOfLevels { depth: usize, levels: usize },

    /// A value or key that was made under other parameters.
    #[error(
        "a value or key belongs to parameters {} ({found}), but {} ({expected}) are in use",
        found.id(), expected.id()
    )]
    ParametersMismatch { expected: Parameters, found: Parameters },

    /// Values or keys of two different secret keys.
    #[error("the {what} belongs to secret key {found}, but secret key {expected} is in use")]
    KeyMismatch { what: &'static str, expected: Identity, found: Identity },

    /// No key of the kind that an operation needs.
    #[error("there is no {kind}; generate one for depth {depth} or less")]
    MissingKey { kind: KeyKind, depth: usize },

    /// A key of another kind than an operation needs.
    #[error("this needs a {expected}, but was given a {found}")]
    WrongKey { expected: KeyKind, found: KeyKind },

    /// A key that was cut to a later depth than its operand's.
    #[error(
        "the {kind} serves depth {key_depth} and later, but the ciphertext is at depth {depth}; \
         generate the key for depth {depth}"
    )]
    KeyTooShort { kind: KeyKind, key_depth: usize, depth: usize },

    /// Key switching under parameters that have no special primes.
    #[error(
        "these parameters have no special primes, which every switching key needs; give p_bits"
    )]
    NoSpecialPrimes,

    /// A bootstrap that would be more exact than its result's scale, or the primes, can be.
    #[error(
        "a bootstrap cannot keep {bits} bits at a scale of 2^{scale_bits} and N = 2^{log_n}; {}widen \
         the scale",
        best.map(|best| format!("ask for {best} bits, or ")).unwrap_or_default()
    )]
    BootstrapPrecision { bits: u32, scale_bits: u32, log_n: u32, best: Option<u32> },

    /// A bootstrap under parameters that have no primes for it.
    #[error("these parameters cannot bootstrap; ask for bootstrapping when you make them")]
    NoBootstrapping,

    /// Operands at different depths.
    #[error(
        "{operation}: the operands are at depths {left} and {right}; bring both to depth {} first",
        left.max(right)
    )]
    DepthMismatch { operation: &'static str, left: usize, right: usize },

    /// A move to an earlier depth.
    #[error("a value at depth {depth} cannot return to depth {target}: its primes are gone")]
    DepthPassed { depth: usize, target: usize },

    /// Addends at different scales.
    #[error(
        "{operation}: the operands have scales {left:e} (2^{:.2}) and {right:e} (2^{:.2}); rescale \
         the larger, or align them",
        left.log2(), right.log2()
    )]
    ScaleMismatch { operation: &'static str, left: f64, right: f64 },

    /// A scale that is no positive, finite number.
    #[error("a scale is a positive, finite number, not {scale}")]
    InvalidScale { scale: f64 },

    /// A scale that leaves no room for values.
    #[error(
        "a scale of 2^{scale_bits:.1} leaves no room in the {modulus_bits:.1}-bit modulus of depth \
         {depth}; rescale earlier, or use more levels"
    )]
    ScaleTooLarge { scale_bits: f64, modulus_bits: f64, depth: usize },

    /// An operand in the wrong domain.
    #[error(
        "{operation}: an operand is in the {found:?} domain where the {expected:?} domain is needed; \
         convert it with to_ntt or from_ntt"
    )]
    DomainMismatch { operation: &'static str, expected: Domain, found: Domain },

    /// A polynomial over the wrong basis.
    #[error("{operation}: an operand has basis {found:?} where {expected:?} is needed")]
    BasisMismatch { operation: &'static str, expected: Basis, found: Basis },

    /// A ciphertext with the wrong number of components.
    #[error(
        "{operation} takes a ciphertext of {expected} components, not {found}{}",
        if *found == 3 { "; relinearize it first" } else { "" }
    )]
    Components { operation: &'static str, expected: usize, found: usize },

    /// More values than slots.
    #[error("{count} values do not fit in {slots} slots; split them, or use a larger ring")]
    TooManyValues { count: usize, slots: usize },

    /// NaN or an infinity among the values.
    #[error("value {index} is {value}; only finite numbers can be encoded")]
    NotFinite { index: usize, value: f64 },

    /// Values that would wrap round the modulus.
    #[error(
        "values up to {largest:e} at a scale of 2^{scale_bits:.1} do not fit the {modulus_bits:.1}-bit \
         modulus of depth {depth}; lower the values or the scale, or widen the modulus"
    )]
    ValueTooLarge { largest: f64, scale_bits: f64, modulus_bits: f64, depth: usize },

    /// A decryption that would give wrong values.
    #[error(transparent)]
    Spoiled(#[from] Spoilage),

    /// An argument that is wrong in some other way.
    #[error("{0}")]
    InvalidArgument(String),

    /// A failure of the device, or of the system's randomness.
    #[error(transparent)]
    Device(#[from] DeviceError),
}

impl Error {
    /// Whether a GPU is missing, has too little memory or has failed.
    pub fn is_of_device(&self) -> bool {
        use ringfold_ring::Error::{Device, DeviceMemory, NoDevice};
        matches!(self, Self::Device(Device(_) | DeviceMemory { .. } | NoDevice { .. }))
    }
}
