//! Regenerates warpsmith's `ptx/`: `cargo run -p warpsmith-builder -- [--lint] [FAMILY]...`
//!
//! With `--lint` it runs clippy for the GPU target instead. With no family it takes them all.

use std::error::Error;
use std::io::{Write, stderr};
use std::path::Path;
use warpsmith_builder::shipped::Tree;

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let tree = Tree::new(&root);
    let known = tree.families()?;
    let (lint, named): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|word| word == "--lint");
    if let Some(unknown) = named.iter().find(|name| !known.contains(name)) {
        return Err(format!("{unknown} is not --lint or a family: {}", known.join(", ")).into());
    }
    for family in if named.is_empty() { known } else { named } {
        _ = writeln!(stderr(), "{family}");
        let builder = tree.builder(&family).target_dir(root.join("target/ptx-build"));
        if lint.is_empty() { tree.refresh(&family, &builder)? } else { builder.lint()? }
    }
    Ok(())
}
