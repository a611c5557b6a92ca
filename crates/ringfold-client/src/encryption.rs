//! Encrypting calls, with a client's secret key or with its public key: into memory, or a few at a time into a file.

use std::borrow::Cow;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use ringfold_ckks::{Ciphertext, Engine, PublicKey, SecretKey, Seed};
use ringfold_dialects::ckks::ckks_error;
use ringfold_files::{Kind, StoredParameters, ValueRecord, WriteMode, Writer, engine_for};
use ringfold_ir::{Error, ErrorKind, Result, Tensor};
use ringfold_sync::threads::side_by_side;

use crate::client::KeyCustody;
use crate::encrypted::{Description, Part, Presentation, tensor_name};
use crate::encrypted_file::at_once;
use crate::{Client, ClientPlan, Encrypted};

/// A header has no room for so many ciphertexts. More are refused before it is built.
const MAX_PARTS: usize = 500_000;

/// A third party, who encrypts with a client's public key and cannot decrypt. The plan's tolerance holds for it too.
#[derive(Clone, Debug)]
pub struct Encryptor {
    plan: Arc<ClientPlan>,
    engine: Engine,
    key: PublicKey,
}

impl Encryptor {
    /// An encryptor for the client that made `key`, which must have the plan's parameters.
    pub fn new(plan: impl Into<Arc<ClientPlan>>, key: PublicKey) -> Result<Self> {
        let plan = plan.into();
        let engine = engine_for(key.parameters(), Some(&Engine::shared(plan.parameters())))?;
        Ok(Self { plan, engine, key })
    }

    /// The public key.
    pub fn public_key(&self) -> &PublicKey {
        &self.key
    }

    /// As [`Client::encrypt`].
    pub fn encrypt(&self, arguments: &[Tensor]) -> Result<Encrypted> {
        Ok(self.encrypt_all(&[arguments.to_vec()])?.presented(false, false))
    }

    /// As [`Client::encrypt_all`]. No seed can stand for half of such a ciphertext, so it is twice as large.
    pub fn encrypt_all(&self, calls: &[Vec<Tensor>]) -> Result<Encrypted> {
        self.sender().encrypt(calls)
    }

    /// As [`Client::encrypt_only`].
    pub fn encrypt_only(&self, names: &[&str], calls: &[Vec<Tensor>]) -> Result<Encrypted> {
        self.sender().encrypt_only(names, calls)
    }

    /// As [`Client::encrypt_to_file`].
    pub fn encrypt_to_file(&self, calls: &[Vec<Tensor>], path: impl AsRef<Path>) -> Result<()> {
        self.sender().write(calls, path.as_ref(), (true, false), &|| Ok(()))
    }

    /// Its part in encrypting.
    #[doc(hidden)]
    pub fn sender(&self) -> Sender<'_> {
        let Self { plan, engine, key } = self;
        Sender { plan, engine, key: Key::Public(key), custody: KeyCustody::default() }
    }
}

impl Client {
    /// Encrypts the arguments of one call.
    pub fn encrypt(&self, arguments: &[Tensor]) -> Result<Encrypted> {
        Ok(self.encrypt_all(&[arguments.to_vec()])?.presented(false, false))
    }

    /// Encrypts many calls, as many together as the batch size allows.
    ///
    /// If any is out of bounds, none is encrypted, and the error's cause is a [`Refused`](crate::Refused) that names all such.
    /// A model with a public argument is refused too, unless the plan [may send it](ClientPlan::with_public).
    pub fn encrypt_all(&self, calls: &[Vec<Tensor>]) -> Result<Encrypted> {
        self.sender().encrypt(calls)
    }

    /// As [`Client::encrypt_all`], for calls that have only the arguments of these `names`, in that order. The server gets
    /// the rest from others. One call serves every call of those.
    pub fn encrypt_only(&self, names: &[&str], calls: &[Vec<Tensor>]) -> Result<Encrypted> {
        self.sender().encrypt_only(names, calls)
    }

    /// Writes what [`Client::encrypt_all`] gives to `path`, atomically, with only a few ciphertexts in memory at a time.
    pub fn encrypt_to_file(&self, calls: &[Vec<Tensor>], path: impl AsRef<Path>) -> Result<()> {
        self.sender().write(calls, path.as_ref(), (true, false), &|| Ok(()))
    }

