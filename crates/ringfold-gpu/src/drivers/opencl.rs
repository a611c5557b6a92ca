//! The OpenCL driver: one in-order queue. Memory is coarse-grained shared virtual memory, so that a job can hold
//! addresses as it does under CUDA.

use std::ffi::c_void;
use std::ptr::null;

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{
    CL_DEVICE_SVM_COARSE_GRAIN_BUFFER, CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device,
};
use opencl3::error_codes::{CL_OUT_OF_RESOURCES, ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::event::Event;
use opencl3::kernel::{CL_KERNEL_EXEC_INFO_SVM_PTRS, Kernel};
use opencl3::memory::CL_MEM_READ_WRITE;
use opencl3::platform::get_platforms;
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};
use ringfold_ring::{Error, Result};

use super::local_rank::{numbered, own_device};
use super::{Description, Driver, Launch, Opened};
use crate::Source;
use crate::cache::Entry;

const CHOICE: &str = "RINGFOLD_OPENCL_DEVICE";
/// The host waits when copies of this many words are under way.
const UNSENT_WORDS: usize = 32 << 20;

pub(crate) struct OpenCl {
    context: Context,
    queue: CommandQueue,
    compiler: String,
    /// OpenCL does not say what is free, so this is a share of all memory.
    budget: u64,
    allocations: Vec<u64>,
    kernels: Vec<Kernel>,
    /// The sources of the copies since the last wait.
    unsent: Vec<Vec<u64>>,
    unsent_words: usize,
    /// The commands since the last wait, of which any may yet fail.
    commands: Vec<Event>,
}

fn failed<E: Into<ClError>>(call: &'static str) -> impl Fn(E) -> Error {
    move |code| Error::Device(format!("{call}: {}", code.into()))
}

/// The devices that a host's ranks share out: of those that the user names, if any, the first that is no processor
/// or else a processor, and the others of its platform and kind.
fn choose() -> Result<Vec<(Device, String)>, String> {
    let platforms = match get_platforms() {
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => return Err("libOpenCL is not installed".into()),
        found => found.unwrap_or_default(),
    };
    let ids = platforms
        .iter()
        .flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let named = |device: Device| (device, device.name().unwrap_or_default().trim().to_owned());
    let mut devices: Vec<_> = ids.map(Device::new).map(named).collect();
    if devices.is_empty() {
        return Err("no OpenCL driver offers a device".into());
    }
    let all = devices.iter().map(|(_, name)| format!("{name:?}")).collect::<Vec<_>>().join(", ");
    if let Some(wanted) = std::env::var_os(CHOICE) {
        let wanted = wanted.to_string_lossy();
        let is_wanted = |(number, (_, name)): &(usize, (Device, String))| match wanted.parse() {
            Ok(wanted @ 0..100) => *number == wanted,
            _ => name.to_lowercase().contains(&wanted.to_lowercase()),
        };
        devices =
            devices.into_iter().enumerate().filter(is_wanted).map(|(_, device)| device).collect();
        if devices.is_empty() {
            return Err(format!(
                "{CHOICE} is {wanted:?}, and the devices, counted from 0, are {all}"
            ));
        }
    }
    let is_able = |(device, _): &(Device, String)| {
        device.svm_mem_capability() & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER != 0
            && device.double_fp_config().is_ok_and(|config| config != 0)
            && device.address_bits() == Ok(64)
    };
    devices.retain(is_able);
    let &(first, _) = devices.iter().min_by_key(|(device, _)| is_processor(device)).ok_or_else(|| {
        format!("the device must have doubles, 64-bit addresses and shared virtual memory; there is {all}")
    })?;
    let family = |device: &Device| (device.platform().ok(), is_processor(device));
    devices.retain(|(device, _)| family(device) == family(&first));
    Ok(devices)
}

fn is_processor(device: &Device) -> bool {
    device.dev_type().is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0)
}

impl OpenCl {
    pub fn open() -> Opened {
        let devices = choose()?;
        let position = own_device(devices.len())?;
        let (device, name) = &devices[position];
        // OpenCL does not say how fast doubles are, and on most GPUs they are slow.
        let has_fast_doubles = is_processor(device);
        let start = || -> Result<_, ClError> {
            let context = Context::from_device(device)?;
            let queue = CommandQueue::create_default_with_properties(&context, 0, 0)?;
            let compiler = format!("{name}, {}, {}", device.version()?, device.driver_version()?);
            let (allocations, kernels, unsent, unsent_words, commands) = Default::default();
            // A processor shares its memory.
            let budget = device.global_mem_size()? / 10 * if is_processor(device) { 5 } else { 8 };
            Ok(Self {
                context,
                queue,
                compiler,
                budget,
                allocations,
                kernels,
                unsent,
                unsent_words,
                commands,
            })
        };
        let driver = start().map_err(|code| format!("{name} did not start: {code}"))?;
        let name = numbered(name, position, devices.len());
        Ok((Box::new(driver), Description { name, has_fast_doubles }))
    }
}

impl Driver for OpenCl {
    fn budget(&mut self, _: u64) -> Result<u64> {
        Ok(self.budget)
    }

