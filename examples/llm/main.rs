//! A Llama-family language model, from a prompt to streamed text.
//!
//! ```sh
//! cargo run --release --example llm -- HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
//! ```

#[path = "../common/mod.rs"]
mod common;
mod config;
mod files;
mod generate;
mod linear;
mod model;
#[cfg(test)]
mod tests;
mod text;
mod time;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Error, Result, ensure};
use clap::Parser;
use warpsmith::{Device, Float};

use common::{Job, Target, Type};
use config::Config;
use generate::{Generation, Sampling};
use model::Llama;

/// Answers a prompt.
#[derive(Parser)]
struct Options {
    /// A name on Hugging Face, a folder of safetensors, or a GGUF file
    model: PathBuf,
    /// What to ask
    #[arg(required_unless_present = "time")]
    prompt: Option<String>,
    /// The longest answer
    #[arg(long, default_value_t = 256)]
    max_tokens: usize,
    #[command(flatten)]
    sampling: Sampling,
    /// Go on from the prompt as it is, with no chat around it
    #[arg(long)]
    raw: bool,
    /// Print the answer's tokens as numbers
    #[arg(long)]
    ids: bool,
    /// Print the prompt's perplexity, and no answer
    #[arg(long)]
    perplexity: bool,
    /// Time seeded weights of the sizes of MODEL: llama-1b, smollm-135m or tiny
    #[arg(long, conflicts_with = "prompt")]
    time: bool,
    /// Time them with every matrix in Q4_K blocks
    #[arg(long, conflicts_with = "prompt")]
    q4_k: bool,
    #[command(flatten)]
    target: Target,
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.target.run(&options, Type::Bf16)
}

impl Job for Options {
    fn run<T: Float>(&self, device: &Device) -> Result<()> {
        match &self.prompt {
            Some(prompt) => answer::<T>(prompt, self, device),
            None => {
                time::time::<T>(&Config::preset(&self.model.to_string_lossy())?, device, self.q4_k)
            }
        }
    }
}

fn answer<T: Float>(prompt: &str, options: &Options, device: &Device) -> Result<()> {
    let (config, weights, text) =
        files::open(&options.model, device).with_context(|| options.model.display().to_string())?;
    let prompt = text.encode(prompt, options.raw || options.perplexity)?;
    let (len, context) = (prompt.len(), config.max_position_embeddings);
    ensure!(len > usize::from(options.perplexity), "the prompt is too short: it has {len} tokens");
    ensure!(
        len < context,
        "the prompt has {len} tokens, and with its answer it must fit in {context}"
    );
    let most = options.max_tokens.min(context - len);
    let mut model = Llama::<T>::load(&weights, &config, len + most.max(1))?;
    if options.perplexity {
        return Ok(writeln!(stdout(), "{}", generate::perplexity(device, &mut model, &prompt)?)?);
    }

    let started = Instant::now();
    let mut generation = Generation::start(device, &mut model, &prompt, options.sampling)?;
    let (reading, mut decoder, mut count) =
        (started.elapsed(), text.tokenizer.decode_stream(true), 0usize);
    while count < most {
        let token = u32::try_from(generation.next_token()?)?;
        count += 1;
        if options.ids {
            write!(stdout(), "{token} ")?;
        } else if let Some(piece) = decoder.step(token).map_err(Error::from_boxed)? {
            write!(stdout(), "{piece}")?;
        }
        stdout().flush()?;
        if text.ends.contains(&token) {
            break;
        }
    }
    writeln!(stdout())?;
    // The first two tokens came with the prompt.
    let rate = count.saturating_sub(2) as f64 / (started.elapsed() - reading).as_secs_f64();
    eprintln!(
        "{len} tokens read in {reading:.2?}; {count} written at {rate:.1} tokens/s, on {device}"
    );
    Ok(())
}
