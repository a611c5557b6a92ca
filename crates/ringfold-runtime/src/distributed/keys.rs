//! Evaluation keys on their way to the ranks that use them. They go one at a time, so no rank holds more than its own.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ringfold_ckks::{
    Engine, EvaluationKeys, Identity, KeyKind, KeyPlan, KeySource, Parameters, SwitchingKey,
};
use ringfold_dialects::ckks::ckks_error;
use ringfold_files::{KeyFile, KeyList, Kind, Reader, Writer, engine_for, keys_writer};
use ringfold_ir::{Error, ErrorKind, Location, Result};

use crate::collectives::Job;

const WANTED: &str = "the list of keys that it uses";
const OFFERED: &str = "the depths of those keys";
const KEY: &str = "an evaluation key";

/// A client's evaluation keys.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Keys {
    /// In memory.
    Held(EvaluationKeys),
    /// In a file, of which a rank loads only those that it uses.
    File(PathBuf),
}

impl From<&EvaluationKeys> for Keys {
    fn from(keys: &EvaluationKeys) -> Self {
        Self::Held(keys.clone())
    }
}

impl From<&Path> for Keys {
    fn from(path: &Path) -> Self {
        Self::File(path.into())
    }
}

/// Keys that a rank has been given.
pub(super) struct Supply {
    keys: Keys,
    depths: BTreeMap<KeyKind, usize>,
    /// An empty set has none.
    pub origin: Option<(Parameters, Identity)>,
}

impl Supply {
    pub fn open(keys: Keys) -> Result<Self> {
        let (depths, origin) = match &keys {
            Keys::Held(keys) => (
                keys.iter().map(|key| (key.kind(), key.depth())).collect(),
                keys.iter().next().map(|key| (key.parameters().clone(), key.header().secret_id)),
            ),
            Keys::File(path) => {
                let file = KeyFile::open(path)?;
                let parameters = file.plan().map(|plan| plan.parameters().clone());
                let depths = file.plan().into_iter().flat_map(KeyPlan::iter).collect();
                (depths, parameters.zip(file.secret_id()))
            }
        };
        Ok(Self { keys, depths, origin })
    }

    /// Refuses keys of other parameters than `plan`'s, and a set that lacks one of its keys.
    pub fn check(&self, plan: &KeyPlan) -> Result<()> {
        let place = match &self.keys {
            Keys::File(path) => Location::of_path(path),
            Keys::Held(_) => Location::Unknown,
        };
        if let Some((found, _)) = self.origin.clone().filter(|own| own.0 != *plan.parameters()) {
            let expected = plan.parameters().clone();
            let fault = ringfold_ckks::Error::ParametersMismatch { expected, found };
            return Err(Error::wrap(ErrorKind::Input, fault).at(&place));
        }
        let lacks =
            |(kind, depth): &(_, usize)| self.depths.get(kind).is_none_or(|own| own > depth);
        plan.iter().find(lacks).map_or(Ok(()), |(kind, _)| {
            let message = format!("the evaluation keys lack the {kind}, or have it cut too short");
            Err(Error::new(ErrorKind::NotReady, message).at(&place))
        })
    }

    /// The keys of `plan`. Of a file's, those beyond `kept` bytes stay there.
    pub fn own(&self, plan: &KeyPlan, kept: Option<u64>) -> Result<EvaluationKeys> {
        self.check(plan)?;
        match &self.keys {
            Keys::Held(keys) => {
                let own = plan.iter().filter_map(|(kind, _)| keys.get(kind).cloned());
                EvaluationKeys::from_keys(own).map_err(ckks_error)
            }
            Keys::File(path) => KeyFile::open(path)?.only(plan).into_keys(kept.unwrap_or(u64::MAX)),
        }
    }

    /// The size in a file of those of its keys that `plan` names.
    pub fn stored_bytes(&self, plan: &KeyPlan) -> u64 {
        let bytes = |kind| Some(plan.parameters().stored_key_bytes(kind, *self.depths.get(&kind)?));
        plan.iter().filter_map(|(kind, _)| bytes(kind)).sum()
    }

