//! The client's side: it alone holds the secret key, and it needs no weight. A third party holds only its public key.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ringfold_ckks::{
    Ciphertext, Engine, EvaluationKeys, KeyKind, KeySource, Plaintext, PublicKey, SecretKey,
    SwitchingKey,
};
use ringfold_compile::{Feed, Opened};
use ringfold_ir::{Error, ErrorKind, Result, Tensor};
use ringfold_runtime::files::{KeyFile, Reader, WriteMode, Writer, engine_for, keys_writer};
use ringfold_runtime::{ckks_error, side_by_side};
use ringfold_sync::OnceLock;
use zeroize::{Zeroize, Zeroizing};

use super::allowance::Allowance;
use super::encrypted::Part;
use super::encrypted::Presentation;
use super::refused::reason_for;
use super::{ClientPlan, Encrypted, Refusals};
use crate::files::read_secret_key;

/// The holder of a secret key.
pub struct Client {
    plan: Arc<ClientPlan>,
    engine: Engine,
    secret: Arc<SecretKey>,
    evaluation_keys: OnceLock<Result<EvaluationKeys>>,
    public_key: OnceLock<Result<PublicKey>>,
    /// Only with noise flooding.
    allowance: Option<Allowance>,
    /// The most bytes of evaluation keys that stay in memory, if not all may.
    kept_keys: Option<u64>,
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
    pub fn new(plan: impl Into<Arc<ClientPlan>>) -> Result<Self> {
        let plan = plan.into();
        let engine = Engine::shared(plan.parameters());
        let secret = engine.generate_secret_key().map_err(ckks_error)?;
        Ok(Self::assemble(plan, engine, secret.into(), None))
    }

    /// A client with a secret key that exists, and that has the plan's parameters.
    pub fn with_secret_key(
        plan: impl Into<Arc<ClientPlan>>,
        secret: impl Into<Arc<SecretKey>>,
    ) -> Result<Self> {
        let (plan, secret) = (plan.into(), secret.into());
        let engine = engine_for(secret.parameters(), Some(&Engine::shared(plan.parameters())))?;
        Ok(Self::assemble(plan, engine, secret, None))
    }

    /// A client with the secret key at `path`.
    ///
    /// With noise flooding, its decryptions are counted across processes, in `path` with `.decryptions` added.
    pub fn with_secret_key_file(
        plan: impl Into<Arc<ClientPlan>>,
        path: impl AsRef<Path>,
    ) -> Result<Self> {
        let (plan, path) = (plan.into(), path.as_ref());
        let engine = Engine::shared(plan.parameters());
        let secret = read_secret_key(&Reader::open(path)?, Some(&engine))?;
        let mut ledger = path.canonicalize().unwrap_or_else(|_| path.into()).into_os_string();
        ledger.push(".decryptions");
        Ok(Self::assemble(plan, engine, secret.into(), Some(ledger.into())))
    }

    fn assemble(
        plan: Arc<ClientPlan>,
        engine: Engine,
        secret: Arc<SecretKey>,
        ledger: Option<PathBuf>,
    ) -> Self {
        let allowance =
            plan.flooding.map(|own| Allowance::new(secret.id(), own.asked.decryptions, ledger));
        let (evaluation_keys, public_key) = Default::default();
        Self { plan, engine, secret, evaluation_keys, public_key, allowance, kept_keys: None }
    }

    pub(super) fn keeping(self, kept_keys: Option<u64>) -> Self {
        Self { kept_keys, ..self }
    }

    /// What it knows of the model.
    pub fn plan(&self) -> &Arc<ClientPlan> {
        &self.plan
    }

