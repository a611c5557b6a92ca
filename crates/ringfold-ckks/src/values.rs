//! Plaintexts and ciphertexts. Both are immutable, and their clones share memory.

use std::fmt;
use std::sync::Arc;

use ringfold_ring::sample::Seed;
use ringfold_sync::OnceLock;

use crate::rns::{Basis, Polynomial};
use crate::tracking::{Record, Slots};
use crate::{Domain, Error, Identity, Parameters, Result, scales_match};

/// Slots encoded as a polynomial over Q, at an exact scale.
#[derive(Clone)]
pub struct Plaintext {
    polynomial: Polynomial,
    scale: f64,
    /// The values that were encoded, or else those that were decoded when a record first needed them.
    slots: Arc<OnceLock<Slots>>,
    /// For a decryption, the record of its ciphertext.
    record: Option<Arc<Record>>,
}

impl Plaintext {
    /// The plaintext that `polynomial` is at `scale`.
    pub fn from_polynomial(polynomial: Polynomial, scale: f64) -> Result<Self> {
        polynomial.check_basis("a plaintext", Basis::Q)?;
        polynomial.parameters().check_scale(scale, polynomial.depth())?;
        Ok(Self { polynomial, scale, slots: Arc::default(), record: None })
    }

    /// The polynomial.
    pub fn polynomial(&self) -> &Polynomial {
        &self.polynomial
    }

    /// The depth that it was encoded for.
    pub fn depth(&self) -> usize {
        self.polynomial.depth()
    }

    /// The factor between the polynomial's slots and the values.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// The same plaintext without its copy of the values, which only tracked ciphertexts use.
    #[doc(hidden)]
    #[must_use]
    pub fn untracked(self) -> Self {
        Self { slots: Arc::default(), record: None, ..self }
    }

    pub(crate) fn slots(&self) -> &OnceLock<Slots> {
        &self.slots
    }

    pub(crate) fn record(&self) -> Option<&Record> {
        self.record.as_deref()
    }

    /// This decryption of `ciphertext`.
    pub(crate) fn decrypting(self, ciphertext: &Ciphertext) -> Self {
        Self { record: ciphertext.record.clone(), ..self }
    }
}

/// Shows nothing of the values.
impl fmt::Debug for Plaintext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Plaintext"))
            .field("polynomial", &self.polynomial)
            .field("scale", &self.scale)
            .finish_non_exhaustive()
    }
}

/// Two or three polynomials with `c0 + c1·s (+ c2·s²) = scale · values + noise`.
///
/// One that an [`Engine`](crate::Engine) encrypted, or computed from such ciphertexts, is *tracked*: it has a record of its
/// values in the clear, by which [decryption](crate::Engine::decrypt) refuses a wrong result. The record stays in this
/// process's memory, has no effect on the polynomials, and is wiped on drop. It is as secret as the values, so give other
/// parties' code an [untracked](Self::untracked) ciphertext.
#[derive(Clone)]
pub struct Ciphertext {
    /// All over Q, with one depth and one domain.
    components: Vec<Polynomial>,
    scale: f64,
    secret_id: Identity,
    seed: Option<Seed>,
    record: Option<Arc<Record>>,
}

impl Ciphertext {
    /// The ciphertext with these two or three components, under the secret key `secret_id`.
    pub fn from_components(
        components: Vec<Polynomial>,
        scale: f64,
        secret_id: Identity,
    ) -> Result<Self> {
        let ([first, _] | [first, _, _]) = &components[..] else {
            let count = components.len();
            return Err(Error::InvalidArgument(format!(
                "a ciphertext has 2 or 3 components, not {count}"
            )));
        };
        first.check_basis("a ciphertext", Basis::Q)?;
        components.iter().try_for_each(|other| first.check_like("a ciphertext", other))?;
        first.parameters().check_scale(scale, first.depth())?;
        Ok(Self { components, scale, secret_id, seed: None, record: None })
    }

    /// The polynomials `c0`, `c1` and perhaps `c2`.
    pub fn components(&self) -> &[Polynomial] {
        &self.components
    }

    /// The parameters that it was made under.
    pub fn parameters(&self) -> &Parameters {
        self.components[0].parameters()
    }

    /// The identity of the secret key that decrypts it.
    pub fn secret_id(&self) -> Identity {
        self.secret_id
    }

    /// The number of levels spent.
    pub fn depth(&self) -> usize {
        self.components[0].depth()
    }

    /// The number of rescales still possible.
    pub fn levels(&self) -> usize {
        self.parameters().levels() - self.depth()
    }

    /// The exact factor between the decrypted polynomial's slots and the values.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// The domain of every component.
    pub fn domain(&self) -> Domain {
        self.components[0].domain()
    }

    /// The seed that `c1` expands from, for a fresh encryption with the secret key. It can be stored
    /// in place of `c1`: see [`Engine::restore_ciphertext`](crate::Engine::restore_ciphertext).
    #[doc(hidden)]
    pub fn seed(&self) -> Option<&Seed> {
        self.seed.as_ref()
    }

    /// The same ciphertext with no record of its values, as if it had been stored and loaded. Operations on it cost a little
    /// less, and its decryption is not checked.
    #[must_use]
    pub fn untracked(self) -> Self {
        self.with_record(None)
    }

    pub(crate) fn record(&self) -> Option<&Arc<Record>> {
        self.record.as_ref()
    }

    pub(crate) fn with_record(self, record: Option<Arc<Record>>) -> Self {
        Self { record, ..self }
    }

    pub(crate) fn seeded(self, seed: Seed) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// An untracked ciphertext under the same secret key.
    pub(crate) fn with(&self, components: impl Into<Vec<Polynomial>>, scale: f64) -> Result<Self> {
        Self::from_components(components.into(), scale, self.secret_id)
    }

    /// `stage` of each component, as an untracked ciphertext at `scale`.
    pub(crate) fn map(
        &self,
        scale: f64,
        stage: impl Fn(&Polynomial) -> Result<Polynomial>,
    ) -> Result<Self> {
        self.with(self.components.iter().map(stage).collect::<Result<Vec<_>>>()?, scale)
    }

    /// The components, for an `operation` that takes exactly `COUNT`.
    pub(crate) fn components_for<const COUNT: usize>(
        &self,
        operation: &'static str,
    ) -> Result<&[Polynomial; COUNT]> {
        let found = self.components.len();
        self.components[..].try_into().map_err(|_| Error::Components {
            operation,
            expected: COUNT,
            found,
        })
    }

    /// Refuses a second operand of other parameters or of another secret key.
    pub(crate) fn check_same_owner(&self, other: &Self) -> Result<()> {
        self.parameters().check_same(other.parameters())?;
        self.secret_id.check_secret("second ciphertext", other.secret_id)
    }

    /// Refuses an addend at another scale.
    pub(crate) fn check_same_scale(&self, operation: &'static str, right: f64) -> Result<()> {
        let left = self.scale;
        if scales_match(left, right) {
            Ok(())
        } else {
            Err(Error::ScaleMismatch { operation, left, right })
        }
    }
}

/// Shows nothing of the record, not even that there is one.
impl fmt::Debug for Ciphertext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Ciphertext"))
            .field("components", &self.components)
            .field("scale", &self.scale)
            .field("secret_id", &self.secret_id)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
