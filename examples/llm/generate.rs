//! From a prompt to one token after another.

use anyhow::Result;
use clap::Args;
use warpsmith::{Device, Float, Generator, Graph, Sampler, Tensor};

use crate::model::Llama;

#[derive(Args, Clone, Copy, Default)]
pub struct Sampling {
    /// 0 always takes the likeliest token
    #[arg(long, default_value_t = 0.0)]
    pub temperature: f32,
    /// Draw only among this many of the likeliest tokens
    #[arg(long)]
    top_k: Option<usize>,
    /// Draw only among the likeliest tokens that have this much of the probability
    #[arg(long)]
    top_p: Option<f32>,
    /// Another one draws other tokens
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// The tokens that follow a prompt, for as long as the model has room.
pub struct Generation<'a> {
    /// The first is drawn from the prompt's own pass, and the second as the graph is captured.
    drawn: Vec<i64>,
    step: Graph<'a, (), Tensor<i64>>,
}

impl<'a> Generation<'a> {
    /// The model needs room for the prompt and one more token.
    pub fn start<T: Float>(
        device: &Device,
        model: &'a mut Llama<T>,
        prompt: &[i64],
        how: Sampling,
    ) -> Result<Self> {
        let mut generator = Generator::new(device, how.seed)?;
        let mut next = move |tokens: &Tensor<i64>, start: &Tensor<i64>| {
            let last = model.forward(tokens, start)?.narrow(0, tokens.len() - 1, 1)?;
            let logits = model.logits(&last)?;
            if how.temperature == 0.0 {
                return logits.argmax(-1);
            }
            let sampler = Sampler::new(&logits).temperature(how.temperature);
            let sampler = how.top_k.into_iter().fold(sampler, Sampler::top_k);
            how.top_p.into_iter().fold(sampler, Sampler::top_p).run(&mut generator)
        };
        let (tokens, start) = at_the_start(device, prompt)?;
        // This graph runs only once. In a capture, new kernels are compiled side by side.
        let mut token = Graph::capture(device, || next(&tokens, &start))?.outputs()?;
        let first = token.item()?;

        // The token and its position stay on the device, so every step is the same work.
        let mut position = Tensor::full(device, [1], prompt.len() as i64)?;
        let one = Tensor::full(device, [], 1)?;
        let step = Graph::capture(device, move || {
            let drawn = next(&token, &position)?;
            token.copy_from(&drawn)?;
            position.add_in_place(&one)?;
            Ok(drawn)
        })?;
        Ok(Self { drawn: vec![step.outputs()?.item()?, first], step })
    }

    pub fn next_token(&mut self) -> Result<i64> {
        if let Some(token) = self.drawn.pop() {
            return Ok(token);
        }
        self.step.replay()?;
        Ok(self.step.outputs()?.item()?)
    }

    /// Why the steps are not one launch each, if they are not.
    #[cfg(test)]
    pub fn fallback_reason(&self) -> Option<&str> {
        self.step.fallback_reason()
    }
}

/// How surprised the model is by a text of two tokens or more: the number of even choices that each is worth.
pub fn perplexity<T: Float>(device: &Device, model: &mut Llama<T>, text: &[i64]) -> Result<f32> {
    let ((tokens, start), guesses) = (at_the_start(device, text)?, text.len() - 1);
    let states = model.forward(&tokens, &start)?.narrow(0, 0, guesses)?;
    let answers = tokens.narrow(0, 1, guesses)?.unsqueeze(1)?;
    let odds = model.logits(&states)?.log_softmax(-1)?.gather(1, &answers)?;
    Ok((-odds.mean([])?.item()?).exp())
}

/// The first tokens of a sequence, and their start.
fn at_the_start(device: &Device, tokens: &[i64]) -> warpsmith::Result<(Tensor<i64>, Tensor<i64>)> {
    Ok((Tensor::from_slice(device, tokens, [tokens.len()])?, Tensor::zeros(device, [1])?))
}
