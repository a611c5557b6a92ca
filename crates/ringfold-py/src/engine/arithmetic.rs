//! NumPy's arithmetic on packed tensors.
//!
//! A tensor lies row-major in the slots, padded with zeros to a power of two, and that repeats. Operands broadcast as in
//! NumPy so long as no element of a secret has to move; anything else is refused.

use pyo3::prelude::*;
use ringfold::ckks::{self, Complex64};
use ringfold::dialects::tensor::broadcast_shapes;
use ringfold::ndarray::ArrayD;
use ringfold_files::Shaped;

use super::{Ciphertext, Keyring, Plaintext};
use crate::fault::{Outcome, invalid, unsupported};
use crate::from_package;
use crate::values::{elements, shaped};

/// What slots stand for.
#[derive(Clone)]
pub struct Form {
    /// None for bare slots, which take any operand as it is packed.
    pub shape: Option<Vec<usize>>,
    pub complex: bool,
}

impl Form {
    /// `value` with this form, to be stored.
    pub fn around<T>(&self, value: T) -> Shaped<T> {
        Shaped::new(value, self.shape.clone(), self.complex)
    }

    pub(super) fn count(&self) -> Option<usize> {
        Some(self.shape.as_ref()?.iter().product())
    }

    /// The number of elements, if padding follows them.
    fn padded_count(&self) -> Option<usize> {
        self.count().filter(|count| !count.is_power_of_two())
    }

    /// The form of a result. An `other` that `is_packed` already must lie as it should, like this one.
    fn join(&self, other: &Self, is_packed: bool) -> Outcome<Self> {
        let complex = self.complex || other.complex;
        let (Some(own), Some(others)) = (&self.shape, &other.shape) else {
            return Ok(Self { shape: None, complex });
        };
        let whole = broadcast_shapes(own, others).ok_or_else(|| {
            invalid(format!("the shapes {own:?} and {others:?} do not broadcast"))
        })?;
        let repeats = |part: &[usize]| {
            let part = &part[part.iter().take_while(|&&extent| extent == 1).count()..];
            let count: usize = part.iter().product();
            whole.ends_with(part)
                && (count.is_power_of_two() || count == whole.iter().product::<usize>())
        };
        if !repeats(own) || is_packed && !repeats(others) {
            return Err(unsupported(format!(
                "broadcasting {own:?} with {others:?} would move elements of a secret; \
                 encrypt it in the shape {whole:?}, or compile the function"
            )));
        }
        Ok(Self { shape: Some(whole), complex })
    }

    pub fn unpack<'py>(&self, py: Python<'py>, slots: &[Complex64]) -> PyResult<Bound<'py, PyAny>> {
        let shape = self.shape.clone().unwrap_or(vec![slots.len()]);
        let values = slots.iter().copied().take(shape.iter().product());
        if self.complex {
            shaped(py, &shape, values)
        } else {
            shaped(py, &shape, values.map(|z| z.re))
        }
    }
}

#[derive(Clone)]
pub struct Packed {
    pub ciphertext: ckks::Ciphertext,
    pub form: Form,
}

impl Packed {
    pub fn holding(&self, ciphertext: ckks::Ciphertext) -> Self {
        Self { ciphertext, form: self.form.clone() }
    }

    /// The number of slots that hold its elements.
    pub fn count(&self) -> usize {
        self.form.count().unwrap_or(self.ciphertext.parameters().slots())
    }

    pub fn untracked(&self) -> Self {
        self.holding(self.ciphertext.clone().untracked())
    }
}

/// Public numbers.
pub struct Clear {
    values: ArrayD<Complex64>,
    complex: bool,
}

impl Clear {
    pub fn read(object: &Bound<'_, PyAny>) -> Outcome<Self> {
        let array = from_package(object.py(), "arrays", "as_numbers")?.call1((object,))?;
        let complex = array.getattr("dtype")?.getattr("kind")?.eq("c")?;
        let values = if complex {
            elements(&array)?
        } else {
            elements::<f64>(&array)?.mapv(Complex64::from)
        };
        if values.is_empty() {
            return Err(invalid("an array with no elements cannot be encoded"));
        }
        Ok(Self { values, complex })
    }

