//! The client's side: it alone holds the secret key, and it needs no weight. This module has its keys.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ringfold_ckks::{
    Engine, EvaluationKeys, Identity, KeyKind, KeySource, PublicKey, SecretKey, SwitchingKey,
};
use ringfold_dialects::ckks::ckks_error;
use ringfold_files::{Digest, KeyFile, Reader, WriteMode, Writer, engine_for, keys_writer};
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_sync::OnceLock;

use crate::allowance::{Allowance, HAS_LEDGERS, Ledgers};
use crate::{ClientPlan, read_secret_key};

/// The holder of a secret key.
pub struct Client {
    pub(crate) plan: Arc<ClientPlan>,
    pub(crate) engine: Engine,
    pub(crate) secret: Arc<SecretKey>,
    pub(crate) custody: KeyCustody,
    evaluation_keys: OnceLock<Result<EvaluationKeys>>,
    public_key: OnceLock<Result<PublicKey>>,
    /// Only with noise flooding.
    pub(crate) allowance: Option<Allowance>,
    /// The most bytes of evaluation keys that stay in memory, if not all may.
    kept_keys: Option<u64>,
}

/// Whether a secret key would end with its client. The client's requests share this with it.
#[derive(Clone, Default)]
pub(crate) struct KeyCustody {
    is_only_here: Arc<AtomicBool>,
}

impl KeyCustody {
    /// Refuses to save a request whose results nobody could decrypt once the client has gone.
    pub(crate) fn check(&self) -> Result<()> {
        if !self.is_only_here.load(SeqCst) {
            return Ok(());
        }
        let message = "this request is for a new secret key that has not been saved, so its results would be lost with this client";
        Err(Error::new(ErrorKind::Input, message).note(
            "Save the key first: client.secret_key.save(path) in Python, or save_secret_key in Rust. To use a key that you have, give it to load_client.",
        ))
    }
}

/// The client of the model whose client file is at `path`, with `secret_key` or else a new one.
pub fn load_client(path: impl AsRef<Path>, secret_key: Option<SecretKey>) -> Result<Client> {
    let plan = ClientPlan::load(path)?;
    match secret_key {
        Some(secret) => Client::with_secret_key(plan, secret),
        None => Client::new(plan),
    }
}

impl Client {
    /// A client with a new secret key.
    ///
    /// If the plan came from a client file, its requests cannot be saved until the [key](Client::secret_key) is taken.
    pub fn new(plan: impl Into<Arc<ClientPlan>>) -> Result<Self> {
        let client = Self::uncounted_insecure(plan.into())?;
        // With no ledger, this client alone counts for the key.
        let client = if HAS_LEDGERS { client.counted(None) } else { client };
        client.custody.is_only_here.store(!client.plan.is_from_model, SeqCst);
        Ok(client)
    }

    /// A client with a secret key that exists, and that has the plan's parameters.
    pub fn with_secret_key(
        plan: impl Into<Arc<ClientPlan>>,
        secret: impl Into<Arc<SecretKey>>,
    ) -> Result<Self> {
        Ok(Self::assemble(plan.into(), secret.into())?.counted(None))
    }

    /// A client with the secret key at `path`.
    ///
    /// With noise flooding, its decryptions are also counted beside the key, in `path` with `.decryptions` added.
    pub fn with_secret_key_file(
        plan: impl Into<Arc<ClientPlan>>,
        path: impl AsRef<Path>,
    ) -> Result<Self> {
        let reader = Reader::open(path.as_ref())?;
        let client = Self::assemble(plan.into(), read_secret_key(&reader, None)?.into());
        Ok(client.map_err(|fault| fault.at(reader.place()))?.counted(Some(path.as_ref())))
    }

    /// A client whose new key never leaves it, so that it counts its decryptions by itself. Another holder of that key
    /// would count from 0.
    #[doc(hidden)]
    pub fn uncounted_insecure(plan: Arc<ClientPlan>) -> Result<Self> {
        let secret = Engine::shared(plan.parameters()).generate_secret_key().map_err(ckks_error)?;
        Self::assemble(plan, secret.into())
    }

