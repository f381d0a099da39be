//! Keeps warpsmith's own `ptx/` in step with its kernel sources. Not for other crates.
//!
//! `ptx/<family>/` holds a family's modules and a fingerprint of the sources they came from.

use crate::error::{Result, at};
use crate::fingerprint::{self, Fingerprint, LIST_CRATES};
use crate::{Builder, TIERS, archive, cargo, list, module, out_dir, registers, twin};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

/// What decides the PTX beside the compiler's inputs: its flags, and what is done to its output.
const RECIPE: [&str; 4] = [
    "builder/src/cargo.rs",
    "builder/src/registers.rs",
    "builder/src/split.rs",
    "builder/src/twin.rs",
];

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
        let builder = Builder::new(self.root.join("kernels-gpu")).cfg("family", family);
        Builder { rustc_args: &[LIST_CRATES], ..builder }
    }

    /// Compiles a family with `builder` and replaces its folder of `ptx/`.
    pub fn refresh(&self, family: &str, builder: &Builder) -> Result<()> {
        let dir = self.shipped(family);
        let fingerprint = self.compile(builder, &dir)?;
        fs::write(dir.join("fingerprint"), fingerprint.to_string()).map_err(at(dir))
    }

    /// The root package's build script: embeds `ptx/`, compiling any stale family afresh.
    pub fn embed(&self) -> Result<()> {
        let out_dir = out_dir()?;
        println!("cargo::rerun-if-changed=ptx");
        println!("cargo::rerun-if-env-changed={KEEP_SHIPPED}");
        // A package has no kernel sources beside it.
        let is_kept =
            env::var_os(KEEP_SHIPPED).is_some() || !self.root.join("kernels-gpu").exists();
        let folders = match is_kept {
            true => list(&self.root.join("ptx"))?.into_iter().filter(|p| p.is_dir()).collect(),
            false => self.current_folders(&out_dir)?,
        };
        let files = folders.iter().map(|folder| list(folder)).collect::<Result<Vec<_>>>()?;
        archive::write_all(&files.concat(), &out_dir)
    }

    /// The folder of each family's modules: in `ptx/`, or in `out_dir` where that is stale.
    fn current_folders(&self, out_dir: &Path) -> Result<Vec<PathBuf>> {
        let (mut folders, mut sources) = (Vec::new(), BTreeSet::new());
        for family in self.families()? {
            let (mut folder, mut fingerprint) = (self.shipped(&family), self.recorded(&family));
            if !fingerprint.is_current(&self.root) {
                println!(
                    "cargo::warning=ptx/{family} is stale: refresh it with `cargo run -p warpsmith-builder`"
                );
                folder = out_dir.join(&family);
                fingerprint = self.compile(&self.builder(&family), &folder)?;
            }
            folders.push(folder);
            sources.extend(fingerprint.files);
        }
        sources.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));
        Ok(folders)
    }

    /// Makes `dir` hold what `builder` compiles.
    fn compile(&self, builder: &Builder, dir: &Path) -> Result<Fingerprint> {
        let started = SystemTime::now();
        let mut modules = builder.compile()?;
        modules.iter_mut().for_each(|module| module.text = registers::shorten(&module.text));
        twin::abridge(&mut modules);
        module::save_all(&modules, dir)?;
        let deps = cargo::artifacts(builder).join("deps");
        let mut files = BTreeSet::from(RECIPE.map(String::from));
        let rust_src = cargo::rust_src(TIERS[0])?;
        for tier in TIERS {
            let output = cargo::ptx_file(builder, tier)?;
            files.extend(fingerprint::sources_of(&output, &deps, &self.root, &rust_src)?);
        }
        Fingerprint::new(&self.root, files, started)
    }

    fn shipped(&self, family: &str) -> PathBuf {
        self.root.join("ptx").join(family)
    }

    fn recorded(&self, family: &str) -> Fingerprint {
        let file = self.shipped(family).join("fingerprint");
        Fingerprint::parse(&fs::read_to_string(file).unwrap_or_default())
    }
}
