//! The files of an engine's ciphertexts and plaintexts. A fresh ciphertext stores a seed in place of its second half.

use ringfold_ckks::rns::{Basis, Polynomial};
use ringfold_ckks::{
    Ciphertext, Compaction, Domain, Engine, Identity, Parameters, Plaintext, Seed,
};
use ringfold_dialects::ckks::ckks_error;
use ringfold_dialects::tensor::element_count;
use ringfold_ir::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::{Hex, Kind, OnDevice, Reader, StoredParameters, Writer, engine_for};

const VALUE: &str = "value";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(remote = "Domain", rename_all = "lowercase")]
enum DomainName {
    Coefficient,
    Ntt,
}

/// All of a stored ciphertext or plaintext but its polynomials, which are the rows of one tensor.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ValueRecord {
    depth: usize,
    scale: f64,
    #[serde(with = "DomainName")]
    domain: Domain,
    /// A plaintext has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    secret_id: Option<Hex<16>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seed: Option<Hex<32>>,
    /// The bits and the period of a compact ciphertext, which is one row, and whether it is a guest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    compact: Option<(u32, usize, bool)>,
}

impl ValueRecord {
    /// Adds `ciphertext` to `writer` as the tensor `name`.
    pub fn add_ciphertext<'a>(
        writer: &mut Writer<'a>,
        name: &str,
        ciphertext: &'a Ciphertext,
        engine: &Engine,
    ) -> Self {
        let (all, seed) = (ciphertext.components(), ciphertext.seed().copied().map(Hex));
        let stored = if seed.is_some() { &all[..1] } else { all };
        let record = Self::add(writer, name, stored, ciphertext.scale(), engine);
        Self { secret_id: Some(ciphertext.secret_id().into()), seed, ..record }
    }

    /// Adds what `compaction` keeps of `ciphertext`.
    pub fn add_compact<'a>(
        writer: &mut Writer<'a>,
        name: &str,
        (ciphertext, compaction): (&'a Ciphertext, Compaction),
        engine: &Engine,
    ) -> Self {
        let (engine, Compaction { bits, period, scale, is_guest }) = (engine.clone(), compaction);
        writer.add_with::<u8>(name, &[1, compaction.bytes(engine.parameters())], move |sink| {
            sink(&engine.pack_compact(ciphertext, compaction).map_err(ckks_error)?)
        });
        let (depth, secret_id) = (ciphertext.depth(), Some(ciphertext.secret_id().into()));
        Self {
            depth,
            scale,
            domain: Domain::Coefficient,
            secret_id,
            seed: None,
            compact: Some((bits, period, is_guest)),
        }
    }

    /// What is kept of the ciphertext, unless all is.
    pub fn compaction(&self) -> Option<Compaction> {
        self.compact.map(|(bits, period, is_guest)| Compaction {
            bits,
            period,
            scale: self.scale,
            is_guest,
        })
    }

    /// The record of a fresh ciphertext that is yet to be made, and the shape of its tensor.
    pub fn of_fresh(
        parameters: &Parameters,
        depth: usize,
        secret_id: Identity,
        seed: Option<Seed>,
    ) -> (Self, [usize; 2]) {
        let shape = [if seed.is_some() { 1 } else { 2 }, parameters.packed_bytes(depth, Basis::Q)];
        let (scale, secret_id) = (parameters.scale(depth), Some(secret_id.into()));
        (
            Self {
                depth,
                scale,
                domain: Domain::Ntt,
                secret_id,
                seed: seed.map(Hex),
                compact: None,
            },
            shape,
        )
    }

    /// Adds `plaintext` to `writer` as the tensor `name`.
    pub fn add_plaintext<'a>(
        writer: &mut Writer<'a>,
        name: &str,
        plaintext: &'a Plaintext,
        engine: &Engine,
    ) -> Self {
        let rows = std::slice::from_ref(plaintext.polynomial());
        Self::add(writer, name, rows, plaintext.scale(), engine)
    }

    fn add<'a>(
        writer: &mut Writer<'a>,
        name: &str,
        rows: &'a [Polynomial],
        scale: f64,
        engine: &Engine,
    ) -> Self {
        let (depth, domain, engine) = (rows[0].depth(), rows[0].domain(), engine.clone());
        let shape = [rows.len(), engine.parameters().packed_bytes(depth, Basis::Q)];
        writer.add_with::<u8>(name, &shape, move |sink| {
            rows.iter().try_for_each(|row| sink(&engine.pack(row).map_err(ckks_error)?))
        });
        Self { depth, scale, domain, secret_id: None, seed: None, compact: None }
    }

    /// The ciphertext in the tensor `name`.
    pub fn ciphertext(
        &self,
        reader: &Reader<'_>,
        name: &str,
        engine: &Engine,
    ) -> Result<Ciphertext> {
        self.ciphertext_beside(None, reader, name, engine)
    }

    /// The same, where it may be the guest of `host`.
    pub fn ciphertext_beside(
        &self,
        host: Option<&Ciphertext>,
        reader: &Reader<'_>,
        name: &str,
        engine: &Engine,
    ) -> Result<Ciphertext> {
        let owner = self.secret_id.ok_or_else(|| reader.malformed("it names no secret key"))?;
        if let Some(compaction) = self.compaction() {
            self.check(reader, name, engine.parameters())?;
            let read = engine.unpack_compact(
                &reader.bytes(name)?,
                (self.depth, owner.into()),
                compaction,
                host,
            );
            return read.map_err(|cause| reader.malformed(cause));
        }
        let (mut rows, owner) = (self.rows(reader, name, engine)?, Identity::from(owner));
        match self.seed {
            Some(seed) => engine.restore_ciphertext(rows.remove(0), seed.0, self.scale, owner),
            None => Ciphertext::from_components(rows, self.scale, owner),
        }
        .map_err(|cause| reader.malformed(cause))
    }

    /// The plaintext in the tensor `name`.
    pub fn plaintext(&self, reader: &Reader<'_>, name: &str, engine: &Engine) -> Result<Plaintext> {
        if self.secret_id.is_some() || self.seed.is_some() || self.compact.is_some() {
            return Err(reader.malformed("a plaintext has no secret key and no seed"));
        }
        Plaintext::from_polynomial(self.rows(reader, name, engine)?.remove(0), self.scale)
            .map_err(|cause| reader.malformed(cause))
    }

    /// Refuses a tensor `name` that cannot hold this value. It needs no engine, so it can come before one is built.
    pub fn check(&self, reader: &Reader<'_>, name: &str, parameters: &Parameters) -> Result<()> {
        parameters.check_depth(self.depth).map_err(|cause| reader.malformed(cause))?;
        if let Some(compaction) = self.compaction() {
            compaction.check_at(parameters, self.depth).map_err(|cause| reader.malformed(cause))?;
            return reader.expect_shape::<u8>(name, &[1, compaction.bytes(parameters)]);
        }
        let rows = match (self.secret_id, self.seed, reader.shape::<u8>(name)?) {
            (Some(_), None, [3, _]) => 3,
            (Some(_), None, _) => 2,
            _ => 1,
        };
        reader.expect_shape::<u8>(name, &[rows, parameters.packed_bytes(self.depth, Basis::Q)])
    }

    /// One polynomial or more.
    fn rows(&self, reader: &Reader<'_>, name: &str, engine: &Engine) -> Result<Vec<Polynomial>> {
        self.check(reader, name, engine.parameters())?;
        let bytes = reader.bytes(name)?;
        let rows = bytes.chunks(engine.parameters().packed_bytes(self.depth, Basis::Q));
        let rows = rows.map(|row| engine.unpack(row, self.depth, Basis::Q, self.domain));
        rows.collect::<Result<_, _>>().map_err(|cause| reader.malformed(cause))
    }
}

