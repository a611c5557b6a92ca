//! The file of a secret key. Such a key is not `Stored`, so that no generic code writes one by accident.

use std::path::Path;

use ringfold_ckks::{Engine, SecretKey, SecretSlice};
use ringfold_files::{Hex, Kind, Reader, StoredParameters, WriteMode, Writer, engine_for};
use ringfold_ir::Result;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::allowance::Ledgers;

/// One byte for each: 0, 1, or 255 for -1.
const COEFFICIENTS: &str = "coefficients";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    parameters: StoredParameters,
    secret_id: Hex<16>,
}

/// Writes `key` atomically, to a file that only its owner can read. A file that exists stays, unless `overwrite` is set.
pub fn save_secret_key(key: &SecretKey, path: impl AsRef<Path>, overwrite: bool) -> Result<()> {
    secret_key_writer(key)?.save(path.as_ref(), WriteMode::default().private().overwrite(overwrite))
}

/// Reads what [`save_secret_key`] wrote.
pub fn load_secret_key(path: impl AsRef<Path>) -> Result<SecretKey> {
    let key = read_secret_key(&Reader::open(path.as_ref())?, None)?;
    Ledgers::new(key.id(), Some(path.as_ref())).carry_over();
    Ok(key)
}

/// The bytes of a secret key's file, which are wiped on drop.
pub fn secret_key_to_bytes(key: &SecretKey) -> Result<Zeroizing<Vec<u8>>> {
    secret_key_writer(key)?.into_bytes().map(Zeroizing::new)
}

/// Reads the bytes of a secret key's file.
pub fn secret_key_from_bytes(bytes: &[u8]) -> Result<SecretKey> {
    read_secret_key(&Reader::from_bytes(bytes)?, None)
}

/// The file of `key`, not yet written.
#[doc(hidden)]
pub fn secret_key_writer(key: &SecretKey) -> Result<Writer<'_>> {
    let (parameters, mut writer) = (key.parameters().clone(), Writer::new(Kind::SecretKey));
    writer.describe(&Description {
        parameters: StoredParameters(parameters),
        secret_id: key.id().into(),
    })?;
    writer.add_bytes(COEFFICIENTS, bytemuck::cast_slice::<i8, u8>(key.expose_coefficients()));
    Ok(writer)
}

/// The secret key in an open file. With an `engine`, a key of other parameters is refused.
#[doc(hidden)]
pub fn read_secret_key(reader: &Reader<'_>, engine: Option<&Engine>) -> Result<SecretKey> {
    reader.whole(Kind::SecretKey, |reader| read(reader, engine))
}

fn read(reader: &Reader<'_>, engine: Option<&Engine>) -> Result<SecretKey> {
    let Description { parameters, secret_id } = reader.description()?;
    reader.expect_shape::<u8>(COEFFICIENTS, &[parameters.0.degree()])?;
    let engine = engine_for(&parameters.0, engine).map_err(|fault| fault.at(reader.place()))?;
    let bytes = SecretSlice::collect(Zeroizing::new(reader.bytes(COEFFICIENTS)?).iter().copied());
    let bytes = bytes.map_err(|cause| ringfold_dialects::ckks::ckks_error(cause.into()))?;
    engine
        .restore_secret_key(secret_id.into(), bytemuck::cast_slice(&bytes))
        .map_err(|cause| reader.malformed(cause))
}
