//! Bootstrapping: a ciphertext with no levels left gets them back, with no secret key.
//!
//! | Part | Runs under | Leaves |
//! | --- | --- | --- |
//! | Slots to coefficients | the base primes | the values as coefficients m |
//! | Modulus raise | the first prime q, then all | the coefficients m + q·I, for small integers I |
//! | Coefficients to slots | the circuit's top levels | those numbers in the slots |
//! | Modular reduction | the circuit's other levels | m, as a sine, over the ordinary primes |
//!
//! With the transform to the coefficients first, it runs on three primes, real values need one reduction,
//! and the error does not depend on how the values are spread.

mod design;
mod dft;
mod keys;
mod matrices;
mod noise;
mod plan;
mod range;
mod reduction;
mod request;
mod tape;
mod work;

use num_complex::Complex64;

pub(crate) use self::design::Design;
use self::dft::Direction;
pub use self::keys::BootstrapKey;
use self::keys::CircuitKeys;
pub(crate) use self::matrices::Matrices;
pub use self::noise::BootstrapError;
pub use self::plan::{BootstrapOptions, BootstrapPlan};
pub use self::request::Bootstrapping;
pub use self::work::{BootstrapPrimitive, BootstrapWork};
use crate::{Ciphertext, Engine, KeySource, Result};

impl Engine {
    /// The values of `a` at the plan's depth, with the standard scale there.
    ///
    /// `a` has two components and any depth. Its slots must have the plan's period and lie within its
    /// bound. If `a` is [tracked](Ciphertext), decryption refuses what breaking either has spoiled; otherwise
    /// nothing can check them.
    ///
    /// ```
    /// use ringfold_ckks::{BootstrapOptions, Bootstrapping, Engine, KeyPlan, ParameterSpec};
    ///
    /// let spec = ParameterSpec::from_levels(8, 3, 40).with_bootstrapping(Bootstrapping::new(16));
    /// let parameters = spec.build_insecure()?; // a secure ring has log N = 16
    /// let plan = parameters.bootstrap_plan(BootstrapOptions::default().with_real(true))?;
    /// let mut wanted = KeyPlan::new(&parameters);
    /// plan.require_keys(&mut wanted)?;
    /// let engine = Engine::new(&parameters);
    /// let secret = engine.generate_secret_key()?;
    /// let keys = engine.generate_keys(&secret, &wanted)?;
    ///
    /// let spent = engine.mod_switch(&engine.encrypt_values(&[0.5, -1.0], &secret)?, 3)?;
    /// let fresh = engine.bootstrap(&spent, &plan, &keys)?;
    /// assert_eq!(fresh.levels(), 3);
    /// assert!((engine.decrypt_values(&fresh, &secret)?[1] + 1.0).abs() < 2e-5);
    /// # Ok::<(), ringfold_ckks::Error>(())
    /// ```
    pub fn bootstrap(
        &self,
        a: &Ciphertext,
        plan: &BootstrapPlan,
        keys: &dyn KeySource,
    ) -> Result<Ciphertext> {
        let raised = self.raise_modulus(&self.slots_to_coefficients(a, plan, keys)?, plan, keys)?;
        let (real, imaginary) = self.coefficients_to_slots(&raised, plan, keys)?;
        let real = self.reduce_modulo(&real, plan, keys)?;
        let Some(imaginary) = imaginary else { return real.bootstrapping(a, plan) };
        let imaginary = self.turn(&self.reduce_modulo(&imaginary, plan, keys)?, Complex64::I)?;
        self.add(&real, &imaginary)?.bootstrapping(a, plan)
    }

    /// An engine on this device for the plan's [circuit](BootstrapPlan::circuit_parameters).
    pub fn circuit_engine(&self, plan: &BootstrapPlan) -> Result<Self> {
        self.parameters().check_same(&plan.parameters)?;
        self.view(&plan.circuit)
    }

    /// The first part of a bootstrap. The result is at the last depth, and its coefficients over its scale
    /// are the values of `a` over the bound.
    ///
    /// With n the period and j' the reversal of j's log n bits, the real part of slot j goes to
    /// coefficient j'·N/2n, and the imaginary part N/2 places later.
    pub fn slots_to_coefficients(
        &self,
        a: &Ciphertext,
        plan: &BootstrapPlan,
        keys: &dyn KeySource,
    ) -> Result<Ciphertext> {
        self.parameters().check_same(&plan.parameters)?;
        a.components_for::<2>("bootstrap")?;
        let a = self.to_ntt(&self.mod_switch(a, self.parameters().levels())?)?;
        let factor = plan.entry_factor(a.scale())?;
        let scale = a.scale() * plan.options.bound * factor;
        let a = a.map(scale, |x| self.rns().multiply_rounded(x, factor))?;
        let apply = |a, stage| self.linear_transform(&a, &self.matrix(plan, stage)?, keys);
        plan.stages(Direction::ToCoefficients).into_iter().try_fold(a, apply)
    }