    fn allocate(&mut self, bytes: u64) -> Result<Option<u64>> {
        // SAFETY: the context is live. The default alignment is that of the widest type, 128 bytes.
        let memory = unsafe {
            cl3::memory::svm_alloc(self.context.get(), CL_MEM_READ_WRITE, bytes as usize, 0)
        };
        let address = memory.ok().map(|memory| memory.expose_provenance() as u64);
        self.allocations.extend(address);
        Ok(address)
    }

    fn free(&mut self, address: u64) -> Result<()> {
        self.synchronize()?;
        self.allocations.retain(|&held| held != address);
        // SAFETY: `allocate` gave the address, and no work is left that could use it.
        unsafe { cl3::memory::svm_free(self.context.get(), address as *mut c_void) }
            .map_err(failed("clSVMFree"))
    }

    fn write(&mut self, address: u64, words: &[u64]) -> Result<()> {
        if self.unsent_words > UNSENT_WORDS {
            self.synchronize()?;
        }
        let (copy, bytes) = (words.to_vec(), 8 * words.len());
        let source = copy.as_ptr().cast();
        self.unsent.push(copy);
        self.unsent_words += words.len();
        // SAFETY: the source is kept until the queue has been waited for, and the caller keeps the range inside an
        // allocation.
        let command = unsafe {
            self.queue.enqueue_svm_mem_cpy(CL_NON_BLOCKING, address as _, source, bytes, &[])
        };
        self.commands.push(command.map_err(failed("clEnqueueSVMMemcpy"))?);
        Ok(())
    }

    fn read(&mut self, address: u64, words: &mut [u64]) -> Result<()> {
        let (target, bytes) = (words.as_mut_ptr().cast(), 8 * words.len());
        // SAFETY: `words` has that many bytes, and the call returns when they are written.
        let command = unsafe {
            self.queue.enqueue_svm_mem_cpy(CL_BLOCKING, target, address as _, bytes, &[])
        };
        self.commands.push(command.map_err(failed("clEnqueueSVMMemcpy"))?);
        self.synchronize()
    }

    fn load(&mut self, source: &Source) -> Result<Option<u32>> {
        let compile = || {
            let program = Program::create_and_build_from_source(&self.context, &source.text, "-w");
            let program = program
                .map_err(|log| Error::Device(format!("cannot compile {}: {log}", source.name)))?;
            Ok(program.get_binaries().map_err(failed("clGetProgramInfo"))?.concat())
        };
        let kernel = Entry::new(&self.compiler, &source.text).load(compile, |binary| {
            let program = Program::create_and_build_from_binary(&self.context, &[binary], "");
            match program.and_then(|program| Kernel::create(&program, source.name)) {
                Err(ClError(CL_OUT_OF_RESOURCES)) => Ok(None),
                kernel => kernel.map(Some).map_err(failed("loading a kernel")),
            }
        })?;
        let Some(kernel) = kernel else { return Ok(None) };
        self.kernels.push(kernel);
        Ok(Some(self.kernels.len() as u32 - 1))
    }

    fn launch(&mut self, table: u64, launches: &[Launch]) -> Result<bool> {
        for &Launch { kernel: shape, start, stride, jobs } in launches {
            let (kernel, all) = (&self.kernels[shape.number as usize], &self.allocations[..]);
            let local = [shape.threads as usize, 1];
            let global = [local[0] * shape.blocks as usize, jobs as usize];
            // SAFETY: the arguments are those of `KERNEL`, the sizes have two dimensions, and every allocation that a
            // job may point into is declared. The caller answers for the addresses in the table.
            let command = unsafe {
                let set = failed("clSetKernelArg");
                kernel.set_arg_svm_pointer(0, table as _).map_err(&set)?;
                kernel.set_arg(1, &start).and(kernel.set_arg(2, &stride)).map_err(&set)?;
                let (what, bytes) = (CL_KERNEL_EXEC_INFO_SVM_PTRS, size_of_val(all));
                cl3::kernel::set_kernel_exec_info(kernel.get(), what, bytes, all.as_ptr().cast())
                    .map_err(failed("clSetKernelExecInfo"))?;
                self.queue.enqueue_nd_range_kernel(
                    kernel.get(),
                    2,
                    null(),
                    global.as_ptr(),
                    local.as_ptr(),
                    &[],
                )
            };
            self.commands.push(command.map_err(failed("clEnqueueNDRangeKernel"))?);
        }
        self.queue.flush().map_err(failed("clFlush")).map(|()| false)
    }

    fn synchronize(&mut self) -> Result<()> {
        self.queue.finish().map_err(failed("clFinish"))?;
        (self.unsent, self.unsent_words) = Default::default();
        // `clFinish` need not report a command that ended badly.
        self.commands.drain(..).try_for_each(|command| {
            match command.command_execution_status().map_err(failed("clGetEventInfo"))?.0 {
                code @ ..0 => Err(failed("a command")(code)),
                _ => Ok(()),
            }
        })
    }
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        for address in self.allocations.clone() {
            self.free(address).ok();
        }
        // What is left after a failed wait may still be read.
        std::mem::forget(std::mem::take(&mut self.unsent));
    }
}
