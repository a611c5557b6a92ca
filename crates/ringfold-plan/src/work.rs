//! What a run is made of, and how long that takes on each kind of processor.
//!
//! `benchmarks/suite/cost_table.py` measures a table. Plans are chosen by one table on every machine, so that they repeat;
//! the time that is reported comes from the table of the processor at hand.

use ringfold_ckks::InstructionSet;
use serde::{Deserialize, Serialize};

/// Amounts of each kind of work, or in a table the seconds for one unit of each.
///
/// The unit of arithmetic is 1 / (N log2 N) of a transform of one limb.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// The arithmetic of key switches and rescales.
    pub transforms: f64,
    /// That of sums and products, limb by limb.
    pub products: f64,
    /// That of bootstraps.
    pub bootstraps: f64,
    /// That of encoding the weights that are not kept.
    pub encoding: f64,
    /// The bytes of keys that are read outside bootstraps.
    pub key_bytes: f64,
    /// The bytes of encoded weights that are read.
    pub plaintext_bytes: f64,
}

/// The table of a Zen 3 core, which plans are chosen by. Its transforms include the reading of keys.
pub(crate) const AVX2: Work = Work {
    transforms: 0.325e-9,
    products: 0.325e-9,
    bootstraps: 0.325e-9,
    encoding: 0.325e-9,
    key_bytes: 0.0,
    plaintext_bytes: 0.125e-9,
};

/// The table of a Zen 5 core.
const AVX512: Work = Work {
    transforms: 0.129e-9,
    products: 0.164e-9,
    bootstraps: 0.165e-9,
    encoding: 0.232e-9,
    key_bytes: 0.167e-9,
    plaintext_bytes: 0.064e-9,
};

/// The same core without vector instructions, in rings up to 2^15. Bootstraps and encoding take the figure of transforms.
const SCALAR: Work = Work {
    transforms: 1.73e-9,
    products: 1.59e-9,
    bootstraps: 1.73e-9,
    encoding: 1.73e-9,
    key_bytes: 0.0,
    plaintext_bytes: 0.007e-9,
};

impl Work {
    fn amounts(self) -> [f64; 6] {
        let Self { transforms, products, bootstraps, encoding, key_bytes, plaintext_bytes } = self;
        [transforms, products, bootstraps, encoding, key_bytes, plaintext_bytes]
    }

    /// This with `share` times `other`.
    pub(crate) fn plus(self, share: f64, other: Self) -> Self {
        let [transforms, products, bootstraps, encoding, key_bytes, plaintext_bytes] =
            std::array::from_fn(|at| self.amounts()[at] + share * other.amounts()[at]);
        Self { transforms, products, bootstraps, encoding, key_bytes, plaintext_bytes }
    }

    pub(crate) fn seconds_by(self, table: Self) -> f64 {
        self.amounts().into_iter().zip(table.amounts()).map(|(amount, each)| amount * each).sum()
    }

    /// The seconds that it takes on one thread of this processor.
    pub fn seconds(self) -> f64 {
        self.seconds_by(match InstructionSet::chosen() {
            InstructionSet::Avx512Ifma | InstructionSet::Avx512 => AVX512,
            InstructionSet::Scalar => SCALAR,
            _ => AVX2,
        })
    }
}
