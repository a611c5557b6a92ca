//! Reading a container, one tensor at a time.
//!
//! Opening checks the header against the file's size and against its checksum. A tensor is checked against its own
//! checksum when it is read, so one key of a large file costs only its own bytes. No allocation exceeds the file.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use ringfold_ir::{Error, ErrorKind, Location, Result};
use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use serde::de::DeserializeOwned;

use crate::header::Header;
use crate::{
    CHECKSUMS, DESCRIPTION, Digest, Element, FORMAT, FORMAT_VERSION, KIND, Kind, MAX_HEADER_BYTES,
    VERSION,
};

/// The bytes that are read at once where a tensor is streamed.
const PIECE: usize = 1 << 18;
/// The characters of a file's own text that a message repeats.
const QUOTED: usize = 300;

enum Source<'a> {
    File(File),
    Bytes(&'a [u8]),
}

struct Entry {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    start: u64,
    bytes: u64,
    checksum: Digest,
    is_verified: AtomicBool,
}

/// An open container. Any number of threads may read from it.
///
/// It holds the file open, so it goes on reading the old content if the name is given new content meanwhile.
pub struct Reader<'a> {
    source: Source<'a>,
    place: Location,
    size: u64,
    kind: Kind,
    version: u32,
    description: String,
    digest: Digest,
    /// In the file's order.
    entries: Vec<Entry>,
    /// The positions of the entries, in the order of their names.
    by_name: Vec<usize>,
}

impl Reader<'static> {
    /// Opens the container at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let open = || match std::fs::metadata(path)? {
            found if found.is_file() => File::open(path),
            found if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            _ => {
                Err(io::Error::other("it is a device or a pipe; save its content to a file first"))
            }
        };
        let file = open().map_err(|cause| read_error(cause).at(&Location::file(&*name, 0, 0)))?;
        Self::from_file(file, &name)
    }

    /// Opens the container in `file`. Messages call it `name`.
    pub fn from_file(file: File, name: &str) -> Result<Self> {
        let place = Location::file(name, 0, 0);
        let size = file.metadata().map_err(|cause| read_error(cause).at(&place))?.len();
        Self::new(Source::File(file), size, place)
    }
}