    /// Its part in encrypting.
    #[doc(hidden)]
    pub fn sender(&self) -> Sender<'_> {
        let Self { plan, engine, secret, custody, .. } = self;
        Sender { plan, engine, key: Key::Secret(secret), custody: custody.clone() }
    }
}

#[derive(Clone, Copy)]
enum Key<'a> {
    Secret(&'a SecretKey),
    Public(&'a PublicKey),
}

/// What a [`Client`] and an [`Encryptor`] have in common.
pub struct Sender<'a> {
    plan: &'a ClientPlan,
    engine: &'a Engine,
    key: Key<'a>,
    custody: KeyCustody,
}

/// A ciphertext that is yet to be made.
struct Pending<'a> {
    batch: &'a [Vec<Tensor>],
    feed: usize,
    /// It stands for the second half of a ciphertext under the secret key.
    seed: Seed,
}

impl<'a> Sender<'a> {
    /// This, for the calls of `plan`, which is its own or is for [only](ClientPlan::only) some of its arguments.
    #[must_use]
    pub fn with_plan(self, plan: &'a ClientPlan) -> Self {
        Self { plan, ..self }
    }

    fn encrypt_only(self, names: &[&str], calls: &[Vec<Tensor>]) -> Result<Encrypted> {
        let plan = self.plan.only(names)?;
        Ok(self.with_plan(&plan).encrypt(calls)?.presented(calls.len() != 1, false))
    }

    fn check(&self, calls: &[Vec<Tensor>]) -> Result<()> {
        self.plan.check_public()?;
        self.plan.check_calls(calls)
    }

    /// All of `calls`, in memory.
    pub fn encrypt(&self, calls: &[Vec<Tensor>]) -> Result<Encrypted> {
        self.check(calls)?;
        let packing = &self.plan.packing;
        let run = |batch: &[Vec<Tensor>]| {
            let prepared = self.prepared(batch)?;
            let part = |feed: usize| match &packing.feeds[feed] {
                own if own.tile.is_none() => Ok(Part::Public(packing.pack_feed(own, batch))),
                _ => self.seal(&Pending::new(batch, feed)?, &prepared).map(Part::Secret),
            };
            (0..packing.feeds.len()).map(part).collect()
        };
        Ok(Encrypted {
            model_id: self.plan.model_id,
            engine: self.engine.clone(),
            are_results: false,
            given: self.plan.given.clone(),
            calls: calls.len(),
            presentation: Presentation { has_rows: true, is_torch: false },
            runs: side_by_side(calls.chunks(packing.lanes).collect(), usize::MAX, run)?,
            compactions: Vec::new(),
            custody: self.custody.clone(),
        })
    }

