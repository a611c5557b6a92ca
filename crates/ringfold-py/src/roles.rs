//! The two sides of a split deployment: a model's plan and its clients, its servers, and what travels between them.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use ringfold::{Client, ClientPlan, Encryptor};
use ringfold_sync::Turn;

use crate::engine::{EvaluationKeys, Parameters, PublicKey, SecretKey};
use crate::fault::{Outcome, invalid, keeps_secret, mismatch};
use crate::files::{self, stored_methods};
use crate::model::{Call, Input, read_calls, write_calls};
use crate::threads::{compute, poll, work};

/// All that a client needs of a model. It holds no weight.
#[pyclass(frozen, module = "ringfold._core")]
pub struct Plan(pub Arc<ClientPlan>);

#[pymethods]
impl Plan {
    /// Reads a client file. The arguments that are named in `public` may travel in the clear.
    #[staticmethod]
    fn load(path: &Bound<'_, PyAny>, insecure: bool, public: Vec<String>) -> Outcome<Self> {
        let (py, path) = (path.py(), files::path(path)?);
        let load = if insecure { ClientPlan::load_insecure } else { ClientPlan::load };
        compute(py, move || Ok(Self(Arc::new(load(path)?.with_public(public)?))))
    }

    /// The parameters.
    #[getter]
    fn parameters(&self) -> Parameters {
        Parameters(self.0.parameters().clone())
    }

    /// The arguments.
    #[getter]
    pub fn inputs(&self) -> Vec<Input> {
        let input = |input: &ringfold::Input| {
            Input(input.as_accepted(), self.0.public_inputs().any(|public| public == input))
        };
        self.0.inputs().iter().map(input).collect()
    }

    /// The shape of each result.
    #[getter]
    fn output_shapes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        self.0.output_shapes().map(|shape| PyTuple::new(py, shape)).collect()
    }

    /// The JSON that `compile` was given.
    #[getter]
    fn convention(&self) -> Option<String> {
        self.0.convention().map(ToString::to_string)
    }

    /// The columns and the classes as JSON, if the source is a model of a table.
    #[getter]
    fn table(&self) -> Option<String> {
        self.0.table().map(|table| serde_json::json!(table).to_string())
    }

    /// The position of the class for each row of `scores`, which hold the last result. None where the tolerance leaves it in doubt.
    fn labels(&self, scores: &Bound<'_, PyAny>) -> Outcome<Vec<Option<usize>>> {
        let classes = self.0.table().and_then(|table| table.classes.as_ref());
        let classes = classes.ok_or_else(|| invalid("the model has no classes"))?;
        let scores = Vec::from_iter(crate::values::tensor(scores)?);
        Ok(scores
            .chunks(classes.width())
            .map(|row| classes.label(row, self.0.tolerance()))
            .collect())
    }

    /// The plan whose calls have only the arguments of these `names`, in this order.
    fn only(&self, names: Vec<String>) -> Outcome<Self> {
        Ok(Self(Arc::new(self.0.only(&names)?)))
    }

    /// A request for the public argument `name`, with one of `values` for each call.
    fn public(
        &self,
        name: &str,
        values: Vec<Bound<'_, PyAny>>,
        has_rows: bool,
    ) -> Outcome<Encrypted> {
        let values = values.iter().map(crate::values::tensor).collect::<Result<Vec<_>, _>>()?;
        let request = ringfold::Encrypted::public(&self.0, name, &values)?;
        Ok(Encrypted(Arc::new(request.presented(has_rows, false))))
    }

    /// Whether the calls in a file of ciphertexts were rows, and whether they were torch tensors.
    fn presentation_of(&self, path: &Bound<'_, PyAny>) -> Outcome<(bool, bool)> {
        let (py, path) = (path.py(), files::path(path)?);
        let presentation = compute(py, || Ok(self.0.presentation_of(&path)?))?;
        Ok((presentation.has_rows, presentation.is_torch))
    }

    /// A client with a new secret key, with `secret_key`, or with `public_key` alone. Each is a key or a path.
    #[pyo3(signature = (secret_key = None, public_key = None))]
    pub fn client(
        &self,
        py: Python<'_>,
        secret_key: Option<Bound<'_, PyAny>>,
        public_key: Option<Bound<'_, PyAny>>,
    ) -> Outcome<CompiledClient> {
        let plan = self.0.clone();
        let client = match (secret_key, public_key) {
            (Some(_), Some(_)) => return Err(invalid("give secret_key or public_key, not both")),
            (None, Some(key)) => {
                let key = match key.cast::<PublicKey>() {
                    Ok(key) => key.get().0.clone(),
                    Err(_) if files::path(&key).is_ok() => files::load(&key)?,
                    Err(_) => return Err(mismatch("a PublicKey or its path", &key)),
                };
                let encryptor = compute(py, || Ok(Encryptor::new(plan, key)?))?;
                return Ok(CompiledClient(Holder::Public(Arc::new(encryptor))));
            }
            (Some(key), None) => match (key.cast::<SecretKey>(), files::path(&key)) {
                (Ok(key), _) => {
                    let key = key.get().0.clone();
                    compute(py, || Ok(Client::with_secret_key(plan, key)?))
                }
                (_, Ok(path)) => compute(py, || Ok(Client::with_secret_key_file(plan, path)?)),
                _ => Err(mismatch("a SecretKey or its path", &key)),
            },
            (None, None) => compute(py, || Ok(Client::new(plan)?)),
        };
        Ok(client?.into())
    }
}