    fn real(number: f64) -> Self {
        Self { values: ArrayD::from_elem(Vec::new(), number.into()), complex: false }
    }

    pub fn form(&self) -> Form {
        Form { shape: Some(self.values.shape().to_vec()), complex: self.complex }
    }

    pub fn reciprocal(self) -> Outcome<Self> {
        if self.values.iter().any(|value| *value == Complex64::ZERO) {
            return Err(invalid("a ciphertext cannot be divided by zero"));
        }
        let invert = |z: Complex64| if z.im == 0.0 { z.re.recip().into() } else { z.finv() };
        Ok(Self { values: self.values.mapv(invert), ..self })
    }

    fn real_number(&self) -> Option<f64> {
        self.values.first().filter(|z| self.values.len() == 1 && z.im == 0.0).map(|z| z.re)
    }

    /// Encodes these numbers, broadcast to `form`.
    pub fn encode(
        &self,
        engine: &ckks::Engine,
        form: &Form,
        depth: usize,
        scale: f64,
    ) -> Outcome<ckks::Plaintext> {
        let spread = form.shape.as_deref().and_then(|shape| self.values.broadcast(shape));
        let (spread, slots) = (spread.unwrap_or(self.values.view()), engine.parameters().slots());
        if spread.len() > slots {
            return Err(ckks::Error::TooManyValues { count: spread.len(), slots }.into());
        }
        let mut period: Vec<_> = spread.iter().copied().collect();
        period.resize(period.len().next_power_of_two(), Complex64::ZERO);
        Ok(engine.encode_complex(&period, depth, scale)?)
    }
}

/// The second operand of an operation.
pub enum Operand {
    Secret(Packed),
    Encoded(ckks::Plaintext, Form),
    Clear(Clear),
}

impl Operand {
    /// `object` as an operand for `keyring`.
    pub fn read(object: &Bound<'_, PyAny>, keyring: &Keyring) -> Outcome<Self> {
        Ok(if let Ok(secret) = object.cast::<Ciphertext>() {
            Self::Secret(secret.get().packed_for(keyring))
        } else if let Ok(encoded) = object.cast::<Plaintext>() {
            Self::Encoded(encoded.get().plaintext.clone(), encoded.get().form.clone())
        } else {
            Self::Clear(Clear::read(object)?)
        })
    }

    fn joined(&self, a: &Packed) -> Outcome<Form> {
        match self {
            Self::Secret(Packed { form, .. }) | Self::Encoded(_, form) => a.form.join(form, true),
            Self::Clear(clear) => a.form.join(&clear.form(), false),
        }
    }
}

/// Whether an operation also aligns, relinearizes and rescales.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Step,
    Automatic,
}

impl Keyring {
    /// `a` as an operand. Its parameters are checked before anything is encoded for its depth.
    fn settled(&self, a: &ckks::Ciphertext, manner: Manner) -> ckks::Result<ckks::Ciphertext> {
        let (expected, found) = (self.engine.parameters().clone(), a.parameters().clone());
        if expected != found {
            return Err(ckks::Error::ParametersMismatch { expected, found });
        }
        if manner == Manner::Step { Ok(a.clone()) } else { self.engine.automatic(self).settle(a) }
    }

    pub(super) fn negate(&self, a: &Packed) -> Outcome<Packed> {
        Ok(a.holding(self.engine.negate(&a.ciphertext)?))
    }

    pub(super) fn add(&self, a: &Packed, b: &Operand, manner: Manner) -> Outcome<Packed> {
        let (engine, form) = (&self.engine, b.joined(a)?);
        let a = self.settled(&a.ciphertext, manner)?;
        let ciphertext = match b {
            Operand::Secret(b) if manner == Manner::Step => engine.add(&a, &b.ciphertext)?,
            Operand::Secret(b) => engine.automatic(self).add(&a, &b.ciphertext)?,
            Operand::Encoded(plaintext, _) => engine.add_plaintext(&a, plaintext)?,
            // A number stays out of the padding, where it could grow past the modulus unseen.
            Operand::Clear(clear) => {
                match clear.real_number().filter(|_| form.padded_count().is_none()) {
                    Some(number) => engine.add_scalar(&a, number)?,
                    None => engine
                        .add_plaintext(&a, &clear.encode(engine, &form, a.depth(), a.scale())?)?,
                }
            }
        };
        Ok(Packed { ciphertext, form })
    }

