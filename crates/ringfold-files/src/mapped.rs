//! Weights that are read where they lie in their file.
//!
//! Ringfold replaces a file by giving its name to a new one, which leaves a mapping as it was. Another program may write
//! over it in place, so its size and its time are looked at before and after every reading.

use std::fs::File;
use std::time::SystemTime;

use memmap2::{Mmap, MmapOptions};
use ringfold_dialects::tiles::{Elements, Storage, StoredTensor};
use ringfold_ir::{Datum, Error, ErrorKind, Location, Result};
use safetensors::Dtype;

use crate::Reader;

/// A tensor of up to so many bytes is copied. No vector of slots is longer.
const MOST_COPIED: u64 = 1 << 20;

struct Mapped {
    map: Mmap,
    dtype: Dtype,
    file: File,
    stamp: Option<(u64, SystemTime)>,
    place: Location,
}

fn stamp(file: &File) -> Option<(u64, SystemTime)> {
    let metadata = file.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

impl Storage for Mapped {
    fn elements(&self) -> Elements<'_> {
        match self.dtype {
            Dtype::F32 => Elements::F32(bytemuck::cast_slice(&self.map)),
            Dtype::F16 => Elements::F16(bytemuck::cast_slice(&self.map)),
            Dtype::BF16 => Elements::Bf16(bytemuck::cast_slice(&self.map)),
            _ => Elements::F64(bytemuck::cast_slice(&self.map)),
        }
    }

    fn check(&self) -> Result<()> {
        if stamp(&self.file) == self.stamp {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Io,
            "the model's file was written over while its weights were in use",
        )
        .at(&self.place)
        .note("Load it again. To replace a file that is in use, write a new one and rename that."))
    }
}

/// The tensor `name`, if it is large, of floats, and in a file that the system will map.
pub(crate) fn tensor(reader: &Reader<'_>, name: &str) -> Result<Option<Datum>> {
    let is_float =
        |dtype: &Dtype| [Dtype::F64, Dtype::F32, Dtype::F16, Dtype::BF16].contains(dtype);
    let (Some(dtype), Some((file, range, shape))) =
        (reader.dtype(name).filter(is_float), reader.extent(name))
    else {
        return Ok(None);
    };
    let (bytes, stamp) = (range.end - range.start, stamp(file));
    let is_fit = bytes > MOST_COPIED
        && range.start.is_multiple_of(dtype.bitsize() as u64 / 8)
        && stamp.is_some();
    let (true, Ok(file), Ok(length)) = (is_fit, file.try_clone(), usize::try_from(bytes)) else {
        return Ok(None);
    };
    reader.verify_tensor(name)?;
    // SAFETY: the mapping is only read, and as floats, for which all bits are valid. If another program changes the file,
    // `check` refuses what was read. Only cutting it short in the middle of a reading can still end the process.
    #[expect(unsafe_code, reason = "no file can be mapped without it")]
    let map = unsafe { MmapOptions::new().offset(range.start).len(length).map(&file) };
    let mapped = |map| Mapped { map, dtype, file, stamp, place: reader.place().clone() };
    Ok(map.ok().map(|map| Datum::object(StoredTensor::new(shape.into(), mapped(map)))))
}
