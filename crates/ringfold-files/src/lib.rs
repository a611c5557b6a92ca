//! Ringfold's files: versioned safetensors containers in which a checksum covers every byte.
//!
//! A [`Writer`] streams one out, a [`Reader`] reads and checks any one tensor of it alone, and whatever is [`Stored`]
//! has `save`, `load`, `to_bytes` and `from_bytes`. `docs/reference/formats.md` gives the layout.

mod atomic;
mod compilation;
mod header;
mod keys;
mod kind;
#[cfg(feature = "mmap")]
mod mapped;
mod reader;
mod records;
mod values;
mod weights;
mod writer;

use std::path::Path;

use ringfold_ckks::Engine;
use ringfold_ir::Result;

pub use self::atomic::{WriteMode, write_atomically};
pub use self::compilation::{
    SavedBindings, add_compilation, compilation_writer, load_compilation, map_compilation,
    read_compilation, save_compilation,
};
pub use self::keys::{KeyFile, engine_for, keys_writer};
pub use self::kind::Kind;
pub use self::reader::{Reader, check_version, json_error};
pub use self::records::{Hex, KeyList, StoredParameters};
pub use self::values::{Shaped, ValueRecord, refuse_raw_decryption};
pub use self::writer::{Element, Writer};

/// The newest format that this release reads, and the one that it writes.
pub const FORMAT_VERSION: u32 = 1;

/// A BLAKE3 hash.
pub type Digest = [u8; 32];

/// The keys of the header's `__metadata__`, and the value of the first.
const FORMAT: (&str, &str) = ("format", "ringfold");
const KIND: &str = "kind";
const VERSION: &str = "version";
const DESCRIPTION: &str = "description";
/// The last tensor: a hash of each other tensor in the file's order, one of the header, and one of all those.
const CHECKSUMS: &str = "checksums";
/// The longest header, as in every safetensors reader.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// Something that has a file of its own. Only Ringfold's types implement it.
pub trait Stored: Sized {
    /// The kind of that file.
    const KIND: Kind;

    /// The file's content, not yet produced.
    #[doc(hidden)]
    fn writer(&self) -> Result<Writer<'_>>;

    /// The value in a file that is known to be of this kind. Callers use [`Stored::from_reader`].
    #[doc(hidden)]
    fn read(reader: &Reader<'_>) -> Result<Self>;

    /// The value in `reader`, after a check of its kind and of every checksum.
    #[doc(hidden)]
    fn from_reader(reader: &Reader<'_>) -> Result<Self> {
        reader.whole(Self::KIND, Self::read)
    }

    /// Refuses a value whose file would outlast all use of it.
    #[doc(hidden)]
    fn check_saving(&self) -> Result<()> {
        Ok(())
    }

    /// Writes the file. Whatever happens, `path` holds its old content or the new, whole.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.check_saving()?;
        self.writer()?.save(path.as_ref(), WriteMode::default())
    }

    /// Reads the file.
    fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_reader(&Reader::open(path.as_ref())?)
    }

    /// The bytes of the file.
    fn to_bytes(&self) -> Result<Vec<u8>> {
        self.writer()?.into_bytes()
    }

    /// Reads the bytes of a file.
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_reader(&Reader::from_bytes(bytes)?)
    }
}

/// Something [`Stored`] whose polynomials live on a device. Its bytes are the same for all devices.
///
/// `engine` is that device's. With none, it is this processor's, as for [`Stored`]'s methods.
pub trait OnDevice: Sized {
    /// The kind of its file.
    const KIND: Kind;

    /// As [`Stored::writer`].
    #[doc(hidden)]
    fn writer_on(&self, engine: Option<&Engine>) -> Result<Writer<'_>>;

    /// As [`Stored::read`]. A file of other parameters than `engine`'s is refused before its tensors are read.
    #[doc(hidden)]
    fn read_on(reader: &Reader<'_>, engine: Option<&Engine>) -> Result<Self>;

    /// As [`Stored::check_saving`].
    #[doc(hidden)]
    fn check_saving_on(&self) -> Result<()> {
        Ok(())
    }

    /// As [`Stored::load`].
    fn load_on(path: impl AsRef<Path>, engine: &Engine) -> Result<Self> {
        Reader::open(path.as_ref())?.whole(Self::KIND, |reader| Self::read_on(reader, Some(engine)))
    }
}

impl<T: OnDevice> Stored for T {
    const KIND: Kind = <T as OnDevice>::KIND;

    fn writer(&self) -> Result<Writer<'_>> {
        self.writer_on(None)
    }

    fn check_saving(&self) -> Result<()> {
        self.check_saving_on()
    }

    fn read(reader: &Reader<'_>) -> Result<Self> {
        Self::read_on(reader, None)
    }
}
