//! Writing a container in one pass.
//!
//! Every tensor's size is declared first and its content is produced when its turn comes, so the file's size is known
//! beforehand and nothing but the header is held in memory.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use ringfold_ir::{Error, ErrorKind, Result, Tensor};
use safetensors::Dtype;
use serde::Serialize;
use serde_json::json;

use crate::atomic::write_error;
use crate::header::METADATA;
use crate::{
    CHECKSUMS, DESCRIPTION, Digest, FORMAT, FORMAT_VERSION, KIND, Kind, MAX_HEADER_BYTES, VERSION,
    WriteMode, write_atomically,
};

const _: () = assert!(cfg!(target_endian = "little"), "elements are stored as they lie in memory");

/// A type that a stored tensor's elements may have. They are little-endian in the file.
pub trait Element: bytemuck::Pod + Send + Sync {
    #[doc(hidden)]
    const DTYPE: Dtype;
}

macro_rules! elements {
    ($($ty:ty = $dtype:ident),*) => {$(
        impl Element for $ty {
            const DTYPE: Dtype = Dtype::$dtype;
        }
    )*};
}

elements!(u8 = U8, u32 = U32, i64 = I64, f64 = F64, f32 = F32, half::f16 = F16, half::bf16 = BF16);

/// Takes the next bytes of a tensor.
type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;
type Producer<'a> = Box<dyn FnOnce(Sink<'_>) -> Result<()> + Send + 'a>;

struct Entry<'a> {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    produce: Producer<'a>,
}

impl Entry<'_> {
    fn bytes(&self) -> u64 {
        self.shape.iter().fold(self.dtype.bitsize() as u64 / 8, |bytes, &n| bytes * n as u64)
    }
}

/// A container that is yet to be written. The same calls always give the same bytes.
#[must_use]
pub struct Writer<'a> {
    kind: Kind,
    description: String,
    entries: Vec<Entry<'a>>,
}

impl<'a> Writer<'a> {
    /// An empty container.
    pub fn new(kind: Kind) -> Self {
        Self { kind, description: "{}".into(), entries: Vec::new() }
    }

    /// What it holds.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Sets the JSON in the header that says what the tensors mean. Anything large belongs in a tensor.
    pub fn describe(&mut self, description: &impl Serialize) -> Result<()> {
        self.description = serde_json::to_string(description)
            .map_err(|cause| Error::wrap(ErrorKind::Unsupported, cause))?;
        Ok(())
    }

    /// Adds a tensor of `T`. During the write, `produce` hands all its bytes to its argument, in pieces of any size.
    pub fn add_with<T: Element>(
        &mut self,
        name: impl Into<String>,
        shape: &[usize],
        produce: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> + Send + 'a,
    ) {
        let (name, shape, produce) = (name.into(), shape.to_vec(), Box::new(produce));
        self.entries.push(Entry { name, dtype: T::DTYPE, shape, produce });
    }

    /// Adds bytes, or text.
    pub fn add_bytes(&mut self, name: impl Into<String>, bytes: impl AsRef<[u8]> + Send + 'a) {
        self.add_elements(name, bytes);
    }

    /// Adds a vector.
    pub fn add_elements<T: Element>(
        &mut self,
        name: impl Into<String>,
        elements: impl AsRef<[T]> + Send + 'a,
    ) {
        self.add_with::<T>(name, &[elements.as_ref().len()], move |sink| {
            sink(bytemuck::cast_slice(elements.as_ref()))
        });
    }

    /// Adds a clear tensor, in row-major order.
    pub fn add_tensor(&mut self, name: impl Into<String>, tensor: &Tensor) {
        let shared = tensor.clone();
        self.add_with::<f64>(name, tensor.shape(), move |sink| {
            sink(bytemuck::cast_slice(shared.as_standard_layout().as_slice().unwrap_or_default()))
        });
    }