    fn assemble(plan: Arc<ClientPlan>, secret: Arc<SecretKey>) -> Result<Self> {
        let engine = engine_for(secret.parameters(), Some(&Engine::shared(plan.parameters())));
        let engine = engine.map_err(|fault| {
            fault.note("If the model was compiled again, make new keys. Earlier results need the client file that was kept beside the new one.")
        })?;
        let allowance = plan.flooding.map(|own| Allowance::new(own.asked.decryptions, None));
        let (custody, evaluation_keys, public_key, kept_keys) = Default::default();
        Ok(Self {
            plan,
            engine,
            secret,
            custody,
            evaluation_keys,
            public_key,
            allowance,
            kept_keys,
        })
    }

    /// This client, with its decryptions counted together with those of every other holder of its key.
    fn counted(self, key_file: Option<&Path>) -> Self {
        let ledgers = || Some(Ledgers::new(self.secret.id(), key_file));
        let allowance =
            self.plan.flooding.map(|own| Allowance::new(own.asked.decryptions, ledgers()));
        Self { allowance, ..self }
    }

    /// This client, with at most so many bytes of evaluation keys in memory.
    #[must_use]
    #[doc(hidden)]
    pub fn keeping(self, kept_keys: Option<u64>) -> Self {
        Self { kept_keys, ..self }
    }

    /// What it knows of the model.
    pub fn plan(&self) -> &Arc<ClientPlan> {
        &self.plan
    }

    /// The secret key, for [`save_secret_key`](crate::save_secret_key).
    pub fn secret_key(&self) -> &Arc<SecretKey> {
        self.custody.is_only_here.store(false, SeqCst);
        &self.secret
    }

    /// The keys that a server needs: those that the program uses, each cut to its level. They are made once.
    ///
    /// Those that a model's memory limit leaves no room for go to a temporary file.
    pub fn evaluation_keys(&self) -> Result<&EvaluationKeys> {
        once(&self.evaluation_keys, || {
            let Some(kept) = self.kept_keys else {
                return self
                    .engine
                    .generate_keys(&self.secret, &self.plan.keys)
                    .map_err(ckks_error);
            };
            let failed = |cause| {
                Error::wrap(ErrorKind::Io, cause)
                    .note("Keys past the memory limit go to a temporary file.")
            };
            let mut file = tempfile::tempfile().map_err(failed)?;
            self.keys_writer(&KeyMaker(self))?.write_to(&mut file)?;
            KeyFile::new(Reader::from_file(file, "the temporary file of keys")?)?.into_keys(kept)
        })
    }

    /// Makes new evaluation keys and writes them, one at a time, so that they are never all in memory.
    pub fn save_evaluation_keys(&self, path: impl AsRef<Path>) -> Result<()> {
        self.keys_writer(&KeyMaker(self))?.save(path.as_ref(), WriteMode::default())
    }

    /// As [`Client::save_evaluation_keys`], to `out`. It gives the file's last checksum.
    #[doc(hidden)]
    pub fn write_evaluation_keys(&self, out: &mut dyn std::io::Write) -> Result<Digest> {
        self.keys_writer(&KeyMaker(self))?.write_to(out)
    }

    /// The name of its secret key, which its ciphertexts and its other keys carry. It says nothing of the key.
    pub fn secret_id(&self) -> Identity {
        self.secret.id()
    }

    fn keys_writer<'a>(&self, maker: &'a KeyMaker<'_>) -> Result<Writer<'a>> {
        keys_writer(&self.engine, self.secret.id(), &Vec::from_iter(self.plan.keys.iter()), maker)
    }

    /// The key with which an [`Encryptor`](crate::Encryptor) encrypts for this client. It is made once.
    pub fn public_key(&self) -> Result<&PublicKey> {
        once(&self.public_key, || self.engine.generate_public_key(&self.secret).map_err(ckks_error))
    }

    /// With noise flooding, the runs whose results may still be decrypted, as of this client's last decryption.
    pub fn decryptions_left(&self) -> Option<u64> {
        self.allowance.as_ref().map(Allowance::left)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({})", self.plan.parameters())
    }
}

/// The first value that `make` gives for `cell`. It runs outside the cell's lock, since its threads steal other work.
fn once<T>(cell: &OnceLock<Result<T>>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    let held = cell.get().unwrap_or_else(|| {
        let made = make();
        cell.get_or_init(|| made)
    });
    held.as_ref().map_err(Error::clone)
}

/// Makes each key that it is asked for, and keeps none.
struct KeyMaker<'a>(&'a Client);

impl KeySource for KeyMaker<'_> {
    fn key(&self, kind: KeyKind, depth: usize) -> ringfold_ckks::Result<Arc<SwitchingKey>> {
        self.0.engine.generate_key(&self.0.secret, kind, depth)
    }
}
