//! The one policy for scales: rescale lazily, and align operands exactly.
//!
//! Each depth has a standard scale. A product is left as it is until something needs it rescaled, so a sum of products
//! shares one relinearization and one rescale. A ciphertext reaches a later depth by a modulus switch, a product with 1 at
//! the scale that lands it on the standard one, and a rescale. No scale is ever taken to be near enough.
//!
//! The engine follows the policy on ciphertexts, the compiler on a Program, and the bootstrap's noise model on a record.

/// How far a ciphertext has come: at a depth with its standard scale, or as a product there that awaits its rescale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stage(usize);

impl Stage {
    /// The stage at `depth`, before a product or, if `awaits_rescale`, after it.
    pub fn new(depth: usize, awaits_rescale: bool) -> Self {
        Self(2 * depth.min(usize::MAX / 4) + usize::from(awaits_rescale))
    }

    /// The number of rescales so far.
    pub fn depth(self) -> usize {
        self.0 / 2
    }

    /// Whether this is the stage of a product.
    pub fn awaits_rescale(self) -> bool {
        self.0 % 2 == 1
    }

    /// The stage after any rescale that is due.
    #[must_use]
    pub fn rescaled(self) -> Self {
        Self(self.0.next_multiple_of(2))
    }

    /// The earliest stage of a product whose latest factor is at this one.
    #[must_use]
    pub fn multiplied(self) -> Self {
        Self(self.rescaled().0 + 1)
    }

    /// The stage of the last product up to this stage, or else of the first product of all.
    #[must_use]
    pub fn last_product(self) -> Self {
        Self(self.0.saturating_sub(1) | 1)
    }
}

/// What the policy needs of ciphertexts, or of whatever stands for them.
pub trait Rescaling {
    /// An operand. Clones should be cheap.
    type Value: Clone;
    /// Why a step was refused.
    type Error;

    /// The stage of `a`.
    fn stage(&self, a: &Self::Value) -> Stage;
    /// `a` after any relinearization and rescale that is due.
    fn settled(&mut self, a: &Self::Value) -> Result<Self::Value, Self::Error>;
    /// A settled `a`, switched to `depth` and multiplied by 1 so that a rescale gives it the standard scale.
    fn times_one(&mut self, a: &Self::Value, depth: usize) -> Result<Self::Value, Self::Error>;

    /// `a` at `stage`, or at the first after it that it can reach.
    fn bring(&mut self, a: &Self::Value, stage: Stage) -> Result<Self::Value, Self::Error> {
        if stage.awaits_rescale() && self.stage(a) == stage {
            return Ok(a.clone());
        }
        let a = self.settled(a)?;
        if self.stage(&a) >= stage {
            return Ok(a);
        }
        let product = self.times_one(&a, stage.last_product().depth())?;
        if stage.awaits_rescale() { Ok(product) } else { self.settled(&product) }
    }
}
