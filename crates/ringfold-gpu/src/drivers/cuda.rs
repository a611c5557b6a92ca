//! The CUDA driver: one stream in the primary context of this rank's device.
//!
//! Addresses lie in the table of jobs, and not in a launch's arguments. So a list of launches that comes again is
//! made a graph, and from then on that graph serves whatever the table holds. It is built node by node: a stream's
//! capture would be spoiled if another thread of the process, such as PyTorch's, waited for the device meanwhile.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use ringfold_ring::{Error, Result};
use rustc_hash::FxHashMap;

use super::local_rank::{numbered, own_device};
use super::nvrtc::Nvrtc;
use super::staging::Staging;
use super::{Description, Driver, Launch, Opened};
use crate::Source;
use crate::cache::Entry;

/// The lists of launches that are remembered. Past this many launches in all, they are forgotten.
const REMEMBERED_LAUNCHES: usize = 1 << 18;
/// A shorter list is launched faster than its graph.
const LEAST_GRAPH: usize = 4;
/// What a driver says of a cubin that it cannot read.
const UNKNOWN_IMAGE: [CUresult; 2] =
    [CUresult::CUDA_ERROR_INVALID_IMAGE, CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU];

pub(crate) struct Cuda {
    context: sys::CUcontext,
    stream: sys::CUstream,
    capability: u32,
    nvrtc: Nvrtc,
    staging: Staging,
    allocations: Vec<u64>,
    kernels: Vec<(sys::CUmodule, sys::CUfunction)>,
    /// A list that has come only once has no graph yet.
    graphs: FxHashMap<Box<[Launch]>, Option<sys::CUgraphExec>>,
    remembered: usize,
}

// SAFETY: the driver's handles are not tied to a thread, and each call makes the context current for itself.
unsafe impl Send for Cuda {}

