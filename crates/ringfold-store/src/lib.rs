//! The artifact store: Ringfold's files by logical name, in a folder that any number of processes may share.
//!
//! The [`index`] maps names to digests, and the [`objects`] are named by those. Three rules keep every row's object
//! whole and present, whenever a process is killed:
//!
//! 1. An object is admitted under the index's write lock, before its row is committed.
//! 2. An object is removed under that lock too, and only if no committed row refers to it.
//! 3. A reader opens the object while its read lock holds off all commits.

mod index;
mod objects;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use ringfold_ckks::{Ciphertext, Plaintext, SecretKey};
use ringfold_client::{read_secret_key, secret_key_writer};
use ringfold_files::{Digest, Kind, Reader, Shaped, Stored, Writer};
use ringfold_ir::{Datum, Error, ErrorKind, LazyMaterial, Location, Result, Tensor};
use ringfold_runtime::CkksDatum;

use self::index::{Access, Index};
use self::objects::Objects;

const INDEX: &str = "index.sqlite3";
const MAX_NAME_BYTES: usize = 1 << 16;

/// What the store knows of one name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Artifact {
    /// The logical name.
    pub name: String,
    /// What is stored under it.
    pub kind: Kind,
    /// A hash that stands for every byte of that. Equal content is stored once.
    pub digest: [u8; 32],
    /// Its size.
    pub bytes: u64,
    /// When it was put, to the second.
    pub stored_at: SystemTime,
}

impl Artifact {
    /// The digest in hexadecimal, which is also the name of the object's file.
    pub fn hex_digest(&self) -> String {
        objects::hex(&self.digest)
    }
}

/// What a put may do. The default replaces anything but a secret key, and stores no secret key.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct PutOptions {
    overwrite: Option<bool>,
    allows_secret: bool,
}

impl PutOptions {
    /// Replaces whatever has the name, a secret key too; or else fails if anything has it.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite: Some(overwrite), ..self }
    }

    /// Permits a secret key, which is written unencrypted with mode 0600.
    pub fn allow_secret(self, allows_secret: bool) -> Self {
        Self { allows_secret, ..self }
    }
}

/// Compilations, tensors, models, parameters, keys and ciphertexts by name. Any text is a name, and none is a path.
///
/// ```
/// # use {ringfold_ir::Tensor, ringfold_store::ArtifactStore};
/// # let folder = tempfile::tempdir().unwrap();
///
/// let store = ArtifactStore::open(&folder)?;
/// let weights = Tensor::from_elem(vec![2, 3], 0.5);
/// store.put("layer 1/weights", &weights)?;
/// assert_eq!(store.get::<Tensor>("layer 1/weights")?, weights);
/// # Ok::<(), ringfold_ir::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ArtifactStore {
    folder: PathBuf,
    /// Whether what killed writers left has been cleared away, which the first write does.
    is_swept: Arc<AtomicBool>,
}

