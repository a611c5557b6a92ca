//! The files of parameters, public keys and evaluation keys. Each key is a tensor, with its random half as a seed.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use ringfold_ckks::rns::Basis;
use ringfold_ckks::{
    BootstrapKey, Domain, Engine, EvaluationKeys, Identity, KeyKind, KeyPlan, KeySource,
    Parameters, PublicKey, SwitchingKey,
};
use ringfold_dialects::ckks::ckks_error;
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_sync::threads::try_map;
use serde::{Deserialize, Serialize};

use crate::{Hex, KeyList, Kind, OnDevice, Reader, Stored, StoredParameters, Writer};

const BODY: &str = "body";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ParametersDescription {
    parameters: StoredParameters,
}

impl Stored for Parameters {
    const KIND: Kind = Kind::Parameters;

    fn writer(&self) -> Result<Writer<'_>> {
        let mut writer = Writer::new(Self::KIND);
        writer.describe(&ParametersDescription { parameters: StoredParameters(self.clone()) })?;
        Ok(writer)
    }

    fn read(reader: &Reader<'_>) -> Result<Self> {
        Ok(reader.description::<ParametersDescription>()?.parameters.0)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PublicDescription {
    parameters: StoredParameters,
    secret_id: Hex<16>,
    seed: Hex<32>,
}

impl OnDevice for PublicKey {
    const KIND: Kind = Kind::PublicKey;

    fn writer_on(&self, engine: Option<&Engine>) -> Result<Writer<'_>> {
        let (parameters, mut writer) = (self.parameters(), Writer::new(Kind::PublicKey));
        writer.describe(&PublicDescription {
            parameters: StoredParameters(parameters.clone()),
            secret_id: self.secret_id().into(),
            seed: Hex(*self.seed()),
        })?;
        let engine = engine_for(parameters, engine)?;
        writer.add_with::<u8>(BODY, &[parameters.packed_bytes(0, Basis::QP)], move |sink| {
            sink(&engine.pack(&self.pair()[0]).map_err(ckks_error)?)
        });
        Ok(writer)
    }

    fn read_on(reader: &Reader<'_>, engine: Option<&Engine>) -> Result<Self> {
        let PublicDescription { parameters, secret_id, seed } = reader.description()?;
        reader.expect_shape::<u8>(BODY, &[parameters.0.packed_bytes(0, Basis::QP)])?;
        let engine = engine_for(&parameters.0, engine).map_err(|fault| fault.at(reader.place()))?;
        (engine.unpack(&reader.bytes(BODY)?, 0, Basis::QP, Domain::Ntt))
            .and_then(|body| engine.restore_public_key(secret_id.into(), seed.0, body))
            .map_err(|cause| reader.malformed(cause))
    }
}

/// `engine`, which must be one for `parameters`, or else this processor's.
pub fn engine_for(parameters: &Parameters, engine: Option<&Engine>) -> Result<Engine> {
    match engine {
        None => Ok(Engine::shared(parameters)),
        Some(engine) if engine.parameters() == parameters => Ok(engine.clone()),
        Some(engine) => {
            let (expected, found) = (engine.parameters().clone(), parameters.clone());
            let fault = ringfold_ckks::Error::ParametersMismatch { expected, found };
            Err(Error::wrap(ErrorKind::Input, fault))
        }
    }
}

/// An empty set of keys knows neither its parameters nor its secret key.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SetDescription {
    parameters: Option<StoredParameters>,
    secret_id: Option<Hex<16>>,
    keys: KeyList,
}

impl OnDevice for EvaluationKeys {
    const KIND: Kind = Kind::EvaluationKeys;

    fn writer_on(&self, engine: Option<&Engine>) -> Result<Writer<'_>> {
        let Some(first) = self.iter().next() else {
            let mut writer = Writer::new(Kind::EvaluationKeys);
            return writer.describe(&SetDescription::default()).map(|()| writer);
        };
        let keys: Vec<_> = self.iter().map(|key| (key.kind(), key.depth())).collect();
        let engine = engine_for(first.parameters(), engine)?;
        keys_writer(&engine, first.header().secret_id, &keys, self)
    }

    fn read_on(reader: &Reader<'_>, engine: Option<&Engine>) -> Result<Self> {
        Index::read(reader, engine)?.map_or(Ok(Self::new()), |index| index.keys(reader))
    }
}

/// The file of `keys`, each a kind and a depth. `source` is asked for one at a time, so it need never hold them all.
pub fn keys_writer<'a>(
    engine: &Engine,
    secret_id: Identity,
    keys: &[(KeyKind, usize)],
    source: &'a (dyn KeySource + Sync),
) -> Result<Writer<'a>> {
    let mut writer = Writer::new(Kind::EvaluationKeys);
    writer.describe(&SetDescription {
        parameters: Some(StoredParameters(engine.parameters().clone())),
        secret_id: Some(secret_id.into()),
        keys: keys.iter().copied().collect(),
    })?;
    for &(kind, depth) in keys {
        let (engine, bytes) = (engine.clone(), engine.parameters().stored_key_bytes(kind, depth));
        writer.add_with::<u8>(kind.name(), &[bytes as usize], move |sink| {
            let bytes = source.key(kind, depth).and_then(|key| engine.pack_key(&key));
            sink(&bytes.map_err(ckks_error)?)
        });
    }
    Ok(writer)
}