/// The encrypted arguments, or the encrypted results, of one call or one batch.
#[pyclass(frozen, module = "ringfold")]
pub struct Encrypted(pub Arc<ringfold::Encrypted>);

stored_methods!(
    impl Encrypted {
        /// The number of rows in it; 1 for a model that takes no batch.
        #[getter]
        fn calls(&self) -> usize {
            self.0.calls()
        }

        /// Whether the arguments were rows, and whether they were torch tensors.
        #[getter]
        fn _presentation(&self) -> (bool, bool) {
            (self.0.presentation().has_rows, self.0.presentation().is_torch)
        }

        fn __repr__(&self) -> String {
            format!("Encrypted(calls={})", self.0.calls())
        }
    }
);

/// Calls `run` with a reference to each of `requests`.
pub fn with_each<T>(
    requests: &[Py<Encrypted>],
    run: impl FnOnce(&[&ringfold::Encrypted]) -> T,
) -> T {
    run(&Vec::from_iter(requests.iter().map(|request| &*request.get().0)))
}

#[derive(Clone)]
enum Holder {
    Secret(Arc<Client>),
    Public(Arc<Encryptor>),
}

impl Holder {
    fn sender(&self) -> ringfold_client::Sender<'_> {
        match self {
            Self::Secret(client) => client.sender(),
            Self::Public(encryptor) => encryptor.sender(),
        }
    }
}

/// The holder of a secret key, or a third party with its public key.
#[pyclass(frozen, module = "ringfold._core")]
pub struct CompiledClient(Holder);

impl CompiledClient {
    /// The client, for something that `needs` its secret key.
    fn holder(&self, needs: &str) -> Outcome<Arc<Client>> {
        match &self.0 {
            Holder::Secret(client) => Ok(client.clone()),
            Holder::Public(_) => Err(invalid(format!(
                "{needs} needs the secret key; this client has only the public key"
            ))),
        }
    }
}

impl From<Client> for CompiledClient {
    fn from(client: Client) -> Self {
        Self(Holder::Secret(Arc::new(client)))
    }
}

#[pymethods]
impl CompiledClient {
    /// The keys that a server needs. They are made once.
    #[getter]
    fn evaluation_keys(&self, py: Python<'_>) -> Outcome<EvaluationKeys> {
        let client = self.holder("making evaluation keys")?;
        work(py, move || Ok(EvaluationKeys(client.evaluation_keys()?.clone())))
    }

    /// The key with which others encrypt for this client.
    #[getter]
    fn public_key(&self, py: Python<'_>) -> Outcome<PublicKey> {
        match &self.0 {
            Holder::Secret(client) => compute(py, || Ok(PublicKey(client.public_key()?.clone()))),
            Holder::Public(encryptor) => Ok(PublicKey(encryptor.public_key().clone())),
        }
    }

    /// The secret key, if this client has it.
    #[getter]
    fn secret_key(&self) -> Outcome<SecretKey> {
        Ok(SecretKey(self.holder("this")?.secret_key().clone()))
    }

    /// With noise flooding, the runs whose results may still be decrypted.
    #[getter]
    fn decryptions_left(&self) -> Outcome<Option<u64>> {
        Ok(self.holder("decrypting")?.decryptions_left())
    }