    /// The secret key, for [`save_secret_key`](crate::files::save_secret_key).
    pub fn secret_key(&self) -> &Arc<SecretKey> {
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

    fn keys_writer<'a>(&self, maker: &'a KeyMaker<'_>) -> Result<Writer<'a>> {
        keys_writer(&self.engine, self.secret.id(), &Vec::from_iter(self.plan.keys.iter()), maker)
    }

    /// The key with which an [`Encryptor`] encrypts for this client. It is made once.
    pub fn public_key(&self) -> Result<&PublicKey> {
        once(&self.public_key, || self.engine.generate_public_key(&self.secret).map_err(ckks_error))
    }

    /// With noise flooding, the runs whose results may still be decrypted, as of this client's last decryption.
    pub fn decryptions_left(&self) -> Option<u64> {
        self.allowance.as_ref().map(Allowance::left)
    }

    /// Encrypts the arguments of one call.
    pub fn encrypt(&self, arguments: &[Tensor]) -> Result<Encrypted> {
        Ok(self.encrypt_all(&[arguments.to_vec()])?.presented(false, false))
    }

    /// Encrypts many calls, as many together as the batch size allows.
    ///
    /// If any is out of bounds, none is encrypted, and the error's cause is a [`Refused`](super::Refused) that names all such.
    pub fn encrypt_all(&self, calls: &[Vec<Tensor>]) -> Result<Encrypted> {
        encrypt(&self.plan, &self.engine, calls, |slots| self.engine.encrypt(slots, &self.secret))
    }

    /// Decrypts the results of one call.
    pub fn decrypt(&self, results: &Encrypted) -> Result<Vec<Tensor>> {
        if results.calls != 1 {
            return Err(Error::new(
                ErrorKind::Input,
                format!("these are the results of {} calls; use decrypt_all", results.calls),
            ));
        }
        Ok(self.decrypt_all(results)?.remove(0))
    }

    /// Decrypts the results of every call. With noise flooding, each run counts as one decryption.
    ///
    /// If samples are refused, the error's cause is a [`Refused`](super::Refused) with the results of the others.
    pub fn decrypt_all(&self, results: &Encrypted) -> Result<Vec<Vec<Tensor>>> {
        let (outputs, refusals) = self.decrypt_sound(results)?;
        refusals.into_result(outputs.len(), Some(&outputs)).map(|()| outputs)
    }

    /// The results of every call, with NaN in those that are refused.
    pub(crate) fn decrypt_sound(
        &self,
        results: &Encrypted,
    ) -> Result<(Vec<Vec<Tensor>>, Refusals)> {
        let (mut outputs, mut refusals, mut blank) = (Vec::new(), Refusals::default(), None);
        for (sample, outcome) in self.decrypt_each(results)?.into_iter().enumerate() {
            outputs.push(outcome.unwrap_or_else(|reason| {
                refusals.add(sample, reason);
                blank.get_or_insert_with(|| self.plan.refused_results()).clone()
            }));
        }
        Ok((outputs, refusals))
    }

    /// For each call, its results or the reason to refuse them.
    pub(super) fn decrypt_each(&self, results: &Encrypted) -> Result<Vec<Result<Vec<Tensor>>>> {
        results.expect(&self.plan, true)?;
        let expected = self.secret.id();
        if let Some(found) =
            results.ciphertexts().map(Ciphertext::secret_id).find(|id| *id != expected)
        {
            let what = "ciphertext";
            return Err(ckks_error(ringfold_ckks::Error::KeyMismatch { what, expected, found }));
        }
        self.allowance.iter().try_for_each(|left| left.spend(results.runs.len() as u64))?;
        let lanes = self.plan.packing.lanes;
        let runs = results.runs.iter().enumerate().collect();
        let outputs = side_by_side(runs, usize::MAX, |(index, run): (usize, &Vec<Part>)| {
            self.open_run(run, lanes.min(results.calls.saturating_sub(index * lanes)))
        })?;
        Ok(outputs.into_iter().flatten().collect())
    }

    /// The real parts of the slots of `ciphertext`, whatever they show, and with no flooding.
    pub(super) fn real_slots(&self, ciphertext: &Ciphertext) -> Result<Tensor> {
        let slots = self.engine.decrypt_values(ciphertext, &self.secret).map_err(ckks_error)?;
        Ok(ndarray::Array1::from(slots).into_dyn().into_shared())
    }

    /// The decryption of `ciphertext`, with the plan's noise added before anything else sees it.
    fn flooded(&self, ciphertext: &Ciphertext) -> ringfold_ckks::Result<Plaintext> {
        let raw = self.engine.decrypt(ciphertext, &self.secret)?;
        let Some(flooding) = &self.plan.flooding else { return Ok(raw) };
        let flooded =
            self.engine.rns().flood(raw.polynomial(), flooding.deviation * raw.scale())?;
        Plaintext::from_polynomial(flooded, raw.scale())
    }

    /// The outcome of each of the `calls` in one run.
    fn open_run(&self, run: &[Part], calls: usize) -> Result<Vec<Result<Vec<Tensor>>>> {
        let ciphertexts = run.iter().filter_map(|part| match part {
            Part::Secret(ciphertext) => Some(ciphertext),
            Part::Public(_) => None,
        });
        let secrets = ciphertexts.map(|it| self.open(it)).collect::<Result<Vec<_>>>()?;
        let (packing, mut reals) = (&self.plan.packing, secrets.iter().map(|it| it.real.to_vec()));
        let tensor = |part: &Part| match part {
            Part::Public(tensor) => Some(tensor.clone()),
            Part::Secret(_) => Some(ndarray::Array1::from(reals.next()?).into_dyn().into_shared()),
        };
        let mut tensors = Vec::from_iter(run.iter().filter_map(tensor));
        let opened: Vec<_> = secrets.iter().map(Slots::opened).collect();
        let verdicts = packing.checks.judge(&opened, (calls, packing.lanes), self.plan.tolerance);
        let outcome = |(lane, verdict): (usize, Option<_>)| match verdict {
            Some(verdict) => Ok(Err(reason_for(verdict, calls > 1))),
            None => packing.unpack(&tensors, lane).map(Ok),
        };
        let outcomes = verdicts.into_iter().enumerate().map(outcome).collect();
        let copies = tensors.iter_mut().zip(run).filter(|pair| matches!(pair.1, Part::Secret(_)));
        copies.for_each(|(real, _)| real.iter_mut().for_each(Zeroize::zeroize));
        outcomes
    }

    /// The slots of `ciphertext`, after any flooding.
    fn open(&self, ciphertext: &Ciphertext) -> Result<Slots> {
        let mut slots = self
            .flooded(ciphertext)
            .and_then(|plaintext| self.engine.decode_complex(&plaintext))
            .map_err(ckks_error)?;
        let real = Zeroizing::new(slots.iter().map(|slot| slot.re).collect());
        let imaginary = Zeroizing::new(slots.iter().map(|slot| slot.im).collect());
        ringfold_ckks::wipe(&mut slots);
        let bits = self.plan.parameters().log_q(ciphertext.depth()) - ciphertext.scale().log2();
        Ok(Slots { real, imaginary, room: (bits - 1.0).exp2() })
    }
}

/// The slots of one secret result. They hold the scheme's noise, and so are wiped.
struct Slots {
    real: Zeroizing<Vec<f64>>,
    imaginary: Zeroizing<Vec<f64>>,
    room: f64,
}

impl Slots {
    fn opened(&self) -> Opened<'_> {
        Opened { real: &self.real, imaginary: &self.imaginary, room: self.room }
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
        let engine = &self.engine;
        encrypt(&self.plan, engine, calls, |slots| engine.encrypt_public(slots, &self.key))
    }
}

