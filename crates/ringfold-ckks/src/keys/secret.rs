//! The secret key: a uniform ternary polynomial.

use std::fmt;

use ringfold_ring::{SecretSlice, sample};

use crate::rns::Polynomial;
use crate::{Engine, Error, Identity, Parameters, Result};

/// Decrypts, and makes every other key. It is wiped on drop, and `Debug` shows only its identity.
pub struct SecretKey {
    id: Identity,
    coefficients: SecretSlice<i8>,
    /// Over all primes, in the NTT domain.
    polynomial: Polynomial,
}

impl SecretKey {
    /// The public name that its keys and ciphertexts carry.
    pub fn id(&self) -> Identity {
        self.id
    }

    /// The parameters that it was made under.
    pub fn parameters(&self) -> &Parameters {
        self.polynomial.parameters()
    }

    /// The secret itself, to be stored: N coefficients in {-1, 0, 1}.
    #[doc(hidden)]
    pub fn expose_coefficients(&self) -> &[i8] {
        &self.coefficients
    }

    /// The secret as a polynomial, for an engine of the same parameters.
    pub(crate) fn polynomial(&self, engine: &Engine) -> Result<&Polynomial> {
        engine.parameters().check_same(self.parameters())?;
        Ok(&self.polynomial)
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretKey({})", self.id)
    }
}

impl Engine {
    /// Draws a new secret key from the system's randomness.
    pub fn generate_secret_key(&self) -> Result<SecretKey> {
        self.restore_secret_key(Identity::random()?, &sample::ternary(self.parameters().degree())?)
    }

    /// The secret key with this [identity](SecretKey::id) and these
    /// [coefficients](SecretKey::expose_coefficients).
    #[doc(hidden)]
    pub fn restore_secret_key(&self, id: Identity, coefficients: &[i8]) -> Result<SecretKey> {
        let degree = self.parameters().degree();
        let is_ternary =
            coefficients.iter().fold(true, |all, value| all & (value.unsigned_abs() <= 1));
        if coefficients.len() != degree || !is_ternary {
            return Err(Error::InvalidArgument(format!(
                "a secret key is {degree} coefficients, each -1, 0 or 1; these {} are not",
                coefficients.len()
            )));
        }
        let polynomial = self.host().rns().lift_secret(coefficients)?;
        let coefficients = SecretSlice::collect(coefficients.iter().copied())?;
        Ok(SecretKey { id, coefficients, polynomial })
    }
}
