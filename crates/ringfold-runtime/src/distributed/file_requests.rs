//! The arguments of a job: files that are read a few runs at a time, beside the requests that its server has bound.

use std::ops::Range;
use std::path::Path;

use ringfold_ckks::Engine;
use ringfold_client::{Encrypted, EncryptedFile, Joining};
use ringfold_ir::Result;

use super::Runs;
use crate::Server;

pub(super) struct FileRequests<'a> {
    server: &'a Server,
    engine: &'a Engine,
    /// Each with its first run, which is all of a file that serves every call.
    files: Vec<(EncryptedFile, Encrypted)>,
    /// It counts the bound requests first.
    pub joining: Joining,
}

impl<'a> FileRequests<'a> {
    /// Refuses files that are damaged, or that do not make whole calls for `server`.
    pub fn open(paths: &[&Path], server: &'a Server, engine: &'a Engine) -> Result<Self> {
        let mut files: Vec<(EncryptedFile, Encrypted)> = Vec::new();
        for path in paths {
            let file = EncryptedFile::open(path, &server.plan)?;
            file.reader.verify()?;
            let runs = 0..file.description.runs.len().min(1);
            let first = file.read(runs, server.plan.batch_size(), engine)?;
            let so_far = Vec::from_iter(files.iter().map(|own| &own.1).chain([&first]));
            server.check_all(&so_far).map_err(|fault| fault.at(file.reader.place()))?;
            files.push((file, first));
        }
        let bound = server.bound.iter().map(Encrypted::outline);
        let outlines = Vec::from_iter(bound.chain(files.iter().map(|own| own.0.outline())));
        let joining = Joining::whole(&server.plan, &outlines)?;
        Ok(Self { server, engine, files, joining })
    }

    /// A name for all the arguments, bound ones too. That of a lone file is the file's own digest.
    pub fn digest(&self) -> Result<[u8; 32]> {
        let bound = self.server.bound.iter().map(|request| request.writer_as(None)?.digest());
        let files = self.files.iter().map(|own| Ok(own.0.reader.digest()));
        let mut digests = bound.chain(files).collect::<Result<Vec<_>>>()?;
        digests.sort_unstable();
        Ok(match digests[..] {
            [only] => only,
            _ => blake3::hash(digests.as_flattened()).into(),
        })
    }

    /// The arguments of the runs in `range`.
    pub fn read(&self, range: Range<usize>) -> Result<Runs> {
        let read = |(file, first): &(EncryptedFile, Encrypted)| {
            if file.description.runs.len() == 1 {
                return Ok(first.runs.clone());
            }
            let some = file.read(range.clone(), self.server.plan.batch_size(), self.engine)?;
            let checked = self.server.check_all(&[first, &some]);
            checked.map(|()| some.runs).map_err(|fault| fault.at(file.reader.place()))
        };
        let (bound, files) = (&self.server.bound, self.files.iter().map(read));
        let files = files.collect::<Result<Vec<_>>>()?;
        let parts = |request: usize, run: usize| match request.checked_sub(bound.len()) {
            None => &bound[request].runs[run % bound[request].runs.len()][..],
            Some(file) => &files[file][(run - range.start) % files[file].len()][..],
        };
        Ok(range.clone().map(|run| self.joining.run(|request| parts(request, run))).collect())
    }
}
