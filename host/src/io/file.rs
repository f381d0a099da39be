//! Mapping a file to read it, and replacing one in a single step.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use tempfile::NamedTempFile;

use crate::{Error, Result};

/// A file's bytes, with its path for error messages.
#[derive(Debug)]
pub(super) struct MappedFile {
    pub path: PathBuf,
    pub bytes: Mmap,
}

impl MappedFile {
    pub fn open(path: &Path) -> Result<Self> {
        let map = || {
            ensure_regular(&fs::metadata(path)?)?;
            // SAFETY: the map is only read, as plain bytes. Our own saves replace a file and never
            // change it; that nothing else changes it meanwhile is a documented limit.
            unsafe { Mmap::map(&File::open(path)?) }
        };
        Ok(Self { path: path.into(), bytes: map().map_err(|cause| failed(path, cause))? })
    }

    /// An error about what the file holds.
    pub fn error(&self, cause: impl Display) -> Error {
        failed(&self.path, io::Error::new(ErrorKind::InvalidData, cause.to_string()))
    }

    /// Refuses a file that ends before `end`, which its header gave.
    pub fn ensure_reaches(&self, end: u128) -> Result<()> {
        let len = self.bytes.len();
        if end <= len as u128 {
            return Ok(());
        }
        Err(self
            .error(format!("truncated: the header calls for {end} bytes, and the file has {len}")))
    }
}

/// Has `write` fill a new file, which takes the place of `path` only once it is whole.
pub(super) fn replace(
    path: &Path,
    write: impl FnOnce(&NamedTempFile) -> io::Result<()>,
) -> Result<()> {
    let replace = || {
        // Through a symbolic link, it is the file at its end that is replaced.
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let old = fs::metadata(&target).ok();
        if let Some(old) = &old {
            ensure_regular(old)?;
            if old.permissions().readonly() {
                return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
            }
        }
        let folder = target.parent().unwrap_or(&target);
        let new = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        write(&new)?;
        if let Some(old) = old {
            new.as_file().set_permissions(old.permissions())?;
        }
        new.as_file().sync_all()?;
        new.persist(&target)?;
        Ok(())
    };
    replace().map_err(|cause| failed(path, cause))
}

fn ensure_regular(metadata: &fs::Metadata) -> io::Result<()> {
    match metadata.is_file() {
        true => Ok(()),
        false => Err(io::Error::new(ErrorKind::InvalidInput, "not a regular file")),
    }
}

fn failed(path: &Path, cause: io::Error) -> Error {
    Error::File { path: path.into(), cause }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_save_that_fails_halfway_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("weights");
        fs::write(&path, "old").unwrap();
        let result = replace(&path, |mut file| {
            file.write_all(b"half of the n")?;
            Err(ErrorKind::StorageFull.into())
        });
        assert!(
            matches!(result, Err(Error::File { cause, .. }) if cause.kind() == ErrorKind::StorageFull)
        );
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
