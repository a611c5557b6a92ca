//! Finding NVRTC, and compiling with it. It needs no GPU and no driver.

use std::env::var_os;
use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cudarc::nvrtc::{result, sys};
use ringfold_ring::{Error, Result};

use crate::Source;

/// The names under which the system finds the library once it is loaded.
const LIBRARIES: [&str; 2] = ["libnvrtc.so.13", "libnvrtc.so.12"];
/// The exact sums of basis conversion allow no fused operation but those that are written.
const OPTIONS: [&str; 2] = ["--fmad=false", "--ptxas-options=--verbose"];

#[derive(Default)]
struct Search {
    suggested: Vec<PathBuf>,
    version: Option<String>,
}

fn search() -> MutexGuard<'static, Search> {
    static SEARCH: Mutex<Search> = Mutex::new(Search { suggested: Vec::new(), version: None });
    SEARCH.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Names more folders that may hold NVRTC, such as that of a Python package. `RINGFOLD_NVRTC` comes before them.
pub fn suggest_nvrtc_folders(folders: impl IntoIterator<Item = PathBuf>) {
    search().suggested.extend(folders);
}

/// Loads the library in `folder` and the built-ins that it will ask for, and keeps both for good.
fn load_from(folder: &Path) -> Option<()> {
    let keep = |path: PathBuf| {
        // SAFETY: this is NVIDIA's library in a folder that the user or the toolkit chose, and loading it only sets it up.
        unsafe { libloading::Library::new(path) }.ok().map(std::mem::forget)
    };
    let name = LIBRARIES.into_iter().find(|name| keep(folder.join(name)).is_some())?;
    let built_ins = name.replace("nvrtc", "nvrtc-builtins");
    let mut files = folder.read_dir().ok()?.flatten();
    let found = files.find(|file| file.file_name().to_string_lossy().starts_with(&built_ins));
    found.into_iter().try_for_each(|file| keep(file.path()))
}

/// The compiler and its options, in words. The library is loaded from now on.
pub(super) fn identity() -> Result<String, String> {
    let mut search = search();
    if let Some(version) = &search.version {
        return Ok(version.clone());
    }
    // SAFETY: this only tries to load the library by its usual names.
    let is_present = || unsafe { sys::is_culib_present() };
    if let Some(chosen) = var_os("RINGFOLD_NVRTC").map(PathBuf::from) {
        let (folder, names) = (chosen.display(), LIBRARIES.join(" or "));
        load_from(&chosen)
            .ok_or(format!("RINGFOLD_NVRTC is {folder}, which has no {names} that loads"))?;
    } else if !is_present() {
        let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(var_os).map(PathBuf::from);
        let toolkits = toolkits.chain(["/usr/local/cuda".into()]).map(|home| home.join("lib64"));
        search.suggested.iter().cloned().chain(toolkits).find_map(|folder| load_from(&folder));
    }
    let (mut major, mut minor) = (0, 0);
    if is_present() {
        // SAFETY: the library is there, and both pointers are to live integers.
        unsafe { sys::nvrtcVersion(&mut major, &mut minor) };
    }
    if major < 12 {
        return Err("NVRTC 12 or 13 was not found. Install the CUDA toolkit or the Python package nvidia-cuda-nvrtc, \
                    and if need be set RINGFOLD_NVRTC to the folder of libnvrtc"
            .into());
    }
    Ok(search.version.insert(format!("NVRTC {major}.{minor} {}", OPTIONS.join(" "))).clone())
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

/// Compiles `source` for a compute capability, such as 90.
pub fn compile_for_cuda(source: &Source, capability: u32) -> Result<Compiled> {
    identity().map_err(|cause| Error::NoDevice { backend: "cuda".into(), cause })?;
    let failed = |cause: &dyn std::fmt::Display| {
        Error::Device(format!("NVRTC cannot compile {} for sm_{capability}: {cause}", source.name))
    };
    let text = CString::new(&*source.text).map_err(|cause| failed(&cause))?;
    let program = result::create_program(&text, None).map_err(|cause| failed(&cause))?;
    let architecture = format!("--gpu-architecture=sm_{capability}");
    let options = [&OPTIONS[..], &[&architecture]].concat();
    // SAFETY: the program lives until the last call here, and the cubin is written to as many bytes as it was said to need.
    unsafe {
        let binary = result::compile_program(program, &options).and_then(|()| {
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut binary = vec![0u8; size];
            sys::nvrtcGetCUBIN(program, binary.as_mut_ptr().cast()).result().map(|()| binary)
        });
        let log = result::get_program_log(program).unwrap_or_default();
        let log = String::from_utf8_lossy(bytemuck::cast_slice(&log)).replace('\0', "");
        result::destroy_program(program).ok();
        match binary {
            Ok(binary) => Ok(Compiled { binary, log }),
            Err(cause) => Err(failed(&format_args!("{cause}\n{log}"))),
        }
    }
}
