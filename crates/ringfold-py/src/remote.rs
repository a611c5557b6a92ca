//! The client of a served model.

use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use ringfold::service::{ConnectOptions, Remote, RemoteProgress, Session};
use ringfold_plan::Bytes;

use crate::engine::SecretKey;
use crate::fault::{Outcome, invalid, keeps_secret};
use crate::files;
use crate::model::{Call, read_calls, write_calls};
use crate::roles::{Encrypted, Plan, with_each};
use crate::threads::{call_back, poll, work};

/// A served model.
#[pyclass(frozen, module = "ringfold._core")]
pub struct Connection(Arc<Remote>);

/// One version of a served model, with the client's key.
#[pyclass(frozen, module = "ringfold._core")]
pub struct Version(Arc<Session>);

/// What tells `update` the share that is done, and the name of the step.
fn watcher(update: Py<PyAny>) -> impl Fn(RemoteProgress) -> ringfold::Result<()> {
    let update = Arc::new(update);
    move |progress| {
        let (update, state) = (
            update.clone(),
            match progress {
                RemoteProgress::MakingKeys(bytes) => {
                    (0.0, format!("making {} of keys", Bytes(bytes)))
                }
                RemoteProgress::Uploading(share) => (share, "uploading keys".into()),
                RemoteProgress::Evaluating(share) => (share, "evaluating".into()),
                _ => (0.0, "waiting for the server".into()),
            },
        );
        call_back(move |py| Ok(update.call1(py, state).map(drop)?))
    }
}

#[pymethods]
impl Connection {
    /// Fetches and checks the client file of the model at `url`.
    #[staticmethod]
    #[expect(clippy::too_many_arguments)]
    fn open(
        py: Python<'_>,
        url: String,
        token: Option<String>,
        secret_key: Option<Bound<'_, PyAny>>,
        public: Vec<String>,
        ca_file: Option<Bound<'_, PyAny>>,
        max_key_bytes: Option<String>,
        patience: f64,
        insecure: bool,
    ) -> Outcome<Self> {
        let patience = Duration::try_from_secs_f64(patience)
            .map_err(|_| invalid("patience must be a number of seconds, 0 or more"))?;
        let own = ConnectOptions::default().with_public(public).with_patience(patience);
        let mut own = token.iter().fold(own, ConnectOptions::with_token);
        if let Some(path) = secret_key {
            own = own.with_secret_key(files::path(&path)?);
        }
        if let Some(path) = ca_file {
            own = own.with_ca_file(files::path(&path)?);
        }
        if let Some(size) = max_key_bytes {
            own = own.with_max_key_bytes(size.parse::<Bytes>()?.0);
        }
        let own = if insecure { own.insecure() } else { own };
        work(py, move || Ok(Self(Remote::connect(&url, own)?.into())))
    }

    /// The version that was last seen.
    #[getter]
    fn version(&self) -> Version {
        Version(self.0.session())
    }

    /// The version that the server has now.
    fn refresh(&self, py: Python<'_>) -> Outcome<Version> {
        let remote = self.0.clone();
        work(py, move || Ok(Version(remote.refresh(|_| poll())?)))
    }

    /// The results of `calls`, which were read by the plan of `version`.
    fn run<'py>(
        &self,
        version: &Version,
        calls: &Bound<'py, PyAny>,
        update: Py<PyAny>,
    ) -> Outcome<Vec<Call<'py>>> {
        let (remote, session, read) = (self.0.clone(), version.0.clone(), read_calls(calls)?);
        let results = work(calls.py(), move || {
            let (results, refusals) =
                remote.evaluate(session, &read, &watcher(update))?.decrypt()?;
            refusals.into_result(results.len(), Some(&results))?;
            Ok(results)
        })?;
        Ok(write_calls(calls.py(), &results)?)
    }

    /// The server's reply to `requests`.
    fn send(
        &self,
        py: Python<'_>,
        requests: Vec<Py<Encrypted>>,
        update: Py<PyAny>,
    ) -> Outcome<Encrypted> {
        let remote = self.0.clone();
        work(py, move || {
            Ok(Encrypted(with_each(&requests, |all| remote.send(all, watcher(update)))?.into()))
        })
    }

    /// Has the server delete this client's evaluation keys.
    fn delete_keys(&self, py: Python<'_>) -> Outcome<()> {
        let remote = self.0.clone();
        work(py, move || Ok(remote.delete_keys()?))
    }

    /// Asks the server to delete keys whose secret key is kept nowhere.
    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }

    fn __reduce__(&self) -> Outcome<()> {
        Err(keeps_secret("a connection"))
    }
}

#[pymethods]
impl Version {
    /// The plan for the arguments that the server does not bind.
    #[getter]
    fn plan(&self) -> Plan {
        Plan(self.0.plan().clone())
    }

    /// The whole model's plan.
    #[getter]
    fn whole_plan(&self) -> Plan {
        Plan(self.0.client().plan().clone())
    }

    /// The client's secret key.
    #[getter]
    fn secret_key(&self) -> SecretKey {
        SecretKey(self.0.client().secret_key().clone())
    }

    fn __eq__(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