    /// Writes the file of `calls`. An error from `poll`, which is asked before each ciphertext, cancels that.
    pub fn write(
        &self,
        calls: &[Vec<Tensor>],
        path: &Path,
        (has_rows, is_torch): (bool, bool),
        poll: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<()> {
        self.custody.check()?;
        let (packing, parameters) = (&self.plan.packing, self.plan.parameters());
        let batches = || calls.chunks(packing.lanes);
        let parts = batches().len().saturating_mul(packing.feeds.len());
        if parts > MAX_PARTS {
            let message = format!(
                "{} samples take {parts} ciphertexts, more than one file can list",
                calls.len()
            );
            return Err(Error::new(ErrorKind::Limit, message)
                .note("Split them over several files, or have the model compiled with a larger batch size."));
        }
        self.check(calls)?;
        let secret_feeds =
            || (0..packing.feeds.len()).filter(|&at| packing.feeds[at].tile.is_some());
        // The header comes first, and has every seed.
        let pending =
            batches().flat_map(|batch| secret_feeds().map(|feed| Pending::new(batch, feed)));
        let pending = pending.collect::<Result<Vec<_>>>()?;
        let of_batch = |all: &[Pending<'_>]| {
            let prepared = self.prepared(all[0].batch)?;
            let stored = |own: &Pending<'_>| poll().and_then(|()| self.stored(own, &prepared));
            side_by_side(all.iter().collect(), usize::MAX, stored)
        };
        let made =
            pending.chunks(at_once(self.engine, parameters.primes().len())).flat_map(|some| {
                let batches = some.chunk_by(|a, b| std::ptr::eq(a.batch, b.batch));
                match side_by_side(batches.collect(), usize::MAX, of_batch) {
                    Ok(all) => all.into_iter().flatten().map(Ok).collect(),
                    Err(fault) => vec![Err(fault)],
                }
            });
        // A writer asks for tensors of one type in the order in which they were added.
        let (made, mut seeds) = (&Mutex::new(made), pending.iter().map(|own| own.seed));
        let (mut writer, mut runs) = (Writer::new(Kind::Encrypted), Vec::new());
        for (run, batch) in batches().enumerate() {
            let mut records = Vec::with_capacity(packing.feeds.len());
            for (index, (feed, &depth)) in packing.feeds.iter().zip(&self.plan.depths).enumerate() {
                if feed.tile.is_none() {
                    writer.add_tensor(tensor_name(run, index), &packing.pack_feed(feed, batch));
                    records.push(None);
                    continue;
                }
                let (record, shape) = match self.key {
                    Key::Secret(key) => {
                        ValueRecord::of_fresh(parameters, depth, key.id(), seeds.next())
                    }
                    Key::Public(key) => {
                        ValueRecord::of_fresh(parameters, depth, key.secret_id(), None)
                    }
                };
                writer.add_with::<u8>(tensor_name(run, index), &shape, move |sink| {
                    let next = made.lock().unwrap_or_else(PoisonError::into_inner).next();
                    next.into_iter().try_for_each(|rows| rows?.iter().try_for_each(|row| sink(row)))
                });
                records.push(Some(record));
            }
            runs.push(records);
        }
        writer.describe(&Description {
            model_id: self.plan.model_id.into(),
            parameters: StoredParameters(parameters.clone()),
            are_results: false,
            arguments: self.plan.given.clone(),
            calls: calls.len(),
            presentation: Presentation { has_rows, is_torch },
            runs,
            piece: None,
        })?;
        writer.save(path, WriteMode::default())
    }

    /// Each call of `batch` with the results of the prologue.
    fn prepared<'c>(&self, batch: &'c [Vec<Tensor>]) -> Result<Vec<Cow<'c, [Tensor]>>> {
        batch.iter().map(|call| self.plan.prepared(call)).collect()
    }

    fn seal(
        &self,
        &Pending { feed, seed, .. }: &Pending<'_>,
        prepared: &[Cow<'_, [Tensor]>],
    ) -> Result<Ciphertext> {
        let (packing, depth) = (&self.plan.packing, self.plan.depths[feed]);
        let slots = packing.pack_feed(&packing.feeds[feed], prepared);
        let slots = slots
            .as_slice()
            .ok_or_else(|| Error::new(ErrorKind::Execution, "slots are not packed"))?;
        let plaintext = self.engine.encode(slots, depth, self.plan.parameters().scale(depth));
        let sealed = plaintext.and_then(|plaintext| match self.key {
            Key::Secret(key) => self.engine.encrypt_from_seed(&plaintext, key, seed),
            Key::Public(key) => self.engine.encrypt_public_untracked(&plaintext, key),
        });
        sealed.map(Ciphertext::untracked).map_err(ckks_error)
    }

    /// The polynomials that a file holds of the ciphertext.
    fn stored(
        &self,
        pending: &Pending<'_>,
        prepared: &[Cow<'_, [Tensor]>],
    ) -> Result<Vec<Vec<u8>>> {
        let ciphertext = self.seal(pending, prepared)?;
        let rows = ciphertext.components().iter().take(2 - ciphertext.seed().iter().len());
        rows.map(|row| self.engine.pack(row).map_err(ckks_error)).collect()
    }
}

impl<'a> Pending<'a> {
    fn new(batch: &'a [Vec<Tensor>], feed: usize) -> Result<Self> {
        Ok(Self { batch, feed, seed: Engine::fresh_seed().map_err(ckks_error)? })
    }
}
