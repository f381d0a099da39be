//! Finds NVIDIA's libraries at run time, past the stubs that toolkits ship for linking.

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::{env, fs};

use libloading::Library;

/// How the driver and NCCL tell their versions. A stub fails the call.
pub(crate) type GetVersion = unsafe extern "C" fn(*mut c_int) -> c_int;

/// A working library.
pub(crate) struct Found {
    pub library: Library,
    /// What the loader was asked for.
    pub name: PathBuf,
    pub get_version: GetVersion,
}

/// Why the loader's own choice will not do, when no other does either.
pub(crate) enum Refusal {
    Unloadable(libloading::Error),
    Stub(PathBuf),
    TooOld(PathBuf, c_int),
}

/// The first library called `name` that is no stub, and whose version is at least `oldest`.
///
/// # Safety
/// Such a library may be loaded, and its function `get_version` is a [`GetVersion`].
pub(crate) unsafe fn find(name: &str, get_version: &str, oldest: c_int) -> Result<Found, Refusal> {
    let open = |name: PathBuf| {
        // SAFETY: the caller's promise.
        unsafe {
            let library = Library::new(&name).map_err(Refusal::Unloadable)?;
            let get_version = *library.get(get_version).map_err(Refusal::Unloadable)?;
            // A library that is refused is unloaded again, and so gives up its SONAME.
            match version(get_version) {
                None => Err(Refusal::Stub(file_of(get_version))),
                Some(old) if old < oldest => Err(Refusal::TooOld(file_of(get_version), old)),
                Some(_) => Ok(Found { library, name, get_version }),
            }
        }
    };
    open(name.into()).or_else(|refusal| match refusal {
        Refusal::Unloadable(_) => Err(refusal),
        _ => installed(name).into_iter().find_map(|file| open(file).ok()).ok_or(refusal),
    })
}

/// `None` from a stub.
///
/// # Safety
/// The function's library is loaded.
pub(super) unsafe fn version(get_version: GetVersion) -> Option<c_int> {
    let mut version = 0;
    // SAFETY: the caller's promise; the function only writes the number.
    (unsafe { get_version(&mut version) } == 0).then_some(version)
}

/// Every file that the loader could take for `name`, of which it only ever tries the first.
fn installed(name: &str) -> Vec<PathBuf> {
    let path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = env::split_paths(&path).filter(|folder| !folder.as_os_str().is_empty());
    // Whatever its format's version, the loader's cache holds whole paths as C strings.
    let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
    let strings = cache.split(|&byte| byte == 0).filter_map(|text| str::from_utf8(text).ok());
    let cached = strings.map(Path::new).filter(|file| file.is_absolute() && file.ends_with(name));
    let system = ["/usr/lib64", "/usr/lib"].map(|folder| Path::new(folder).join(name));
    folders.map(|folder| folder.join(name)).chain(cached.map(Into::into)).chain(system).collect()
}

/// The file that a function was loaded from, where the system tells.
pub(super) fn file_of(function: GetVersion) -> PathBuf {
    #[cfg(target_os = "linux")]
    // SAFETY: `dladdr` takes any address, and on success gives the name as a C string.
    unsafe {
        let mut info = std::mem::zeroed();
        if libc::dladdr(function as *const _, &mut info) != 0 {
            return std::ffi::CStr::from_ptr(info.dli_fname).to_string_lossy().into_owned().into();
        }
    }
    format!("the library at {function:p}").into()
}
