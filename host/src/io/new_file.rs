//! Replacing a file in a single step.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{ensure_regular, failed};
use crate::Result;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A file that takes the place of its path only once it is whole. Dropped, it leaves no trace.
#[doc(hidden)]
#[derive(Debug)]
pub struct NewFile {
    /// As the caller wrote it, for error messages.
    path: PathBuf,
    /// The same with its symbolic links followed.
    target: PathBuf,
    file: File,
    /// Where it can, the file has no name until it is whole, so that not even a crash leaves it.
    temporary_name: Option<TempPath>,
}

impl NewFile {
    /// Fails if `path` cannot be replaced, or if its disk has no room for `len` bytes.
    pub fn create(path: &Path, len: u64) -> Result<Self> {
        let create = || {
            let target = follow_links(path)?;
            let permissions = permissions_to_keep(&target)?;
            let (file, temporary_name) = match system::create_unnamed(folder_of(&target)) {
                Some(file) => (file, None),
                None => beside(&target, |name| File::create_new(name))
                    .map(|(file, name)| (file, Some(name)))?,
            };
            if let Some(permissions) = permissions {
                file.set_permissions(permissions)?;
            }
            if let Some(free) = system::free_bytes(&file).filter(|&free| free < len) {
                let cause = format!("the file needs {len} bytes, and its disk has {free} free");
                return Err(io::Error::new(ErrorKind::StorageFull, cause));
            }
            Ok(Self { path: path.into(), target, file, temporary_name })
        };
        create().map_err(|cause| failed(path, cause))
    }

    /// Appends `bytes`.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|cause| failed(&self.path, cause))
    }

    /// Puts the file on the disk, and then in its place.
    pub fn commit(self) -> Result<()> {
        let Self { path, target, file, temporary_name } = self;
        let commit = || {
            file.sync_all()?;
            let name = match temporary_name {
                Some(name) => name,
                None => beside(&target, |name| system::link(&file, name))?.1,
            };
            Ok(name.persist(&target)?)
        };
        commit().map_err(|cause| failed(&path, cause))
    }
}

/// The end of a chain of symbolic links, which need not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(next) => path = folder_of(&path).join(next),
            Err(_) if path.as_os_str().to_string_lossy().ends_with(std::path::is_separator) => {
                return Err(io::Error::new(ErrorKind::IsADirectory, "the path names a folder"));
            }
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

/// Those of the file at `target`, if there is one and it may be replaced.
fn permissions_to_keep(target: &Path) -> io::Result<Option<Permissions>> {
    let old = match fs::metadata(target) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        old => old?,
    };
    ensure_regular(&old)?;
    match old.permissions() {
        permissions if permissions.readonly() => {
            Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"))
        }
        permissions => Ok(Some(permissions)),
    }
}

/// Has `make` create a file under a new name in the folder of `target`.
fn beside<F>(target: &Path, make: impl FnMut(&Path) -> io::Result<F>) -> io::Result<(F, TempPath)> {
    Ok(tempfile::Builder::new().make_in(folder_of(target), make)?.into_parts())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::{self, File};
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, fstatvfs, linkat, open};

    /// `None` if the file system has no such files, or there is no `/proc` to name them through.
    pub fn create_unnamed(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from(0o666)).ok()?);
        fs::metadata(handle(&file)).is_ok().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    /// `None` if the file system does not count its blocks.
    pub fn free_bytes(file: &File) -> Option<u64> {
        let disk = fstatvfs(file).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(disk.f_bfree.saturating_mul(disk.f_frsize))
    }

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn create_unnamed(_folder: &Path) -> Option<File> {
        None
    }

    pub fn link(_file: &File, _name: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn free_bytes(_file: &File) -> Option<u64> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_commit_changes_the_folder_whether_or_not_the_file_has_a_name() {
        for (named, committed) in [(false, false), (false, true), (true, false), (true, true)] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("weights");
            fs::write(&path, "old").unwrap();
            let mut new = NewFile::create(&path, 3).unwrap();
            if named {
                let (file, name) = beside(&path, |name| File::create_new(name)).unwrap();
                (new.file, new.temporary_name) = (file, Some(name));
            }
            new.write(b"new").unwrap();
            assert_eq!(fs::read(&path).unwrap(), b"old");
            match committed {
                true => new.commit().unwrap(),
                false => drop(new),
            }
            assert_eq!(fs::read(&path).unwrap(), if committed { b"new" } else { b"old" });
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }
}
