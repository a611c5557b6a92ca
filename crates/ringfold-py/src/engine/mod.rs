//! The scheme for Python: parameters, keys, ciphertexts with operators, and the Engine.

mod arithmetic;
mod ciphertext;
mod keyring;
mod keys;
mod parameters;

use std::sync::Arc;

use pyo3::prelude::*;
use ringfold::ckks::{self, BootstrapOptions, KeyKind, KeyPlan};
use ringfold::runtime::required_keys;

use self::arithmetic::{Clear, Form, Manner, Operand, Packed};
pub use self::ciphertext::{Ciphertext, Plaintext};
pub use self::keyring::Keyring;
pub use self::keys::{EvaluationKeys, PublicKey, SecretKey};
pub use self::parameters::Parameters;
use crate::compilation::Compilation;
use crate::fault::{Outcome, invalid, keeps_secret, mismatch, unsupported};
use crate::ir::Program;
use crate::threads::{compute, work};

/// Encrypts, evaluates and decrypts under one set of parameters.
///
/// `Engine(parameters)` draws a secret key, or takes `secret_key`, and makes every other key when it is first used.
/// Given only `public_key` or `evaluation_keys`, an engine has those alone, and cannot decrypt.
/// With `backend="cuda"` or `"opencl"` it evaluates on a GPU, and does all work on secrets on the processor.
///
/// Operators on ciphertexts align, relinearize and rescale. The methods here take one step each, and convert nothing.
#[pyclass(frozen, module = "ringfold")]
pub struct Engine(Arc<Keyring>);

impl Engine {
    pub fn keyring(&self) -> &Arc<Keyring> {
        &self.0
    }

    /// The ciphertext that `step` makes of `a`.
    fn step(
        &self,
        py: Python<'_>,
        a: &Ciphertext,
        step: impl FnOnce(&ckks::Engine, &ckks::Ciphertext) -> ckks::Result<ckks::Ciphertext> + Send,
    ) -> Outcome<Ciphertext> {
        let a = a.packed_for(&self.0);
        self.0.evaluate(py, |keyring| Ok(a.holding(step(&keyring.engine, &a.ciphertext)?)))
    }

    /// The depth at which `levels` are left.
    fn depth(&self, levels: i64) -> Outcome<usize> {
        let all = self.0.engine.parameters().levels();
        let depth = usize::try_from(levels).ok().and_then(|levels| all.checked_sub(levels));
        depth.ok_or_else(|| {
            invalid(format!("levels is {levels}; these parameters allow 0 to {all}"))
        })
    }

    /// The keys of a Program, of a Compilation, or of key requirements.
    fn plan(&self, source: &Bound<'_, PyAny>, entry: &str) -> Outcome<KeyPlan> {
        let (py, parameters) = (source.py(), self.0.engine.parameters());
        if source.is_instance_of::<Compilation>() {
            let entry: String = source.getattr("entry")?.extract()?;
            return self.plan(&source.getattr("program")?, &entry);
        }
        if let Ok(program) = source.cast::<Program>() {
            let (program, entry, parameters) =
                (program.get().0.read(), entry.to_owned(), parameters.clone());
            return work(py, move || {
                program.verify_structure()?;
                Ok(required_keys(&program, &entry, &parameters)?)
            });
        }
        if !source.hasattr("rotation_steps")? {
            return Err(mismatch("a Program, a Compilation or key requirements", source));
        }
        let steps: Vec<i64> = source.getattr("rotation_steps")?.extract()?;
        let [relinearization, conjugation] =
            ["relinearization", "conjugation"].map(|name| source.getattr(name)?.is_truthy());
        let mut plan = KeyPlan::new(parameters);
        require(&mut plan, &steps, relinearization?, conjugation?)?;
        Ok(plan)
    }
}

fn require(
    plan: &mut KeyPlan,
    steps: &[i64],
    relinearization: bool,
    conjugation: bool,
) -> Outcome<()> {
    let mut kinds = (steps.iter().map(|&step| KeyKind::Rotation(step)))
        .chain(relinearization.then_some(KeyKind::Relinearization))
        .chain(conjugation.then_some(KeyKind::Conjugation));
    Ok(kinds.try_for_each(|kind| plan.require(kind, 0))?)
}

