//! The two forms that residues take on a device, as the host writes and reads them. The kernels' sides are
//! `kernels/doubles.h` and `kernels/integers.h`.

use std::iter::successors;

use ringfold_ring::primes::VECTOR_BITS;
use ringfold_ring::{Error, Modulus, Result, Ring};

/// How kernels multiply. Both give the same residues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// Double-precision fused multiply-adds, for primes under 2^50. They are fast on data-centre GPUs.
    Doubles,
    /// Montgomery products of 64-bit integers, for any prime.
    Integers,
}

impl Arithmetic {
    /// Doubles if they can hold every prime of `ring`, and otherwise integers.
    pub fn for_ring(ring: &Ring) -> Self {
        if Self::Doubles.check(ring).is_ok() { Self::Doubles } else { Self::Integers }
    }

    pub(crate) fn check(self, ring: &Ring) -> Result<()> {
        let mut primes = ring.moduli().iter().map(Modulus::value);
        match primes.find(|q| self == Self::Doubles && q >> VECTOR_BITS != 0) {
            Some(value) => Err(Error::Prime {
                value,
                log_n: ring.log_n(),
                cause: "it is too wide for doubles",
            }),
            None => Ok(()),
        }
    }

    /// The word of an integer of a row, which is under 2^49 in magnitude.
    pub(crate) fn integer(self, value: i64) -> u64 {
        match self {
            Self::Doubles => (value as f64).to_bits(),
            Self::Integers => value as u64,
        }
    }
}

/// The words of one prime's residues.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub q: Modulus,
    /// The prime as a job has it.
    pub words: [u64; 2],
    arithmetic: Arithmetic,
    /// What a word is its residue times, and the inverse of that.
    radix: u64,
    radix_inverse: u64,
}

impl Field {
    pub fn new(q: Modulus, arithmetic: Arithmetic) -> Self {
        let value = q.value();
        let (words, radix) = match arithmetic {
            Arithmetic::Doubles => ([value as f64, 1.0 / value as f64].map(f64::to_bits), 1),
            Arithmetic::Integers => {
                // Each of Newton's steps doubles the correct low bits, of which an odd number has 3.
                let step = |x: &u64| Some(x.wrapping_mul(2u64.wrapping_sub(x.wrapping_mul(value))));
                let inverse = successors(Some(value), step).nth(5).expect("the steps never end");
                ([value, inverse], q.pow(2, 64))
            }
        };
        Self { q, words, arithmetic, radix, radix_inverse: q.inverse(radix) }
    }

    /// The word of a canonical residue.
    #[inline]
    pub fn word(&self, residue: u64) -> u64 {
        match self.arithmetic {
            Arithmetic::Doubles => (self.q.centre(residue) as f64).to_bits(),
            Arithmetic::Integers => self.q.mul(residue, self.radix),
        }
    }

    /// The canonical residue of a word.
    #[inline]
    pub fn residue(&self, word: u64) -> u64 {
        match self.arithmetic {
            Arithmetic::Doubles => {
                let signed = f64::from_bits(word) as i64;
                (signed + (signed >> 63 & self.q.value() as i64)) as u64
            }
            Arithmetic::Integers => self.q.mul(word, self.radix_inverse),
        }
    }

    /// The scalar that multiplies by `factor` and leaves a row: the residue itself, in no other form.
    pub fn to_row(self, factor: u64) -> u64 {
        self.q.mul(factor, self.radix_inverse)
    }

    /// The word that multiplies a row by `weight` and leaves a residue's word.
    pub fn weight(&self, weight: u64) -> u64 {
        self.word(self.q.mul(weight, self.radix))
    }
}
