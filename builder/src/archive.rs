//! Packs the shipped modules for embedding.
//!
//! The instances of a kernel that differ only in type or tier are nearly the same text. Compressed
//! together they take half of what they do apart, and unpacking one still takes only milliseconds.
//! A kernel's small tiles share an archive too.

use crate::error::{Result, at};
use crate::module::kernel_and_tier;
use crate::{TIERS, registers, twin};
use lzma_rust2::{LzmaOptions, LzmaWriter};
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Build scripts are not optimised. This preset takes seconds, and leaves a twentieth.
const PRESET: u32 = 1;

/// The text of some modules, and their entries in the table.
type Archive = (Vec<u8>, String);

/// The parts of a kernel's name that tell its siblings apart.
const TYPES: [&str; 3] = ["f32", "f16", "bf16"];

/// The most text in an archive of several tiles. All that precedes a module is unpacked with it.
const MIXED_BYTES: usize = 1 << 20;

/// Writes the archives, and `ptx.rs`: a slice of each one's bytes, with the kernel, the tier's place
/// and the length of each module that it holds. `hundreds.rs` has the letters that restore the registers' names.
pub(crate) fn write_all(files: &[PathBuf], out_dir: &Path) -> Result<()> {
    let mut archives = BTreeMap::<String, Archive>::new();
    for file in files {
        let Some((kernel, tier)) = kernel_and_tier(file) else { continue };
        let words: Vec<_> = kernel.split('_').filter(|word| !TYPES.contains(word)).collect();
        let (text, contents) = archives.entry(words.join("_")).or_default();
        let module = registers::relative(&twin::read(file, TIERS[tier])?);
        *contents += &format!("({kernel:?}, {tier}, {}), ", module.len());
        text.extend(module.as_bytes());
    }
    let mut rows = String::new();
    for (name, (text, contents)) in merge_tiles(archives) {
        let file = out_dir.join(format!("{name}.lzma"));
        compress(&text).and_then(|bytes| fs::write(&file, bytes)).map_err(at(&file))?;
        rows += &format!("(include_bytes!({file:?}), &[{contents}]),\n");
    }
    let write = |name, text| fs::write(out_dir.join(name), text).map_err(at(out_dir.join(name)));
    write("hundreds.rs", format!("&{:?}", registers::HUNDREDS))?;
    write("ptx.rs", format!("&[\n{rows}]\n"))
}

fn merge_tiles(archives: BTreeMap<String, Archive>) -> Vec<(String, Archive)> {
    let kernel = |name: &str| name.split(|c: char| c.is_ascii_digit()).next().map(str::to_owned);
    let mut merged: Vec<(String, Archive)> = Vec::new();
    for (name, (text, contents)) in archives {
        match merged.last_mut() {
            Some((first, open))
                if kernel(first) == kernel(&name) && open.0.len() + text.len() <= MIXED_BYTES =>
            {
                open.0.extend(text);
                open.1 += &contents;
            }
            _ => merged.push((name, (text, contents))),
        }
    }
    merged
}

fn compress(text: &[u8]) -> std::io::Result<Vec<u8>> {
    // Text has no alignment for the model to learn.
    let options = LzmaOptions { pb: 0, ..LzmaOptions::with_preset(PRESET) };
    let mut writer = LzmaWriter::new_use_header(Vec::new(), &options, Some(text.len() as u64))?;
    writer.write_all(text)?;
    writer.finish()
}