pub(super) fn check(call: &str, result: CUresult) -> Result<()> {
    if result == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = null();
    // SAFETY: the driver sets the pointer to a static string, or to null for a code that it does not know.
    let text = unsafe {
        sys::cuGetErrorString(result, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Err(Error::Device(format!("{call}: {} ({result:?})", text.to_string_lossy())))
}

/// While it lives, a context is current on this thread. Whichever was current before, perhaps PyTorch's, comes back.
struct Current;

impl Current {
    fn new(context: sys::CUcontext) -> Result<Self> {
        // SAFETY: the primary context is retained for the life of the process.
        check("cuCtxPushCurrent", unsafe { sys::cuCtxPushCurrent_v2(context) }).map(|()| Self)
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this pops what `new` pushed on the same thread.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}

impl Cuda {
    pub fn open() -> Opened {
        // SAFETY: this only tries to load the library by its usual names.
        if !unsafe { sys::is_culib_present() } {
            return Err("NVIDIA's driver, libcuda, is not installed".into());
        }
        let (driver, description) = Self::start().map_err(|fault| match fault {
            Error::Device(cause) => cause,
            other => other.to_string(),
        })?;
        Ok((Box::new(driver), description))
    }

    fn start() -> Result<(Self, Description)> {
        let (mut version, mut device, mut context, mut stream) = (0, 0, null_mut(), null_mut());
        let (mut name, mut count) = ([0u8; 256], 0);
        // SAFETY: the library is loaded, and every pointer is to a live value of the type that the call writes. The
        // name's last byte stays zero.
        unsafe {
            check("cuInit", sys::cuInit(0))?;
            check("cuDriverGetVersion", sys::cuDriverGetVersion(&mut version))?;
            if version < 12_000 {
                let found = format!("{}.{}", version / 1000, version % 1000 / 10);
                return Err(Error::Device(format!(
                    "the driver is for CUDA {found}; 12 or later is needed"
                )));
            }
            check("cuDeviceGetCount", sys::cuDeviceGetCount(&mut count))?;
            let position = own_device(count as usize).map_err(Error::Device)?;
            check("cuDeviceGet", sys::cuDeviceGet(&mut device, position as i32))?;
            check("cuDeviceGetName", sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
            let attribute = |attribute| {
                let mut value = 0;
                let result = sys::cuDeviceGetAttribute(&mut value, attribute, device);
                check("cuDeviceGetAttribute", result).map(|()| value as u32)
            };
            let capability = 10
                * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            let nvrtc = Nvrtc::find(version as u32 / 1000, capability).map_err(Error::Device)?;
            let slowdown =
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)?;
            check("cuDevicePrimaryCtxRetain", sys::cuDevicePrimaryCtxRetain(&mut context, device))?;
            let _current = Current::new(context)?;
            let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
            check("cuStreamCreate", sys::cuStreamCreate(&mut stream, flags))?;
            let name = CStr::from_ptr(name.as_ptr().cast()).to_string_lossy();
            let description = Description {
                name: numbered(&name, position, count as usize),
                has_fast_doubles: slowdown <= 4,
            };
            let (staging, (allocations, kernels, graphs, remembered)) =
                (Staging::new()?, Default::default());
            let driver = Self {
                context,
                stream,
                capability,
                nvrtc,
                staging,
                allocations,
                kernels,
                graphs,
                remembered,
            };
            Ok((driver, description))
        }
    }

    /// Gives `call` each of `launches` as the driver takes it. What that points to lives only for the call.
    fn describe_each(
        &self,
        mut table: u64,
        launches: &[Launch],
        mut call: impl FnMut(&sys::CUDA_KERNEL_NODE_PARAMS) -> Result<()>,
    ) -> Result<()> {
        launches.iter().try_for_each(|&Launch { kernel, mut start, mut stride, jobs }| {
            let mut arguments: [*mut c_void; 3] =
                [(&raw mut table).cast(), (&raw mut start).cast(), (&raw mut stride).cast()];
            call(&sys::CUDA_KERNEL_NODE_PARAMS {
                func: self.kernels[kernel.number as usize].1,
                gridDimX: kernel.blocks,
                gridDimY: jobs,
                gridDimZ: 1,
                blockDimX: kernel.threads,
                blockDimY: 1,
                blockDimZ: 1,
                sharedMemBytes: 0,
                kernelParams: arguments.as_mut_ptr(),
                extra: null_mut(),
                kern: null_mut(),
                ctx: null_mut(),
            })
        })
    }

    /// Queues each launch by itself. The context is current.
    fn launch_each(&self, table: u64, launches: &[Launch]) -> Result<()> {
        self.describe_each(table, launches, |launch| {
            // SAFETY: the arguments are those of `KERNEL`, and are copied before the call returns. The caller answers
            // for the addresses in the table.
            check("cuLaunchKernel", unsafe {
                sys::cuLaunchKernel(
                    launch.func,
                    launch.gridDimX,
                    launch.gridDimY,
                    launch.gridDimZ,
                    launch.blockDimX,
                    launch.blockDimY,
                    launch.blockDimZ,
                    launch.sharedMemBytes,
                    self.stream,
                    launch.kernelParams,
                    launch.extra,
                )
            })
        })
    }

    /// The graph in which each of `launches` waits for the one before. The context is current.
    fn graph(&self, table: u64, launches: &[Launch]) -> Result<sys::CUgraphExec> {
        let (mut graph, mut ready, mut last) = (null_mut(), null_mut(), None);
        // SAFETY: the pointer is to a live handle.
        check("cuGraphCreate", unsafe { sys::cuGraphCreate(&mut graph, 0) })?;
        let built = self.describe_each(table, launches, |launch| {
            let (before, count) =
                last.as_ref().map_or((null(), 0), |node| (std::ptr::from_ref(node), 1));
            let mut node = null_mut();
            // SAFETY: as for a launch. `before` points to `count` nodes of this graph.
            let result =
                unsafe { sys::cuGraphAddKernelNode_v2(&mut node, graph, before, count, launch) };
            last = Some(node);
            check("cuGraphAddKernelNode", result)
        });
        // SAFETY: the graph is live until it is destroyed here, and its instance does not need it.
        unsafe {
            let made = built.and_then(|()| {
                check("cuGraphInstantiate", sys::cuGraphInstantiateWithFlags(&mut ready, graph, 0))
            });
            sys::cuGraphDestroy(graph);
            made.map(|()| ready)
        }
    }

    /// The context is current.
    fn forget_graphs(&mut self) {
        for graph in self.graphs.drain().filter_map(|(_, graph)| graph) {
            // SAFETY: each handle is destroyed once. The driver lets a graph that is running finish.
            unsafe { sys::cuGraphExecDestroy(graph) };
        }
        self.remembered = 0;
    }
}

impl Driver for Cuda {
    fn budget(&mut self, held: u64) -> Result<u64> {
        let (_current, mut free, mut total) = (Current::new(self.context)?, 0, 0);
        // SAFETY: the pointers are to live sizes.
        check("cuMemGetInfo", unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) })?;
        // The rest is for kernels and graphs.
        Ok((held + free as u64) / 10 * 9)
    }

    fn allocate(&mut self, bytes: u64) -> Result<Option<u64>> {
        let (_current, mut address) = (Current::new(self.context)?, 0);
        // SAFETY: the pointer is to a live address.
        match unsafe { sys::cuMemAlloc_v2(&mut address, bytes as usize) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => return Ok(None),
            result => check("cuMemAlloc", result)?,
        }
        self.allocations.push(address);
        if !address.is_multiple_of(32) {
            return Err(Error::Device(format!(
                "cuMemAlloc gave the unaligned address {address:#x}"
            )));
        }
        Ok(Some(address))
    }

    fn free(&mut self, address: u64) -> Result<()> {
        self.synchronize()?;
        let _current = Current::new(self.context)?;
        self.allocations.retain(|&held| held != address);
        // SAFETY: `allocate` gave the address, and no work is left that could use it.
        check("cuMemFree", unsafe { sys::cuMemFree_v2(address) })
    }

    fn write(&mut self, address: u64, words: &[u64]) -> Result<()> {
        let _current = Current::new(self.context)?;
        // SAFETY: the caller keeps the range inside an allocation.
        unsafe { self.staging.write(self.stream, address, words) }
    }

    fn read(&mut self, address: u64, words: &mut [u64]) -> Result<()> {
        let (_current, bytes) = (Current::new(self.context)?, 8 * words.len());
        // SAFETY: `words` has that many bytes, and stays borrowed until the copy has been waited for.
        let copy = unsafe {
            sys::cuMemcpyDtoHAsync_v2(words.as_mut_ptr().cast(), address, bytes, self.stream)
        };
        check("cuMemcpyDtoHAsync", copy).and(self.synchronize())
    }

    fn load(&mut self, source: &Source) -> Result<Option<u32>> {
        let (_current, mut function) = (Current::new(self.context)?, null_mut());
        let compiler = format!("{} sm_{}", self.nvrtc.identity(), self.capability);
        let module = Entry::new(&compiler, &source.text).load(
            || Ok(self.nvrtc.compile(source, self.capability)?.binary),
            |binary| {
                let mut module = null_mut();
                // SAFETY: the image is a whole cubin: NVRTC has just made it, or its checksum matched.
                let result = unsafe { sys::cuModuleLoadData(&mut module, binary.as_ptr().cast()) };
                match check("cuModuleLoadData", result) {
                    Err(_) if result == CUresult::CUDA_ERROR_OUT_OF_MEMORY => Ok(None),
                    Err(Error::Device(fault)) if UNKNOWN_IMAGE.contains(&result) => {
                        Err(Error::Device(format!("{fault}; is the driver older than {compiler}?")))
                    }
                    loaded => loaded.map(|()| Some(module)),
                }
            },
        )?;
        let Some(module) = module else { return Ok(None) };
        let name = CString::new(source.name).expect("a kernel's name has no zero byte");
        // SAFETY: the module is loaded, and the name ends in a zero byte.
        match unsafe { sys::cuModuleGetFunction(&mut function, module, name.as_ptr()) } {
            // A driver that loads lazily takes the memory only now.
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                // SAFETY: nothing else has the module's handle.
                return check("cuModuleUnload", unsafe { sys::cuModuleUnload(module) })
                    .map(|()| None);
            }
            result => check("cuModuleGetFunction", result)?,
        }
        self.kernels.push((module, function));
        Ok(Some(self.kernels.len() as u32 - 1))
    }

    fn launch(&mut self, table: u64, launches: &[Launch]) -> Result<bool> {
        let _current = Current::new(self.context)?;
        let graph = match self.graphs.get(launches) {
            Some(&Some(graph)) => graph,
            Some(None) => {
                // A graph takes device memory, which may have run out. A fault of any other kind shows in the launches.
                let Ok(graph) = self.graph(table, launches) else {
                    self.forget_graphs();
                    return self.launch_each(table, launches).map(|()| false);
                };
                self.graphs.insert(launches.into(), Some(graph));
                graph
            }
            None => {
                if self.remembered > REMEMBERED_LAUNCHES {
                    self.forget_graphs();
                }
                if launches.len() >= LEAST_GRAPH {
                    self.graphs.insert(launches.into(), None);
                    self.remembered += launches.len();
                }
                return self.launch_each(table, launches).map(|()| false);
            }
        };
        // SAFETY: the graph holds these very launches, on a table at the same address.
        check("cuGraphLaunch", unsafe { sys::cuGraphLaunch(graph, self.stream) }).map(|()| true)
    }

    fn synchronize(&mut self) -> Result<()> {
        let _current = Current::new(self.context)?;
        // SAFETY: the stream lives as long as this driver.
        check("cuStreamSynchronize", unsafe { sys::cuStreamSynchronize(self.stream) })
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        let (Ok(_current), Ok(())) = (Current::new(self.context), self.synchronize()) else {
            return;
        };
        self.forget_graphs();
        // SAFETY: no work is left, and each handle is released once.
        unsafe {
            self.staging.destroy();
            self.allocations.iter().for_each(|&address| _ = sys::cuMemFree_v2(address));
            self.kernels.iter().for_each(|&(module, _)| _ = sys::cuModuleUnload(module));
            sys::cuStreamDestroy_v2(self.stream);
        }
    }
}
