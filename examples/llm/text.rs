//! Between text and tokens: the tokenizer, and the template of a chat.

use anyhow::{Context, Error, Result, bail};
use minijinja::{Environment, context};
use serde_json::{Value, json};
use tokenizers::Tokenizer;
use warpsmith::{Gguf, GgufValue};

/// How Llama 3 cuts a text into words.
const LLAMA3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

pub struct Text {
    pub tokenizer: Tokenizer,
    pub chat_template: Option<String>,
    /// The token that starts a text, and whether plain text needs it added.
    pub start: (Option<u32>, bool),
    /// The tokens that end an answer.
    pub ends: Vec<u32>,
}

impl Text {
    pub fn from_gguf(file: &Gguf) -> Result<Self> {
        let get = |key: &str| file.metadata().get(&format!("tokenizer.{key}"));
        let text = |key| get(key).and_then(GgufValue::as_str);
        let id = |key| get(key).and_then(GgufValue::as_integer);
        let list = |key| {
            get(key)
                .and_then(GgufValue::as_array)
                .with_context(|| format!("the file has no `tokenizer.{key}`"))
        };
        let bytes = |use_regex| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": use_regex});
        let (cuts, whole_words) = match (text("ggml.model"), text("ggml.pre")) {
            (Some("gpt2"), Some("smollm")) => {
                ([json!({"type": "Digits", "individual_digits": true}), bytes(true)], false)
            }
            (Some("gpt2"), Some("llama-bpe")) => {
                let words = json!({"type": "Split", "pattern": {"Regex": LLAMA3_WORDS}, "behavior": "Isolated", "invert": false});
                ([words, bytes(false)], true)
            }
            (model, kind) => bail!(
                "the tokenizer is {:?} of the kind {:?}; only those of SmolLM and Llama 3 are known",
                model.unwrap_or_default(),
                kind.unwrap_or_default()
            ),
        };
        let tokens = list("ggml.tokens")?.iter().map(|token| token.as_str().unwrap_or_default());
        let vocabulary: Value = tokens.clone().zip(0u32..).collect();
        let merges: Vec<_> = list("ggml.merges")?.iter().map(GgufValue::as_str).collect();
        let description = json!({
            "model": {"type": "BPE", "vocab": vocabulary, "merges": merges, "ignore_merges": whole_words},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": cuts},
            "decoder": bytes(true),
        });
        let mut tokenizer: Tokenizer =
            description.to_string().parse().map_err(Error::from_boxed)?;
        const CONTROL: Option<i32> = Some(3);
        let controls =
            tokens.zip(list("ggml.token_type")?).filter(|(_, kind)| kind.as_integer() == CONTROL);
        tokenizer.add_special_tokens(&Vec::from_iter(
            controls.map(|(token, _)| tokenizers::AddedToken::from(token, true)),
        ));
        Ok(Self {
            tokenizer,
            chat_template: text("chat_template").map(Into::into),
            start: (
                id("ggml.bos_token_id"),
                get("ggml.add_bos_token").and_then(GgufValue::as_bool).unwrap_or(whole_words),
            ),
            ends: ["ggml.eos_token_id", "ggml.eot_token_id"].into_iter().filter_map(id).collect(),
        })
    }

    /// The tokens of a chat that starts with `prompt`; or of just that, if `raw` or the model has no chats.
    pub fn encode(&self, prompt: &str, raw: bool) -> Result<Vec<i64>> {
        let (text, is_plain) = match self.chat_template.as_ref().filter(|_| !raw) {
            Some(template) => {
                (self.chat(template, prompt).context("the model's chat template")?, false)
            }
            None => (prompt.into(), true),
        };
        let encoding = self.tokenizer.encode(text, is_plain).map_err(Error::from_boxed)?;
        let start = self.start.0.filter(|_| is_plain && self.start.1);
        Ok(start.iter().chain(encoding.get_ids()).map(|&id| id.into()).collect())
    }

    fn chat(&self, template: &str, prompt: &str) -> Result<String> {
        let mut jinja = Environment::new();
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        let name =
            |id: Option<u32>| id.and_then(|id| self.tokenizer.id_to_token(id)).unwrap_or_default();
        let values = context! {
            messages => [context! { role => "user", content => prompt }],
            add_generation_prompt => true,
            bos_token => name(self.start.0),
            eos_token => name(self.ends.first().copied()),
        };
        Ok(jinja.render_str(template, values)?)
    }
}