/// The keys that bootstrap a tensor of any size.
fn require_bootstrap(keys: &mut KeyPlan) -> ckks::Result<()> {
    let parameters = keys.parameters().clone();
    let longest = parameters.bootstrap_plan(BootstrapOptions::default())?.period();
    (0..=longest.ilog2()).try_for_each(|bits| {
        let options = BootstrapOptions::default().with_period(1 << bits);
        parameters.bootstrap_plan(options)?.require_keys(keys)
    })
}

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (parameters, *, secret_key = None, public_key = None, evaluation_keys = None, backend = None))]
    fn new(
        py: Python<'_>,
        #[pyo3(from_py_with = crate::fault::argument)] parameters: PyRef<'_, Parameters>,
        #[pyo3(from_py_with = crate::fault::argument)] secret_key: Option<PyRef<'_, SecretKey>>,
        #[pyo3(from_py_with = crate::fault::argument)] public_key: Option<PyRef<'_, PublicKey>>,
        #[pyo3(from_py_with = crate::fault::argument)] evaluation_keys: Option<
            PyRef<'_, EvaluationKeys>,
        >,
        #[pyo3(from_py_with = crate::fault::argument)] backend: Option<String>,
    ) -> Outcome<Self> {
        let backend = crate::backend::backend(py, backend.as_deref().unwrap_or("cpu"))?;
        let (parameters, secret_key) = (&*parameters, secret_key.as_deref());
        let (public_key, evaluation_keys) = (public_key.as_deref(), evaluation_keys.as_deref());
        let keyring = compute(py, || {
            let engine = ckks::Engine::on(&parameters.0, backend)?;
            if secret_key.is_none() && public_key.is_none() && evaluation_keys.is_none() {
                return Keyring::generate(engine);
            }
            let keys = evaluation_keys.map(|keys| keys.0.clone()).unwrap_or_default();
            let keyring = Keyring::public(engine, public_key.map(|key| key.0.clone()), keys);
            secret_key
                .into_iter()
                .try_fold(keyring, |keyring, key| keyring.with_secret(key.0.clone()))
        })?;
        Ok(Self(Arc::new(keyring)))
    }

    /// The parameters.
    #[getter]
    fn parameters(&self) -> Parameters {
        Parameters(self.0.engine.parameters().clone())
    }

    /// Where it evaluates, such as `cpu (avx2)`.
    #[getter]
    fn device(&self) -> String {
        self.0.engine.device_name()
    }

    /// Waits until a GPU has done all that was asked of it, as before reading a clock. Decrypting and saving wait too.
    fn synchronize(&self, py: Python<'_>) -> Outcome<()> {
        compute(py, || Ok(self.0.engine.synchronize()?))
    }

    /// Whether this engine holds a secret key.
    #[getter]
    fn has_secret(&self) -> bool {
        self.0.has_secret()
    }

    /// The secret key, to be saved.
    #[getter]
    fn secret_key(&self) -> Outcome<SecretKey> {
        self.0.secret_key()
    }

    /// The key with which others encrypt for this engine.
    #[getter]
    fn public_key(&self, py: Python<'_>) -> Outcome<PublicKey> {
        compute(py, || self.0.public_key().map(PublicKey))
    }

    /// The keys that a Program, a Compilation or key requirements call for, and those that are named.
    ///
    /// A roll's keys depend on its tensor's shape, so `shapes` gives those of arguments whose types have none.
    /// With no argument, it gives the keys that have been made so far.
    #[pyo3(signature = (
        source = None, /, *, entry = "main", rotations = Vec::new(), relinearization = false, conjugation = false,
        bootstrap = false, shapes = None
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn evaluation_keys(
        &self,
        py: Python<'_>,
        source: Option<Bound<'_, PyAny>>,
        entry: &str,
        rotations: Vec<i64>,
        relinearization: bool,
        conjugation: bool,
        bootstrap: bool,
        shapes: Option<Bound<'_, PyAny>>,
    ) -> Outcome<EvaluationKeys> {
        let shaped = shapes
            .map(|shapes| crate::from_package(py, "ir", "_shaped")?.call1((&source, entry, shapes)))
            .transpose()?;
        let mut plan = match source {
            Some(source) => self.plan(&source, entry)?,
            None if rotations.is_empty() && !(relinearization || conjugation || bootstrap) => {
                return Ok(EvaluationKeys(self.0.held_keys()));
            }
            None => KeyPlan::new(self.0.engine.parameters()),
        };
        // Readiness knows no shapes, so the keys that it looks for stay.
        if let Some(shaped) = shaped {
            self.plan(&shaped, entry)?
                .iter()
                .try_for_each(|(kind, depth)| plan.require(kind, depth))?;
        }
        require(&mut plan, &rotations, relinearization, conjugation)?;
        if bootstrap {
            require_bootstrap(&mut plan)?;
        }
        let keyring = self.0.clone();
        work(py, move || keyring.keys_for(&plan).map(EvaluationKeys))
    }

    /// Encodes real or complex numbers of any shape. `levels` and `scale` default to a fresh ciphertext's.
    #[pyo3(signature = (values, *, levels = None, scale = None))]
    fn encode(
        &self,
        values: &Bound<'_, PyAny>,
        levels: Option<i64>,
        scale: Option<f64>,
    ) -> Outcome<Plaintext> {
        // The values may be about to be encrypted, so they do not go to a GPU until one uses them.
        let (engine, clear) = (self.0.engine.host(), Clear::read(values)?);
        let depth = levels.map_or(Ok(0), |levels| self.depth(levels))?;
        let (form, scale) = (clear.form(), scale.unwrap_or(engine.parameters().scale(depth)));
        let plaintext = compute(values.py(), || clear.encode(engine, &form, depth, scale))?;
        Ok(Plaintext { plaintext, form })
    }

    /// The values of a plaintext, in the shape that was encoded.
    fn decode<'py>(&self, py: Python<'py>, plaintext: &Plaintext) -> Outcome<Bound<'py, PyAny>> {
        let slots = compute(py, || Ok(self.0.engine.decode_complex(&plaintext.plaintext)?))?;
        Ok(plaintext.form.unpack(py, &slots)?)
    }

    /// Encrypts a Plaintext, or whatever `encode` takes.
    #[pyo3(signature = (values, *, levels = None, scale = None))]
    fn encrypt(
        &self,
        values: &Bound<'_, PyAny>,
        levels: Option<i64>,
        scale: Option<f64>,
    ) -> Outcome<Ciphertext> {
        let encoded;
        let Plaintext { plaintext, form } = match values.cast::<Plaintext>() {
            Ok(_) if levels.is_some() || scale.is_some() => {
                return Err(invalid(
                    "a Plaintext has its own levels and scale; give them to encode",
                ));
            }
            Ok(plaintext) => plaintext.get(),
            Err(_) => {
                encoded = self.encode(values, levels, scale)?;
                &encoded
            }
        };
        self.0.evaluate(values.py(), |keyring| {
            Ok(Packed { ciphertext: keyring.encrypt(plaintext)?, form: form.clone() })
        })
    }

    /// The values of `a`, in the shape that was encrypted. They are complex if any that went in were, or on request.
    ///
    /// Raises `RangeError` if values that an engine encrypted in this process have wrapped round the modulus, were too
    /// large for a bootstrap, or are lost in noise. A ciphertext that was loaded, or that a server computed, is not checked.
    #[pyo3(signature = (a, *, complex = None))]
    fn decrypt<'py>(
        &self,
        py: Python<'py>,
        a: &Ciphertext,
        complex: Option<bool>,
    ) -> Outcome<Bound<'py, PyAny>> {
        let Packed { ciphertext, form } = &a.packed;
        let slots = compute(py, || {
            Ok(self.0.engine.decode_leading(&self.0.decrypt(ciphertext)?, a.packed.count())?)
        })?;
        Ok(Form { complex: complex.unwrap_or(form.complex), ..form.clone() }.unpack(py, &slots)?)
    }

    /// `a + b`. A ciphertext or a plaintext `b` must have the levels and the scale of `a`.
    fn add(&self, a: &Ciphertext, b: &Bound<'_, PyAny>) -> Outcome<Ciphertext> {
        let (a, operand) = (a.packed_for(&self.0), Operand::read(b, &self.0)?);
        self.0.evaluate(b.py(), |keyring| keyring.add(&a, &operand, Manner::Step))
    }

    /// `a - b`, as for `add`.
    fn subtract(&self, a: &Ciphertext, b: &Bound<'_, PyAny>) -> Outcome<Ciphertext> {
        let (a, operand) = (a.packed_for(&self.0), Operand::read(b, &self.0)?);
        self.0.evaluate(b.py(), |keyring| keyring.subtract(&a, &operand, Manner::Step))
    }

    /// `a * b`, neither relinearized nor rescaled: the scales multiply, and two ciphertexts make three components.
    fn multiply(&self, a: &Ciphertext, b: &Bound<'_, PyAny>) -> Outcome<Ciphertext> {
        let (a, operand) = (a.packed_for(&self.0), Operand::read(b, &self.0)?);
        self.0.evaluate(b.py(), |keyring| keyring.multiply(&a, &operand, Manner::Step))
    }

    /// `-a`.
    fn negate(&self, py: Python<'_>, a: &Ciphertext) -> Outcome<Ciphertext> {
        self.step(py, a, ckks::Engine::negate)
    }

    /// Turns three components into two.
    fn relinearize(&self, py: Python<'_>, a: &Ciphertext) -> Outcome<Ciphertext> {
        self.step(py, a, |engine, a| engine.relinearize(a, &*self.0))
    }

    /// Divides the scale by one level's primes, and spends that level.
    fn rescale(&self, py: Python<'_>, a: &Ciphertext) -> Outcome<Ciphertext> {
        self.step(py, a, ckks::Engine::rescale)
    }

    /// Drops primes until `levels` are left; by default one fewer than now. The scale stays.
    #[pyo3(signature = (a, levels = None))]
    fn mod_switch(
        &self,
        py: Python<'_>,
        a: &Ciphertext,
        levels: Option<i64>,
    ) -> Outcome<Ciphertext> {
        let depth = levels.map(|levels| self.depth(levels)).transpose()?;
        self.step(py, a, |engine, a| engine.mod_switch(a, depth.unwrap_or(a.depth() + 1)))
    }

    /// `numpy.roll(x, step)` of the values in `a`. Unless their number is a power of two, that costs a level.
    fn rotate(&self, py: Python<'_>, a: &Ciphertext, step: i64) -> Outcome<Ciphertext> {
        self.0.evaluate(py, |keyring| keyring.roll(&a.packed_for(keyring), step))
    }

    /// The complex conjugate of every value.
    fn conjugate(&self, py: Python<'_>, a: &Ciphertext) -> Outcome<Ciphertext> {
        self.step(py, a, |engine, a| engine.conjugate(a, &*self.0))
    }

    /// The values of `a` with all `levels` again, or with as many as are asked for, which is cheaper.
    ///
    /// No value should exceed `bound`: the error grows with the cube of any excess, and past twice the bound `decrypt`
    /// refuses the result, if it is tracked. Imaginary parts are kept if any values that went in were complex, or on
    /// request; otherwise they are cleared.
    #[pyo3(signature = (a, *, levels = None, bound = 1.0, complex = None))]
    fn bootstrap(
        &self,
        py: Python<'_>,
        a: &Ciphertext,
        levels: Option<i64>,
        bound: f64,
        complex: Option<bool>,
    ) -> Outcome<Ciphertext> {
        let (form, slots) = (&a.packed.form, self.0.engine.parameters().slots());
        let options = BootstrapOptions::default()
            .with_period(form.count().map_or(slots, usize::next_power_of_two))
            .with_depth(levels.map_or(Ok(0), |levels| self.depth(levels))?)
            .with_real(!complex.unwrap_or(form.complex))
            .with_bound(bound);
        self.step(py, a, |engine, a| {
            let plan = engine.parameters().bootstrap_plan(options)?;
            engine.bootstrap(&engine.automatic(&*self.0).settle(a)?, &plan, &*self.0)
        })
    }

    /// `a` in the NTT domain, where products are taken and where fresh ciphertexts are.
    fn to_ntt(&self, py: Python<'_>, a: &Ciphertext) -> Outcome<Ciphertext> {
        self.step(py, a, ckks::Engine::to_ntt)
    }

    /// `a` in the coefficient domain.
    #[pyo3(name = "from_ntt")]
    fn to_coefficients(&self, py: Python<'_>, a: &Ciphertext) -> Outcome<Ciphertext> {
        self.step(py, a, ckks::Engine::from_ntt)
    }

    fn __reduce__(&self) -> Outcome<()> {
        Err(if self.0.has_secret() {
            keeps_secret("this Engine")
        } else {
            unsupported("an Engine cannot be pickled")
        })
    }

    fn __repr__(&self) -> String {
        let secret = if self.0.has_secret() { "a" } else { "no" };
        format!("<Engine with {secret} secret key: {}>", self.0.engine.parameters())
    }
}
