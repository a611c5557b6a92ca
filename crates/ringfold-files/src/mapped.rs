//! Large weights that are mapped in their own type, so that the system can page them out.
//!
//! What is mapped is a copy in a temporary file that has no name. A mapping of the user's file would change the weights,
//! or end the process, whenever another program wrote over that file.

use std::io::Write;

use half::{bf16, f16};
use memmap2::Mmap;
use ringfold_dialects::tiles::{Elements, Storage, StoredTensor};
use ringfold_ir::{Datum, Result};
use safetensors::Dtype;

use crate::{Element, Reader};

/// A tensor of up to so many bytes is read into memory. No vector of slots is longer.
const MOST_READ: usize = 1 << 20;

struct Mapped(Mmap, fn(&[u8]) -> Elements<'_>);

impl Storage for Mapped {
    fn elements(&self) -> Elements<'_> {
        self.1(&self.0)
    }
}

/// The tensor `name`, if it is large and of floats, and the temporary folder has room for it.
pub(crate) fn tensor(reader: &Reader<'_>, name: &str) -> Result<Option<Datum>> {
    use bytemuck::cast_slice;
    match reader.dtype(name) {
        Some(Dtype::F64) => map::<f64>(reader, name, |bytes| Elements::F64(cast_slice(bytes))),
        Some(Dtype::F32) => map::<f32>(reader, name, |bytes| Elements::F32(cast_slice(bytes))),
        Some(Dtype::F16) => map::<f16>(reader, name, |bytes| Elements::F16(cast_slice(bytes))),
        Some(Dtype::BF16) => map::<bf16>(reader, name, |bytes| Elements::Bf16(cast_slice(bytes))),
        _ => Ok(None),
    }
}

fn map<T: Element>(
    reader: &Reader<'_>,
    name: &str,
    view: fn(&[u8]) -> Elements<'_>,
) -> Result<Option<Datum>> {
    let shape = reader.shape::<T>(name)?;
    let bytes = shape.iter().fold(size_of::<T>(), |bytes, &length| bytes.saturating_mul(length));
    let Some(Ok(mut copy)) = (bytes > MOST_READ).then(tempfile::tempfile) else { return Ok(None) };
    let mut is_whole = true;
    reader.read_pieces::<T>(name, |piece| is_whole = is_whole && copy.write_all(piece).is_ok())?;
    // SAFETY: the file has no name and is not written again, so nothing changes it while it is mapped.
    #[expect(unsafe_code, reason = "no file can be mapped without it")]
    let map = is_whole.then(|| unsafe { Mmap::map(&copy) }.ok()).flatten();
    Ok(map.map(|map| Datum::object(StoredTensor::new(shape.into(), Mapped(map, view)))))
}
