//! Encryption and decryption. Every encryption draws fresh randomness from the system.

use ringfold_ring::sample::{self, Seed};

use crate::rns::{Basis, Polynomial};
use crate::{Ciphertext, Domain, Engine, Identity, Plaintext, PublicKey, Result, SecretKey};

impl Engine {
    /// Encrypts with the secret key, at the plaintext's depth and scale. The result is [tracked](Ciphertext).
    pub fn encrypt(&self, plaintext: &Plaintext, secret: &SecretKey) -> Result<Ciphertext> {
        self.encrypt_from_seed(plaintext, secret, sample::seed()?)
    }

    /// A seed for one call of [`encrypt_from_seed`](Self::encrypt_from_seed).
    #[doc(hidden)]
    pub fn fresh_seed() -> Result<Seed> {
        Ok(sample::seed()?)
    }

    /// As [`encrypt`](Self::encrypt), for a writer that must know the `seed` first. Two ciphertexts with one seed give
    /// away the difference of their values.
    #[doc(hidden)]
    pub fn encrypt_from_seed(
        &self,
        plaintext: &Plaintext,
        secret: &SecretKey,
        seed: Seed,
    ) -> Result<Ciphertext> {
        let message = self.host().rns().to_domain(plaintext.polynomial(), Domain::Ntt)?;
        let mask = self.host().rns().uniform(&seed, 0, message.depth(), Basis::Q)?;
        let body = self.host().rns().masked(Some(&message), &mask, secret.polynomial(self)?)?;
        Ok(Ciphertext::from_components(vec![body, mask], plaintext.scale(), secret.id())?
            .seeded(seed)
            .recording(self.slots_of(plaintext)?.clone()))
    }

    /// Encrypts with a public key, at the plaintext's depth and scale. The result is [tracked](Ciphertext).
    pub fn encrypt_public(&self, plaintext: &Plaintext, key: &PublicKey) -> Result<Ciphertext> {
        Ok(self
            .encrypt_public_untracked(plaintext, key)?
            .recording(self.slots_of(plaintext)?.clone()))
    }

    /// As [`encrypt_public`](Self::encrypt_public), with no record, for which a loaded plaintext would be decoded.
    #[doc(hidden)]
    pub fn encrypt_public_untracked(
        &self,
        plaintext: &Plaintext,
        key: &PublicKey,
    ) -> Result<Ciphertext> {
        self.parameters().check_same(key.parameters())?;
        let message = self.host().rns().to_domain(plaintext.polynomial(), Domain::Ntt)?;
        let components = self.host().rns().masked_publicly(&message, key.pair())?;
        Ciphertext::from_components(components.into(), plaintext.scale(), key.secret_id())
    }

    /// Decrypts two or three components, in either domain.
    ///
    /// The result holds the noise, and so reveals the secret key to whoever has the ciphertext too.
    ///
    /// A [tracked](Ciphertext) ciphertext gives its right values or [`Error::Spoiled`](crate::Error::Spoiled): here if
    /// they have wrapped round the modulus, and when they are decoded if they were lost in another way.
    pub fn decrypt(&self, ciphertext: &Ciphertext, secret: &SecretKey) -> Result<Plaintext> {
        self.parameters().check_same(ciphertext.parameters())?;
        let polynomial = secret.polynomial(self)?;
        secret.id().check_secret("ciphertext", ciphertext.secret_id())?;
        self.check_unwrapped(ciphertext)?;
        let message = self.host().rns().unmasked(ciphertext.components(), polynomial)?;
        Ok(Plaintext::from_polynomial(message, ciphertext.scale())?.decrypting(ciphertext))
    }

    /// [Encodes](Self::encode) at depth 0 and the standard scale, and encrypts with the secret key.
    pub fn encrypt_values(&self, values: &[f64], secret: &SecretKey) -> Result<Ciphertext> {
        self.encrypt(&self.host().encode(values, 0, self.parameters().scale(0))?, secret)
    }

    /// Decrypts, and decodes the real part of every slot.
    pub fn decrypt_values(&self, ciphertext: &Ciphertext, secret: &SecretKey) -> Result<Vec<f64>> {
        self.decode(&self.decrypt(ciphertext, secret)?)
    }

    /// The fresh ciphertext with this first component and this [seed](Ciphertext::seed).
    #[doc(hidden)]
    pub fn restore_ciphertext(
        &self,
        body: Polynomial,
        seed: Seed,
        scale: f64,
        secret_id: Identity,
    ) -> Result<Ciphertext> {
        self.parameters().check_same(body.parameters())?;
        let mask = self.rns().uniform(&seed, 0, body.depth(), Basis::Q)?;
        Ok(Ciphertext::from_components(vec![body, mask], scale, secret_id)?.seeded(seed))
    }
}
