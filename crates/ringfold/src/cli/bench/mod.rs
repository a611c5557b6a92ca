//! `ringfold bench`: how fast this machine runs Ringfold.
//!
//! `benchmarks/compare.py` runs it in turn with other libraries.

mod bootstrap;
mod check;
mod kernels;
mod networks;
mod primitives;

use std::fmt::Display;
use std::time::Duration;

use clap::{Args, ValueEnum};
use ringfold_ckks::Backend;
use ringfold_ckks::measure::SETS;
use ringfold_ir::Result;
use ringfold_runtime::ckks_error;
use serde::Serialize;
use serde_json::{Value as Json, json};

use self::networks::Network;
use super::device::DeviceFlags;
use super::print;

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
    #[command(flatten)]
    bootstrap: bootstrap::Flags,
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
                let times = bootstrap::measure(&arguments.bootstrap, backend, budget);
                all["bootstrap"] = arguments.show(times.map(|time| time.map_err(ckks_error)))?;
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
                let measure = |&network| networks::measure(network, backend, budget);
                all["networks"] = arguments.show(arguments.networks.iter().map(measure))?;
            }
        }
    }
    if arguments.json { print(all) } else { Ok(()) }
}
