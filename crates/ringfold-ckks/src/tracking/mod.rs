//! What a ciphertext should hold, so that decryption gives the right values or an error.
//!
//! Encryption attaches a [`Record`] of the slots to the ciphertext, and each operation repeats itself on that record in
//! `f64`. Values are followed slot by slot because intervals grow without limit in iterations such as x·(1 - x).
//!
//! No operation fails or changes its result for what a record says. Only [`check`] reports on one, to a caller who
//! gives a secret key of the right identity, so evaluating shows nothing of it. That is early enough:
//! sums, products and rescales are exact modulo Q, so a value that wraps does harm only if it is still too large
//! when it is decrypted or bootstrapped.
//!
//! A ciphertext that is built from polynomials has no record, and neither has any result that it enters.

mod check;
mod domains;
mod slots;
mod spoilage;

use std::sync::Arc;

use zeroize::Zeroizing;

pub(crate) use self::slots::Slots;
pub use self::spoilage::Spoilage;
use crate::{Ciphertext, Parameters};

/// The kinds of operation, as an error names them.
pub(crate) mod step {
    pub(crate) const ENCRYPTION: &str = "the encryption";
    pub(crate) const SUM: &str = "a sum";
    pub(crate) const PRODUCT: &str = "a product";
    pub(crate) const DROP: &str = "a drop of levels";
    pub(crate) const NEW_SCALE: &str = "a change of scale";
    pub(crate) const LINEAR_TRANSFORM: &str = "a linear transform";
    pub(crate) const POLYNOMIAL: &str = "a polynomial";
    pub(crate) const BOOTSTRAP: &str = "a bootstrap";
}

/// The secret side of one ciphertext.
pub(crate) struct Record {
    /// The result of exact arithmetic.
    values: Slots,
    damage: Option<Damage>,
    /// The largest value over the [`room`] for it.
    load: Zeroizing<f64>,
    /// The step that the error for a wrap would name.
    blamed: &'static str,
}

/// What became of the slots after some left the domain of a step. The rest equal the exact values, so a damaged slot
/// that is masked or never read refuses nothing.
struct Damage {
    held: Slots,
    cause: Zeroizing<Spoilage>,
}

impl Record {
    /// The slots that the ciphertext has, noise aside.
    fn held(&self) -> &Slots {
        self.damage.as_ref().map_or(&self.values, |damage| &damage.held)
    }
}

/// The magnitude at which a coefficient over `scale` wraps round the modulus of `depth`.
fn room(parameters: &Parameters, depth: usize, scale: f64) -> f64 {
    libm::exp2(parameters.log_q(depth) - 1.0 - libm::log2(scale))
}

impl Ciphertext {
    /// This fresh encryption of `values`.
    pub(crate) fn recording(self, values: Slots) -> Self {
        self.recorded(step::ENCRYPTION, None, values, None)
    }

    /// This result of a step that leaves the values of `a`, and the room for them, as they are.
    pub(crate) fn keeping(self, a: &Self) -> Self {
        self.with_record(a.record().cloned())
    }

    /// This result of a `step` that does `f` to the slots of `a`.
    pub(crate) fn following(
        self,
        step: &'static str,
        a: &Self,
        f: impl Fn(&Slots) -> Slots,
    ) -> Self {
        self.joining(step, a, a, |a, _| f(a))
    }

    /// This result of a step that does `f` to the slots of `a`, and changes no magnitude.
    pub(crate) fn rearranging(self, a: &Self, f: impl Fn(&Slots) -> Slots) -> Self {
        let Some(record) = a.record() else { return self };
        self.following(record.blamed, a, f)
    }

    /// This result of a `step` that does `f` to the slots of `a` and `b`.
    pub(crate) fn joining(
        self,
        step: &'static str,
        a: &Self,
        b: &Self,
        f: impl Fn(&Slots, &Slots) -> Slots,
    ) -> Self {
        let (Some(a), Some(b)) = (a.record(), b.record()) else { return self.untracked() };
        let damage = (a.damage.as_ref().or(b.damage.as_ref()))
            .map(|first| Damage { held: f(a.held(), b.held()), cause: first.cause.clone() });
        let larger = if *a.load >= *b.load { a } else { b };
        self.recorded(step, Some(larger), f(&a.values, &b.values), damage)
    }

    fn recorded(
        self,
        step: &'static str,
        operand: Option<&Record>,
        values: Slots,
        damage: Option<Damage>,
    ) -> Self {
        let load = values.peak() / room(self.parameters(), self.depth(), self.scale());
        // A step that adds little to values that were too large already is not the cause.
        let earlier = operand.filter(|operand| *operand.load > 1.0 && load / 2.0 <= *operand.load);
        let blamed = earlier.map_or(step, |operand| operand.blamed);
        self.with_record(Some(Arc::new(Record { values, damage, load: load.into(), blamed })))
    }
}
