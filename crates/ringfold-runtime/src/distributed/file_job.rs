//! Evaluating from a file to a file, a few samples at a time, so that a job that is started again goes on where it was.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ringfold_ir::{Error, ErrorKind, Location, Result};

use super::file_requests::FileRequests;
use super::finished::Finished;
use super::{DistributedServer, Encrypted, Stream};
use crate::Server;

/// How far the job of one file is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The samples in the file.
    pub samples: usize,
    /// Those that are finished, the skipped ones included.
    pub done: usize,
    /// Those that an earlier job had finished.
    pub skipped: usize,
}

/// Refuses, before any work is done, an `output` that could not be written, or that is one of the `inputs`.
fn check_output(inputs: &[&Path], output: &Path) -> Result<()> {
    let folder = output.parent().filter(|folder| !folder.as_os_str().is_empty());
    let cause = if output.is_dir() {
        "it is a folder"
    } else if folder.is_some_and(|folder| !folder.is_dir()) {
        "its folder does not exist"
    } else if output
        .canonicalize()
        .is_ok_and(|own| inputs.iter().any(|input| input.canonicalize().is_ok_and(|x| x == own)))
    {
        "it is the input; give another name"
    } else {
        return Ok(());
    };
    let place = Location::of_path(output);
    Err(Error::new(ErrorKind::Io, format!("cannot write the file: {cause}")).at(&place))
}

impl DistributedServer {
    /// Evaluates the arguments in the file `input`, and writes the results to `output`. Only rank 0 opens them, and only
    /// it is told the `progress`, from any of its threads; an error from that cancels the job.
    ///
    /// `output` is written whole or not at all. Meanwhile finished samples go to the folder `OUTPUT.progress`, about once a
    /// second, and a job for the same `input` skips them, whatever its ranks and its partition.
    pub fn run_file(
        &self,
        input: impl AsRef<Path>,
        output: impl AsRef<Path>,
        progress: impl Fn(Progress) -> Result<()> + Sync,
    ) -> Result<Option<Progress>> {
        self.run_files(&[input], output, progress)
    }

    /// As [`run_file`](Self::run_file), for `inputs` that each hold [some of the arguments](Server::run_together).
    pub fn run_files(
        &self,
        inputs: &[impl AsRef<Path>],
        output: impl AsRef<Path>,
        progress: impl Fn(Progress) -> Result<()> + Sync,
    ) -> Result<Option<Progress>> {
        self.in_job(&|| self.group.poll(), |job, server| {
            let inputs = Vec::from_iter(inputs.iter().map(AsRef::as_ref));
            check_output(&inputs, output.as_ref())?;
            let requests = FileRequests::open(&inputs, server, &self.engine)?;
            let (samples, lanes) = (requests.joining.calls, server.plan.batch_size());
            let form = Encrypted::results(&server.plan, &requests.joining, Vec::new());
            let mut finished =
                Finished::resume(requests.digest()?, output.as_ref(), &server.plan, form);
            let (first, runs) = (finished.runs(), samples.div_ceil(lanes));
            let done = AtomicUsize::new(first);
            let now = || {
                let [done, skipped] = [done.load(Relaxed), first].map(|n| samples.min(n * lanes));
                Progress { samples, done, skipped }
            };
            progress(now())?;
            let source =
                &|range: Range<usize>| requests.read(first + range.start..first + range.end);
            let sink = &mut |results: super::Runs| {
                done.fetch_add(results.len(), Relaxed);
                finished.add(results)
            };
            let stream = Stream { runs: runs - first, source, sink };
            if let Err(fault) = self.lead(job, server, stream, &|| progress(now())) {
                return Err(finished.suspend(fault, now()));
            }
            finished.write_output().map(|()| now())
        })
    }
}

impl Server {
    /// As [`distributed::Server::run_file`](DistributedServer::run_file), in this process alone.
    pub fn run_file(
        &self,
        input: impl AsRef<Path>,
        output: impl AsRef<Path>,
        progress: impl Fn(Progress) -> Result<()> + Sync,
    ) -> Result<Progress> {
        self.run_files(&[input], output, progress)
    }

    /// As [`Server::run_file`], for `inputs` that each hold [some of the arguments](Server::run_together).
    pub fn run_files(
        &self,
        inputs: &[impl AsRef<Path>],
        output: impl AsRef<Path>,
        progress: impl Fn(Progress) -> Result<()> + Sync,
    ) -> Result<Progress> {
        DistributedServer::alone(self)
            .run_files(inputs, output, progress)
            .map(Option::unwrap_or_default)
    }
}