impl<'a> Reader<'a> {
    /// Opens the container in `bytes`.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        Self::new(Source::Bytes(bytes), bytes.len() as u64, Location::Unknown)
    }

    fn new(source: Source<'a>, size: u64, place: Location) -> Result<Self> {
        let mut reader = Self {
            source,
            place,
            size,
            kind: Kind::Tensor,
            version: 0,
            description: String::new(),
            digest: Digest::default(),
            entries: Vec::new(),
            by_name: Vec::new(),
        };
        reader.read_header().map_err(|fault| fault.at(&reader.place))?;
        Ok(reader)
    }

    fn read_header(&mut self) -> Result<()> {
        let header = self.header_bytes()?;
        let Header { mut metadata, tensors } = serde_json::from_slice(&header[8..])
            .map_err(|cause| damaged(format!("its header is not valid ({})", quoted(&cause))))?;
        self.description = metadata.remove(DESCRIPTION).unwrap_or_default();
        let field = |key| metadata.get(key).map(String::as_str);
        if field(FORMAT.0) != Some(FORMAT.1) {
            return Err(refusal(
                "this is a safetensors file, but not one that Ringfold wrote, or it is damaged",
            ));
        }
        let version = field(VERSION).and_then(|version| version.parse().ok());
        self.version = check_version(version.unwrap_or(0))?;

        let (size, data) = (self.size, header.len() as u64);
        let needed =
            data.saturating_add(tensors.last().map_or(0, |last| last.1.data_offsets.1) as u64);
        if needed != size {
            let how = if size < needed { "cut short" } else { "too long" };
            return Err(refusal(format!(
                "the file is {how}: it has {size} bytes, and its header describes {needed}"
            )));
        }
        let entry = |(name, TensorInfo { dtype, shape, data_offsets: (start, end) })| Entry {
            name,
            dtype,
            shape,
            start: data + start as u64,
            bytes: (end - start) as u64,
            checksum: Digest::default(),
            is_verified: AtomicBool::new(false),
        };
        self.entries = tensors.into_iter().map(entry).collect();
        self.read_checksums(&header)?;
        drop(header);
        self.by_name = (0..self.entries.len()).collect();
        self.by_name.sort_unstable_by_key(|&position| &self.entries[position].name);
        if !self.by_name.iter().map(|&at| &self.entries[at].name).is_sorted_by(|a, b| a != b) {
            return Err(damaged("two of its tensors have one name"));
        }

        let kind = field(KIND).unwrap_or_default();
        self.kind = Kind::from_name(kind).ok_or_else(|| {
            refusal(format!("the file is of the unknown kind \"{}\"", quoted(&kind)))
                .note("A newer release of Ringfold may read it.")
        })?;
        Ok(())
    }

    /// The length and the JSON.
    fn header_bytes(&self) -> Result<Vec<u8>> {
        let size = self.size;
        let Ok(start) = self.source.read(0, size.min(9))?.try_into() else {
            return Err(refusal(format!("the file is empty or cut short: it has {size} bytes")));
        };
        let [length @ .., brace]: [u8; 9] = start;
        let is_json = length.trim_ascii_start().starts_with(b"{") && !length.contains(&0);
        let length = u64::from_le_bytes(length);
        if is_json {
            Err(refusal("this is a JSON file, such as a model's client file, and no container"))
        } else if brace != b'{' {
            Err(refusal("this is not a file that Ringfold wrote, or its start is damaged"))
        } else if length > size - 8 {
            Err(refusal(format!(
                "the file is cut short or damaged: it has {size} bytes, and its header claims {length}"
            )))
        } else if length > MAX_HEADER_BYTES {
            Err(damaged(format!("its header claims {length} bytes, past {MAX_HEADER_BYTES}")))
        } else {
            self.source.read(0, 8 + length)
        }
    }

    /// Takes the last entry as the checksums of the others, and checks them and the `header`.
    fn read_checksums(&mut self, header: &[u8]) -> Result<()> {
        let expected = ((self.entries.len() + 1) * size_of::<Digest>()) as u64;
        let table = (self.entries.pop())
            .filter(|table| table.name == CHECKSUMS && table.bytes == expected)
            .ok_or_else(|| damaged("it does not end with its checksums"))?;
        let table = self.source.read(table.start, table.bytes)?;
        let rows: &[Digest] = table.as_chunks().0;
        let count = self.entries.len();
        self.digest = rows[count + 1];
        if blake3::hash(rows[..=count].as_flattened()) != self.digest {
            return Err(damaged("its table of checksums does not match its own checksum"));
        }
        if blake3::hash(header) != rows[count] {
            return Err(damaged("its header does not match its checksum"));
        }
        self.entries.iter_mut().zip(rows).for_each(|(entry, row)| entry.checksum = *row);
        Ok(())
    }

    /// What the file holds.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The version of its format.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// A hash that stands for every byte of it: its last checksum.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The file as the place of an error.
    pub fn place(&self) -> &Location {
        &self.place
    }

    /// Refuses a file of another kind.
    pub fn expect(&self, kind: Kind) -> Result<()> {
        if self.kind == kind {
            return Ok(());
        }
        Err(refusal(format!("the file holds {}, not {kind}", self.kind)).at(&self.place))
    }

    /// What `read` makes of a file of `kind`, if all the checksums hold, also of what it leaves unread.
    pub fn whole<T>(&self, kind: Kind, read: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.expect(kind)?;
        let value = read(self)?;
        self.verify().map(|()| value)
    }

    /// The error for content that passes its checksums and still makes no sense.
    pub fn malformed(&self, cause: impl fmt::Display) -> Error {
        refusal(format!("the file is malformed: {}", quoted(&cause))).at(&self.place)
    }

    /// The JSON that says what the tensors mean.
    pub fn description<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse(self.description.as_bytes())
    }

    /// The JSON in the tensor `name`.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.parse(&self.bytes(name)?)
    }

    fn parse<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T> {
        serde_json::from_slice(json).map_err(|cause| json_error(&cause).at(&self.place))
    }

    /// The names of the tensors, in the file's order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| &*entry.name)
    }

    /// The shape of the tensor `name`, which must be one of `T`.
    pub fn shape<T: Element>(&self, name: &str) -> Result<&[usize]> {
        Ok(&self.entry::<T>(name)?.shape)
    }

    /// Refuses the tensor `name` unless it is one of `T` with this shape.
    pub fn expect_shape<T: Element>(&self, name: &str, expected: &[usize]) -> Result<()> {
        match self.shape::<T>(name)? {
            found if found == expected => Ok(()),
            found => {
                Err(self
                    .malformed(format!("{name:?} needs the shape {expected:?}, and has {found:?}")))
            }
        }
    }

    /// The bytes in the tensor `name`. They are read in one piece, so no other copy is left in memory.
    pub fn bytes(&self, name: &str) -> Result<Vec<u8>> {
        let entry = self.entry::<u8>(name)?;
        let mut bytes =
            self.source.read(entry.start, entry.bytes).map_err(|fault| fault.at(&self.place))?;
        self.accept(entry, blake3::hash(&bytes)).inspect_err(|_| self.forget(&mut bytes))?;
        Ok(bytes)
    }

    /// The text in the tensor `name`.
    pub fn text(&self, name: &str) -> Result<String> {
        String::from_utf8(self.bytes(name)?)
            .map_err(|_| self.malformed(format!("{name:?} is not UTF-8 text")))
    }

    /// The elements of the tensor `name`, in row-major order.
    pub fn elements<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let entry = self.entry::<T>(name)?;
        let count = entry.bytes / size_of::<T>() as u64;
        let (mut elements, mut done) = (reserve(count)?, 0);
        elements.resize(count as usize, T::zeroed());
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut elements);
        self.stream(entry, |piece| {
            bytes[done..][..piece.len()].copy_from_slice(piece);
            done += piece.len();
        })?;
        Ok(elements)
    }

    /// Hands `take` the bytes of the tensor `name` in pieces of whole elements, which are right if this succeeds.
    pub(crate) fn read_pieces<T: Element>(
        &self,
        name: &str,
        take: impl FnMut(&[u8]),
    ) -> Result<()> {
        self.stream(self.entry::<T>(name)?, take)
    }

    /// The type of the tensor `name`, if there is one.
    pub(crate) fn dtype(&self, name: &str) -> Option<Dtype> {
        self.find(name).map(|entry| entry.dtype)
    }

    /// The whole file, after a check of every tensor.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.verify()?;
        self.source.read(0, self.size).map_err(|fault| fault.at(&self.place))
    }

    /// Checks every tensor that has not been read yet.
    pub fn verify(&self) -> Result<()> {
        let mut unread = self.entries.iter().filter(|e| !e.is_verified.load(Ordering::Relaxed));
        unread.try_for_each(|entry| self.stream(entry, |_| {}))
    }

    fn find(&self, name: &str) -> Option<&Entry> {
        let found = self.by_name.binary_search_by_key(&name, |&at| &self.entries[at].name);
        found.ok().map(|index| &self.entries[self.by_name[index]])
    }

    fn entry<T: Element>(&self, name: &str) -> Result<&Entry> {
        match self.find(name) {
            Some(entry) if entry.dtype == T::DTYPE => Ok(entry),
            Some(Entry { dtype, .. }) => {
                Err(self.malformed(format!("{name:?} holds {dtype:?}, not {:?}", T::DTYPE)))
            }
            None => Err(self.malformed(format!("it lacks the tensor {name:?}"))),
        }
    }

    /// Hands `take` the pieces of a tensor. They are known to be right only once this succeeds.
    fn stream(&self, entry: &Entry, mut take: impl FnMut(&[u8])) -> Result<()> {
        let mut hasher = blake3::Hasher::new();
        for done in (0..entry.bytes).step_by(PIECE) {
            let piece =
                self.source.read(entry.start + done, (entry.bytes - done).min(PIECE as u64));
            let mut piece = piece.map_err(|fault| fault.at(&self.place))?;
            hasher.update(&piece);
            take(&piece);
            self.forget(&mut piece);
        }
        self.accept(entry, hasher.finalize())
    }

    /// Wipes `bytes` if they may be a secret key's.
    fn forget(&self, bytes: &mut [u8]) {
        if self.kind() == Kind::SecretKey {
            zeroize::Zeroize::zeroize(bytes);
        }
    }

    fn accept(&self, entry: &Entry, found: blake3::Hash) -> Result<()> {
        if found != entry.checksum {
            let cause = format!("\"{}\" does not match its checksum", quoted(&entry.name));
            return Err(damaged(cause).at(&self.place));
        }
        entry.is_verified.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reader({}, {} bytes)", self.kind, self.size)
    }
}

