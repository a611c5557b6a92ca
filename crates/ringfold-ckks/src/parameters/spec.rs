//! Parameters as the user wrote them, before any check.

use super::{Parameters, RingKind, Security};
use crate::{Bootstrapping, Result};

/// A request for parameters. [`build`](Self::build) checks it and chooses whatever it leaves open.
///
/// ```
/// use ringfold_ckks::ParameterSpec;
///
/// let parameters = ParameterSpec::from_levels(14, 7, 40).build()?;
/// assert_eq!((parameters.slots(), parameters.levels()), (8192, 7));
/// assert!(parameters.log_qp() <= 430.0);
/// # Ok::<(), ringfold_ckks::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct ParameterSpec {
    pub(super) log_n: u32,
    pub(super) ring: RingKind,
    pub(super) security: Security,
    pub(super) modulus: ModulusSpec,
    pub(super) base_bits: Option<u32>,
    pub(super) special: SpecialSpec,
    pub(super) bootstrapping: Option<Bootstrapping>,
}

/// How the ciphertext modulus Q is given.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum ModulusSpec {
    Levels { levels: usize, scale_bits: u32 },
    Scales(Vec<u32>),
    Bits { q_bits: Vec<u32>, scale_bits: Option<u32> },
    Primes { base: Vec<u64>, groups: Vec<Vec<u64>>, scale: f64 },
}

/// How the special modulus P is given.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum SpecialSpec {
    Fastest,
    Digits(usize),
    Bits(Vec<u32>),
    Primes(Vec<u64>),
}

impl ParameterSpec {
    /// Room for `levels` rescales at a scale of 2^`scale_bits`, from 16 to 120 bits.
    ///
    /// The base modulus is 10 bits above the scale. Every prime is under 2^50, so a wider level or
    /// base is several primes. The special primes are the fastest that the security table allows.
    pub fn from_levels(log_n: u32, levels: usize, scale_bits: u32) -> Self {
        Self::new(log_n, ModulusSpec::Levels { levels, scale_bits }, SpecialSpec::Fastest)
    }

    /// As [`from_levels`](Self::from_levels), with a scale for each depth from 0 to the last.
    ///
    /// A product at scale 2^a comes to the next scale 2^b by a level of 2a - b bits.
    pub fn from_scales(log_n: u32, scale_bits: &[u32]) -> Self {
        Self::new(log_n, ModulusSpec::Scales(scale_bits.to_vec()), SpecialSpec::Fastest)
    }

    /// Primes of the given sizes, up to 61 bits each. `q_bits` has the base first; a rescale drops
    /// from its end.
    ///
    /// The scale defaults to the size of the last prime, or to 10 bits under a lone prime. A level
    /// is the run of primes whose size is nearest the scale, and the base keeps as many leading
    /// primes as it needs to exceed the scale.
    pub fn from_bits(log_n: u32, q_bits: &[u32], p_bits: &[u32], scale_bits: Option<u32>) -> Self {
        let modulus = ModulusSpec::Bits { q_bits: q_bits.to_vec(), scale_bits };
        Self::new(log_n, modulus, SpecialSpec::Bits(p_bits.to_vec()))
    }

    /// Exact primes. The first rescale drops the last of `groups`, and `scale` is the standard
    /// scale of the last depth. The arguments are what [`Parameters::base_primes`],
    /// [`Parameters::groups`], [`Parameters::special_primes`] and [`Parameters::base_scale`] return.
    pub fn from_primes(
        log_n: u32,
        base: &[u64],
        groups: &[Vec<u64>],
        special: &[u64],
        scale: f64,
    ) -> Self {
        let modulus = ModulusSpec::Primes { base: base.to_vec(), groups: groups.to_vec(), scale };
        Self::new(log_n, modulus, SpecialSpec::Primes(special.to_vec()))
    }

    fn new(log_n: u32, modulus: ModulusSpec, special: SpecialSpec) -> Self {
        let (ring, security) = (RingKind::Standard, Security::default());
        Self { log_n, ring, security, modulus, base_bits: None, special, bootstrapping: None }
    }

    /// Sets the kind of ring. The default is the standard one.
    pub fn with_ring(self, ring: RingKind) -> Self {
        Self { ring, ..self }
    }

    /// Sets the level of security. The default is 128 bits.
    pub fn with_security(self, security: Security) -> Self {
        Self { security, ..self }
    }

    /// Sets the size of the base modulus of a [`from_levels`](Self::from_levels) request. Results
    /// at the last depth must stay under 2^(`base_bits` - `scale_bits` - 1).
    pub fn with_base_bits(self, base_bits: u32) -> Self {
        Self { base_bits: Some(base_bits), ..self }
    }

    /// Asks for special primes of these sizes. With none, no key switching is possible, and the
    /// whole security budget goes to Q.
    pub fn with_special_bits(self, p_bits: &[u32]) -> Self {
        Self { special: SpecialSpec::Bits(p_bits.to_vec()), ..self }
    }

    /// Asks for the fewest special primes with which key switching has at most `digits` digits.
    pub fn with_digits(self, digits: usize) -> Self {
        Self { special: SpecialSpec::Digits(digits), ..self }
    }

    /// Adds the primes of a bootstrapping circuit. The levels of this request are those that are left
    /// after it. The circuit chooses the base modulus, which is about 90 bits above the scale, and
    /// supplies the special primes, so that sizes given for those only say how many bits they need.
    pub fn with_bootstrapping(self, bootstrapping: Bootstrapping) -> Self {
        Self { bootstrapping: Some(bootstrapping), ..self }
    }

    /// Checks the request against the security table and finds its primes.
    pub fn build(&self) -> Result<Parameters> {
        Parameters::new(self, Some(self.security))
    }

    /// As [`build`](Self::build) with no limit on the modulus, and for log N from 6 up. The result
    /// protects nothing, and says so: its [`security`](Parameters::security) is `None`.
    pub fn build_insecure(&self) -> Result<Parameters> {
        Parameters::new(self, None)
    }
}
