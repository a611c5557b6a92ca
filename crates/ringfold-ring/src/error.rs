//! What can go wrong in a prime search, a kernel or a sampler.

use crate::Domain;

/// The result of an operation of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refused argument, or a failure of the device or the system.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error("log N = {log_n} is outside the supported range {min} to {max}")]
    Degree { log_n: u32, min: u32, max: u32 },
    #[error("{value} cannot be a prime of a ring with log N = {log_n}: {cause}")]
    Prime { value: u64, log_n: u32, cause: &'static str },
    #[error(
        "no unused prime that is 1 modulo 2^{} lies between {low} and {high}; \
         choose wider primes or fewer of this size",
        log_n + 1
    )]
    NoPrime { log_n: u32, low: u64, high: u64 },
    #[error("prime index {index} is past the ring's {count} primes")]
    PrimeIndex { index: usize, count: usize },
    #[error("prime index {index} is named twice")]
    RepeatedPrime { index: usize },
    #[error("an operand has no limb for prime index {index}; it has {present:?}")]
    MissingLimb { index: usize, present: Vec<usize> },
    #[error("an operand is in the {found:?} domain where the {expected:?} domain is needed")]
    Domain { expected: Domain, found: Domain },
    #[error("expected {expected} {what}, found {found}")]
    Length { what: &'static str, expected: usize, found: usize },
    #[error("{count} coefficients do not spread evenly over a ring of degree {degree}")]
    Period { count: usize, degree: usize },
    #[error("a residue is not below its prime {prime}")]
    Residue { prime: u64 },
    #[error("coefficient {index} is not a finite number")]
    NotFinite { index: usize },
    #[error("the Galois element {element} is not an odd number below {order}")]
    GaloisElement { element: usize, order: usize },
    #[error("node {node} of a region {cause}")]
    Region { node: usize, cause: &'static str },
    #[error("a buffer belongs to another ring or kind of device; download it and upload it here")]
    ForeignBuffer,
    #[error("the device could not allocate {bytes} more bytes")]
    OutOfMemory { bytes: usize },
    #[error("the system gave no randomness: {0}")]
    Randomness(String),
    #[error("cannot use the instruction set {0}")]
    Instructions(String),
    #[error("the backend {backend} cannot be used: {cause}")]
    NoDevice { backend: String, cause: String },
    #[error(
        "the device has too little memory: one step needs {} kB at once, and later ones may need more. At most {} kB \
         may be used, less what other programs hold. Raise the limit on device memory, if one is set",
        needed.div_ceil(1000),
        available / 1000
    )]
    DeviceMemory { needed: u64, available: u64 },
    #[error(
        "a secret, or a decryption, is never sent to a GPU; work on it with an engine on the processor"
    )]
    SecretOnDevice,
    #[error("the device failed: {0}")]
    Device(String),
}

impl Error {
    /// Refuses a list of `what` whose length is not the `expected` one.
    pub fn check_length(what: &'static str, expected: usize, found: usize) -> Result<()> {
        if expected == found { Ok(()) } else { Err(Error::Length { what, expected, found }) }
    }
}
