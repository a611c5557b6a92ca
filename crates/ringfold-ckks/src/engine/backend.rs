//! Engines on the processor and on GPUs, and values on their way between them.
//!
//! Secrets stay on the host. An engine on a GPU leaves keys, encryption and decryption to its [host](Engine::host).

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Weak};

#[cfg(feature = "gpu")]
use ringfold_gpu::{Api, Gpu, GpuDevice};
use ringfold_ring::{CpuDevice, Device, Ring};
use ringfold_sync::threads::try_map;
use ringfold_sync::{Mutex, lock};

use super::{Engine, Tables};
use crate::rns::both;
use crate::{Ciphertext, Error, EvaluationKeys, Parameters, Result, SwitchingKey};

/// Weak, so that an engine's tables and its pool of memory go with its last user.
static ENGINES: Mutex<Vec<(Backend, Weak<Tables>)>> = Mutex::new(Vec::new());

/// Where ciphertexts are evaluated. All give the same bits, and none stands in for another that is missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// This machine's processor.
    #[default]
    Cpu,
    /// An NVIDIA GPU.
    Cuda,
    /// An OpenCL device.
    OpenCl,
}

impl Backend {
    /// Every back end.
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Cuda, Self::OpenCl];

    /// `cpu`, `cuda` or `opencl`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::OpenCl => "opencl",
        }
    }

    /// Its GPU, which is opened if need be; `None` for the processor.
    #[cfg(feature = "gpu")]
    pub fn gpu(self) -> Result<Option<Arc<Gpu>>> {
        let api = match self {
            Self::Cpu => return Ok(None),
            Self::Cuda => Api::Cuda,
            Self::OpenCl => Api::OpenCl,
        };
        Ok(Some(Gpu::shared(api)?))
    }

    /// Keeps all that this process holds on its GPU within `bytes`; `None` allows most of what is free. What does
    /// not fit waits on the host.
    #[cfg(feature = "gpu")]
    pub fn set_memory_limit(self, bytes: Option<u64>) -> Result<()> {
        let no_gpu = || {
            Error::InvalidArgument(
                "a limit on device memory is for the backends cuda and opencl".into(),
            )
        };
        Ok(self.gpu()?.ok_or_else(no_gpu)?.set_memory_limit(bytes)?)
    }

    /// Its device for `ring`.
    #[doc(hidden)]
    pub fn device(self, ring: Ring) -> Result<Arc<dyn Device>> {
        #[cfg(feature = "gpu")]
        if let Some(gpu) = self.gpu()? {
            return Ok(Arc::new(GpuDevice::new(gpu, ring)?));
        }
        if self != Self::Cpu {
            let message = format!("the backend {self} needs a build with the feature \"gpu\"");
            return Err(ringfold_ring::Error::Device(message).into());
        }
        Ok(Arc::new(CpuDevice::new(ring)))
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|backend| backend.name() == name).ok_or_else(|| {
            let all = Self::ALL.map(Self::name).join(", ");
            Error::InvalidArgument(format!("there is no backend {name:?} here; use {all}"))
        })
    }
}

impl Engine {
    /// As [`new`](Self::new), but the same engine as an earlier call gave, while that one is in use.
    #[doc(hidden)]
    pub fn shared(parameters: &Parameters) -> Self {
        Self::on(parameters, Backend::Cpu).expect("the processor is always there")
    }

    /// The [shared](Self::shared) engine on `backend`. It takes keys and values from any other engine of `parameters`.
    pub fn on(parameters: &Parameters, backend: Backend) -> Result<Self> {
        let live: Vec<_> = lock(&ENGINES)
            .iter()
            .filter(|own| own.0 == backend)
            .filter_map(|own| own.1.upgrade())
            .collect();
        if let Some(engine) = live.into_iter().map(Self).find(|own| own.parameters() == parameters)
        {
            return Ok(engine);
        }
        let engine = Self::with_device(parameters, backend.device(parameters.ring())?)?;
        let mut engines = lock(&ENGINES);
        engines.retain(|own| own.1.strong_count() > 0);
        engines.push((backend, Arc::downgrade(&engine.0)));
        Ok(engine)
    }

    /// The engine that does this one's work on secrets: itself, unless it is on a GPU.
    #[doc(hidden)]
    pub fn host(&self) -> &Self {
        if self.is_queued() {
            self.0.host.get_or_init(|| Self::shared(self.parameters()))
        } else {
            self
        }
    }

    /// Whether operations only queue their work, as on a GPU.
    #[doc(hidden)]
    pub fn is_queued(&self) -> bool {
        self.rns().device().is_queued()
    }

    /// The bytes that its values may take on a GPU; 0 on the processor.
    #[doc(hidden)]
    pub fn device_memory(&self) -> Result<u64> {
        Ok(self.rns().device().own_memory()?)
    }

    /// Waits for all queued work, and reports what went wrong with it. Reading a result waits too.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.rns().device().synchronize()?)
    }

    /// The back end and its hardware, such as `cpu (avx2)`.
    pub fn device_name(&self) -> String {
        self.rns().device().name()
    }

    /// `a` on this engine's device.
    pub fn transfer(&self, a: &Ciphertext) -> Result<Ciphertext> {
        let moved = a.map(a.scale(), |x| self.rns().transfer(x))?.keeping(a);
        Ok(a.seed().into_iter().fold(moved, |moved, &seed| moved.seeded(seed)))
    }

    /// `key` on this engine's device. One that is loaded on demand stays so.
    #[doc(hidden)]
    pub fn transfer_key(&self, key: &Arc<SwitchingKey>) -> Result<Arc<SwitchingKey>> {
        self.parameters().check_same(key.parameters())?;
        if !key.is_held() {
            return Ok(key.clone());
        }
        let (engine, pairs) = (self.key_engine(key.kind(), key.depth())?.0, key.digits()?);
        let moved =
            try_map(pairs.iter().collect(), |pair| both(pair, |half| engine.rns().transfer(half)))?;
        Ok(SwitchingKey::new(self.parameters(), *key.header(), moved.into_iter().collect()))
    }

    /// `keys` on this engine's device.
    pub fn transfer_keys(&self, keys: &EvaluationKeys) -> Result<EvaluationKeys> {
        let moved = try_map(keys.iter().collect(), |key| self.transfer_key(key))?;
        EvaluationKeys::from_keys(moved)
    }
}
