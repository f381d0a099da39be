//! Finds a model: a GGUF file, a folder, or a name on Hugging Face.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use serde_json::Value;
use tokenizers::Tokenizer;
use warpsmith::{Checkpoint, Device, Gguf, Safetensors};

use crate::config::Config;
use crate::hub::Repository;
use crate::text::Text;

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const CHAT_TEMPLATE: &str = "chat_template.jinja";
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

pub fn open(model: &Path, device: &Device) -> Result<(Config, Checkpoint, Text)> {
    let folder = match model.to_str() {
        Some(name) if !model.exists() => &download(name)?,
        _ => model,
    };
    if !folder.join(CONFIG).exists() {
        let file = Gguf::open(folder)?;
        return Ok((
            Config::from_gguf(&file)?,
            Checkpoint::new(device, file.iter()),
            Text::from_gguf(&file)?,
        ));
    }
    let json = read_json(&folder.join(CONFIG))?;
    let config = Config::from_json(&json).context(CONFIG)?;
    let id = |value: &Value| value.as_u64().and_then(|id| u32::try_from(id).ok());
    let ends = &json["eos_token_id"];
    let settings = folder.join(TOKENIZER_CONFIG);
    let settings = if settings.exists() { read_json(&settings)? } else { Value::Null };
    let text = Text {
        tokenizer: Tokenizer::from_file(folder.join(TOKENIZER))
            .map_err(Error::from_boxed)
            .context(TOKENIZER)?,
        chat_template: fs::read_to_string(folder.join(CHAT_TEMPLATE))
            .ok()
            .or(settings["chat_template"].as_str().map(Into::into)),
        // The tokenizer itself adds it where it is needed.
        start: (id(&json["bos_token_id"]), false),
        ends: ends.as_array().into_iter().flatten().chain([ends]).filter_map(id).collect(),
    };
    Ok((config, Checkpoint::new(device, Safetensors::open(folder)?.iter()), text))
}

fn read_json(path: &Path) -> Result<Value> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().with_context(|| path.display().to_string())
}

/// The folder to which a model's missing files have been fetched.
fn download(name: &str) -> Result<PathBuf> {
    let repository = Repository::named(name)?;
    // Another architecture is refused before its weights are fetched.
    Config::from_json(&read_json(&repository.get(CONFIG)?)?)?;
    repository.get(TOKENIZER)?;
    if read_json(&repository.get(TOKENIZER_CONFIG)?)?["chat_template"].is_null() {
        // A base model has none.
        repository.get(CHAT_TEMPLATE).ok();
    }
    if let Err(unsharded) = repository.get(WEIGHTS) {
        let index = read_json(&repository.get(INDEX).map_err(|_| unsharded)?)?;
        let shards = index["weight_map"].as_object().into_iter().flat_map(|map| map.values());
        shards.filter_map(Value::as_str).try_for_each(|shard| repository.get(shard).map(drop))?;
    }
    Ok(repository.folder)
}
