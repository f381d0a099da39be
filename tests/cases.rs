//! The case files in `cases/`, whose answers come from PyTorch in float64.

use std::path::{Path, PathBuf};

use warpsmith::Device;
use warpsmith_check::{Case, case_files, on_every_backend};

fn cases() -> Vec<(PathBuf, Case)> {
    let files = case_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap();
    files.into_iter().map(|path| (path.clone(), Case::load(&path).unwrap())).collect()
}

fn case_files_pass(device: &Device) {
    let failures: Vec<String> = cases()
        .iter()
        .filter_map(|(path, case)| Some(format!("{path:?}: {:#}", case.check(device).err()?)))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

on_every_backend!(case_files_pass);