/// Checks and packs `calls`, and has `seal` encrypt each vector of slots.
fn encrypt(
    plan: &ClientPlan,
    engine: &Engine,
    calls: &[Vec<Tensor>],
    seal: impl Fn(&Plaintext) -> ringfold_ckks::Result<Ciphertext> + Sync,
) -> Result<Encrypted> {
    plan.out_of_bounds(calls)?.into_result(calls.len(), None)?;
    let packing = &plan.packing;
    let part = |((tensor, feed), &depth): ((Tensor, &Feed), &usize)| {
        let Some(slots) = tensor.as_slice().filter(|_| feed.table.is_some()) else {
            return Ok(Part::Public(tensor));
        };
        let plaintext = engine.encode(slots, depth, plan.parameters().scale(depth));
        let sealed = plaintext.and_then(|plaintext| seal(&plaintext));
        sealed.map(Ciphertext::untracked).map(Part::Secret).map_err(ckks_error)
    };
    let run = |batch: &[Vec<Tensor>]| {
        packing.pack(batch).into_iter().zip(&packing.feeds).zip(&plan.depths).map(part).collect()
    };
    Ok(Encrypted {
        model_id: plan.model_id,
        engine: engine.clone(),
        are_results: false,
        calls: calls.len(),
        presentation: Presentation { has_rows: true, is_torch: false },
        runs: side_by_side(calls.chunks(packing.lanes).collect(), usize::MAX, run)?,
    })
}