impl ArtifactStore {
    /// Opens the store in `folder`, and makes both if need be.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let failed = |cause| objects::io_error("open the store", folder.as_ref(), &cause);
        std::fs::create_dir_all(&folder).map_err(failed)?;
        let folder = folder.as_ref().canonicalize().map_err(failed)?;
        let store = Self { folder, is_swept: Arc::default() };
        let path = store.folder.join(INDEX);
        let create = |index: &Index<'_>| match index.is_blank()? {
            true if store.objects().digests().is_empty() => index.create(),
            true => Err(index::damaged("it is missing or empty, and yet there are objects")),
            false => Ok(()),
        };
        let prepare = || {
            let is_blank =
                !path.exists() || index::transact(&path, Access::Read, |i| i.is_blank())?;
            if is_blank { index::transact(&path, Access::Create, create) } else { Ok(()) }
        };
        prepare().map_err(|fault| fault.at(&store.place()))?;
        Ok(store)
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Stores `value` under `name`. Whatever happens, the name has its old content or the new, whole.
    pub fn put(&self, name: &str, value: &impl Stored) -> Result<Artifact> {
        self.put_with(name, value, PutOptions::default())
    }

    /// As [`ArtifactStore::put`], with options.
    pub fn put_with(
        &self,
        name: &str,
        value: &impl Stored,
        options: PutOptions,
    ) -> Result<Artifact> {
        value.check_saving()?;
        self.put_writer(name, value.writer()?, options)
    }

    /// Stores a secret key, unencrypted, if `options` [allow](PutOptions::allow_secret) that.
    pub fn put_secret_key(
        &self,
        name: &str,
        key: &SecretKey,
        options: PutOptions,
    ) -> Result<Artifact> {
        self.put_writer(name, secret_key_writer(key)?, options)
    }

    /// As [`ArtifactStore::put_with`], for any file's `content`, such as a Compilation with some bindings.
    #[doc(hidden)]
    pub fn put_writer(
        &self,
        name: &str,
        content: Writer<'_>,
        options: PutOptions,
    ) -> Result<Artifact> {
        self.put_file(name, content.kind(), options, |out| content.write_to(out))
    }

    /// As [`ArtifactStore::put_with`], for the `bytes` of a container, which are checked first.
    pub fn put_bytes(&self, name: &str, bytes: &[u8], options: PutOptions) -> Result<Artifact> {
        let file = Reader::from_bytes(bytes)?;
        file.verify()?;
        self.put_file(name, file.kind(), options, |out| {
            let failed = |cause| objects::io_error("write to the store", &self.folder, &cause);
            out.write_all(bytes).map(|()| file.digest()).map_err(failed)
        })
    }

    fn put_file(
        &self,
        name: &str,
        kind: Kind,
        options: PutOptions,
        fill: impl FnOnce(&mut dyn Write) -> Result<Digest>,
    ) -> Result<Artifact> {
        if name.len() > MAX_NAME_BYTES {
            let message =
                format!("a name of {} bytes is past the limit of {MAX_NAME_BYTES}", name.len());
            return Err(Error::new(ErrorKind::Limit, message));
        }
        if kind == Kind::SecretKey && !options.allows_secret {
            return Err(self
                .refusal(format!(
                    "{name:?} would hold a secret key, which is stored only on request"
                ))
                .note("Pass allow_secret if only the key's owner uses this store."));
        }
        self.sweep_once();
        let pending = self.objects().write(kind, fill)?;
        let (digest, bytes) = (pending.digest, pending.bytes);
        let artifact = Artifact { name: name.into(), kind, digest, bytes, stored_at: index::now() };
        let replaced = self.transact(Access::Write, |index| {
            let old = index.find(name)?;
            if let Some(old) = &old
                && !options.overwrite.unwrap_or(old.kind != Kind::SecretKey)
            {
                return Err(self
                    .refusal(format!("{name:?} holds {}, and was left as it is", old.kind))
                    .note("Pass overwrite to replace it."));
            }
            self.objects().admit(&pending)?;
            index.insert(&artifact).map(|()| old)
        });
        match &replaced {
            Ok(None) => {}
            Ok(Some(old)) => self.discard(&old.digest),
            Err(_) => self.discard(&digest),
        }
        replaced.map(|_| artifact)
    }

    /// The value under `name`, after a check of every byte.
    pub fn get<T: Stored>(&self, name: &str) -> Result<T> {
        let reader = self.reader(name)?;
        if reader.kind() != T::KIND {
            return Err(self.refusal(format!("{name:?} holds {}, not {}", reader.kind(), T::KIND)));
        }
        T::from_reader(&reader)
    }

    /// The secret key under `name`.
    pub fn get_secret_key(&self, name: &str) -> Result<SecretKey> {
        read_secret_key(&self.reader(name)?, None)
    }

    /// The open file under `name`, of whatever kind. It keeps its content if the name is replaced or deleted.
    #[doc(hidden)]
    pub fn reader(&self, name: &str) -> Result<Reader<'static>> {
        self.transact(Access::Read, |index| self.objects().open(&self.entry(index, name)?.digest))
    }

    /// What is under `name`, without reading it.
    pub fn inspect(&self, name: &str) -> Result<Artifact> {
        self.transact(Access::Read, |index| self.entry(index, name))
    }

    /// Whether anything is under `name`.
    pub fn contains(&self, name: &str) -> Result<bool> {
        self.transact(Access::Read, |index| Ok(index.find(name)?.is_some()))
    }

    /// All artifacts, in order of name.
    pub fn list(&self) -> Result<Vec<Artifact>> {
        self.transact(Access::Read, |index| index.all())
    }

    /// Deletes `name`, and its content unless another name shares that. Tells whether the name was there.
    pub fn delete(&self, name: &str) -> Result<bool> {
        self.sweep_once();
        let old = self.transact(Access::Write, |index| {
            let old = index.find(name)?;
            index.remove(name).map(|()| old)
        })?;
        Ok(old.inspect(|old| self.discard(&old.digest)).is_some())
    }

    /// The tensor, plaintext or ciphertext now under `name`, as a material that is read when it is first needed.
    ///
    /// If the name has other content by then, that is an error, and never a change of weights.
    pub fn material(&self, name: &str) -> Result<LazyMaterial> {
        let Artifact { name, kind, digest, .. } = self.inspect(name)?;
        let read: fn(&Reader<'_>) -> Result<Datum> = match kind {
            Kind::Tensor => |reader| Tensor::from_reader(reader).map(Datum::from),
            Kind::Plaintext => |reader| Plaintext::from_reader(reader).map(Datum::from_plaintext),
            Kind::Ciphertext => |reader| {
                let Shaped::<Ciphertext> { value, shape, .. } = Stored::from_reader(reader)?;
                let datum = Datum::from_ciphertext(value);
                Ok(shape.as_deref().into_iter().fold(datum, Datum::with_shape))
            },
            _ => return Err(self.refusal(format!("{name:?} holds {kind}, which is no material"))),
        };
        let store = self.clone();
        Ok(LazyMaterial::new(format!("the artifact {name:?}"), move || {
            let reader = store.reader(&name)?;
            if reader.digest() != digest {
                return Err(store
                    .refusal(format!("{name:?} has been replaced since it was bound"))
                    .note("Bind it again to use its new content."));
            }
            read(&reader)
        }))
    }

    fn objects(&self) -> Objects<'_> {
        Objects(&self.folder)
    }

    fn place(&self) -> Location {
        Location::of_path(&self.folder)
    }

    fn refusal(&self, message: String) -> Error {
        Error::new(ErrorKind::Input, message).at(&self.place())
    }

    fn transact<T>(&self, access: Access, work: impl FnOnce(&Index<'_>) -> Result<T>) -> Result<T> {
        index::transact(&self.folder.join(INDEX), access, |index| match index.is_blank()? {
            true => Err(index::damaged("it has been emptied")),
            false => work(index),
        })
        .map_err(|fault| fault.at(&self.place()))
    }

    fn entry(&self, index: &Index<'_>, name: &str) -> Result<Artifact> {
        if let Some(artifact) = index.find(name)? {
            return Ok(artifact);
        }
        // Counting checks every row, so damage is not taken for absence.
        let count = index.all()?.len();
        Err(self.refusal(format!("there is no artifact named {name:?} among the store's {count}")))
    }

    /// Removes the object `digest` unless a name has it. The caller's work is done, so a failure is left to a sweep.
    fn discard(&self, digest: &Digest) {
        let discard = |index: &Index<'_>| {
            if !index.refers_to(digest)? {
                self.objects().remove(digest);
            }
            Ok(())
        };
        self.transact(Access::Write, discard).ok();
    }

    /// Removes what killed writers left behind. It removes no object unless the whole index is sound.
    fn sweep_once(&self) {
        if self.is_swept.swap(true, Ordering::Relaxed) {
            return;
        }
        self.objects().remove_abandoned();
        let sweep = |index: &Index<'_>| {
            let mut unnamed = self.objects().digests();
            for artifact in index.all()? {
                unnamed.remove(&artifact.digest);
            }
            unnamed.iter().for_each(|digest| self.objects().remove(digest));
            Ok(())
        };
        self.transact(Access::Write, sweep).ok();
    }
}
