//! Finding the case files in a folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// The case files at a path, and all else that is there.
#[derive(Debug, Default)]
pub struct CaseFiles {
    /// Sorted.
    pub cases: Vec<PathBuf>,
    /// Each with why it is no case.
    pub skipped: Vec<(PathBuf, &'static str)>,
}

/// `path` itself, or for a folder the `.safetensors` files in it.
pub fn case_files(path: &Path) -> Result<CaseFiles> {
    if !path.is_dir() {
        return Ok(CaseFiles { cases: vec![path.into()], skipped: Vec::new() });
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut entries: Vec<_> = entries.with_context(|| format!("cannot list {}", path.display()))?;
    entries.sort();
    let mut files = CaseFiles::default();
    for entry in entries {
        match reason_to_skip(&entry) {
            Some(reason) => files.skipped.push((entry, reason)),
            None => files.cases.push(entry),
        }
    }
    ensure!(!files.cases.is_empty(), "there are no .safetensors files in {}", path.display());
    Ok(files)
}

fn reason_to_skip(entry: &Path) -> Option<&'static str> {
    let name = entry.file_name()?.to_string_lossy().to_ascii_lowercase();
    if name.starts_with("._") {
        Some("macOS keeps a file's attributes under such a name")
    } else if name.ends_with(".safetensors") {
        None
    } else if entry.is_dir() {
        Some("a folder is searched only if it is named")
    } else {
        Some("its name does not end in .safetensors")
    }
}
