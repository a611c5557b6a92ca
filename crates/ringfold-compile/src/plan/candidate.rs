//! A copy of the program that is lowered for one target, and the time that it would take.

use std::sync::Arc;

use ringfold_ckks::Parameters;
use ringfold_ir::pass::{Compilation, Pass};
use ringfold_ir::{Block, Result};
use ringfold_plan::{Cost, Memory, Packing, cost};

use super::bit_widths::BitWidths;
use super::parameter_search::ParameterSearch;
use crate::analyses::key_plan::key_plan;
use crate::goal::{Batch, Goal};
use crate::pack::Target;
use crate::schedule::split_tiles::tiles_of_values;

/// In transforms of one limb: making a limb of a key, and encrypting and decrypting a limb of a ciphertext.
const KEY_LIMB_COST: f64 = 2.0;
const CLIENT_LIMB_COST: f64 = 6.0;

/// The program lowered for one target.
pub(super) struct Candidate {
    pub(super) compilation: Compilation,
    pub(super) block: Block,
    pub(super) target: Target,
}

/// A candidate with parameters, and the time that it would take.
pub(super) struct Priced {
    pub(super) target: Target,
    pub(super) widths: Option<BitWidths>,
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
        self.widths.unwrap_or(BitWidths::GUESS).log_n_for(1 << (self.target.log_n - 1))
    }
}

/// A copy of `source` after `passes` for `target`.
pub(super) fn lowered(
    source: &Compilation,
    passes: &[Arc<dyn Pass>],
    target: Target,
) -> Result<Compilation> {
    let mut compilation = source.clone();
    target.store(&mut compilation);
    for pass in passes {
        let name = pass.name();
        pass.run(&mut compilation)
            .map_err(|fault| fault.note(format!("in the pass {name}, on a copy that is priced")))?;
        let verdict = compilation.program.verify_structure();
        verdict.map_err(|fault| fault.note(format!("the pass {name} left the program invalid")))?;
    }
    Ok(compilation)
}

impl Candidate {
    pub(super) fn new(
        source: &Compilation,
        passes: &[Arc<dyn Pass>],
        target: Target,
    ) -> Result<Self> {
        let compilation = lowered(source, passes, target.clone())?;
        let lanes = Packing::of(&compilation).map_or(1, |packing| packing.lanes);
        Ok(Self {
            block: compilation.program.single_block(compilation.entry())?,
            compilation,
            target: Target { lanes, ..target },
        })
    }

    /// Whether some value takes all slots of a ciphertext.
    pub(super) fn takes_all_slots(&self) -> bool {
        Packing::of(&self.compilation).is_some_and(|it| it.slots == 1 << (self.target.log_n - 1))
    }

    /// Whether it fills its ciphertexts with a batch, or with parts of a tensor.
    pub(super) fn is_full(&self) -> bool {
        let packing = Packing::of(&self.compilation);
        self.takes_all_slots() && packing.is_some_and(|it| it.lanes > 1 || it.is_split)
    }

    /// The time for the whole of `batch`. That of a number of rows counts the work that is done once, too.
    pub(super) fn price(
        &self,
        search: &ParameterSearch<'_>,
        parameters: &Parameters,
        widths: BitWidths,
        batch: Batch,
    ) -> Result<Priced> {
        let assigned = search.assigned(parameters)?;
        let cost = Cost::of_block(&assigned.program, self.block, parameters)?;
        let client = assigned.program.arguments(self.block).len() * parameters.limbs(0);
        let run = cost.seconds() + cost::seconds(parameters, CLIENT_LIMB_COST * client as f64);
        let seconds = match batch {
            Batch::Size(size) => size.div_ceil(self.target.lanes) as f64 * run,
            Batch::Rows(rows) => {
                let key_limbs = key_plan(&assigned, parameters)?.bytes() as f64
                    / (8 * parameters.degree()) as f64;
                cost.encoding_seconds()
                    + cost::seconds(parameters, KEY_LIMB_COST * key_limbs)
                    + rows.div_ceil(self.target.lanes) as f64 * run
            }
        };
        Ok(Priced {
            target: self.target.clone(),
            widths: Some(widths),
            seconds,
            run_seconds: cost.seconds(),
            fits: match Goal::of(&assigned).and_then(|goal| goal.memory_limit) {
                None => true,
                Some(limit) => {
                    let mut split = assigned.clone();
                    tiles_of_values(&mut split)?;
                    Memory::of(&split, &key_plan(&split, parameters)?)?.within(limit).is_ok()
                }
            },
            plaintext_bytes: cost.work.plaintext_bytes,
            is_full: self.is_full(),
        })
    }
}