/// A ciphertext or a plaintext, with what its slots stand for. Its file is also that of the bare value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shaped<T> {
    /// The ciphertext or the plaintext.
    pub value: T,
    /// The shape of the tensor that is packed in it; none for bare slots.
    pub shape: Option<Vec<usize>>,
    /// Whether the imaginary parts belong to the values.
    pub is_complex: bool,
}

impl<T> Shaped<T> {
    /// `value`, whose slots hold a tensor of `shape`.
    pub fn new(value: T, shape: Option<Vec<usize>>, is_complex: bool) -> Self {
        Self { value, shape, is_complex }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    parameters: StoredParameters,
    value: ValueRecord,
    shape: Option<Vec<usize>>,
    complex: bool,
}

/// A ciphertext or a plaintext.
pub trait Value: Sized {
    #[doc(hidden)]
    const KIND: Kind;
    #[doc(hidden)]
    fn parameters(&self) -> &Parameters;
    #[doc(hidden)]
    fn parts(&self) -> &[Polynomial];
    #[doc(hidden)]
    fn add_to<'a>(&'a self, writer: &mut Writer<'a>, engine: &Engine) -> ValueRecord;
    #[doc(hidden)]
    fn restore(record: &ValueRecord, reader: &Reader<'_>, engine: &Engine) -> Result<Self>;
}

impl Value for Ciphertext {
    const KIND: Kind = Kind::Ciphertext;

