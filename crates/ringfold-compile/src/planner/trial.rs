//! A copy of the program that is lowered for one target, and the time that it would take.

use ringfold_ckks::Parameters;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Result};

use super::Target;
use super::size::Size;
use super::sizing::Sizing;
use crate::passes::scheduling;
use crate::{Batch, Cost, Goal, Memory, Packing, cost, key_plan};

/// In transforms of one limb: making a limb of a key, and encrypting and decrypting a limb of a ciphertext.
const KEY_LIMB_COST: f64 = 2.0;
const CLIENT_LIMB_COST: f64 = 6.0;

/// The program lowered for one target.
pub(super) struct Trial {
    pub(super) compilation: Compilation,
    pub(super) block: Block,
    pub(super) target: Target,
}

/// A trial with parameters, and the time that it would take.
pub(super) struct Priced {
    pub(super) target: Target,
    /// For the whole batch, and for one run of the program.
    pub(super) seconds: f64,
    pub(super) run_seconds: f64,
    pub(super) plaintext_bytes: f64,
    /// Whether it can keep to the memory limit.
    pub(super) fits: bool,
    /// Whether it fills its ciphertexts, so that a larger ring might do with fewer.
    pub(super) is_full: bool,
}

impl Priced {
    /// log2 of the ring degree.
    pub(super) fn log_n(&self) -> u32 {
        self.target.size.unwrap_or(Size::GUESS).log_n_for(1 << (self.target.log_n - 1))
    }
}

impl Trial {
    pub(super) fn new(source: &Compilation, target: Target) -> Result<Self> {
        let mut compilation = source.clone();
        target.clone().store(&mut compilation);
        for pass in scheduling() {
            pass.run(&mut compilation)?;
        }
        let lanes = Packing::of(&compilation).map_or(1, |packing| packing.lanes);
        Ok(Self {
            block: compilation.program.single_block(compilation.entry())?,
            compilation,
            target: Target { lanes, ..target },
        })
    }

    /// Whether it fills its ciphertexts with a batch, or with parts of a tensor.
    pub(super) fn is_full(&self) -> bool {
        Packing::of(&self.compilation).is_some_and(|packing| {
            packing.slots == 1 << (self.target.log_n - 1) && (packing.lanes > 1 || packing.is_split)
        })
    }

    /// The time for the whole of `batch`. That of a number of rows counts the work that is done once, too.
    pub(super) fn price(
        &self,
        sizing: &Sizing<'_>,
        parameters: &Parameters,
        size: Option<Size>,
        batch: Batch,
    ) -> Result<Priced> {
        let assigned = sizing.assigned(parameters)?;
        let cost = Cost::of_block(&assigned.program, self.block, parameters)?;
        let client = assigned.program.arguments(self.block).len() * parameters.limbs(0);
        let run = cost.seconds + cost::seconds(parameters, CLIENT_LIMB_COST * client as f64);
        let seconds = match batch {
            Batch::Size(size) => size.div_ceil(self.target.lanes) as f64 * run,
            Batch::Rows(rows) => {
                let key_limbs = key_plan(&assigned, parameters)?.bytes() as f64
                    / (8 * parameters.degree()) as f64;
                cost.encoding_seconds
                    + cost::seconds(parameters, KEY_LIMB_COST * key_limbs)
                    + rows.div_ceil(self.target.lanes) as f64 * run
            }
        };
        Ok(Priced {
            target: Target { size, ..self.target.clone() },
            seconds,
            run_seconds: cost.seconds,
            fits: match Goal::of(&assigned).and_then(|goal| goal.memory_limit) {
                None => true,
                limit => {
                    Memory::of(&assigned, &key_plan(&assigned, parameters)?)?.within(limit).is_ok()
                }
            },
            plaintext_bytes: cost.plaintext_bytes,
            is_full: self.is_full(),
        })
    }
}
