//! Decrypting results, from memory or a run at a time from a file.
//!
//! Each ciphertext is decrypted, flooded if the plan says so, decoded and judged, all in memory for secrets. Only its
//! values on the plan's [grid](crate::ClientPlan::grid) leave that memory, since the noise in them would give the secret key away.

use std::path::Path;

use ringfold_ckks::{Ciphertext, Compaction, Plaintext, SecretSlice};
use ringfold_dialects::ckks::ckks_error;
use ringfold_ir::{Error, ErrorKind, Result, Tensor};
use ringfold_plan::{Checks, Opened};
use ringfold_sync::threads::side_by_side;

use crate::encrypted::Part;
use crate::encrypted_file::at_once;
use crate::parts::on_grid;
use crate::refused::reason_for;
use crate::{Client, Encrypted, EncryptedFile, Refusals};

/// The results of a call, or the reason to refuse them.
type Outcome = Result<Vec<Tensor>>;
/// The results of every call, with NaN in those that are refused.
type Sound = (Vec<Vec<Tensor>>, Refusals);

impl Client {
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

    /// Decrypts the results of every call, and rounds them to the plan's [grid](crate::ClientPlan::grid). With noise
    /// flooding, each run counts as one decryption.
    ///
    /// If samples are refused, the error's cause is a [`Refused`](crate::Refused) with the results of the others.
    pub fn decrypt_all(&self, results: &Encrypted) -> Result<Vec<Vec<Tensor>>> {
        whole(self.sound(self.decrypt_each(results)?))
    }

    /// As [`Client::decrypt_all`] for the file at `path`, with only a few of its ciphertexts in memory at a time.
    pub fn decrypt_file(&self, path: impl AsRef<Path>) -> Result<Vec<Vec<Tensor>>> {
        self.decrypt_file_polled(path.as_ref(), &|| Ok(()))
    }

