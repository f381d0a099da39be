//! Keeps warpsmith's own `ptx/` in step with its kernel sources. Not for other crates.
//!
//! `ptx/<family>/` holds a family's modules and a fingerprint of the sources they came from.

use crate::error::{Result, at};
use crate::{Builder, list, module, out_dir};
use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Everything that decides what the PTX is.
const SOURCES: [&str; 5] =
    ["kernels-gpu/src", "device/src", "macros/src", "builder/src/cargo.rs", "builder/src/split.rs"];

/// The part of [`SOURCES`] that no build for the GPU sees.
const SIMULATOR: &str = "device/src/sim";

/// Set to embed `ptx/` even if it is stale: the simulator needs no PTX.
const KEEP_SHIPPED: &str = "WARPSMITH_SHIPPED_PTX";

/// A checkout of warpsmith, or its packaged root crate.
pub struct Tree {
    root: PathBuf,
}

impl Tree {
    /// The tree at `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Tree { root: root.into() }
    }

    /// The names of the folders that `kernels-gpu` declares as families.
    pub fn families(&self) -> Result<Vec<String>> {
        let source = self.root.join("kernels-gpu/src");
        let declarations = fs::read_to_string(source.join("lib.rs")).map_err(at(&source))?;
        let folders = list(&source)?
            .into_iter()
            .filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
        Ok(folders.filter(|name| declarations.contains(&format!("family = {name:?}"))).collect())
    }

    /// A builder for one family.
    pub fn builder(&self, family: &str) -> Builder {
        Builder::new(self.root.join("kernels-gpu")).cfg("family", family)
    }

    /// Compiles a family with `builder` and replaces its folder of `ptx/`.
    pub fn refresh(&self, family: &str, builder: &Builder) -> Result<()> {
        let (fingerprint, dir) = (self.fingerprint(family)?, self.shipped(family));
        module::save_all(&builder.compile()?, &dir)?;
        fs::write(dir.join("fingerprint"), fingerprint + "\n").map_err(at(dir))
    }

    /// The root package's build script: embeds `ptx/`, compiling any stale family afresh.
    pub fn embed(&self) -> Result<()> {
        let out_dir = out_dir()?;
        println!("cargo::rerun-if-changed=ptx");
        println!("cargo::rerun-if-env-changed={KEEP_SHIPPED}");
        let mut files = Vec::new();
        // A package has no kernel sources beside it.
        if env::var_os(KEEP_SHIPPED).is_some() || !self.root.join("kernels-gpu").exists() {
            for family in list(&self.root.join("ptx"))?.iter().filter(|path| path.is_dir()) {
                files.extend(list(family)?);
            }
            return module::write_table(&files, &out_dir);
        }
        for source in SOURCES {
            println!("cargo::rerun-if-changed={source}");
        }
        for family in self.families()? {
            let recorded =
                fs::read_to_string(self.shipped(&family).join("fingerprint")).unwrap_or_default();
            if recorded.trim() == self.fingerprint(&family)? {
                files.extend(list(&self.shipped(&family))?);
            } else {
                println!(
                    "cargo::warning=ptx/{family} is stale: refresh it with `cargo run -p warpsmith-builder`"
                );
                files.extend(module::save_all(
                    &self.builder(&family).compile()?,
                    &out_dir.join(&family),
                )?);
            }
        }
        module::write_table(&files, &out_dir)
    }

    fn shipped(&self, family: &str) -> PathBuf {
        self.root.join("ptx").join(family)
    }

    fn fingerprint(&self, family: &str) -> Result<String> {
        let others = self.families()?.into_iter().filter(|other| other != family);
        let mut unseen: Vec<_> =
            others.map(|other| self.root.join("kernels-gpu/src").join(other)).collect();
        unseen.push(self.root.join(SIMULATOR));
        let mut hasher = fnv::FnvHasher::default();
        for source in SOURCES {
            hash_sources(&self.root.join(source), &unseen, &mut hasher)?;
        }
        Ok(format!("{:016x}", hasher.finish()))
    }
}

fn hash_sources(path: &Path, unseen: &[PathBuf], hasher: &mut impl Hasher) -> Result<()> {
    if path.is_dir() && !unseen.iter().any(|dir| dir == path) {
        return list(path)?.iter().try_for_each(|entry| hash_sources(entry, unseen, hasher));
    }
    if path.extension().is_some_and(|extension| extension == "rs") {
        // By lines, so that a checkout with CRLF endings is not stale.
        for line in fs::read_to_string(path).map_err(at(path))?.lines() {
            hasher.write(line.as_bytes());
            hasher.write(b"\n");
        }
    }
    Ok(())
}
