//! The flags that choose where a server evaluates.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ringfold_ckks::Backend;
use ringfold_dialects::ckks::ckks_error;
use ringfold_ir::Result;
use ringfold_plan::Bytes;

#[derive(Args)]
pub(super) struct MemoryFlag {
    /// The most memory to take on a GPU, such as 8GB; the rest waits on the host [default: most of it]
    #[arg(long, value_name = "SIZE")]
    pub(super) device_memory: Option<Bytes>,
}

impl MemoryFlag {
    /// Opens `backend` before any other work, so that a missing one is refused at once.
    pub fn open(&self, backend: Backend) -> Result<Backend> {
        match self.device_memory {
            Some(limit) => backend.set_memory_limit(Some(limit.0)),
            None => backend.gpu().map(drop),
        }
        .map_err(ckks_error)?;
        Ok(backend)
    }
}

#[derive(Args)]
pub(super) struct DeviceFlags {
    /// Where to evaluate
    #[arg(long, default_value = "cpu")]
    #[arg(value_parser = PossibleValuesParser::new(Backend::ALL.map(Backend::name)).try_map(|name| name.parse::<Backend>()))]
    backend: Backend,
    #[command(flatten)]
    memory: MemoryFlag,
}

impl DeviceFlags {
    /// See [`MemoryFlag::open`].
    pub fn open(&self) -> Result<Backend> {
        self.memory.open(self.backend)
    }
}