    /// The second part. It divides `a` down to the first prime q, and reads it under the
    /// [circuit's parameters](BootstrapPlan::circuit_parameters). Each coefficient gains a multiple of q,
    /// from -15 to 15, and those that the period does not use are cleared.
    pub fn raise_modulus(
        &self,
        a: &Ciphertext,
        plan: &BootstrapPlan,
        keys: &dyn KeySource,
    ) -> Result<Ciphertext> {
        let (circuit, sparse) = (self.circuit_engine(plan)?, self.view(&plan.sparse)?);
        a.components_for::<2>("raise_modulus")?;
        let a = self.to_ntt(&self.mod_switch(a, self.parameters().levels())?)?;
        let rest: f64 = self.parameters().base_primes()[1..].iter().map(|&q| q as f64).product();
        let low = a.map(a.scale() / rest, |x| sparse.rns().adopt_divided(x))?;
        let low = sparse.switch_key(&low, &sparse.circuit_keys(&a, plan, keys))?;
        let keys = circuit.circuit_keys(&a, plan, keys);
        let raised = low.map(low.scale(), |x| circuit.rns().adopt_extended(x))?;
        let fold = |a: Ciphertext, step| {
            let sum = circuit.add(&a, &circuit.rotate(&a, step, &keys)?)?;
            circuit.reinterpret_scale(&sum, 2.0 * a.scale())
        };
        plan.trace_steps().try_fold(circuit.switch_key(&raised, &keys)?, fold)
    }

    /// The third part, which undoes the first for a [raised](Self::raise_modulus) ciphertext. It gives
    /// the real parts and, unless the plan is for real values, the imaginary parts, both as real slots.
    pub fn coefficients_to_slots(
        &self,
        a: &Ciphertext,
        plan: &BootstrapPlan,
        keys: &dyn KeySource,
    ) -> Result<(Ciphertext, Option<Ciphertext>)> {
        let circuit = self.circuit_engine(plan)?;
        let keys = circuit.circuit_keys(a, plan, keys);
        let mut a = a.clone();
        for stage in plan.stages(Direction::ToSlots) {
            a = circuit.linear_transform_rescale(&a, &self.matrix(plan, stage)?, &keys)?;
            a = circuit.reinterpret_scale(&a, a.scale() * stage.radix() as f64)?;
        }
        let half = circuit.reinterpret_scale(&a, 2.0 * a.scale())?;
        let mirrored = circuit.conjugate(&half, &keys)?;
        let imaginary = (!plan.options.is_real)
            .then(|| circuit.turn(&circuit.subtract(&half, &mirrored)?, -Complex64::I));
        Ok((circuit.add(&half, &mirrored)?, imaginary.transpose()?))
    }

    /// The last part. It removes the multiples of the first prime from one result of
    /// [`coefficients_to_slots`](Self::coefficients_to_slots), and multiplies by the bound. The result has
    /// the ordinary parameters, the plan's depth and the standard scale.
    pub fn reduce_modulo(
        &self,
        a: &Ciphertext,
        plan: &BootstrapPlan,
        keys: &dyn KeySource,
    ) -> Result<Ciphertext> {
        let (circuit, design) = (self.circuit_engine(plan)?, plan.design());
        let keys = circuit.circuit_keys(a, plan, keys);
        let a = circuit.mod_switch(a, design.reduction_depth())?;
        let (standard, landing) =
            (plan.circuit.scale(a.depth()), self.parameters().scale(plan.depth()));
        let ratio = a.scale() * design.reduction.width() / standard;
        let factor = noise::sine_factor(ratio, plan.options.bound, design.last_scale(), landing);
        let argument = circuit.reinterpret_scale(&a, standard)?;
        let argument = circuit.add_scalar(&argument, design.reduction.argument(0.0))?;
        let evaluate = |a, series| circuit.automatic(&keys).polynomial(&a, series);
        let sine = design.reduction.steps(factor).iter().try_fold(argument, evaluate)?;
        debug_assert_eq!(sine.levels(), 0);
        sine.map(landing, |x| self.rns().adopt(x, plan.depth()))
    }

    /// `a` times i or -i. Those are monomials, so this is exact and takes no level.
    fn turn(&self, a: &Ciphertext, unit: Complex64) -> Result<Ciphertext> {
        self.multiply_plaintext(a, &self.encode_complex(&[unit], a.depth(), 1.0)?)
    }

    fn circuit_keys<'a>(
        &'a self,
        a: &Ciphertext,
        plan: &'a BootstrapPlan,
        keys: &'a dyn KeySource,
    ) -> CircuitKeys<'a> {
        CircuitKeys { view: self, plan, keys, secret_id: a.secret_id() }
    }
}
