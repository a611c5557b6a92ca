//! Plaintexts and ciphertexts. Both are immutable, and their clones share memory.

use ringfold_ring::sample::Seed;

use crate::rns::{Basis, Polynomial};
use crate::{Domain, Error, Identity, Parameters, Result, scales_match};

/// Slots encoded as a polynomial over Q, at an exact scale.
#[derive(Clone, Debug)]
pub struct Plaintext {
    polynomial: Polynomial,
    scale: f64,
}

impl Plaintext {
    /// The plaintext that `polynomial` is at `scale`.
    pub fn from_polynomial(polynomial: Polynomial, scale: f64) -> Result<Self> {
        polynomial.check_basis("a plaintext", Basis::Q)?;
        polynomial.parameters().check_scale(scale, polynomial.depth())?;
        Ok(Self { polynomial, scale })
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
}

/// Two or three polynomials with `c0 + c1·s (+ c2·s²) = scale · values + noise`.
#[derive(Clone, Debug)]
pub struct Ciphertext {
    /// All over Q, with one depth and one domain.
    components: Vec<Polynomial>,
    scale: f64,
    secret_id: Identity,
    seed: Option<Seed>,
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
        Ok(Self { components, scale, secret_id, seed: None })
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

    pub(crate) fn seeded(self, seed: Seed) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// A ciphertext under the same secret key.
    pub(crate) fn with(&self, components: impl Into<Vec<Polynomial>>, scale: f64) -> Result<Self> {
        Self::from_components(components.into(), scale, self.secret_id)
    }

    /// `stage` of each component, as a ciphertext at `scale`.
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
