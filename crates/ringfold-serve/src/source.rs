//! Where a served model comes from: its file, and the files of the arguments that the server gives.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use axum::body::Bytes;
use ringfold_ckks::Backend;
use ringfold_client::service::Offer;
use ringfold_client::{ClientPlan, Encrypted, Joining};
use ringfold_files::Stored;
use ringfold_ir::{Error, ErrorKind, Location, Result};
use ringfold_runtime::ServerModel;

type Read = dyn Fn(&Path, &ClientPlan) -> Result<Encrypted> + Send + Sync;

/// A model's file, and how to serve it. It is loaded again whenever one of its files changes.
pub struct Source {
    path: PathBuf,
    backend: Backend,
    memory_limit: Option<u64>,
    bound: Vec<(PathBuf, Box<Read>)>,
}

/// What one loading of a source gave.
pub(crate) struct Version {
    pub model: ServerModel,
    pub bound: Vec<Encrypted>,
    pub offer: Offer,
    pub client_file: Bytes,
    /// The operations of one run, as last counted. They measure a job's progress.
    pub steps: AtomicU64,
}

impl Version {
    pub fn plan(&self) -> &ClientPlan {
        self.model.client_plan()
    }
}

impl Source {
    /// The compiled model at `path`, on this machine's processor.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), backend: Backend::Cpu, memory_limit: None, bound: Vec::new() }
    }

    /// The name that it is served under: its file's stem.
    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    /// This, evaluated on `backend`.
    #[must_use]
    pub fn on(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// This, with at most `bytes` for the model, one client's keys and one run.
    #[must_use]
    pub fn with_memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// This, with the encrypted arguments in the file at `path` joined to every inference.
    #[must_use]
    pub fn bind_request(self, path: impl Into<PathBuf>) -> Self {
        self.bind_with(path, |path, _| Encrypted::load(path))
    }

    /// This, with the request that `read` makes of the file at `path`, as by [`Encrypted::public`], joined to every inference.
    #[must_use]
    pub fn bind_with(
        mut self,
        path: impl Into<PathBuf>,
        read: impl Fn(&Path, &ClientPlan) -> Result<Encrypted> + Send + Sync + 'static,
    ) -> Self {
        self.bound.push((path.into(), Box::new(read)));
        self
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.path].into_iter().chain(self.bound.iter().map(|own| &own.0)).map(PathBuf::as_path)
    }

    pub(crate) fn load(&self, max_request: u64) -> Result<Version> {
        let model = ServerModel::load(&self.path)?;
        let model =
            self.memory_limit.into_iter().try_fold(model, ServerModel::with_memory_limit)?;
        let model = model.on(self.backend)?.sharing_bound_work();
        let (plan, mut bound) = (model.client_plan(), Vec::new());
        for (path, read) in &self.bound {
            let mut add = || {
                let request = read(path, plan)?;
                request.expect(plan, false)?;
                bound.push(request);
                Joining::new(plan, &Vec::from_iter(bound.iter().map(Encrypted::outline)))
            };
            add().map_err(|fault| fault.at(&Location::of_path(path)))?;
        }
        let offer = Offer::new(plan, &bound, max_request);
        if offer.bound.len() == plan.inputs().len() {
            let fault = Error::new(ErrorKind::Input, "no argument is left for a client to give");
            return Err(fault.at(&Location::of_path(&self.path)));
        }
        let steps = AtomicU64::new(model.lowered().program.walk().count() as u64);
        Ok(Version { client_file: plan.to_json()?.into(), model, bound, offer, steps })
    }
}
