//! The files that a run writes: checked before it starts, and replaced in one step.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use warpsmith::NewFile;

/// A file, and the flag that names it.
pub type Flagged<'a> = (&'static str, &'a Option<PathBuf>);

/// Fails if `output` cannot be written, or if that would destroy one of the `others`.
pub fn ensure_writable((flag, output): Flagged, others: &[Flagged]) -> Result<()> {
    let Some(path) = output.as_deref().filter(|path| !is_stream(path)) else { return Ok(()) };
    NewFile::create(path, 0).with_context(|| format!("{flag} cannot be written"))?;
    for (other_flag, other) in others {
        let is_same = other.as_deref().is_some_and(|other| identity(other) == identity(path));
        ensure!(!is_same, "{flag} would overwrite {}, the file of {other_flag}", path.display());
    }
    Ok(())
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    if is_stream(path) {
        return fs::write(path, text).with_context(|| format!("cannot write {}", path.display()));
    }
    let mut file = NewFile::create(path, text.len() as u64)?;
    file.write(text.as_bytes())?;
    Ok(file.commit()?)
}

/// Whether `path` is a pipe or a device, such as `/dev/stdout`, which has nothing to replace.
fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// One spelling for every path of a file, which need not exist yet.
fn identity(path: &Path) -> PathBuf {
    let in_folder = || {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.into())
}
