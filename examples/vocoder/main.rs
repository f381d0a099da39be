//! Real speech: the decoder of a Piper voice, from a safetensors file to a WAV file.
//!
//! ```sh
//! python examples/vocoder/export.py voice.safetensors
//! cargo run --release --example vocoder -- voice.safetensors speech.wav --dtype f16
//! ```

mod decoder;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use hound::{SampleFormat, WavSpec, WavWriter};
use warpsmith::{Device, DeviceKind, Float, Graph, Safetensors, Tensor, bf16, f16};

use decoder::{Decoder, SAMPLES_PER_FRAME};

const SAMPLE_RATE: u32 = 22_050;
/// Streaming yields this many frames at a time...
const CHUNK: usize = 64;
/// ...and needs this many more on each side, which covers the decoder's receptive field.
const CONTEXT: usize = 11;

/// Decodes a latent to speech, whole and streamed, and compares both with ONNX Runtime's output.
#[derive(Parser)]
struct Options {
    /// The file that export.py wrote
    voice: PathBuf,
    /// The WAV file to write
    wav: PathBuf,
    /// The type to compute in
    #[arg(long, value_enum, default_value = "f32")]
    dtype: Type,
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
    match options.dtype {
        Type::F32 => speak::<f32>(&options, 100.0),
        Type::F16 => speak::<f16>(&options, 52.0),
        Type::Bf16 => speak::<bf16>(&options, 35.0),
    }
}

fn speak<T: Float>(options: &Options, required_db: f64) -> Result<()> {
    let device = if options.cpu { Device::cpu() } else { Device::best()? };
    let file = Safetensors::open(&options.voice)?;
    let decoder = Decoder::<T>::load(&device, &file)?;
    let latent = file.get("latent")?.convert::<T>(&device)?;
    let reference = file.get("audio")?.load::<f32>(&Device::cpu())?.to_vec()?;
    let frames = *latent.shape().get(2).context("the latent must be [1, channels, frames]")?;

    let mut graph = Graph::with_inputs(&device, &latent, |latent| decoder.decode(latent))?;
    let whole = graph.outputs()?.to_vec()?;
    write_wav(&options.wav, &whole)?;
    let time = median_time(&device, || graph.replay())?;
    let seconds = whole.len() as f64 / f64::from(SAMPLE_RATE);
    println!("{frames} frames, {seconds:.2} s of speech, in {time:.3?} ({} on {device})", T::DTYPE);

    for (name, audio) in [("whole", whole), ("streamed", stream(&decoder, &latent, frames)?)] {
        ensure!(audio.len() == reference.len(), "{name}: the lengths differ");
        let db = signal_to_noise(&reference, &audio);
        println!("{name}: {db:.1} dB against ONNX Runtime");
        ensure!(db >= required_db, "{} should reach {required_db} dB", T::DTYPE);
    }
    Ok(())
}

/// Decodes chunk by chunk, with one graph over windows of one size.
///
/// At the two ends the window slides inward. Padding the latent with zeros would be wrong, for
/// the biases turn zeros into a signal, where each layer of the whole decoder sees true zeros.
fn stream<T: Float>(decoder: &Decoder<T>, latent: &Tensor<T>, frames: usize) -> Result<Vec<T>> {
    let width = frames.min(CHUNK + 2 * CONTEXT);
    let window = |start| latent.narrow(2, start, width);
    let mut graph = Graph::with_inputs(latent.device(), &window(0)?, |x| decoder.decode(x))?;
    let mut audio = Vec::new();
    for first in (0..frames).step_by(CHUNK) {
        let start = first.saturating_sub(CONTEXT).min(frames - width);
        let [skip, keep] =
            [first - start, CHUNK.min(frames - first)].map(|n| n * SAMPLES_PER_FRAME);
        audio.extend(graph.run(&window(start)?)?.narrow(2, skip, keep)?.to_vec()?);
    }
    Ok(audio)
}

fn median_time(
    device: &Device,
    mut work: impl FnMut() -> warpsmith::Result<()>,
) -> Result<Duration> {
    let runs = if device.info().kind == DeviceKind::Cuda { 101 } else { 1 };
    let mut events = vec![device.record()?];
    for _ in 0..runs {
        work()?;
        events.push(device.record()?);
    }
    let times = events.windows(2).map(|pair| pair[1].elapsed_since(&pair[0]));
    let mut times = times.collect::<Result<Vec<_>, _>>()?;
    Ok(*times.select_nth_unstable(runs / 2).1)
}

fn signal_to_noise<T: Float>(reference: &[f32], audio: &[T]) -> f64 {
    let power = |sample: f32| f64::from(sample).powi(2);
    let signal: f64 = reference.iter().copied().map(power).sum();
    let noise: f64 = reference.iter().zip(audio).map(|(r, a)| power(a.to_f32() - r)).sum();
    10.0 * (signal / noise).log10()
}

fn write_wav<T: Float>(path: &Path, audio: &[T]) -> Result<()> {
    let sample_format = SampleFormat::Int;
    let spec =
        WavSpec { channels: 1, sample_rate: SAMPLE_RATE, bits_per_sample: 16, sample_format };
    let mut wav = WavWriter::create(path, spec)
        .with_context(|| format!("cannot write {}", path.display()))?;
    for sample in audio {
        wav.write_sample((sample.to_f32() * f32::from(i16::MAX)).round() as i16)?;
    }
    Ok(wav.finalize()?)
}
