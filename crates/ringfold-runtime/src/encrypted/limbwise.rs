//! The operations that stay within each limb, on whole bundles.
//!
//! They are written once, over [`Limbwise`]. Alone, an operation is given the engine's stages and computes. In a fusion
//! region it is given a recorder, so both ways have the same checks, scales and residues.

use ringfold_ckks::rns::Limbwise;
use ringfold_ckks::{Domain, Error, scales_match};
use ringfold_dialects::rns::{self, attr};
use ringfold_dialects::{ckks, ntt};
use ringfold_ir::{OpRef, Result};

use crate::fault::{Fault, Outcome};
use crate::values::{Bundle, Owner};

type Of<L> = Bundle<<L as Limbwise>::Polynomial>;

/// One such operation, with its attributes read.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// A change to or from Montgomery's form, which only the device sees.
    Same,
    ToDomain(Domain),
    Restrict(usize),
    Reinterpret(f64),
    Add,
    AddPlaintext,
    Subtract,
    Negate,
    Multiply,
    MultiplyPlaintext,
    MultiplyInteger(i64),
    AddScalar(f64),
    MultiplyScalar(f64, Option<f64>),
    Extract(usize),
    Pack(usize),
}

impl Stage {
    pub fn of(op: OpRef<'_>) -> Result<Option<Self>> {
        Ok(Some(match op.name() {
            ckks::TO_MONTGOMERY_RESIDUES
            | ckks::TO_STANDARD_RESIDUES
            | rns::STANDARD_TO_MONTGOMERY
            | rns::MONTGOMERY_TO_STANDARD => Self::Same,
            ckks::TO_NTT | ntt::FORWARD_FROM_STANDARD | ntt::FORWARD_FROM_MONTGOMERY => {
                Self::ToDomain(Domain::Ntt)
            }
            ckks::FROM_NTT | ntt::INVERSE_TO_STANDARD | ntt::INVERSE_TO_MONTGOMERY => {
                Self::ToDomain(Domain::Coefficient)
            }
            ckks::MOD_SWITCH | rns::RESTRICT_DEPTH => {
                Self::Restrict(attr::TARGET_DEPTH.require(op)?)
            }
            ckks::REINTERPRET_SCALE | rns::REINTERPRET_SCALE => {
                Self::Reinterpret(attr::SCALE.require(op)?)
            }
            rns::ADD_STANDARD | rns::ADD_MONTGOMERY_LAZY => Self::Add,
            rns::ADD_PLAINTEXT => Self::AddPlaintext,
            rns::SUBTRACT_STANDARD => Self::Subtract,
            rns::NEGATE_STANDARD => Self::Negate,
            rns::MONTGOMERY_MULTIPLY => Self::Multiply,
            rns::MULTIPLY_PLAINTEXT => Self::MultiplyPlaintext,
            rns::MULTIPLY_INTEGER => Self::MultiplyInteger(attr::INTEGER_SCALAR.require(op)?),
            rns::ADD_SCALAR => Self::AddScalar(attr::SCALAR.require(op)?),
            rns::MULTIPLY_SCALAR => {
                Self::MultiplyScalar(attr::SCALAR.require(op)?, attr::SCALAR_SCALE.get(op)?)
            }
            rns::EXTRACT_COMPONENT => Self::Extract(attr::COMPONENT.require(op)?),
            rns::PACK_TWO_COMPONENTS => Self::Pack(2),
            rns::PACK_THREE_COMPONENTS => Self::Pack(3),
            _ => return Ok(None),
        }))
    }

    /// How many operands are bundles. Any others are tables.
    pub fn bundles(self) -> usize {
        match self {
            Self::Add | Self::AddPlaintext | Self::Subtract => 2,
            Self::Multiply | Self::MultiplyPlaintext => 2,
            Self::Pack(count) => count,
            _ => 1,
        }
    }

    /// The result for the [bundles](Self::bundles) `x`.
    pub fn apply<L: Limbwise>(self, rns: &L, x: &[Of<L>]) -> Outcome<Of<L>> {
        let a = &x[0];
        match self {
            Self::Same => Ok(a.clone()),
            Self::ToDomain(domain) => a.map(|x| rns.to_domain(x, domain)),
            Self::Restrict(depth) => a.map(|x| rns.restrict(x, depth)),
            Self::Reinterpret(scale) => Ok(Bundle { scale, ..a.clone() }),
            Self::Add => add(rns, a, &x[1]),
            Self::AddPlaintext => add(rns, a, &restricted(rns, &x[1], a)?),
            Self::Subtract => combine(rns, a, &x[1], L::subtract, L::negate),
            Self::Negate => a.map(|x| rns.negate(x)),
            Self::Multiply => multiply(rns, a, &x[1]),
            Self::MultiplyPlaintext => multiply(rns, a, &restricted(rns, &x[1], a)?),
            Self::MultiplyInteger(factor) => a.map(|x| rns.multiply_integer(x, factor)),
            Self::AddScalar(value) => {
                let mut sum = a.clone();
                sum.components[0] = rns.add_rounded(a.first(), value * a.scale)?;
                Ok(sum)
            }
            Self::MultiplyScalar(value, scale) => {
                let depth = rns.form(a.first()).depth;
                let scale = scale.unwrap_or(rns.parameters().factor_scale(a.scale, depth));
                let product = a.map(|x| rns.multiply_rounded(x, value * scale))?;
                Ok(Bundle { scale: a.scale * scale, ..product })
            }
            Self::Extract(index) => match a.components.get(index) {
                Some(component) => Ok(Bundle { components: vec![component.clone()], ..*a }),
                None => Err(Fault::execution(format!(
                    "there is no component {index} among {}",
                    a.components.len()
                ))),
            },
            Self::Pack(_) => pack(rns, x),
        }
    }
}