    /// Gives every other rank the keys that it [asks](ask) for.
    pub fn serve(&self, job: &Job, parameters: &Parameters) -> Result<()> {
        let mut takers = BTreeMap::<KeyKind, Vec<usize>>::new();
        for rank in job.others() {
            let plan = job.receive_json::<KeyList>(rank, WANTED)?.plan(parameters);
            let plan = plan.map_err(ckks_error)?;
            self.check(&plan)?;
            plan.iter().for_each(|(kind, _)| takers.entry(kind).or_default().push(rank));
            let offer: KeyList = plan.iter().map(|(kind, _)| (kind, self.depths[&kind])).collect();
            job.send_json(&[rank], OFFERED, &offer)?;
        }
        let stored: Box<dyn Fn(KeyKind) -> Result<Vec<u8>>> = match &self.keys {
            Keys::File(path) => {
                let reader = Reader::open(path)?;
                Box::new(move |kind| reader.bytes(&kind.name()))
            }
            Keys::Held(keys) => {
                let engine = engine_for(parameters, None)?;
                Box::new(move |kind| {
                    keys.key(kind, 0).and_then(|key| engine.pack_key(&key)).map_err(ckks_error)
                })
            }
        };
        for (kind, ranks) in takers {
            let mut writer = Writer::new(Kind::Message);
            writer.add_bytes(kind.name(), stored(kind)?);
            let message = writer.into_bytes()?;
            job.flush()?;
            job.send(&ranks, KEY, &message)?;
        }
        Ok(())
    }
}

/// Asks rank 0 for the keys of `wanted`, and returns them with the depths that they are cut to there.
pub(super) fn ask(job: &Job, wanted: &KeyPlan) -> Result<KeyPlan> {
    job.send_json(&[0], WANTED, &wanted.iter().collect::<KeyList>())?;
    job.receive_json::<KeyList>(0, OFFERED)?.plan(wanted.parameters()).map_err(ckks_error)
}

/// The keys of `plan`, which [`ask`] has given. If only `kept` bytes fit, they go to a temporary file.
pub(super) fn receive(
    job: &Job,
    plan: &KeyPlan,
    secret: Option<Identity>,
    kept: Option<u64>,
) -> Result<EvaluationKeys> {
    let incoming = Incoming(job, Engine::shared(plan.parameters()));
    let Some((kept, secret)) = kept.zip(secret) else {
        let keys = plan
            .iter()
            .map(|(kind, depth)| incoming.next(kind, depth))
            .collect::<Result<Vec<_>>>()?;
        return EvaluationKeys::from_keys(keys).map_err(ckks_error);
    };
    let failed = |cause: std::io::Error| {
        Error::new(ErrorKind::Io, format!("cannot keep keys in a temporary file: {cause}"))
    };
    let file = tempfile::tempfile().map_err(failed)?;
    let (mut out, keys) = (BufWriter::new(&file), plan.iter().collect::<Vec<_>>());
    let written = keys_writer(&incoming.1, secret, &keys, &incoming)?.write_to(&mut out);
    job.poll().and(written).and_then(|_| out.flush().map_err(failed))?;
    drop(out);
    KeyFile::new(Reader::from_file(file, "<keys from rank 0>")?)?.into_keys(kept)
}

struct Incoming<'a>(&'a Job, Engine);

impl Incoming<'_> {
    fn next(&self, kind: KeyKind, depth: usize) -> Result<Arc<SwitchingKey>> {
        let message = self.0.receive(0, KEY)?;
        let reader = Reader::from_bytes(&message)?;
        let key = self.1.unpack_key(kind, depth, &reader.bytes(&kind.name())?);
        key.map_err(ckks_error)
    }
}

impl KeySource for Incoming<'_> {
    fn key(&self, kind: KeyKind, depth: usize) -> ringfold_ckks::Result<Arc<SwitchingKey>> {
        let invalid = |fault: Error| ringfold_ckks::Error::InvalidArgument(fault.to_string());
        self.next(kind, depth).map_err(invalid)
    }
}