/// What a file of evaluation keys holds.
struct Index {
    engine: Engine,
    secret_id: Identity,
    plan: KeyPlan,
}

impl Index {
    fn read(reader: &Reader<'_>, engine: Option<&Engine>) -> Result<Option<Self>> {
        let SetDescription { parameters, secret_id, keys } = reader.description()?;
        let (Some(StoredParameters(parameters)), Some(secret_id)) = (parameters, secret_id) else {
            let unowned = || reader.malformed("its keys have no parameters or no secret key");
            return if keys.is_empty() { Ok(None) } else { Err(unowned()) };
        };
        let plan = keys.plan(&parameters).map_err(|cause| reader.malformed(cause))?;
        for (kind, depth) in plan.iter() {
            let bytes = parameters.stored_key_bytes(kind, depth);
            reader.expect_shape::<u8>(&kind.name(), &[bytes as usize])?;
        }
        let engine = engine_for(&parameters, engine).map_err(|fault| fault.at(reader.place()))?;
        Ok(Some(Self { engine, secret_id: secret_id.into(), plan }))
    }

    fn key(&self, reader: &Reader<'_>, kind: KeyKind, depth: usize) -> Result<Arc<SwitchingKey>> {
        let key = self.engine.unpack_key(kind, depth, &reader.bytes(&kind.name())?);
        let key = key.map_err(|cause| reader.malformed(cause))?;
        if key.header().secret_id != self.secret_id {
            return Err(reader.malformed(format!("its {kind} is another secret key's")));
        }
        Ok(key)
    }

    fn keys(&self, reader: &Reader<'_>) -> Result<EvaluationKeys> {
        let keys =
            try_map(self.plan.iter().collect(), |(kind, depth)| self.key(reader, kind, depth))?;
        EvaluationKeys::from_keys(keys).map_err(|cause| reader.malformed(cause))
    }
}

/// A file of evaluation keys, of which each is read and checked when it is asked for. It keeps none in memory.
pub struct KeyFile {
    reader: Reader<'static>,
    index: Option<Index>,
}

impl KeyFile {
    /// Opens the file, and reads only its header and its checksums.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Reader::open(path.as_ref())?)
    }

    /// The keys of `reader`.
    #[doc(hidden)]
    pub fn new(reader: Reader<'static>) -> Result<Self> {
        reader.expect(Kind::EvaluationKeys)?;
        Ok(Self { index: Index::read(&reader, None)?, reader })
    }

    /// This file without the keys that `wanted` does not list.
    #[must_use]
    #[doc(hidden)]
    pub fn only(mut self, wanted: &KeyPlan) -> Self {
        if let Some(Index { plan, .. }) = &mut self.index {
            let (all, kinds) = (plan.clone(), wanted.iter().collect::<BTreeMap<_, _>>());
            *plan = KeyPlan::new(all.parameters());
            for (kind, depth) in all.iter().filter(|(kind, _)| kinds.contains_key(kind)) {
                plan.require(kind, depth).ok();
            }
        }
        self
    }

    /// All the keys, each checked now. Those beyond `kept` bytes are then dropped, and read again at every use.
    #[doc(hidden)]
    pub fn into_keys(self, mut kept: u64) -> Result<EvaluationKeys> {
        let (file, mut keys) = (Arc::new(self), EvaluationKeys::new());
        let Some(index) = &file.index else { return Ok(keys) };
        let mut wanted: Vec<_> = index.plan.iter().collect();
        // The keys that are used most come first.
        wanted.sort_by_key(|(kind, _)| match kind {
            KeyKind::Relinearization | KeyKind::Bootstrap(BootstrapKey::Relinearization) => 0,
            KeyKind::Bootstrap(_) => 1,
            _ => 2,
        });
        for (kind, depth) in wanted {
            let (mut key, source) = (index.key(&file.reader, kind, depth)?, file.clone());
            match kept.checked_sub(key.bytes()) {
                Some(left) => kept = left,
                None => key = key.reloaded_by(move || source.key(kind, depth)),
            }
            keys.insert(key).map_err(|cause| file.reader.malformed(cause))?;
        }
        Ok(keys)
    }

    /// The keys that it holds; none for an empty set.
    pub fn plan(&self) -> Option<&KeyPlan> {
        Some(&self.index.as_ref()?.plan)
    }

    /// The secret key that they belong to; none for an empty set.
    pub fn secret_id(&self) -> Option<Identity> {
        Some(self.index.as_ref()?.secret_id)
    }

    /// The key of `kind`, if the file has one.
    pub fn get(&self, kind: KeyKind) -> Result<Option<Arc<SwitchingKey>>> {
        let Some(index) = &self.index else { return Ok(None) };
        let kind = kind.normalized(index.plan.parameters());
        let held = index.plan.iter().find(|held| held.0 == kind);
        held.map(|(kind, depth)| index.key(&self.reader, kind, depth)).transpose()
    }
}

impl KeySource for KeyFile {
    fn key(&self, kind: KeyKind, depth: usize) -> ringfold_ckks::Result<Arc<SwitchingKey>> {
        use ringfold_ckks::Error::{InvalidArgument, MissingKey};
        let key = self.get(kind).map_err(|fault| InvalidArgument(fault.to_string()))?;
        key.ok_or(MissingKey { kind, depth })
    }
}
