//! Compiles a crate of Rust kernels to PTX with rustc's own `nvptx64` backend.
//!
//! It runs on the stable toolchain and needs only the `rust-src` component. From a `build.rs`:
//!
//! ```no_run
//! warpsmith_builder::Builder::new("kernels").build()?;
//! # Ok::<(), warpsmith_builder::Error>(())
//! ```
//!
//! The program then gets its table of modules, with `Ptx` in scope, from
//! `static PTX: &[Ptx] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));`.

mod archive;
mod cargo;
mod error;
mod fingerprint;
mod module;
mod registers;
#[doc(hidden)]
pub mod shipped;
mod split;
mod twin;
mod watch;

pub use error::Error;
pub use module::Module;

use error::{Result, at};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Every tier, in the order of `Arch::ALL`.
const TIERS: [&str; 3] = ["sm_75", "sm_80", "sm_90a"];

/// Compiles the kernels of one `no_std` library crate.
#[derive(Clone, Debug)]
pub struct Builder {
    kernels: PathBuf,
    target_dir: PathBuf,
    cfgs: Vec<(String, String)>,
    /// For the kernel crate alone.
    rustc_args: &'static [&'static str],
}

impl Builder {
    /// A builder for the crate whose `Cargo.toml` is in the folder `kernels`.
    pub fn new(kernels: impl AsRef<Path>) -> Self {
        let kernels = kernels.as_ref().to_owned();
        let scratch = env::var_os("OUT_DIR").map_or_else(|| kernels.join("target"), PathBuf::from);
        let target_dir = scratch.join("ptx-build");
        Builder { kernels, target_dir, cfgs: Vec::new(), rustc_args: &[] }
    }

    /// Keeps intermediate files in `dir`. The default is under `OUT_DIR`, else the crate's `target`.
    pub fn target_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.target_dir = dir.as_ref().to_owned();
        self
    }

    /// Sets `cfg(key = "value")` for the kernel crate.
    pub fn cfg(mut self, key: &str, value: &str) -> Self {
        self.cfgs.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Compiles every kernel for each tier that it declares.
    pub fn compile(&self) -> Result<Vec<Module>> {
        let mut modules = Vec::new();
        for tier in TIERS {
            modules.extend(split::into_modules(&cargo::emit_ptx(self, tier)?, tier)?);
        }
        Ok(modules)
    }

    /// Runs clippy on the crate as each tier's build sees it, and fails on any warning.
    pub fn lint(&self) -> Result<()> {
        TIERS.iter().try_for_each(|tier| cargo::clippy(self, tier))
    }

    /// The whole job of a build script: compiles the kernels, writes their table to
    /// `OUT_DIR/ptx.rs`, and has cargo run the script again when they or a local dependency
    /// change. A second call would replace the first one's table.
    pub fn build(&self) -> Result<()> {
        let out_dir = out_dir()?;
        let files = module::save_all(&self.compile()?, &out_dir.join("ptx"))?;
        for watched in watch::inputs(self)? {
            println!("cargo::rerun-if-changed={}", watched.display());
        }
        module::write_table(&files, &out_dir)
    }
}

fn out_dir() -> Result<PathBuf> {
    env::var_os("OUT_DIR").map(PathBuf::from).ok_or(Error::NotABuildScript)
}

/// The entries of a folder, in order.
fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).map_err(at(dir))?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<std::io::Result<Vec<_>>>().map_err(at(dir))?;
    paths.sort();
    Ok(paths)
}