    /// Encrypts many calls of `plan`, which is its own or a part of that, as many together as the batch size allows.
    fn encrypt_all(
        &self,
        plan: &Plan,
        calls: &Bound<'_, PyAny>,
        has_rows: bool,
        as_torch: bool,
    ) -> Outcome<Encrypted> {
        let (holder, plan, read) = (self.0.clone(), plan.0.clone(), read_calls(calls)?);
        work(calls.py(), move || {
            let encrypted = holder.sender().with_plan(&plan).encrypt(&read)?;
            Ok(Encrypted(Arc::new(encrypted.presented(has_rows, as_torch))))
        })
    }

    /// Writes what `encrypt_all` gives to `path`, a few ciphertexts at a time.
    fn encrypt_to_file(
        &self,
        path: &Bound<'_, PyAny>,
        plan: &Plan,
        calls: &Bound<'_, PyAny>,
        has_rows: bool,
        as_torch: bool,
    ) -> Outcome<()> {
        let (holder, path, read) = (self.0.clone(), files::path(path)?, read_calls(calls)?);
        let plan = plan.0.clone();
        work(calls.py(), move || {
            let sender = holder.sender().with_plan(&plan);
            Ok(sender.write(&read, &path, (has_rows, as_torch), &poll)?)
        })
    }

    /// Decrypts the results in the file at `path`, a few ciphertexts at a time.
    fn decrypt_file<'py>(&self, path: &Bound<'py, PyAny>) -> Outcome<Vec<Call<'py>>> {
        let (py, client, path) = (path.py(), self.holder("decrypting")?, files::path(path)?);
        Ok(write_calls(py, &work(py, move || Ok(client.decrypt_file_polled(&path, &poll)?))?)?)
    }

    /// Decrypts the results of every call.
    fn decrypt_all<'py>(&self, py: Python<'py>, results: &Encrypted) -> Outcome<Vec<Call<'py>>> {
        let (client, results) = (self.holder("decrypting")?, results.0.clone());
        Ok(write_calls(py, &work(py, move || Ok(client.decrypt_all(&results)?))?)?)
    }

    fn __reduce__(&self) -> Outcome<()> {
        Err(keeps_secret("a client"))
    }

    fn __repr__(&self) -> String {
        match &self.0 {
            Holder::Secret(client) => format!("<{client:?}>"),
            Holder::Public(encryptor) => {
                format!("<Client for secret key {}>", encryptor.public_key().secret_id())
            }
        }
    }
}

/// A model that is linked to one client's keys. It can hold no secret key.
#[pyclass(frozen, module = "ringfold._core")]
pub struct CompiledServer {
    pub server: ringfold::Server,
    /// Whether a run of the model has encoded its weights. Until then runs take turns, so that only one does.
    pub is_warm: Arc<Turn<bool>>,
}

#[pymethods]
impl CompiledServer {
    /// Where it evaluates.
    #[getter]
    fn device(&self) -> String {
        self.server.device()
    }

    /// This server, with `requests` that join each of its runs.
    fn bind(&self, py: Python<'_>, requests: Vec<Py<Encrypted>>) -> Outcome<Self> {
        let server = compute(py, || Ok(with_each(&requests, |all| self.server.bind(all))?))?;
        Ok(Self { server, is_warm: Arc::default() })
    }

    /// Evaluates the model on every call that `requests` make together.
    fn run(&self, py: Python<'_>, requests: Vec<Py<Encrypted>>) -> Outcome<Encrypted> {
        let (server, is_warm) = (self.server.clone(), self.is_warm.clone());
        work(py, move || {
            // Each call has a pool of threads to itself, so the holder never waits for one that waits here.
            let mut turn = Some(is_warm.take()).filter(|is_warm| !**is_warm);
            let results = with_each(&requests, |all| server.run_together(all, poll))?;
            turn.iter_mut().for_each(|is_warm| **is_warm = true);
            Ok(Encrypted(Arc::new(results)))
        })
    }

    /// Evaluates from the files `inputs` to the file `output`, and skips what an earlier job finished.
    fn run_files<'py>(
        &self,
        inputs: Vec<Bound<'py, PyAny>>,
        output: &Bound<'py, PyAny>,
    ) -> Outcome<Bound<'py, PyDict>> {
        let (py, server) = (output.py(), self.server.clone());
        let inputs = inputs.iter().map(files::path).collect::<Result<Vec<_>, _>>()?;
        let output = files::path(output)?;
        let done = work(py, move || Ok(server.run_files(&inputs, output, |_| poll())?))?;
        Ok(crate::distributed::counts(py, done)?)
    }
}
