//! Which device holds a polynomial.
//!
//! A stage takes operands from any device. One that it cannot read is copied over at its first use, and the copy lasts
//! as long as the polynomial, so a key that was read on the host crosses to a GPU once.

use std::sync::Arc;

use ringfold_ring::{Buffer, Device};
use ringfold_sync::{OnceLock, threads};

use super::{Polynomial, Rns};
use crate::Result;

/// A buffer with its device, and then its copies on others.
pub(super) struct Placed {
    pub buffer: Buffer,
    pub device: Arc<dyn Device>,
    copy: OnceLock<Box<Self>>,
}

impl Placed {
    pub fn new(buffer: Buffer, device: &Arc<dyn Device>) -> Self {
        Self { buffer, device: device.clone(), copy: OnceLock::new() }
    }

    fn is_on(&self, device: &Arc<dyn Device>) -> bool {
        Arc::ptr_eq(&self.device, device) || device.holds(&self.buffer)
    }
}

impl Rns {
    /// The limbs of `a` on this device.
    pub(super) fn buffer<'a>(&self, a: &'a Polynomial) -> Result<&'a Buffer> {
        let mut placed = &*a.placed;
        while !placed.is_on(&self.device) {
            if placed.copy.get().is_none() {
                let Placed { buffer, device, .. } = &*a.placed;
                if device.ring() != self.device.ring() {
                    self.parameters.check_same(a.parameters())?;
                    return Err(ringfold_ring::Error::ForeignBuffer.into());
                }
                let copy = self.device.fetch(buffer.primes(), &**device, buffer)?;
                placed.copy.get_or_init(|| Box::new(Placed::new(copy, &self.device)));
            }
            placed = placed.copy.get().expect("this thread has set it, or another");
        }
        Ok(&placed.buffer)
    }

    /// The limbs of both halves of `pair` on this device.
    pub(super) fn buffers<'a>(&self, [a, b]: [&'a Polynomial; 2]) -> Result<[&'a Buffer; 2]> {
        Ok([self.buffer(a)?, self.buffer(b)?])
    }

    /// `a` on this device. The result does not keep what another device holds of it alive.
    pub fn transfer(&self, a: &Polynomial) -> Result<Polynomial> {
        let over = self.primes_of(a)?;
        if a.placed.is_on(&self.device) {
            return Ok(a.clone());
        }
        let copy = self.device.fetch(over, &*a.placed.device, &a.placed.buffer)?;
        Ok(self.wrap(copy, a.depth, a.basis))
    }

    /// The threads that should share the calls of this device.
    pub(crate) fn threads(&self) -> usize {
        if self.device.is_queued() { 1 } else { threads::current_num_threads() }
    }
}

impl Polynomial {
    /// The [name](Device::name) of the device that it was made on.
    pub fn device_name(&self) -> String {
        self.placed.device.name()
    }
}