    fn parameters(&self) -> &Parameters {
        self.parameters()
    }

    fn parts(&self) -> &[Polynomial] {
        self.components()
    }

    fn add_to<'a>(&'a self, writer: &mut Writer<'a>, engine: &Engine) -> ValueRecord {
        ValueRecord::add_ciphertext(writer, VALUE, self, engine)
    }

    fn restore(record: &ValueRecord, reader: &Reader<'_>, engine: &Engine) -> Result<Self> {
        record.ciphertext(reader, VALUE, engine)
    }
}

impl Value for Plaintext {
    const KIND: Kind = Kind::Plaintext;

    fn parameters(&self) -> &Parameters {
        self.polynomial().parameters()
    }

    fn parts(&self) -> &[Polynomial] {
        std::slice::from_ref(self.polynomial())
    }

    fn add_to<'a>(&'a self, writer: &mut Writer<'a>, engine: &Engine) -> ValueRecord {
        ValueRecord::add_plaintext(writer, VALUE, self, engine)
    }

    fn restore(record: &ValueRecord, reader: &Reader<'_>, engine: &Engine) -> Result<Self> {
        record.plaintext(reader, VALUE, engine)
    }
}

/// Refuses to let a value with these `parts` do `what`, if any was computed from a secret key.
pub fn refuse_raw_decryption<'a>(
    parts: impl IntoIterator<Item = &'a Polynomial>,
    what: &str,
) -> Result<()> {
    if !parts.into_iter().any(Polynomial::is_secret) {
        return Ok(());
    }
    let message = format!("a raw decryption, or a value made from one, cannot {what}");
    Err(Error::new(ErrorKind::Unsupported, message)
        .note("It gives the secret key away. Decode it, and use the numbers."))
}

fn value_writer<'a, T: Value>(
    value: &'a T,
    (shape, complex): (Option<Vec<usize>>, bool),
    engine: Option<&Engine>,
) -> Result<Writer<'a>> {
    refuse_raw_decryption(value.parts(), "be stored")?;
    let (parameters, mut writer) = (value.parameters().clone(), Writer::new(T::KIND));
    let value = value.add_to(&mut writer, &engine_for(&parameters, engine)?);
    let parameters = StoredParameters(parameters);
    writer.describe(&Description { parameters, value, shape, complex })?;
    Ok(writer)
}

impl<T: Value> OnDevice for Shaped<T> {
    const KIND: Kind = T::KIND;

    fn writer_on(&self, engine: Option<&Engine>) -> Result<Writer<'_>> {
        value_writer(&self.value, (self.shape.clone(), self.is_complex), engine)
    }

    fn read_on(reader: &Reader<'_>, engine: Option<&Engine>) -> Result<Self> {
        let Description { parameters, value, shape, complex } = reader.description()?;
        let (parameters, slots) = (&parameters.0, parameters.0.slots());
        if let Some(shape) = &shape
            && !element_count(shape).is_ok_and(|count| (1..=slots).contains(&count))
        {
            return Err(reader.malformed(format!("{slots} slots cannot hold the shape {shape:?}")));
        }
        if value.compact.is_some() {
            return Err(reader.malformed("only a model's results are compact"));
        }
        value.check(reader, VALUE, parameters)?;
        let engine = engine_for(parameters, engine).map_err(|fault| fault.at(reader.place()))?;
        Ok(Self { value: T::restore(&value, reader, &engine)?, shape, is_complex: complex })
    }
}

macro_rules! bare {
    ($($ty:ty),*) => {$(
        impl OnDevice for $ty {
            const KIND: Kind = <Self as Value>::KIND;

            fn writer_on(&self, engine: Option<&Engine>) -> Result<Writer<'_>> {
                value_writer(self, (None, false), engine)
            }

            fn read_on(reader: &Reader<'_>, engine: Option<&Engine>) -> Result<Self> {
                Ok(Shaped::read_on(reader, engine)?.value)
            }
        }
    )*};
}

bare!(Ciphertext, Plaintext);
