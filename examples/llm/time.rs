//! Times a model with seeded weights, which may be quantised.

use anyhow::Result;
use warpsmith::{Checkpoint, Device, Float, QuantType, QuantizedTensor, Tensor, f16};

use crate::common::print_time;
use crate::config::Config;
use crate::linear::Linear;
use crate::model::Llama;

const LEN: usize = 512;

/// Prints the times of reading 512 tokens, and of the step that reads the last of them.
pub fn time<T: Float>(config: &Config, device: &Device, is_q4_k: bool) -> Result<()> {
    let matrix = if is_q4_k { seeded_q4_k } else { Linear::load };
    let mut model = Llama::<T>::load_with(&Checkpoint::seeded(device, 1), config, LEN, matrix)?;
    let tokens: Vec<_> = (0..LEN).map(|at| (at % config.vocab_size) as i64).collect();
    let tokens = Tensor::from_slice(device, &tokens, [LEN])?;
    for (name, count) in [("prefill", LEN), ("decode", 1)] {
        let (tokens, start) = (
            tokens.narrow(0, LEN - count, count)?,
            Tensor::full(device, [1], (LEN - count) as i64)?,
        );
        print_time(name, device, || {
            let last = model.forward(&tokens, &start)?.narrow(0, count - 1, 1)?;
            model.logits(&last)?.argmax(-1)
        })?;
    }
    Ok(())
}

/// Random codes, scaled so that a row has a mean near 0 and a length near 1, as a seeded matrix has.
pub fn seeded_q4_k<T>(part: &Checkpoint, shape: [usize; 2]) -> warpsmith::Result<Linear<T>> {
    const FORMAT: QuantType = QuantType::Q4_K;
    /// Those of codes that are spread evenly over 0 to 15.
    const MEAN_AND_DEVIATION: (f32, f32) = (7.5, 4.61);
    /// Every stretch of a block has a scale and an offset of one unit.
    const ONE_UNIT_EACH: [u8; 12] = [1, 1, 1, 1, 1, 1, 1, 1, 0x11, 0x11, 0x11, 0x11];

    let (mean, deviation) = MEAN_AND_DEVIATION;
    let scale = (deviation * (shape[1] as f32).sqrt()).recip();
    let units = [scale, scale * mean].map(|unit| f16::from_f32(unit).to_le_bytes());
    let head = [units.as_flattened(), &ONE_UNIT_EACH].concat();
    let mut bytes = vec![0; shape[0] * shape[1] / FORMAT.block_len() * FORMAT.block_bytes()];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    for block in bytes.chunks_mut(FORMAT.block_bytes()) {
        block[..head.len()].copy_from_slice(&head);
    }
    let blocks = QuantizedTensor::from_blocks(part.device(), FORMAT, &bytes, shape)?;
    Ok(Linear::Quantized(Box::new(blocks)))
}
