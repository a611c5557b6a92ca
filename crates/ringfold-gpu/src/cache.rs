//! Compiled kernels on disk.
//!
//! A file is named by a hash of its source and its compiler, and starts with a hash of that name and its content. One
//! that is damaged, or cannot be read or written, only costs a compilation. It holds code that will run, so one that
//! another user could have written counts as damaged.

use std::env::var_os;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use ringfold_ring::Result;

/// The file of one kernel.
pub(crate) struct Entry {
    folder: Option<PathBuf>,
    name: blake3::Hash,
}

/// `RINGFOLD_CACHE`, where an empty value turns the cache off, or else the user's folder for caches.
fn folder() -> Option<PathBuf> {
    let absolute = |name| var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let own = match var_os("RINGFOLD_CACHE") {
        Some(chosen) => (!chosen.is_empty()).then(|| PathBuf::from(chosen))?,
        None => (absolute("XDG_CACHE_HOME").or_else(|| absolute("LOCALAPPDATA")))
            .or_else(|| Some(absolute("HOME")?.join(".cache")))?
            .join("ringfold"),
    };
    Some(own.join("kernels"))
}

/// Whether no other user can write to it.
#[cfg(unix)]
fn is_own(about: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    about.uid() == rustix::process::geteuid().as_raw() && about.mode() & 0o022 == 0
}

#[cfg(not(unix))]
fn is_own(_: &fs::Metadata) -> bool {
    true
}

impl Entry {
    pub fn new(compiler: &str, source: &str) -> Self {
        Self::within(folder(), compiler, source)
    }

    fn within(folder: Option<PathBuf>, compiler: &str, source: &str) -> Self {
        let key = blake3::hash(compiler.as_bytes());
        Self { folder, name: blake3::keyed_hash(key.as_bytes(), source.as_bytes()) }
    }

    /// What `load` makes of the kept binary. If there is none, or it is refused, `compile` gives a new one.
    pub fn load<T>(
        &self,
        compile: impl FnOnce() -> Result<Vec<u8>>,
        load: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<T> {
        if let Some(loaded) = self.read().and_then(|binary| load(&binary).ok()) {
            return Ok(loaded);
        }
        let binary = compile()?;
        self.write(&binary);
        load(&binary)
    }

    fn path(&self) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(self.name.to_hex().as_str()))
    }

    fn checksum(&self, binary: &[u8]) -> [u8; 32] {
        blake3::keyed_hash(self.name.as_bytes(), binary).into()
    }

    fn read(&self) -> Option<Vec<u8>> {
        let path = self.path()?;
        // Where the folder is ours alone, nobody can swap the file between this look and the reading.
        let (folder, file) =
            (fs::metadata(path.parent()?).ok()?, fs::symlink_metadata(&path).ok()?);
        if !(file.is_file() && is_own(&folder) && is_own(&file)) {
            return None;
        }
        let bytes = fs::read(path).ok()?;
        let (checksum, binary) = bytes.split_first_chunk()?;
        (*checksum == self.checksum(binary)).then(|| binary.to_vec())
    }

    fn write(&self, binary: &[u8]) -> Option<()> {
        let (folder, mut builder) = (self.folder.as_ref()?, fs::DirBuilder::new());
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder).ok()?;
        let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
        file.write_all(&[&self.checksum(binary), binary].concat()).ok()?;
        file.persist(self.path()?).ok().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_binary_is_kept_for_its_source_and_compiler_until_it_is_damaged() {
        let (folder, count) = (tempfile::tempdir().unwrap(), Cell::new(0));
        let own = folder.path().join("kernels");
        let entry = |compiler, source| Entry::within(Some(own.clone()), compiler, source);
        let get = |entry: Entry| {
            let compile = || Ok(vec![count.replace(count.get() + 1)]);
            entry.load(compile, |binary| Ok(binary[0])).unwrap()
        };
        let found = [("a", "x"), ("a", "x"), ("b", "x"), ("a", "y"), ("b", "x")];
        assert_eq!(found.map(|(compiler, source)| get(entry(compiler, source))), [0, 0, 1, 2, 1]);
        let path = entry("a", "x").path().unwrap();
        let mut bytes = fs::read(&path).unwrap();
        bytes[32] ^= 64;
        fs::write(&path, bytes).unwrap();
        assert_eq!([get(entry("a", "x")), get(entry("a", "x"))], [3, 3]);
        // A file is in the folder's place.
        assert_eq!(get(Entry::within(Some(path.clone()), "a", "x")), 4);
        #[cfg(unix)]
        {
            let open_to_all = || std::os::unix::fs::PermissionsExt::from_mode(0o777);
            fs::set_permissions(path, open_to_all()).unwrap();
            assert_eq!([get(entry("a", "x")), get(entry("a", "x"))], [5, 5]);
            fs::set_permissions(&own, open_to_all()).unwrap();
            assert_eq!([get(entry("a", "x")), get(entry("a", "x"))], [6, 7]);
        }
    }
}