    pub(super) fn subtract(&self, a: &Packed, b: &Operand, manner: Manner) -> Outcome<Packed> {
        match b {
            Operand::Secret(b) => self.add(a, &Operand::Secret(self.negate(b)?), manner),
            _ => self.negate(&self.add(&self.negate(a)?, b, manner)?),
        }
    }

    pub(super) fn multiply(&self, a: &Packed, b: &Operand, manner: Manner) -> Outcome<Packed> {
        let (engine, automatic, form) = (&self.engine, self.engine.automatic(self), b.joined(a)?);
        let (a, is_step) = (self.settled(&a.ciphertext, manner)?, manner == Manner::Step);
        let finish = |product| if is_step { Ok(product) } else { engine.rescale(&product) };
        let factor_scale = || {
            engine.parameters().check_depth(a.depth() + usize::from(!is_step))?;
            Ok::<_, ckks::Error>(engine.parameters().factor_scale(a.scale(), a.depth()))
        };
        let ciphertext = match b {
            Operand::Secret(b) if is_step => engine.multiply(&a, &b.ciphertext)?,
            Operand::Secret(b) => automatic.multiply(&a, &b.ciphertext)?,
            Operand::Encoded(plaintext, _) => finish(engine.multiply_plaintext(&a, plaintext)?)?,
            Operand::Clear(clear) => match clear.real_number() {
                Some(number) if is_step => engine.multiply_scalar(&a, number, factor_scale()?)?,
                Some(number) => automatic.multiply_scalar(&a, number)?,
                None => {
                    let factor = clear.encode(engine, &form, a.depth(), factor_scale()?)?;
                    finish(engine.multiply_plaintext(&a, &factor)?)?
                }
            },
        };
        Ok(Packed { ciphertext, form })
    }

    /// `a` to a whole power, in `ceil(log2(exponent))` levels.
    pub(super) fn power(&self, a: &Packed, exponent: u32) -> Outcome<Packed> {
        let times = |a: &Packed, b: &Packed| {
            self.multiply(a, &Operand::Secret(b.clone()), Manner::Automatic)
        };
        if exponent == 0 {
            let zero = self.multiply(a, &Operand::Clear(Clear::real(0.0)), Manner::Automatic)?;
            return self.add(&zero, &Operand::Clear(Clear::real(1.0)), Manner::Automatic);
        }
        let (mut square, mut product) = (a.clone(), None::<Packed>);
        for bit in 0..exponent.ilog2() {
            if exponent >> bit & 1 == 1 {
                product = Some(product.map_or(Ok(square.clone()), |low| times(&low, &square))?);
            }
            square = times(&square, &square)?;
        }
        product.map_or(Ok(square.clone()), |low| times(&low, &square))
    }

    /// `numpy.roll` of the flattened tensor. Where it has padding, two masks pick from two rotations.
    pub(super) fn roll(&self, a: &Packed, step: i64) -> Outcome<Packed> {
        let rotate = |a: &ckks::Ciphertext, step| self.engine.rotate(a, step, self);
        let count = a.count();
        let shift = step.rem_euclid(count as i64);
        if shift == 0 || a.form.padded_count().is_none() {
            let step = if shift == 0 { 0 } else { step };
            return Ok(a.holding(rotate(&a.ciphertext, step)?));
        }
        let automatic = self.engine.automatic(self);
        let settled = automatic.settle(&a.ciphertext)?;
        if settled.levels() == 0 {
            return Err(invalid(format!(
                "rolling {count} values takes a level, and none is left; pad them to {}, which rolls for free",
                count.next_power_of_two()
            )));
        }
        let part = |step, kept: std::ops::Range<usize>| {
            let mask: Vec<_> =
                (0..count.next_power_of_two()).map(|i| f64::from(kept.contains(&i))).collect();
            automatic.multiply_vector(&rotate(&settled, step)?, &mask)
        };
        let (tail, head) =
            (part(shift, shift as usize..count)?, part(shift - count as i64, 0..shift as usize)?);
        Ok(a.holding(automatic.add(&tail, &head)?))
    }
}
