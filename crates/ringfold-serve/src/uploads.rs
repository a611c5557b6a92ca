//! Receiving keys: a piece at a time, straight to disk.
//!
//! A file gets the name of keys only after all of it has been checked and synced. So a server that is killed leaves an
//! upload that can go on, and never damaged keys.

use std::fs::{self, File, TryLockError};
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use ringfold_ckks::KeyPlan;
use ringfold_files::{Hex, KeyFile, Reader};
use ringfold_ir::Result;
use ringfold_plan::Bytes;
use tokio::io::AsyncWriteExt;

use crate::fault::{Code, Fault, Outcome, blocking};
use crate::incoming::Incoming;
use crate::key_folder::{HEADER_BYTES, Holder, check_header, check_header_size, make_private};
use crate::quota::reserve;
use crate::service::Shared;
use crate::source::Version;

/// Where the body of a request goes in a file of keys.
pub struct Piece {
    pub holder: Holder,
    pub upload: Hex<16>,
    pub offset: u64,
    /// That of the whole file.
    pub length: u64,
    /// The keys must serve one of these.
    pub versions: Vec<Arc<Version>>,
}

impl Piece {
    pub fn path(&self, shared: &Shared) -> PathBuf {
        shared.folder.part_path(self.holder, self.upload, self.length)
    }

    /// Appends `body`, and gives the bytes that the server has then. If those are all, the keys are in use.
    pub async fn receive(self, shared: Arc<Shared>, mut body: Incoming) -> Outcome<u64> {
        // Keys that were made for an earlier model may be more than this one needs.
        let needed = self.versions.iter().map(|own| own.plan().keys().stored_bytes()).max();
        let most = (2 * needed.unwrap_or(0) + HEADER_BYTES).min(shared.settings.keys_disk);
        if self.length > most {
            let (length, most) = (Bytes(self.length), Bytes(most));
            let message = format!("the keys have {length}, and this model takes at most {most}");
            return Err(Code::TOO_LARGE.because(message));
        }
        let (piece, own) = (Arc::new(self), shared.clone());
        let opened = piece.clone();
        let mut file = tokio::fs::File::from_std(blocking(move || opened.open(&own)).await?);
        let appended = piece.append(&mut body, &mut file).await;
        file.flush().await?;
        let offset = appended?;
        shared.metrics.uploaded_bytes.inc_by(offset - piece.offset);
        if offset == piece.length {
            let file = file.into_std().await;
            let turn = shared.key_checks.clone().acquire_owned().await;
            blocking(move || piece.finish(&shared, &file).inspect(|()| drop(turn))).await?;
        }
        Ok(offset)
    }

    /// The file so far, locked.
    fn open(&self, shared: &Shared) -> Outcome<File> {
        let (path, owner) = (self.path(shared), self.holder.owner);
        if self.offset == 0 {
            make_private(&shared.folder.of_owner(owner))?;
            let quota = shared.settings.keys_disk;
            let evicted = reserve(&shared.folder, quota, (owner, &path, self.length))?;
            shared.metrics.evictions.with_label_values(&["disk"]).inc_by(evicted);
        }
        let file = match File::options().append(true).open(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
                return Err(self.misplaced(0));
            }
            file => file?,
        };
        file.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => {
                Code::BUSY.because("another connection is writing this upload")
            }
            TryLockError::Error(cause) => cause.into(),
        })?;
        let held = file.metadata()?.len();
        if held == self.offset { Ok(file) } else { Err(self.misplaced(held)) }
    }

    fn misplaced(&self, held: u64) -> Fault {
        let message = format!("the server has {held} bytes of this upload, not {}", self.offset);
        let mut fault = Code::WRONG_OFFSET.because(message);
        fault.offset = Some(held);
        fault
    }

    async fn append(&self, body: &mut Incoming, file: &mut tokio::fs::File) -> Outcome<u64> {
        let mut offset = self.offset;
        while let Some(bytes) = body.next().await? {
            offset += bytes.len() as u64;
            if offset > self.length {
                let message = format!("the body goes past the upload's length of {}", self.length);
                return Err(Code::TOO_LARGE.because(message));
            }
            file.write_all(&bytes).await?;
        }
        Ok(offset)
    }

    fn finish(&self, shared: &Shared, file: &File) -> Outcome<()> {
        let path = self.path(shared);
        let whole = File::open(&path).map_err(|_| self.misplaced(0))?;
        let checked = shared.workers.compute(|| self.check(whole)).map_err(Fault::internal)?;
        let plan = checked.map_err(|fault| {
            fs::remove_file(&path).ok();
            Code::BAD_KEYS.because(fault)
        })?;
        file.sync_all()?;
        fs::rename(&path, shared.folder.keys_path(self.holder, plan))?;
        // This makes the new name outlast a power cut, where the system can sync a folder.
        File::open(shared.folder.of_owner(self.holder.owner)).and_then(|own| own.sync_all()).ok();
        Ok(())
    }

    /// The plan that the keys in `file` serve. Each key is read, and none is kept.
    fn check(&self, file: File) -> Result<&KeyPlan> {
        let mut start = [0; size_of::<u64>()];
        // The reader names a file that is shorter.
        (&file).read_exact(&mut start).ok();
        check_header_size(&start, HEADER_BYTES)?;
        let reader = Reader::from_file(file, "the upload")?;
        let fits = |plan| check_header(&reader, self.holder.key, plan).map(|()| plan);
        let mut plans = self.versions.iter().map(|own| fits(own.plan().keys()));
        let current = plans.next().expect("a model has a current version");
        let plan = current.or_else(|fault| plans.find_map(Result::ok).ok_or(fault))?;
        reader.verify()?;
        KeyFile::new(reader)?.into_keys(0).map(|_| plan)
    }
}