impl Source<'_> {
    /// `count` bytes from `start`, which the caller has checked against the size.
    fn read(&self, start: u64, count: u64) -> Result<Vec<u8>> {
        let mut bytes = reserve(count)?;
        match self {
            Self::Bytes(all) => bytes.extend_from_slice(&all[start as usize..][..count as usize]),
            Self::File(file) => {
                ReadFrom(file, start).take(count).read_to_end(&mut bytes).map_err(read_error)?;
            }
        }
        if bytes.len() as u64 != count {
            return Err(refusal("the file was cut short while it was being read"));
        }
        Ok(bytes)
    }
}

/// Reads from a position of its own, since threads and forked processes share the file's.
struct ReadFrom<'a>(&'a File, u64);

impl Read for ReadFrom<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(self.0, buffer, self.1)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(self.0, buffer, self.1)?;
        // Such a target has neither threads nor forks.
        #[cfg(not(any(unix, windows)))]
        let count = io::Seek::seek(&mut self.0, io::SeekFrom::Start(self.1))
            .and_then(|_| self.0.read(buffer))?;
        self.1 += count as u64;
        Ok(count)
    }
}

/// An empty vector with room for `count` elements, or an error where memory is short.
pub(crate) fn reserve<T>(count: u64) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(usize::try_from(count).unwrap_or(usize::MAX)).map_err(|_| {
        let bytes = count.saturating_mul(size_of::<T>() as u64);
        Error::new(ErrorKind::Limit, format!("there is no memory for {bytes} bytes"))
    })?;
    Ok(vector)
}

