//! The public key: an encryption of zero modulo QP.

use ringfold_ring::sample::{self, Seed};

use crate::rns::{Basis, Polynomial};
use crate::{Engine, Identity, Parameters, Result, SecretKey};

/// Lets anyone encrypt for the holder of a secret key.
#[derive(Clone, Debug)]
pub struct PublicKey {
    secret_id: Identity,
    seed: Seed,
    pair: [Polynomial; 2],
}

impl PublicKey {
    /// The identity of the secret key that decrypts what this encrypts.
    pub fn secret_id(&self) -> Identity {
        self.secret_id
    }

    /// The parameters that it was made under.
    pub fn parameters(&self) -> &Parameters {
        self.pair[0].parameters()
    }

    /// The seed of the mask.
    #[doc(hidden)]
    pub fn seed(&self) -> &Seed {
        &self.seed
    }

    /// The body and the mask, over QP at depth 0 and in the NTT domain.
    #[doc(hidden)]
    pub fn pair(&self) -> &[Polynomial; 2] {
        &self.pair
    }
}

impl Engine {
    /// Makes a public key for `secret`.
    pub fn generate_public_key(&self, secret: &SecretKey) -> Result<PublicKey> {
        let seed = sample::seed()?;
        let mask = self.host().rns().uniform(&seed, 0, 0, Basis::QP)?;
        let body = self.host().rns().masked(None, &mask, secret.polynomial(self)?)?;
        Ok(PublicKey { secret_id: secret.id(), seed, pair: [body, mask] })
    }

    /// The public key with this identity, seed and body.
    #[doc(hidden)]
    pub fn restore_public_key(
        &self,
        secret_id: Identity,
        seed: Seed,
        body: Polynomial,
    ) -> Result<PublicKey> {
        let mask = self.rns().uniform(&seed, 0, 0, Basis::QP)?;
        mask.check_like("a public key", &body)?;
        Ok(PublicKey { secret_id, seed, pair: [body, mask] })
    }
}
