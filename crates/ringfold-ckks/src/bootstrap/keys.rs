//! The keys of the circuit, and the sparse secret.
//!
//! A weight of 32 is safe only under a small modulus. The one key that encrypts under the sparse secret
//! belongs to parameters of two primes, each under 2^50, so it cannot be made or restored over more. The
//! key that leads back holds the sparse secret under the dense one, like any other key.

use std::fmt;
use std::sync::Arc;

use ringfold_ring::SecretSlice;
use zeroize::Zeroize;

use super::BootstrapPlan;
use super::range::SPARSE_WEIGHT;
use crate::rns::both;
use crate::{
    Engine, Error, Identity, KeyHeader, KeyKind, KeySource, Parameters, Result, SecretKey,
    SwitchingKey,
};

/// A key that works over the circuit's primes. Its depth is the least at which a bootstrap with it lands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum BootstrapKey {
    /// From the dense secret to the sparse one, modulo the first prime alone.
    ToSparse,
    /// From the sparse secret to the dense one, after the modulus raise.
    FromSparse,
    /// For the products of the modular reduction.
    Relinearization,
    /// Parts the real values from the imaginary.
    Conjugation,
    /// For the way from coefficients to slots.
    Rotation(i64),
}

impl BootstrapKey {
    /// What it is under the parameters that its polynomials have.
    pub(crate) fn role(self) -> KeyKind {
        match self {
            Self::ToSparse | Self::FromSparse => KeyKind::Switch,
            Self::Relinearization => KeyKind::Relinearization,
            Self::Conjugation => KeyKind::Conjugation,
            Self::Rotation(step) => KeyKind::Rotation(step),
        }
    }
}

impl fmt::Display for BootstrapKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ToSparse => write!(f, "bootstrapping key to the sparse secret"),
            Self::FromSparse => write!(f, "bootstrapping key from the sparse secret"),
            other => write!(f, "bootstrapping {}", other.role()),
        }
    }
}

impl Parameters {
    /// The parameters and the depth of the polynomials in a key of `kind` for `depth`. Those are these
    /// parameters and `depth`, unless it is a [bootstrapping key](KeyKind::Bootstrap).
    #[doc(hidden)]
    pub fn key_shape(&self, kind: KeyKind, depth: usize) -> Result<(Self, usize)> {
        self.check_depth(depth)?;
        Ok(match kind {
            KeyKind::Bootstrap(BootstrapKey::ToSparse) => (self.sparse_view()?, 0),
            KeyKind::Bootstrap(_) => (self.circuit_view(depth)?, 0),
            _ => (self.clone(), depth),
        })
    }
}

impl Engine {
    /// An engine on this device for the [shape](Parameters::key_shape) of a key, and the depth there.
    #[doc(hidden)]
    pub fn key_engine(&self, kind: KeyKind, depth: usize) -> Result<(Self, usize)> {
        let (parameters, depth) = self.parameters().key_shape(kind, depth)?;
        Ok((self.view(&parameters)?, depth))
    }

    pub(crate) fn generate_bootstrap_key(
        &self,
        secret: &SecretKey,
        key: BootstrapKey,
        depth: usize,
    ) -> Result<Arc<SwitchingKey>> {
        let kind = KeyKind::Bootstrap(key);
        let (view, _) = self.key_engine(kind, depth)?;
        let dense = view.restore_secret_key(secret.id(), secret.expose_coefficients())?;
        let sparse = || view.restore_secret_key(secret.id(), &sparse_secret(secret)?);
        let made = match key {
            BootstrapKey::ToSparse => view.generate_switch_key(&dense, &sparse()?, 0),
            BootstrapKey::FromSparse => view.generate_switch_key(&sparse()?, &dense, 0),
            _ => view.generate_key(&dense, key.role(), 0),
        }?;
        let header = KeyHeader { kind, depth, ..*made.header() };
        Ok(SwitchingKey::new(self.parameters(), header, made.digits()?.into_owned()))
    }
}