    /// The number of bytes that will be written.
    pub fn size(&mut self) -> Result<u64> {
        let data: u64 = self.entries.iter().map(Entry::bytes).sum();
        Ok(self.header()?.len() as u64 + data + self.checksum_bytes())
    }

    /// Writes the container, and returns its [digest](crate::Reader::digest).
    pub fn write_to(mut self, out: &mut dyn Write) -> Result<Digest> {
        let header = self.header()?;
        out.write_all(&header).map_err(write_error)?;
        let mut checksums = Vec::new();
        for entry in self.entries {
            let (declared, mut hasher) = (entry.bytes(), blake3::Hasher::new());
            (entry.produce)(&mut |bytes| {
                hasher.update(bytes);
                out.write_all(bytes).map_err(write_error)
            })?;
            if hasher.count() != declared {
                let (name, count) = (entry.name, hasher.count());
                let message = format!("the tensor {name:?} has {count} bytes, not {declared}");
                return Err(Error::new(ErrorKind::Execution, message));
            }
            checksums.extend(hasher.finalize().as_bytes());
        }
        checksums.extend(blake3::hash(&header).as_bytes());
        let digest = *blake3::hash(&checksums).as_bytes();
        checksums.extend(digest);
        out.write_all(&checksums).map_err(write_error)?;
        Ok(digest)
    }

    /// The digest that the container would have.
    pub fn digest(self) -> Result<Digest> {
        self.write_to(&mut io::sink())
    }

    /// Writes the container to `path`, [atomically](write_atomically). A secret key's is always private.
    pub fn save(self, path: &Path, mode: WriteMode) -> Result<()> {
        let mode = if self.kind == Kind::SecretKey { mode.private() } else { mode };
        write_atomically(path, mode, |out| self.write_to(out)).map(drop)
    }

    /// The container in memory. The vector never grows, so it leaves no copy of a secret behind.
    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = crate::reader::reserve(self.size()?)?;
        self.write_to(&mut bytes)?;
        Ok(bytes)
    }

    fn checksum_bytes(&self) -> u64 {
        ((self.entries.len() + 2) * size_of::<Digest>()) as u64
    }

    /// The length and the JSON. Wide elements come first, so that every tensor is aligned without padding.
    fn header(&mut self) -> Result<Vec<u8>> {
        self.entries.sort_by_key(|entry| Reverse(entry.dtype.bitsize()));
        let metadata = json!({
            FORMAT.0: FORMAT.1,
            KIND: self.kind.name(),
            VERSION: FORMAT_VERSION.to_string(),
            DESCRIPTION: self.description,
        });
        let mut header = format!("{:8}{{\"{METADATA}\":{metadata}", "");
        let table = [self.entries.len() + 2, size_of::<Digest>()];
        let tensors = (self.entries.iter())
            .map(|entry| (&*entry.name, entry.dtype, &entry.shape[..], entry.bytes()))
            .chain([(CHECKSUMS, Dtype::U8, &table[..], self.checksum_bytes())]);
        let (mut start, mut names) = (0, HashSet::from([METADATA]));
        for (name, dtype, shape, bytes) in tensors {
            if !names.insert(name) {
                let message = format!("a file cannot hold two tensors named {name:?}");
                return Err(Error::new(ErrorKind::Input, message));
            }
            let info =
                json!({"dtype": dtype, "shape": shape, "data_offsets": [start, start + bytes]});
            header += &format!(",{}:{info}", json!(name));
            start += bytes;
        }
        let mut header = (header + "}").into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        let length = header.len() as u64 - 8;
        if length > MAX_HEADER_BYTES {
            let message = format!(
                "{} tensors need a header of {length} bytes; the limit is {MAX_HEADER_BYTES}",
                self.entries.len()
            );
            return Err(
                Error::new(ErrorKind::Limit, message).note("Split them over several files.")
            );
        }
        header[..8].copy_from_slice(&length.to_le_bytes());
        Ok(header)
    }
}