/// The sum, component by component, in the domain of `a`. A component that only one has is kept.
pub(super) fn add<L: Limbwise>(rns: &L, a: &Of<L>, b: &Of<L>) -> Outcome<Of<L>> {
    combine(rns, a, b, L::add, |_, term| Ok(term.clone()))
}

/// Joins matching components with `paired`. One that only `b` has goes through `unpaired`.
fn combine<L: Limbwise<Polynomial = P>, P: Clone>(
    rns: &L,
    a: &Bundle<P>,
    b: &Bundle<P>,
    paired: impl Fn(&L, &P, &P) -> ringfold_ckks::Result<P>,
    unpaired: impl Fn(&L, &P) -> ringfold_ckks::Result<P>,
) -> Outcome<Bundle<P>> {
    check_scales("add", a.scale, b.scale)?;
    let mut components = a.components.clone();
    for (index, term) in b.components.iter().enumerate() {
        let term = rns.to_domain(term, rns.form(a.first()).domain)?;
        match components.get_mut(index) {
            Some(sum) => *sum = paired(rns, sum, &term)?,
            None => components.push(unpaired(rns, &term)?),
        }
    }
    Ok(Bundle { components, scale: a.scale, owner: joint_owner(a.owner, b.owner)? })
}

/// Each component of one operand times the only component of the other.
fn multiply<L: Limbwise>(rns: &L, a: &Of<L>, b: &Of<L>) -> Outcome<Of<L>> {
    let (many, one) = if b.components.len() == 1 { (a, b) } else { (b, a) };
    let factor = rns.to_domain(alone(one)?, Domain::Ntt)?;
    let product = many.map(|x| rns.multiply(&rns.to_domain(x, Domain::Ntt)?, &factor))?;
    Ok(Bundle { scale: a.scale * b.scale, owner: joint_owner(a.owner, b.owner)?, ..product })
}

fn pack<L: Limbwise>(rns: &L, parts: &[Of<L>]) -> Outcome<Of<L>> {
    let first = &parts[0];
    let mut packed = Bundle { components: Vec::new(), ..*first };
    for part in parts {
        check_scales("pack", first.scale, part.scale)?;
        packed.components.push(rns.to_domain(alone(part)?, rns.form(first.first()).domain)?);
        packed.owner = joint_owner(packed.owner, part.owner)?;
    }
    // A whole ciphertext has finished its switch, and no longer goes with the key that it came from.
    packed.owner = packed.owner.map(|owner| Owner { before: owner.now, ..owner });
    Ok(packed)
}

/// The plaintext `a` with no more primes than `like` has.
pub(super) fn restricted<L: Limbwise>(rns: &L, a: &Of<L>, like: &Of<L>) -> Outcome<Of<L>> {
    a.map(|x| rns.restrict(x, rns.form(x).depth.max(rns.form(like.first()).depth)))
}

pub(super) fn alone<P>(a: &Bundle<P>) -> Outcome<&P> {
    match &a.components[..] {
        [only] => Ok(only),
        all => Err(Fault::execution(format!(
            "expected one polynomial, found {}; extract a component",
            all.len()
        ))),
    }
}

pub(super) fn check_scales(operation: &'static str, left: f64, right: f64) -> Outcome<()> {
    if scales_match(left, right) {
        Ok(())
    } else {
        Err(Error::ScaleMismatch { operation, left, right }.into())
    }
}

/// The owner of what is made of both. A part that was switched to another key takes the other along.
pub(super) fn joint_owner(a: Option<Owner>, b: Option<Owner>) -> Outcome<Option<Owner>> {
    match (a, b) {
        (Some(a), Some(b)) if a.now == b.now || a.before == b.now => Ok(Some(a)),
        (Some(a), Some(b)) if a.now == b.before => Ok(Some(b)),
        (Some(a), Some(b)) => {
            Err(Error::KeyMismatch { what: "operand", expected: a.now, found: b.now }.into())
        }
        _ => Ok(a.or(b)),
    }
}
