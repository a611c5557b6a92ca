//! Finding NVRTC, and compiling with it. It needs no GPU and no driver.
//!
//! A machine often has several copies. The library is opened here, and not by `cudarc`, so that the copy which was
//! chosen is the one that is called.

use std::env::var_os;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use libloading::Library;
use ringfold_ring::{Error, Result};
use ringfold_sync::{Mutex, MutexGuard, lock};

use crate::Source;

/// The major versions that are known to compile the kernels, newest first.
const MAJORS: [u32; 2] = [13, 12];
/// The exact sums of basis conversion allow no fused operation but those that are written.
const OPTIONS: [&CStr; 2] = [c"--fmad=false", c"--ptxas-options=--verbose"];

type Program = *mut c_void;
type Texts = *const *const c_char;
/// The calls that give the size of a result, and its bytes.
type Getters = (
    unsafe extern "C" fn(Program, *mut usize) -> c_int,
    unsafe extern "C" fn(Program, *mut u8) -> c_int,
);

/// The calls of a library that stays loaded. Each returns 0 for success.
#[derive(Clone, Copy)]
pub(super) struct Nvrtc {
    version: [c_int; 2],
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    cubin: Getters,
    log: Getters,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
}

fn suggested() -> MutexGuard<'static, Vec<PathBuf>> {
    static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    lock(&FOLDERS)
}

/// Names more folders that may hold NVRTC, such as that of a Python package. `RINGFOLD_NVRTC` comes before them.
pub fn suggest_nvrtc_folders(folders: impl IntoIterator<Item = PathBuf>) {
    suggested().extend(folders);
}

/// Loads the library at `path` for good.
fn keep(path: PathBuf) -> Option<&'static Library> {
    // SAFETY: this is NVIDIA's library in a folder that the user or the toolkit chose, and loading it only sets it up.
    Some(Box::leak(Box::new(unsafe { Library::new(path) }.ok()?)))
}

impl Nvrtc {
    /// The newest one that compiles for `capability`, and whose code a driver of the major version `newest` runs.
    pub fn find(newest: u32, capability: u32) -> Result<Self, String> {
        let majors: Vec<_> = MAJORS.into_iter().filter(|&major| major <= newest).collect();
        let chosen = var_os("RINGFOLD_NVRTC").filter(|own| !own.is_empty()).map(PathBuf::from);
        let folders = chosen.clone().map_or_else(Self::usual_folders, |folder| vec![folder]);
        let anywhere =
            |&major: &u32| folders.iter().find_map(|folder| Self::open(folder, major, capability));
        majors.iter().find_map(anywhere).ok_or_else(|| {
            let names: Vec<_> = majors.iter().map(|major| format!("libnvrtc.so.{major}")).collect();
            let wanted = format!("{} that compiles for sm_{capability}", names.join(" or "));
            // NVRTC 13 starts at Turing.
            let suffix = if newest < 13 || capability < 75 { "-cu12" } else { "" };
            match chosen {
                Some(folder) => {
                    format!("RINGFOLD_NVRTC is {}, which has no {wanted}", folder.display())
                }
                None => format!(
                    "NVRTC was not found: no {wanted}. Install the CUDA toolkit or the Python package \
                     nvidia-cuda-nvrtc{suffix}, and if need be set RINGFOLD_NVRTC to the library's folder"
                ),
            }
        })
    }

    /// The empty folder stands for the system's own search.
    fn usual_folders() -> Vec<PathBuf> {
        let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(var_os).map(PathBuf::from);
        let toolkits = toolkits.filter(|home| home.is_absolute()).chain(["/usr/local/cuda".into()]);
        let mut folders = vec![PathBuf::new()];
        folders.extend(suggested().iter().cloned().chain(toolkits.map(|home| home.join("lib64"))));
        folders
    }

    fn open(folder: &Path, major: u32, capability: u32) -> Option<Self> {
        let library = keep(folder.join(format!("libnvrtc.so.{major}")))?;
        let mut version = [0; 2];
        // SAFETY: each symbol gets the type that `nvrtc.h` declares, and the library is never unloaded. The list
        // has as many entries as it was said to need.
        let nvrtc = unsafe {
            let tell: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int =
                *library.get("nvrtcVersion").ok()?;
            tell(&raw mut version[0], &raw mut version[1]);
            let [count, list] = ["nvrtcGetNumSupportedArchs", "nvrtcGetSupportedArchs"]
                .map(|name| library.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(name).ok());
            let mut length = 0;
            count?(&mut length);
            let mut known = vec![0; usize::try_from(length).ok().filter(|&length| length > 0)?];
            list?(known.as_mut_ptr());
            known.contains(&c_int::try_from(capability).ok()?).then_some(())?;
            let getters = |name: &str| -> Option<Getters> {
                Some((*library.get(format!("{name}Size")).ok()?, *library.get(name).ok()?))
            };
            Self {
                version,
                create: *library.get("nvrtcCreateProgram").ok()?,
                compile: *library.get("nvrtcCompileProgram").ok()?,
                cubin: getters("nvrtcGetCUBIN")?,
                log: getters("nvrtcGetProgramLog")?,
                destroy: *library.get("nvrtcDestroyProgram").ok()?,
            }
        };
        // It asks the system for its built-ins by name, which finds a loaded copy first.
        keep(folder.join(format!("libnvrtc-builtins.so.{}.{}", version[0], version[1])));
        Some(nvrtc)
    }

    /// The compiler and its options, in words.
    pub fn identity(&self) -> String {
        let ([major, minor], options) = (self.version, OPTIONS.map(CStr::to_string_lossy));
        format!("NVRTC {major}.{minor} {}", options.join(" "))
    }

    pub fn compile(&self, source: &Source, capability: u32) -> Result<Compiled> {
        let text = CString::new(&*source.text).expect("a kernel's text has no zero byte");
        let architecture = format!("--gpu-architecture=sm_{capability}\0");
        let options = [OPTIONS[0].as_ptr(), OPTIONS[1].as_ptr(), architecture.as_ptr().cast()];
        let mut program = null_mut();
        // SAFETY: every text ends in a zero byte. The program lives until the last call here, and a call refuses one that
        // could not be made. Each result is written to as many bytes as it was said to need.
        let (status, binary, log) = unsafe {
            (self.create)(&mut program, text.as_ptr(), null(), 0, null(), null());
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let [binary, log] = [self.cubin, self.log].map(|(measure, copy)| {
                let mut size = 0;
                measure(program, &mut size);
                let mut bytes = vec![0; size];
                if size > 0 && copy(program, bytes.as_mut_ptr()) == 0 { bytes } else { Vec::new() }
            });
            (self.destroy)(&mut program);
            (status, binary, String::from_utf8_lossy(&log).replace('\0', ""))
        };
        if status == 0 && !binary.is_empty() {
            return Ok(Compiled { binary, log });
        }
        Err(Error::Device(format!(
            "NVRTC cannot compile {} for sm_{capability} (nvrtcResult {status})\n{log}",
            source.name
        )))
    }
}

/// A kernel in machine code.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The cubin.
    pub binary: Vec<u8>,
    /// What the compiler said, which includes the kernel's registers, stack and spills.
    pub log: String,
}

/// Compiles `source` for a compute capability, such as 90, with the newest NVRTC.
pub fn compile_for_cuda(source: &Source, capability: u32) -> Result<Compiled> {
    let missing = |cause| Error::NoDevice { backend: "cuda".into(), cause };
    Nvrtc::find(u32::MAX, capability).map_err(missing)?.compile(source, capability)
}
