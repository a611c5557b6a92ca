//! The refusals of a decryption: a record that shows a wrap or damage, and slots that are far from their record.

use num_complex::Complex64;
use zeroize::Zeroizing;

use super::{Record, Slots, Spoilage, room};
use crate::encoding::{largest_magnitude, largest_part, wipe};
use crate::{Ciphertext, Engine, Plaintext, Result, SecretKey};

/// Noise may reach this share of the largest value, or of 1 if that is more. How much precision is enough is the
/// caller's to say, so this only catches results that have lost nearly all of it.
const NOISE_TOLERANCE: f64 = 1.0 / 16.0;

/// The same once a slot is damaged, whose size adds to the noise of all the others.
const DAMAGED_TOLERANCE: f64 = 1.0 / 1024.0;

impl Engine {
    /// Refuses `a` if its record shows, with no decryption, that one of the first `count` slots is wrong.
    #[doc(hidden)]
    pub fn check_record(&self, a: &Ciphertext, secret: &SecretKey, count: usize) -> Result<()> {
        self.parameters().check_same(a.parameters())?;
        secret.id().check_secret("ciphertext", a.secret_id())?;
        self.check_unwrapped(a)?;
        a.record().map_or(Ok(()), |record| self.check_undamaged(record, a.scale(), count))
    }

    /// Refuses `a` if its record has wrapped round the modulus, which spoils every slot.
    pub(crate) fn check_unwrapped(&self, a: &Ciphertext) -> Result<()> {
        let Some(record) = a.record() else { return Ok(()) };
        let room = room(a.parameters(), a.depth(), a.scale());
        match &record.damage {
            _ if self.fits(record.held(), room) => Ok(()),
            Some(damage) if self.fits(&record.values, room) => Err((*damage.cause).into()),
            _ => {
                let (step, largest, levels) = (record.blamed, record.values.peak(), a.levels());
                Err(Spoilage::Wrapped { step, largest, room, levels }.into())
            }
        }
    }

    /// Whether every coefficient is within `room`. Coefficients are averages of the slots, so a few slots can be far larger.
    fn fits(&self, slots: &Slots, room: f64) -> bool {
        if slots.peak() * std::f64::consts::SQRT_2 < room {
            return true;
        }
        let scale = libm::exp2(f64::MANTISSA_DIGITS.into()) / slots.peak();
        let mut slots = slots.period().to_vec();
        let coefficients = Zeroizing::new(self.embedding().coefficients(&mut slots, scale));
        wipe(&mut slots);
        largest_magnitude(coefficients.iter().copied()) / scale < room
    }

    /// Refuses the leading `slots` of a decrypted `plaintext` unless they are those of its record.
    pub(crate) fn check_decoded(&self, plaintext: &Plaintext, slots: &[Complex64]) -> Result<()> {
        let Some(record) = plaintext.record() else { return Ok(()) };
        self.check_undamaged(record, plaintext.scale(), slots.len())?;
        let expected = || (0..slots.len()).map(|i| record.values.at(i));
        let largest = largest_part(expected());
        let error = largest_part(expected().zip(slots).map(|(expected, found)| found - expected));
        // Noise that wraps a coefficient moves the slots by twice the room.
        let room = room(self.parameters(), plaintext.depth(), plaintext.scale());
        let tolerance = if record.damage.is_some() { DAMAGED_TOLERANCE } else { NOISE_TOLERANCE };
        if error < room.min(tolerance * largest.max(1.0)) {
            return Ok(());
        }
        // The exact error depends on the key.
        let noise = Spoilage::Noise { error: error.log2().floor().exp2(), largest };
        Err(record.damage.as_ref().map_or(noise, |damage| *damage.cause).into())
    }

    /// Refuses damage that shows in the first `count` slots, above the noise of a rescale.
    fn check_undamaged(&self, record: &Record, scale: f64, count: usize) -> Result<()> {
        let Some(damage) = &record.damage else { return Ok(()) };
        let error = largest_part((0..count).map(|i| damage.held.at(i) - record.values.at(i)));
        if error * scale <= self.parameters().rescale_noise(2) {
            return Ok(());
        }
        Err((*damage.cause).into())
    }
}