/// Refuses a format version that this release does not read. 0 stands for none.
pub fn check_version(version: u64) -> Result<u32> {
    match u32::try_from(version) {
        Ok(0) => Err(damaged("it has no valid format version")),
        Ok(version) if version <= FORMAT_VERSION => Ok(version),
        _ => Err(refusal(format!(
            "the file has format version {version}, newer than this release's {FORMAT_VERSION}"
        ))
        .note("Upgrade Ringfold to read it.")),
    }
}

/// The error for a description that does not parse. A field that is unknown here may be a later release's.
pub fn json_error(cause: &serde_json::Error) -> Error {
    let cause = quoted(cause);
    if cause.starts_with("unknown") {
        refusal(format!("the file uses something that this release does not know: {cause}"))
            .note("A newer release of Ringfold may read it.")
    } else {
        refusal(format!("the file is malformed: {cause}"))
    }
}

/// Text from a file, short and without control characters.
fn quoted(text: &dyn fmt::Display) -> String {
    let shown = |c: char| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c };
    text.to_string().chars().take(QUOTED).map(shown).collect()
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, message)
}

fn damaged(cause: impl fmt::Display) -> Error {
    refusal(format!("the file is damaged: {cause}")).note("Copy it again, or make it anew.")
}

fn read_error(cause: io::Error) -> Error {
    let message = format!("cannot read the file: {cause}");
    Error::wrap(ErrorKind::Io, io::Error::new(cause.kind(), message))
}
