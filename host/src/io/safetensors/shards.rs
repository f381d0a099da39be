//! Checkpoints of several files, and finding the checkpoint in a model's folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use serde_json::Value;

use super::{MAX_HEADER_BYTES, Safetensors, header_len};
use crate::io::catalog::Catalog;
use crate::io::mapped::MappedFile;
use crate::io::{bad_content, failed};
use crate::{Error, Result};

const FILE_ENDING: &str = ".safetensors";
const INDEX_ENDING: &str = ".safetensors.index.json";

/// Whether `bytes` start as a JSON object does, and not as a safetensors file.
pub(super) fn is_index(bytes: &[u8]) -> bool {
    header_len(bytes).is_none() && without_bom(bytes).trim_ascii_start().starts_with(b"{")
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

pub(super) fn open_index(file: &MappedFile) -> Result<Safetensors> {
    let Index { homes, mut metadata } = Index::parse(file)?;
    let mut shards = BTreeMap::new();
    for home in BTreeSet::from_iter(homes.values()) {
        shards.insert(home, open_shard(file, home)?);
    }
    if let Some((name, home)) = homes.iter().find(|(name, home)| shards[home].get(name).is_err()) {
        return Err(file.error(format!("the shard {} has no tensor `{name}`", home.display())));
    }
    let mut tensors = Vec::new();
    for (home, shard) in shards {
        // A tensor that the index leaves out is kept. Between copies, the index decides.
        let belongs = |name: &str| homes.get(name).is_none_or(|listed| listed == home);
        tensors.extend(shard.iter().filter(|tensor| belongs(tensor.name())).cloned());
        for (key, value) in shard.metadata {
            metadata.entry(key).or_insert(value);
        }
    }
    Ok(Safetensors { tensors: Catalog::new(&file.path, tensors)?, metadata })
}

/// Symbolic links are followed wherever they lead: Hugging Face's cache is made of them.
fn open_shard(index: &MappedFile, home: &Path) -> Result<Safetensors> {
    match MappedFile::open(&index.path.with_file_name(home)) {
        Err(Error::File { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {
            let missing = format!("the shard {} is missing", home.display());
            Err(failed(&index.path, io::Error::new(cause.kind(), missing)))
        }
        file => Safetensors::parse(&file?),
    }
}

struct Index {
    /// Each tensor's shard, inside the index's folder.
    homes: BTreeMap<String, PathBuf>,
    metadata: BTreeMap<String, String>,
}

impl Index {
    fn parse(file: &MappedFile) -> Result<Self> {
        if file.bytes.len() > MAX_HEADER_BYTES {
            return Err(file.error(format!("an index may have up to {MAX_HEADER_BYTES} bytes")));
        }
        let json: Value = serde_json::from_slice(without_bom(&file.bytes))
            .map_err(|cause| file.error(format!("bad JSON: {cause}")))?;
        let Some(weight_map) = json["weight_map"].as_object() else {
            let neither = "a safetensors file, nor an index with a `weight_map`";
            return Err(file.is_not(neither, "it is other JSON"));
        };
        if weight_map.is_empty() {
            return Err(file.error("its `weight_map` names no tensors"));
        }
        let homes = weight_map.iter().map(|(name, shard)| match shard.as_str().and_then(inside) {
            Some(home) => Ok((name.clone(), home)),
            None => Err(file.error(format!(
                "the shard of `{name}` is {shard}, which is no file inside the index's folder"
            ))),
        });
        let metadata = json["metadata"].as_object().into_iter().flatten().map(|(key, value)| {
            (key.clone(), value.as_str().map_or_else(|| value.to_string(), String::from))
        });
        Ok(Self { homes: homes.collect::<Result<_>>()?, metadata: metadata.collect() })
    }
}

/// `name` in its plainest spelling, unless it is empty, absolute or has a `..`.
fn inside(name: &str) -> Option<PathBuf> {
    let parts = Path::new(name).components().filter(|&part| part != Component::CurDir);
    let path: Option<PathBuf> =
        parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect();
    path.filter(|path| path.file_name().is_some())
}

pub(super) fn open_folder(folder: &Path) -> Result<Safetensors> {
    let names = visible_names(folder).map_err(|cause| failed(folder, cause))?;
    let ending_in = |ending| -> Vec<&str> {
        let has_ending = |name: &&str| name.to_ascii_lowercase().ends_with(ending);
        names.iter().map(String::as_str).filter(has_ending).collect()
    };
    let several = |names: &[&str]| {
        let names = names.join(", ");
        bad_content(folder, format!("it has several checkpoints, so open one by name: {names}"))
    };
    match (&ending_in(INDEX_ENDING)[..], &ending_in(FILE_ENDING)[..]) {
        (&[index], files) => {
            let checkpoint = open_index(&*MappedFile::open(&folder.join(index))?)?;
            // One model saved both whole and in shards: either could be the stale one.
            let whole = &index[..index.len() - INDEX_ENDING.len() + FILE_ENDING.len()];
            let is_a_shard = checkpoint.iter().any(|tensor| tensor.file.path.ends_with(whole));
            if files.contains(&whole) && !is_a_shard {
                return Err(several(&[whole, index]));
            }
            Ok(checkpoint)
        }
        ([], files) if files.iter().any(|name| is_one_of_several(name)) => {
            Err(bad_content(folder, format!("it has shards, and no model{INDEX_ENDING}")))
        }
        ([], [file]) => Safetensors::parse(&MappedFile::open(&folder.join(file))?),
        ([], []) => {
            let others = [".bin", ".pt", ".pth", ".ckpt"].map(ending_in).concat();
            let hint = others.first().map(|name| format!(": convert {name} with PyTorch"));
            let cause = format!("it has no {FILE_ENDING} file{}", hint.unwrap_or_default());
            Err(bad_content(folder, cause))
        }
        ([], files) => Err(several(files)),
        (indexes, _) => Err(several(indexes)),
    }
}

/// Sorted, and without hidden files such as the `._model.safetensors` that macOS adds.
fn visible_names(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
    let mut names = names.collect::<io::Result<Vec<String>>>()?;
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}

/// Whether `name` is like `model-00001-of-00002.safetensors`.
fn is_one_of_several(name: &str) -> bool {
    let count = name.rsplit_once("-of-").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    count.is_some_and(|count: u32| count > 1)
}
