//! The results that a job has so far. They wait in the folder `OUTPUT.progress` until there is an output to write.
//!
//! Each piece there is a file of results, named by the digest of the arguments and by its first run. It holds that name under
//! its checksums, so it is whole or absent, and is never taken for other runs. One that is damaged is computed again.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ringfold_client::{ClientPlan, Description, Encrypted, tensor_name};
use ringfold_files::{Hex, Kind, Reader, StoredParameters, WriteMode, Writer};
use ringfold_ir::{Error, ErrorKind, Location, Result};

use super::{EncryptedFile, Progress, Runs};

/// Results are put away once they have waited this long, or take this much memory.
const INTERVAL: Duration = Duration::from_secs(1);
const HELD_BYTES: u64 = 256 << 20;

pub(super) struct Finished<'a> {
    /// That of the arguments, and the number of their calls.
    digest: [u8; 32],
    calls: usize,
    output: &'a Path,
    plan: &'a ClientPlan,
    /// None where the output is a device or a pipe.
    folder: Option<PathBuf>,
    /// The pieces in it, and the runs that they hold.
    pieces: Vec<PathBuf>,
    stored: usize,
    /// The results after those.
    held: Encrypted,
    held_since: Instant,
}

impl<'a> Finished<'a> {
    /// What earlier jobs have left for the arguments with this `digest`. `form` is their results, without any run.
    pub fn resume(
        digest: [u8; 32],
        output: &'a Path,
        plan: &'a ClientPlan,
        form: Encrypted,
    ) -> Self {
        let mut name = output.as_os_str().to_owned();
        name.push(".progress");
        let is_link_to_device = output.starts_with("/dev") && output.is_symlink();
        let is_file = (output.is_file() || !output.exists()) && !is_link_to_device;
        let (folder, pieces, held_since) =
            (is_file.then(|| name.into()), Vec::new(), Instant::now());
        let mut own = Self {
            digest,
            calls: form.calls,
            output,
            plan,
            folder,
            pieces,
            stored: 0,
            held: form,
            held_since,
        };
        while let Some(path) = own.next_piece()
            && let Ok(piece) = EncryptedFile::open(&path, plan)
            && let count = piece.description.runs.len()
            && (1..=own.all_runs() - own.stored).contains(&count)
            && piece.description.piece == Some(own.next_name())
            && piece.reader.verify().is_ok()
        {
            own.pieces.push(path);
            own.stored += count;
        }
        own
    }

    pub fn runs(&self) -> usize {
        self.stored + self.held.runs.len()
    }

    fn all_runs(&self) -> usize {
        self.calls.div_ceil(self.plan.batch_size())
    }

    fn next_name(&self) -> String {
        format!("{}-{}.ct", Hex(self.digest), self.stored)
    }

    fn next_piece(&self) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(self.next_name()))
    }

    pub fn add(&mut self, results: Runs) -> Result<()> {
        self.held.runs.extend(results);
        let polynomials = self.held.ciphertexts().flat_map(|own| own.components());
        let is_large = polynomials.map(|own| own.bytes()).sum::<u64>() >= HELD_BYTES;
        let is_last = self.runs() == self.all_runs();
        if self.folder.is_none() || is_last || self.held_since.elapsed() < INTERVAL && !is_large {
            return Ok(());
        }
        self.put_away()
    }

    fn save_held(&mut self, calls: usize, path: &Path, piece: Option<String>) -> Result<()> {
        self.held.calls = calls;
        self.held.writer_as(piece)?.save(path, WriteMode::default())
    }

    fn put_away(&mut self) -> Result<()> {
        let count = self.held.runs.len();
        let Some((folder, path)) =
            self.folder.as_ref().zip(self.next_piece()).filter(|_| count > 0)
        else {
            return Ok(());
        };
        fs::create_dir_all(folder).map_err(|cause| {
            Error::new(
                ErrorKind::Io,
                format!("cannot make the folder for finished samples: {cause}"),
            )
            .at(&Location::of_path(folder))
        })?;
        self.save_held(count * self.plan.batch_size(), &path, Some(self.next_name()))?;
        self.pieces.push(path);
        self.held.runs.clear();
        (self.stored, self.held_since) = (self.stored + count, Instant::now());
        Ok(())
    }

    /// Keeps what is finished for the next job, and says so on the `fault` that has ended this one.
    pub fn suspend(mut self, fault: Error, Progress { samples, .. }: Progress) -> Error {
        self.put_away().ok();
        let Some(folder) = self.folder.filter(|_| self.stored > 0) else { return fault };
        let (done, folder) = (samples.min(self.stored * self.plan.batch_size()), folder.display());
        fault.note(format!(
            "{done} of {samples} samples are kept in {folder}, and a new job skips them."
        ))
    }

    /// Writes all results to the output, and then removes the pieces, those of other inputs too.
    pub fn write_output(mut self) -> Result<()> {
        if self.pieces.is_empty() {
            self.save_held(self.calls, self.output, None)?;
        } else {
            self.put_away()?;
            self.join_pieces()?;
        }
        let Some(folder) = &self.folder else { return Ok(()) };
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(is_piece) {
                fs::remove_file(entry.path()).ok();
            }
        }
        fs::remove_dir(folder).ok();
        Ok(())
    }

    /// Copies the tensors of the pieces into the output, with one piece open and one tensor in memory at a time.
    fn join_pieces(&self) -> Result<()> {
        let open = &Mutex::new(None::<(&PathBuf, Reader<'_>)>);
        let (mut writer, mut runs) = (Writer::new(Kind::Encrypted), Vec::new());
        for path in &self.pieces {
            let EncryptedFile { reader, description } = EncryptedFile::open(path, self.plan)?;
            for (run, records) in description.runs.into_iter().enumerate() {
                for (index, record) in records.iter().enumerate() {
                    let (old, new) = (tensor_name(run, index), tensor_name(runs.len(), index));
                    if record.is_none() {
                        writer.add_tensor(new, &reader.tensor(&old)?);
                        continue;
                    }
                    writer.add_with::<u8>(new, reader.shape::<u8>(&old)?, move |sink| {
                        let mut open = open.lock().unwrap_or_else(PoisonError::into_inner);
                        let kept = open.take().filter(|(own, _)| *own == path);
                        let piece = kept.map_or_else(|| Reader::open(path), |own| Ok(own.1))?;
                        sink(&open.insert((path, piece)).1.bytes(&old)?)
                    });
                }
                runs.push(records);
            }
        }
        writer.describe(&Description {
            model_id: self.plan.model_id().into(),
            parameters: StoredParameters(self.plan.parameters().clone()),
            are_results: true,
            arguments: None,
            calls: self.calls,
            presentation: self.held.presentation(),
            runs,
            piece: None,
        })?;
        writer.save(self.output, WriteMode::default())
    }
}

fn is_piece(name: &str) -> bool {
    let parts = name.strip_suffix(".ct").and_then(|stem| stem.split_once('-'));
    parts.is_some_and(|(digest, run)| {
        digest.len() == 64
            && digest.bytes().all(|c| c.is_ascii_hexdigit())
            && run.parse::<u64>().is_ok()
    })
}
