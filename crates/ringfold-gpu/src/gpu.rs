//! The GPU of each API. A process opens it once, and all rings share its queue and its memory.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

use ringfold_ring::{Error, Result};
use ringfold_sync::Turn;

use crate::drivers::{Description, cuda::Cuda, opencl::OpenCl};
use crate::queue::{Counts, Queue, Released};

/// A way to reach a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    /// NVIDIA's driver, with NVRTC to compile.
    Cuda,
    /// Any OpenCL device with doubles and shared virtual memory.
    OpenCl,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Cuda { "cuda" } else { "opencl" })
    }
}

/// An open GPU.
pub struct Gpu {
    api: Api,
    pub(crate) description: Description,
    pub(crate) released: Released,
    queue: Mutex<Queue>,
    /// A driver's threads and handles do not survive a fork.
    process: u32,
}

impl Gpu {
    /// The process's GPU for `api`. It stays open until the process ends.
    #[doc(hidden)]
    pub fn shared(api: Api) -> Result<Arc<Self>> {
        static OPEN: [Turn<Option<Arc<Gpu>>>; 2] = [const { Turn::new(None) }; 2];
        /// The process that has opened each, or is opening it; 0 if none.
        static OPENERS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
        let (mut open, opener) = (OPEN[api as usize].take(), &OPENERS[api as usize]);
        if let Err(process) = opener.compare_exchange(0, std::process::id(), SeqCst, SeqCst) {
            check_process(api, process)?;
        }
        let gpu = open.clone().map_or_else(|| Self::open(api), Ok);
        Ok(open.insert(gpu.inspect_err(|_| opener.store(0, SeqCst))?).clone())
    }

    /// The same hardware with a queue, a pool and a limit of its own.
    #[doc(hidden)]
    pub fn open(api: Api) -> Result<Arc<Self>> {
        let (driver, description) = match api {
            Api::Cuda => Cuda::open(),
            Api::OpenCl => OpenCl::open(),
        }
        .map_err(|cause| Error::NoDevice { backend: api.to_string(), cause })?;
        let released = Released::default();
        let queue = Mutex::new(Queue::new(driver, released.clone())?);
        Ok(Arc::new(Self { api, description, released, queue, process: std::process::id() }))
    }

    /// The API and the hardware, such as `cuda (NVIDIA H100 80GB HBM3)`.
    pub fn name(&self) -> String {
        format!("{} ({})", self.api, self.description.name)
    }

    /// Keeps the pool within `bytes`, and within what is free. Values that do not fit wait on the host.
    #[doc(hidden)]
    pub fn set_memory_limit(&self, bytes: Option<u64>) -> Result<()> {
        self.queue()?.set_limit(bytes.unwrap_or(u64::MAX))
    }

    /// What it has done so far.
    pub fn counts(&self) -> Result<Counts> {
        Ok(self.queue()?.counts())
    }

    pub(crate) fn queue(&self) -> Result<MutexGuard<'_, Queue>> {
        check_process(self.api, self.process)?;
        self.queue.lock().map_err(|_| Error::Device("an earlier call panicked".into()))
    }
}

fn check_process(api: Api, opener: u32) -> Result<()> {
    if opener == std::process::id() {
        return Ok(());
    }
    let cause = "it was opened before this process was forked; start workers by spawning them";
    Err(Error::NoDevice { backend: api.to_string(), cause: cause.into() })
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}
