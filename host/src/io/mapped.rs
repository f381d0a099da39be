//! Mapping a file to read it.

use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;

use super::{bad_content, ensure_regular, failed, recognise_file};
use crate::{Error, Result};

/// A file's bytes, with its path for error messages.
#[derive(Debug)]
pub(super) struct MappedFile {
    pub path: PathBuf,
    pub bytes: Mmap,
}

impl MappedFile {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        let map = || {
            ensure_regular(&fs::metadata(path)?)?;
            // SAFETY: the map is only read, as plain bytes. Our own saves replace a file and never
            // change it; that nothing else changes it meanwhile is a documented limit.
            unsafe { Mmap::map(&File::open(path)?) }
        };
        let bytes = map().map_err(|cause| failed(path, cause))?;
        Ok(Arc::new(Self { path: path.into(), bytes }))
    }

    /// An error about what the file holds.
    pub fn error(&self, cause: impl Display) -> Error {
        bad_content(&self.path, cause)
    }

    /// The error for a file of another kind than `format`: which kind, or else `symptom`.
    pub fn is_not(&self, format: &str, symptom: impl Display) -> Error {
        match recognise_file(&self.bytes) {
            Some(kind) => self.error(format!("not {format}: it is {kind}")),
            None => self.error(format!("not {format}: {symptom}")),
        }
    }
}

/// `end`, which a header gave, if a file of `len` bytes reaches that far.
pub(super) fn end_within(end: u128, len: usize) -> Result<usize, String> {
    match end <= len as u128 {
        true => Ok(end as usize),
        false => {
            Err(format!("truncated: the header calls for {end} bytes, and the file has {len}"))
        }
    }
}
