//! `ringfold bench`: how fast this machine runs Ringfold.
//!
//! `benchmarks/compare.py` runs it in turn with other libraries.

use std::fmt::Display;
use std::time::Duration;

use clap::{Args, ValueEnum};
use ringfold_bench::networks::{self, Network};
use ringfold_bench::{SETS, bootstrap, check, kernels, primitives};
use ringfold_ckks::Backend;
use ringfold_dialects::ckks::ckks_error;
use ringfold_ir::Result;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::device::DeviceFlags;
use super::print;
use crate::{Options, compile};

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Every kernel of a GPU beside the processor's, bit for bit
    Check,
    /// The kernels; on the processor, against its FMA and memory ceilings
    Kernels,
    /// Single operations
    Primitives,
    /// The server's time for one sample of three small networks
    Networks,
    /// A bootstrap at N = 2^16, which takes gigabytes of keys
    Bootstrap,
}

#[derive(Args)]
pub(super) struct Arguments {
    /// What to do [default: all on a GPU; kernels, primitives and networks on the processor]
    #[arg(value_enum)]
    parts: Vec<Part>,
    #[command(flatten)]
    device: DeviceFlags,
    /// The parameters: S, M and L have N = 2^14, 2^15 and 2^16, with 7, 14 and 24 levels
    #[arg(long, value_parser = SETS.map(|set| set.0), value_delimiter = ',', ignore_case = true, default_value = "S,M,L")]
    sets: Vec<String>,
    /// The networks
    #[arg(long, value_enum, value_delimiter = ',', default_value = "mlp,lola,mnist_cnn")]
    networks: Vec<Network>,
    /// The precisions that bootstraps are asked for, in bits
    #[arg(long, value_name = "BITS", value_delimiter = ',', default_value = "16")]
    bootstrap_bits: Vec<u32>,
    /// The levels that a bootstrap leaves
    #[arg(long, value_name = "N", default_value = "10")]
    bootstrap_levels: usize,
    /// The slots that it refreshes
    #[arg(long, value_name = "N", default_value = "32768")]
    bootstrap_slots: usize,
    /// How long each thing is repeated for; it runs at least three times
    #[arg(long, value_name = "MS", default_value = "300")]
    budget_ms: u32,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Arguments {
    /// Prints each of `results` as it comes, or else gathers them as JSON.
    fn show<T: Display + Serialize>(
        &self,
        results: impl Iterator<Item = Result<T>>,
    ) -> Result<Json> {
        let shown = |result: T| {
            if self.json { Ok(json!(result)) } else { print(result).map(|()| Json::Null) }
        };
        results.map(|result| shown(result?)).collect()
    }
}

pub(super) fn main(arguments: &Arguments) -> Result<()> {
    let (budget, mut all) = (Duration::from_millis(arguments.budget_ms.into()), json!({}));
    let backend = arguments.device.open()?;
    let parts = match &arguments.parts[..] {
        [] if backend == Backend::Cpu => &[Part::Kernels, Part::Primitives, Part::Networks],
        [] => Part::value_variants(),
        chosen => chosen,
    };
    for part in parts {
        match part {
            Part::Check => {
                let measure = |set: &String| check::measure(set, backend).map_err(ckks_error);
                all["check"] = arguments.show(arguments.sets.iter().map(measure))?;
            }
            Part::Bootstrap => {
                let (levels, slots) = (arguments.bootstrap_levels, arguments.bootstrap_slots);
                let measure = |&bits| {
                    bootstrap::parameters(bits, levels, slots)
                        .and_then(|own| bootstrap::measure(&own, backend, budget))
                        .map_err(ckks_error)
                };
                all["bootstrap"] = arguments.show(arguments.bootstrap_bits.iter().map(measure))?;
            }
            Part::Kernels => {
                let measure =
                    |set: &String| kernels::measure(set, backend, budget).map_err(ckks_error);
                all["kernels"] = arguments.show(arguments.sets.iter().map(measure))?;
            }
            Part::Primitives => {
                let measure =
                    |set: &String| primitives::measure(set, backend, budget).map_err(ckks_error);
                all["primitives"] = arguments.show(arguments.sets.iter().map(measure))?;
            }
            Part::Networks => {
                let compiler: networks::Compiler = |source, examples, tolerance, sample| {
                    let model =
                        compile(source, examples, &Options::default().with_tolerance(tolerance))?;
                    Ok((model.as_ref().clone(), model.reference(sample)?))
                };
                let measure = |&network| networks::measure(network, compiler, backend, budget);
                all["networks"] = arguments.show(arguments.networks.iter().map(measure))?;
            }
        }
    }
    if arguments.json { print(all) } else { Ok(()) }
}
