//! A polynomial that lives on a device.
//!
//! The handle records which primes have a limb, and the domain. How residues are represented and
//! ordered is up to the device.

use std::{any::Any, fmt};

use smallvec::SmallVec;

use crate::{Error, Result};

/// What the `N` residues of a limb mean, in their canonical order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Domain {
    /// Residue `i` is the coefficient of `X^i`.
    Coefficient,
    /// Residue `i` is the value at `psi^(2 reverse(i) + 1)`, where `psi` is
    /// [`Ring::root`](crate::Ring::root) and `reverse` reverses `log N` bits. In the
    /// conjugate-invariant ring the exponent is `4 reverse(i) + 1`.
    Ntt,
}

/// Whether memory must be wiped when it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Secrecy {
    /// Released as it is.
    Public,
    /// Wiped on drop, as is everything that a kernel computes from it.
    Secret,
}

/// The memory behind a [`Buffer`]. Only devices implement or inspect it.
pub trait Storage: Any + Send + Sync {
    /// Whether dropping the storage wipes it.
    fn secrecy(&self) -> Secrecy;
    /// Stops treating the content as secret.
    fn declassify(&mut self);
    /// The memory that the limbs take.
    fn bytes(&self) -> usize;
    /// Releases all but the first `limbs` limbs.
    fn truncate(&mut self, limbs: usize);
}

/// One polynomial as a limb of `N` residues for each of some primes of its ring.
/// Dropping it returns the memory to its device's pool.
pub struct Buffer {
    primes: SmallVec<[usize; 8]>,
    domain: Domain,
    storage: Box<dyn Storage>,
}

impl Buffer {
    /// For devices: wraps storage that holds one limb for each of `primes`.
    pub fn new(primes: &[usize], domain: Domain, storage: Box<dyn Storage>) -> Self {
        Self { primes: primes.into(), domain, storage }
    }

    /// The index in the ring's table of each limb's prime.
    pub fn primes(&self) -> &[usize] {
        &self.primes
    }

    /// The domain of every limb.
    pub fn domain(&self) -> Domain {
        self.domain
    }

    /// Whether the buffer is wiped on drop.
    pub fn secrecy(&self) -> Secrecy {
        self.storage.secrecy()
    }

    /// The memory that the limbs take on the device.
    pub fn bytes(&self) -> usize {
        self.storage.bytes()
    }

    /// Marks a value computed from secrets, such as a finished ciphertext or key, as public.
    #[must_use]
    pub fn declassified(mut self) -> Self {
        self.storage.declassify();
        self
    }

    /// Keeps the first `limbs` limbs, without copying.
    pub fn truncate(&mut self, limbs: usize) {
        self.primes.truncate(limbs);
        self.storage.truncate(limbs);
    }

    /// Which limb belongs to the prime of this index.
    pub fn position(&self, index: usize) -> Result<usize> {
        let position = self.primes.iter().position(|&prime| prime == index);
        position.ok_or_else(|| Error::MissingLimb { index, present: self.primes.to_vec() })
    }

    /// For devices: the storage, if it is of their type.
    pub fn storage<S: Storage>(&self) -> Result<&S> {
        (&*self.storage as &dyn Any).downcast_ref().ok_or(Error::ForeignBuffer)
    }

    /// For devices: the storage, to be overwritten with the same limbs in `domain`.
    pub fn rewrite<S: Storage>(&mut self, domain: Domain) -> Result<&mut S> {
        let storage =
            (&mut *self.storage as &mut dyn Any).downcast_mut().ok_or(Error::ForeignBuffer)?;
        self.domain = domain;
        Ok(storage)
    }
}

/// Shows the shape and never the content.
impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({:?}, {:?}, primes {:?})", self.secrecy(), self.domain, self.primes)
    }
}