/// 32 signs at uniform places, and zeros elsewhere.
///
/// They come from a hash of the dense secret, so that the two keys which need them agree even when they
/// are made apart. Each place is taken with the probability of the signs left over the places left, by
/// arithmetic alone: nothing secret steers a branch or an index.
fn sparse_secret(secret: &SecretKey) -> Result<SecretSlice<i8>> {
    let dense = secret.expose_coefficients();
    let bytes = SecretSlice::collect(dense.iter().map(|&value| value as u8))?;
    let mut hasher = blake3::Hasher::new_derive_key("ringfold sparse secret 1");
    let mut stream =
        hasher.update(&secret.parameters().id().to_bytes()).update(&bytes).finalize_xof();
    let mut words = SecretSlice::new(8 * dense.len())?;
    stream.fill(&mut words);
    hasher.zeroize();
    stream.zeroize();
    let mut left = SPARSE_WEIGHT as u64;
    let draw = |(word, places): (&[u8; 8], usize)| {
        let word = u64::from_le_bytes(*word);
        let rank = ((u128::from(word >> 1) * places as u128) >> 63) as u64;
        let is_taken = std::hint::black_box(rank.wrapping_sub(left) >> 63);
        left -= is_taken;
        is_taken as i8 * (1 - 2 * (word & 1) as i8)
    };
    Ok(SecretSlice::collect(words.as_chunks().0.iter().zip((1..dense.len() + 1).rev()).map(draw))?)
}

/// The caller's bootstrapping keys, as ordinary keys of one part of the circuit.
pub(super) struct CircuitKeys<'a> {
    pub(super) view: &'a Engine,
    pub(super) plan: &'a BootstrapPlan,
    pub(super) keys: &'a dyn KeySource,
    pub(super) secret_id: Identity,
}

impl KeySource for CircuitKeys<'_> {
    fn key(&self, role: KeyKind, _: usize) -> Result<Arc<SwitchingKey>> {
        let (parameters, depth) = (&self.plan.parameters, self.plan.depth());
        let is_sparse = *self.view.parameters() == self.plan.sparse;
        let expected = KeyKind::Bootstrap(match role {
            KeyKind::Relinearization => BootstrapKey::Relinearization,
            KeyKind::Conjugation => BootstrapKey::Conjugation,
            KeyKind::Rotation(step) => BootstrapKey::Rotation(step),
            _ if is_sparse => BootstrapKey::ToSparse,
            _ => BootstrapKey::FromSparse,
        });
        let key = self.keys.key(expected, depth)?;
        key.check_serves(parameters, expected, self.secret_id)?;
        if key.depth() > depth {
            return Err(Error::KeyTooShort { kind: expected, key_depth: key.depth(), depth });
        }
        // A later landing leaves out levels from the middle of the modulus, and perhaps whole digits.
        let digits = |depth| parameters.circuit_digits(depth);
        let pairs = digits(key.depth())?.into_iter().zip(digits(depth)?);
        let in_use = pairs.filter(|(held, _)| !held.is_empty()).map(|(_, used)| !used.is_empty());
        let (in_use, view): (Vec<bool>, _) = (in_use.collect(), self.view.clone());
        let (header, is_held) =
            (KeyHeader { kind: role, depth: 0, ..*key.header() }, key.is_held());
        let adopted = move || {
            let pairs = key.digits()?;
            let used = pairs.iter().zip(&in_use).filter(|&(_, &is_used)| is_used);
            used.map(|(pair, _)| both(pair, |half| view.rns().adopt(half, 0)))
                .collect::<Result<Vec<_>>>()
        };
        Ok(match is_held {
            true => SwitchingKey::new(self.view.parameters(), header, adopted()?),
            false => SwitchingKey::on_demand(self.view.parameters(), header, adopted),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ParameterSpec;

    #[test]
    fn sparse_secrets_have_32_signs_at_uniform_places() {
        let engine = Engine::new(&ParameterSpec::from_levels(7, 0, 30).build_insecure().unwrap());
        let (mut taken, mut sum) = ([0_i32; 128], 0_i32);
        for _ in 0..2000 {
            let secret = engine.generate_secret_key().unwrap();
            let sparse = sparse_secret(&secret).unwrap();
            assert_eq!(sparse.iter().map(|sign| sign.abs()).sum::<i8>(), 32);
            assert_eq!(*sparse, *sparse_secret(&secret).unwrap());
            for (count, &sign) in taken.iter_mut().zip(sparse.iter()) {
                *count += i32::from(sign.abs());
                sum += i32::from(sign);
            }
        }
        // Seven deviations each.
        assert!(taken.iter().all(|count| (count - 500).abs() < 136) && sum.abs() < 1771);
    }
}
