//! The keys that an engine or a ciphertext evaluates with.

use std::sync::Arc;

use pyo3::prelude::*;
use rayon::prelude::*;
use ringfold::Workspace;
use ringfold::ckks::{self, KeyKind, KeyPlan, KeySource, SwitchingKey};
use ringfold_sync::Mutex;

use super::{Ciphertext, Packed, SecretKey};
use crate::fault::{Outcome, invalid};
use crate::lock;
use crate::threads::{compute, poll};

/// An engine with its keys. One that has the secret makes the others on first use; a run's never has it.
pub struct Keyring {
    pub engine: ckks::Engine,
    secret: Option<Arc<ckks::SecretKey>>,
    public: Mutex<Option<ckks::PublicKey>>,
    keys: Mutex<ckks::EvaluationKeys>,
}

impl Keyring {
    pub fn generate(engine: ckks::Engine) -> Outcome<Self> {
        let secret = Some(engine.generate_secret_key()?.into());
        Ok(Self { secret, ..Self::public(engine, None, ckks::EvaluationKeys::new()) })
    }

    /// This keyring with the secret that its keys belong to.
    pub fn with_secret(self, secret: Arc<ckks::SecretKey>) -> Outcome<Self> {
        ringfold_files::engine_for(secret.parameters(), Some(&self.engine))?;
        let owners = [
            lock(&self.public).as_ref().map(ckks::PublicKey::secret_id),
            self.held_keys().secret_id(),
        ];
        let expected = secret.id();
        match owners.into_iter().flatten().find(|&owner| owner != expected) {
            Some(found) => Err(ckks::Error::KeyMismatch { what: "key", expected, found }.into()),
            None => Ok(Self { secret: Some(secret), ..self }),
        }
    }

    pub fn secret_key(&self) -> Outcome<SecretKey> {
        self.secret.clone().map(SecretKey).ok_or_else(|| invalid("this engine has no secret key"))
    }

    pub fn public(
        engine: ckks::Engine,
        key: Option<ckks::PublicKey>,
        keys: ckks::EvaluationKeys,
    ) -> Self {
        Self { engine, secret: None, public: key.into(), keys: keys.into() }
    }

    /// The engine and the keys of `workspace`, if it has an engine.
    pub fn serving(workspace: &Workspace) -> Option<Arc<Self>> {
        let keys = workspace.evaluation_keys().cloned().unwrap_or_default();
        Some(
            Self::public(workspace.engine()?.clone(), workspace.public_key().cloned(), keys).into(),
        )
    }

    /// This keyring without its secret.
    pub fn without_secret(&self) -> Self {
        Self::public(self.engine.clone(), lock(&self.public).clone(), self.held_keys())
    }

    pub fn has_secret(&self) -> bool {
        self.secret.is_some()
    }

    /// The secret key, if it is the one that decrypts `ciphertext`.
    pub(super) fn secret_of(&self, ciphertext: &ckks::Ciphertext) -> Option<&ckks::SecretKey> {
        self.secret.as_deref().filter(|secret| secret.id() == ciphertext.secret_id())
    }

    pub fn held_keys(&self) -> ckks::EvaluationKeys {
        lock(&self.keys).clone()
    }

    pub fn public_key(&self) -> Outcome<ckks::PublicKey> {
        if let Some(key) = lock(&self.public).clone() {
            return Ok(key);
        }
        let secret =
            self.secret.as_ref().ok_or_else(|| invalid("this engine has no public key"))?;
        let key = self.engine.generate_public_key(secret)?;
        Ok(lock(&self.public).get_or_insert(key).clone())
    }

    pub fn keys_for(&self, plan: &KeyPlan) -> Outcome<ckks::EvaluationKeys> {
        let make = |(kind, depth)| {
            poll()?;
            Ok(self.key(kind, depth)?)
        };
        let wanted: Vec<_> = plan.iter().collect();
        let keys = wanted.into_par_iter().map(make).collect::<Outcome<Vec<_>>>()?;
        Ok(ckks::EvaluationKeys::from_keys(keys)?)
    }

    pub fn encrypt(&self, plaintext: &ckks::Plaintext) -> Outcome<ckks::Ciphertext> {
        Ok(match &self.secret {
            Some(secret) => self.engine.encrypt(plaintext, secret)?,
            None => self.engine.encrypt_public(plaintext, &self.public_key()?)?,
        })
    }

    pub fn decrypt(&self, ciphertext: &ckks::Ciphertext) -> Outcome<ckks::Plaintext> {
        let absent = || invalid("this engine has no secret key, so it cannot decrypt");
        Ok(self.engine.decrypt(ciphertext, self.secret.as_ref().ok_or_else(absent)?)?)
    }

    /// Runs `work` without the GIL, and gives its result operators.
    pub(super) fn evaluate(
        self: &Arc<Self>,
        py: Python<'_>,
        work: impl FnOnce(&Self) -> Outcome<Packed> + Send,
    ) -> Outcome<Ciphertext> {
        Ok(Ciphertext { packed: compute(py, || work(self))?, keyring: self.clone() })
    }
}

impl KeySource for Keyring {
    fn key(&self, kind: KeyKind, depth: usize) -> ckks::Result<Arc<SwitchingKey>> {
        let held = lock(&self.keys).key(kind, depth);
        match (&self.secret, held) {
            (Some(_), Ok(key)) if key.depth() <= depth => Ok(key),
            (None, held) => held,
            (Some(secret), _) => {
                let key = self.engine.generate_key(secret, kind, depth)?;
                lock(&self.keys).insert(key.clone())?;
                Ok(key)
            }
        }
    }
}