    /// As [`Client::decrypt_file`], asking `poll` before each run. An error from it cancels the work.
    #[doc(hidden)]
    pub fn decrypt_file_polled(
        &self,
        path: &Path,
        poll: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<Vec<Vec<Tensor>>> {
        whole(self.decrypt_sound(&EncryptedFile::open(path, &self.plan)?, poll)?)
    }

    /// The results in `file`, with NaN in those that are refused.
    #[doc(hidden)]
    pub fn decrypt_sound(
        &self,
        file: &EncryptedFile,
        poll: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<Sound> {
        let (runs, lanes) = (&file.description.runs, self.plan.batch_size());
        let read = |run: usize| {
            poll()?;
            let results = file.read(run..runs.len().min(run + 1), lanes, &self.engine)?;
            self.check(&results).map_err(|fault| fault.at(file.reader.place()))?;
            Ok::<_, Error>(results)
        };
        let first = read(0)?;
        let limbs = first.ciphertexts().map(|own| self.plan.parameters().limbs(own.depth()));
        let width = at_once(&self.engine, limbs.sum());
        drop(first);
        if let Some(allowance) = &self.allowance {
            // A file that is refused costs no decryption.
            side_by_side((0..runs.len()).collect(), width, |run| read(run).map(drop))?;
            file.reader.verify()?;
            allowance.spend(runs.len() as u64)?;
        }
        let outcomes = self.open_runs(file.calls(), width, |run| Ok(read(run)?.runs.remove(0)))?;
        file.reader.verify().map(|()| self.sound(outcomes))
    }

    /// The outcome of each call.
    #[doc(hidden)]
    pub fn decrypt_each(&self, results: &Encrypted) -> Result<Vec<Outcome>> {
        self.check(results)?;
        self.allowance.iter().try_for_each(|left| left.spend(results.runs.len() as u64))?;
        self.open_runs(results.calls, usize::MAX, |run| Ok(results.runs[run].clone()))
    }

    fn sound(&self, outcomes: Vec<Outcome>) -> Sound {
        let (mut refusals, mut blank) = (Refusals::default(), None);
        let outputs = outcomes.into_iter().enumerate().map(|(sample, outcome)| {
            outcome.unwrap_or_else(|reason| {
                refusals.add(sample, reason);
                blank.get_or_insert_with(|| self.plan.refused_results()).clone()
            })
        });
        (outputs.collect(), refusals)
    }

    /// Refuses what are not this model's results for this key.
    fn check(&self, results: &Encrypted) -> Result<()> {
        results.expect(&self.plan, true)?;
        let (what, expected) = ("ciphertext", self.secret.id());
        match results.ciphertexts().map(Ciphertext::secret_id).find(|id| *id != expected) {
            Some(found) => {
                Err(ckks_error(ringfold_ckks::Error::KeyMismatch { what, expected, found }))
            }
            None => Ok(()),
        }
    }

    /// The outcome of each of `calls`, whose runs come from `parts_of`, `width` at a time.
    fn open_runs(
        &self,
        calls: usize,
        width: usize,
        parts_of: impl Fn(usize) -> Result<Vec<Part>> + Sync,
    ) -> Result<Vec<Outcome>> {
        let lanes = self.plan.batch_size();
        let open = |run| self.open_run(&parts_of(run)?, lanes.min(calls - run * lanes));
        let outcomes = side_by_side((0..calls.div_ceil(lanes)).collect(), width, open)?;
        Ok(outcomes.into_iter().flatten().collect())
    }

    /// The outcome of each of the `calls` in one run.
    fn open_run(&self, run: &[Part], calls: usize) -> Result<Vec<Outcome>> {
        let (mut secrets, mut tensors) = (Vec::new(), Vec::new());
        let (mut owners, run) =
            (self.plan.packing.owners(), self.as_sent(run).map_err(ckks_error)?);
        for (index, part) in run.iter().enumerate() {
            let is_label = owners.next().is_some_and(|owner| owner.is_label);
            tensors.push(match part {
                Part::Public(tensor) => tensor.clone(),
                Part::Secret(ciphertext) => {
                    let slots =
                        self.open(ciphertext, self.plan.compaction(index)).map_err(ckks_error)?;
                    let rounded = slots.rounded(if is_label {
                        1.0
                    } else {
                        Checks::grid(self.plan.server_tolerance)
                    });
                    secrets.push((slots, is_label));
                    rounded
                }
            });
        }
        let (packing, opened) = (
            &self.plan.packing,
            Vec::from_iter(secrets.iter().map(|(slots, is_label)| slots.opened(*is_label))),
        );
        let verdicts =
            packing.checks.judge(&opened, (calls, packing.lanes), self.plan.server_tolerance);
        let outcome = |(lane, verdict): (usize, Option<_>)| match verdict {
            Some(verdict) => Ok(Err(reason_for(verdict, calls > 1))),
            // A file may have millions of calls, so none keeps spare room.
            None => Ok(self
                .plan
                .finished(packing.unpack(&tensors, lane)?)
                .map(|all| all.into_boxed_slice().into_vec())),
        };
        verdicts.into_iter().enumerate().map(outcome).collect()
    }

    /// `run` as a file gives it, so that results do not depend on how they travel.
    fn as_sent(&self, run: &[Part]) -> ringfold_ckks::Result<Vec<Part>> {
        let mut sent = run.to_vec();
        for (index, part) in run.iter().enumerate() {
            let Some((own, kept)) = part.secret().zip(self.plan.compaction(index)) else {
                continue;
            };
            let (bytes, state) =
                (self.engine.pack_compact(own, kept)?, (own.depth(), own.secret_id()));
            sent[index] =
                Part::Secret(self.engine.unpack_compact(&bytes, state, kept, sent[0].secret())?);
        }
        Ok(sent)
    }

    /// The slots of `ciphertext`, with the plan's flood added before anything else sees them.
    fn open(
        &self,
        ciphertext: &Ciphertext,
        compaction: Option<Compaction>,
    ) -> ringfold_ckks::Result<Slots> {
        let (parameters, depth, scale) =
            (self.plan.parameters(), ciphertext.depth(), ciphertext.scale());
        let mut plaintext = self.engine.decrypt(ciphertext, &self.secret)?;
        if let Some(flooding) = &self.plan.flooding {
            // A scale that the client file does not pin is the server's word, which must not shrink the flood.
            let least = if self.plan.results.is_some() { 0.0 } else { parameters.scale(depth) };
            let deviation = flooding.deviation * scale.max(least);
            let flooded = self.engine.rns().flood(plaintext.polynomial(), deviation)?;
            plaintext = Plaintext::from_polynomial(flooded, scale)?;
        }
        let slots = self.engine.decode_compact(&plaintext, compaction)?;
        Ok(Slots {
            real: SecretSlice::collect(slots.iter().map(|slot| slot.re))?,
            imaginary: SecretSlice::collect(slots.iter().map(|slot| slot.im))?,
            room: (parameters.log_q(depth) - scale.log2() - 1.0).exp2(),
        })
    }

    /// The real parts of the slots of `ciphertext`, whatever they show, with no flooding and no rounding.
    #[doc(hidden)]
    pub fn raw_slots_insecure(&self, ciphertext: &Ciphertext) -> Result<Tensor> {
        let slots = self.engine.decrypt_values(ciphertext, &self.secret).map_err(ckks_error)?;
        Ok(ndarray::Array1::from(slots).into_dyn().into_shared())
    }
}

/// The results, unless a sample is refused.
fn whole((outputs, refusals): Sound) -> Result<Vec<Vec<Tensor>>> {
    refusals.into_result(outputs.len(), Some(&outputs)).map(|()| outputs)
}

/// The slots of one secret result, with the scheme's noise.
struct Slots {
    real: SecretSlice<f64>,
    imaginary: SecretSlice<f64>,
    room: f64,
}

impl Slots {
    /// What the checks see. The imaginary parts of a label hold its mask.
    fn opened(&self, is_label: bool) -> Opened<'_> {
        Opened {
            real: &self.real,
            imaginary: if is_label { &[] } else { &self.imaginary },
            room: self.room,
        }
    }

    /// The real parts, each at the nearest multiple of `grid`.
    fn rounded(&self, grid: f64) -> Tensor {
        let nearest = |&slot: &f64| on_grid(slot, grid);
        ndarray::Array1::from_iter(self.real.iter().map(nearest)).into_dyn().into_shared()
    }
}
