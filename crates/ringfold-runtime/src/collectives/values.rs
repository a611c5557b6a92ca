//! The values of a run as a message: a container, with a checksum for each, whose bytes do not depend on the device.
//!
//! Numbers, tensors, ciphertexts, plaintexts and batches of those can travel. No key, no raw decryption and no handle can.

use ringfold_ckks::{Ciphertext, Engine, Identity, Plaintext};
use ringfold_files::{Hex, Kind, Reader, ValueRecord, Writer};
use ringfold_ir::{Datum, Error, ErrorKind, Result, Tensor};
use serde::{Deserialize, Serialize};

use crate::CkksDatum;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    /// None from a rank without an engine.
    parameters: Option<Hex<16>>,
    values: Vec<Record>,
}

/// Tensors are named by their position among all values.
#[derive(Serialize, Deserialize)]
enum Record {
    Int(i64),
    /// Its bits, since JSON has no infinity.
    Float(u64),
    Tensor,
    Ciphertext(ValueRecord, Option<Vec<usize>>),
    Plaintext(ValueRecord),
    Batch(Vec<Record>),
}

/// A datum that has been taken apart, so that a writer can borrow from it.
enum Open {
    Plain(Record),
    Tensor(Tensor),
    Ciphertext(Ciphertext, Option<Vec<usize>>),
    Plaintext(Plaintext),
    Batch(Vec<Open>),
}

/// Turns the values of a run into bytes and back.
#[derive(Clone, Copy)]
pub struct Values<'a>(Option<&'a Engine>);

impl<'a> Values<'a> {
    /// For ciphertexts on the device of `engine`. Without one, only clear values can travel.
    pub fn new(engine: Option<&'a Engine>) -> Self {
        Self(engine)
    }

    fn engine(self) -> Result<&'a Engine> {
        let message = "a ciphertext cannot travel, since the workspace has no engine";
        self.0.ok_or_else(|| Error::new(ErrorKind::NotReady, message))
    }

    /// The bytes of `data`.
    pub fn write(self, data: &[Datum]) -> Result<Vec<u8>> {
        let mut open = data.iter().map(open).collect::<Result<Vec<_>>>()?;
        let (mut writer, mut count) = (Writer::new(Kind::Message), 0);
        let values = open.iter_mut().map(|value| self.add(&mut writer, value, &mut count));
        let values = values.collect::<Result<_>>()?;
        let parameters = self.0.map(|engine| engine.parameters().id().into());
        writer.describe(&Description { parameters, values })?;
        writer.into_bytes()
    }

    fn add<'w>(
        self,
        to: &mut Writer<'w>,
        value: &'w mut Open,
        count: &mut usize,
    ) -> Result<Record> {
        let name = count.to_string();
        *count += 1;
        Ok(match value {
            Open::Plain(record) => std::mem::replace(record, Record::Tensor),
            Open::Tensor(tensor) => {
                to.add_tensor(name, tensor);
                Record::Tensor
            }
            Open::Ciphertext(own, shape) => Record::Ciphertext(
                ValueRecord::add_ciphertext(to, &name, own, self.engine()?),
                shape.take(),
            ),
            Open::Plaintext(own) => {
                Record::Plaintext(ValueRecord::add_plaintext(to, &name, own, self.engine()?))
            }
            Open::Batch(items) => Record::Batch(
                items.iter_mut().map(|item| self.add(to, item, count)).collect::<Result<_>>()?,
            ),
        })
    }

    /// The values that [`Values::write`] made `bytes` of.
    pub fn read(self, bytes: &[u8]) -> Result<Vec<Datum>> {
        Reader::from_bytes(bytes)?.whole(Kind::Message, |reader| {
            let Description { parameters, values } = reader.description()?;
            let mut count = 0;
            values.iter().map(|own| self.restore(reader, parameters, own, &mut count)).collect()
        })
    }

    fn restore(
        self,
        reader: &Reader<'_>,
        parameters: Option<Hex<16>>,
        record: &Record,
        count: &mut usize,
    ) -> Result<Datum> {
        let name = count.to_string();
        *count += 1;
        let engine = || {
            let engine = self.engine()?;
            let own = engine.parameters().id();
            match parameters.map(Identity::from).filter(|&found| found != own) {
                None => Ok(engine),
                Some(found) => {
                    let message = format!(
                        "the ranks disagree on the parameters: a value of {found} came to a rank that has {own} ({})",
                        engine.parameters()
                    );
                    let fault = super::GroupFault::Disagreement { message, is_key_mismatch: true };
                    Err(Error::wrap(ErrorKind::Input, fault))
                }
            }
        };
        Ok(match record {
            Record::Int(number) => Datum::Int(*number),
            Record::Float(bits) => Datum::Float(f64::from_bits(*bits)),
            Record::Tensor => reader.tensor(&name)?.into(),
            Record::Ciphertext(own, shape) => {
                let datum = Datum::from_ciphertext(own.ciphertext(reader, &name, engine()?)?);
                shape.iter().fold(datum, |datum, shape| datum.with_shape(shape))
            }
            Record::Plaintext(own) => {
                Datum::from_plaintext(own.plaintext(reader, &name, engine()?)?)
            }
            Record::Batch(items) => {
                let items = items.iter().map(|item| self.restore(reader, parameters, item, count));
                Datum::from_batch(items.collect::<Result<_>>()?)
            }
        })
    }
}

fn open(datum: &Datum) -> Result<Open> {
    Ok(match (datum, datum.batch()) {
        (Datum::Int(number), _) => Open::Plain(Record::Int(*number)),
        (Datum::Float(number), _) => Open::Plain(Record::Float(number.to_bits())),
        (Datum::Tensor(tensor), _) => Open::Tensor(tensor.clone()),
        (_, Some(items)) => Open::Batch(items.iter().map(open).collect::<Result<_>>()?),
        _ if datum.is_secret() => {
            Open::Ciphertext(datum.ciphertext()?, datum.shape().map(<[usize]>::to_vec))
        }
        _ => Open::Plaintext(datum.plaintext().map_err(|fault| {
            if fault.kind() == ErrorKind::Unsupported {
                return fault;
            }
            let message = format!("{datum:?} cannot go to another rank");
            Error::new(ErrorKind::Unsupported, message)
                .note("Numbers, tensors, ciphertexts, plaintexts and batches of those can.")
        })?),
    })
}
