//! A Llama-family language model, from a prompt to streamed text.
//!
//! ```sh
//! cargo run --release --example llm -- HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
//! ```

mod config;
mod files;
mod generate;
mod hub;
mod model;
#[cfg(test)]
mod tests;
mod text;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use clap::{Parser, ValueEnum};
use warpsmith::{Checkpoint, Device, DeviceKind, Float, Graph, bf16, f16};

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
    /// The type to compute in [default: bf16 on a GPU, and f32 on the CPU]
    #[arg(long, value_enum, ignore_case = true)]
    dtype: Option<Type>,
    /// Run on the CPU even if there is a GPU
    #[arg(long)]
    cpu: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Type {
    F32,
    F16,
    Bf16,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let device = if options.cpu { Device::cpu() } else { Device::best()? };
    let usual = if device.info().kind == DeviceKind::Cpu { Type::F32 } else { Type::Bf16 };
    let run = match options.dtype.unwrap_or(usual) {
        Type::F32 => run::<f32>,
        Type::F16 => run::<f16>,
        Type::Bf16 => run::<bf16>,
    };
    run(&options, &device)
}

fn run<T: Float>(options: &Options, device: &Device) -> Result<()> {
    let Some(prompt) = &options.prompt else {
        return time::<T>(&Config::preset(&options.model.to_string_lossy())?, device);
    };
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
    if let Some(reason) =
        generation.fallback_reason().filter(|_| device.info().kind != DeviceKind::Cpu)
    {
        eprintln!("the steps were not one graph: {reason}");
    }
    Ok(())
}

/// Prints the median times of reading 512 tokens, and of the step that reads the last of them.
fn time<T: Float>(config: &Config, device: &Device) -> Result<()> {
    const LEN: usize = 512;
    let mut model = Llama::<T>::load(&Checkpoint::seeded(device, 1), config, LEN)?;
    let (tokens, positions) = generate::numbered(device, &[1; LEN])?;
    for (name, count) in [("prefill", LEN), ("decode", 1)] {
        let (tokens, positions) =
            (tokens.narrow(0, 0, count)?, positions.narrow(0, LEN - count, count)?);
        let mut graph = Graph::capture(device, || {
            let last = model.forward(&tokens, &positions)?.narrow(0, count - 1, 1)?;
            model.logits(&last)?.argmax(-1)
        })?;
        let lap = |_| {
            let start = device.record()?;
            graph.replay()?;
            device.record()?.elapsed_since(&start)
        };
        let mut times = (0..15).map(lap).collect::<warpsmith::Result<Vec<Duration>>>()?;
        times.sort();
        println!("{name}: {:.3?}", times[times.len() / 2]);
    }
    Ok(())
}
