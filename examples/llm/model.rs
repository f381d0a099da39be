//! Llama, for one sequence.

use warpsmith::{Activation, Checkpoint, Float, KvCache, Norm, Result, Rope, Tensor, shape};

use crate::config::Config;
use crate::linear::{Linear, LoadMatrix};

/// The names of a layer's weights, in safetensors and in GGUF.
const LAYER_NAMES: [[&str; 2]; 9] = [
    ["input_layernorm", "attn_norm"],
    ["self_attn.q_proj", "attn_q"],
    ["self_attn.k_proj", "attn_k"],
    ["self_attn.v_proj", "attn_v"],
    ["self_attn.o_proj", "attn_output"],
    ["post_attention_layernorm", "ffn_norm"],
    ["mlp.gate_proj", "ffn_gate"],
    ["mlp.up_proj", "ffn_up"],
    ["mlp.down_proj", "ffn_down"],
];
const MODEL_NAMES: [[&str; 2]; 4] = [
    ["model.embed_tokens", "token_embd"],
    ["model.layers", "blk"],
    ["model.norm", "output_norm"],
    ["lm_head", "output"],
];

struct Layer<T> {
    /// Those before its attention, and after it.
    norms: [Tensor<T>; 2],
    /// The queries, the keys and the values: one matrix, unless their formats differ.
    projections: Vec<Linear<T>>,
    out: Linear<T>,
    gate: Linear<T>,
    up: Linear<T>,
    down: Linear<T>,
    cache: KvCache<T>,
}

impl<T: Float> Layer<T> {
    fn load(
        layer: &Checkpoint,
        config: &Config,
        capacity: usize,
        matrix: LoadMatrix<T>,
    ) -> Result<Self> {
        let [before, query, key, value, out, after, gate, up, down] =
            LAYER_NAMES.map(|names| layer.at(names[usize::from(config.is_gguf)]));
        let (width, inner, size) =
            (config.hidden_size, config.intermediate_size, config.head_size());
        let (queries, keys) = (config.num_attention_heads * size, config.key_heads() * size);
        Ok(Self {
            norms: [before.tensor("weight", [width])?, after.tensor("weight", [width])?],
            projections: Linear::joined(&[
                matrix(&query, [queries, width])?,
                matrix(&key, [keys, width])?,
                matrix(&value, [keys, width])?,
            ])?,
            out: matrix(&out, [width, queries])?,
            gate: matrix(&gate, [inner, width])?,
            up: matrix(&up, [inner, width])?,
            down: matrix(&down, [width, inner])?,
            cache: KvCache::new(layer.device(), [1, config.key_heads(), capacity, size])?,
        })
    }

    /// From `[tokens, width]` to the same.
    fn forward(&mut self, x: &Tensor<T>, step: &Step) -> Result<Tensor<T>> {
        let (tokens, size) = (x.shape()[0], step.config.head_size());
        let [before, after] = &self.norms;
        let heads = self.project(&step.norm(x, before))?;
        let heads = heads.reshape(shape![1, tokens, -1, size])?.transpose(1, 2)?;
        let queries = self.cache.append(&step.rope(&heads))?;
        let attended = self.cache.attention(&queries, step.start).run_merged()?.squeeze(0)?;
        let x = self.out.times(&attended)?.residual(x).run()?;

        let gate = self.gate.times_norm(&step.norm(&x, after))?.activation(Activation::Silu);
        self.down.times(&self.up.gating(gate)?.run()?)?.residual(&x).run()
    }

    fn project(&self, x: &Norm<T>) -> Result<Tensor<T>> {
        if let [whole] = &self.projections[..] {
            return whole.times_norm(x)?.run();
        }
        let x = x.run()?;
        let parts = self.projections.iter().map(|part| part.times(&x)?.run());
        Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 1)
    }
}

/// What all the layers know of the tokens that are passing through.
struct Step<'a> {
    config: &'a Config,
    tables: &'a [Tensor<f32>; 2],
    start: &'a Tensor<i64>,
}

impl Step<'_> {
    fn norm<T: Float>(&self, x: &Tensor<T>, weight: &Tensor<T>) -> Norm<T> {
        Norm::rms(x).weight(weight).eps(self.config.rms_norm_eps)
    }

    fn rope<T: Float>(&self, heads: &Tensor<T>) -> Rope<T> {
        let rope = Rope::new(heads, &self.tables[0], &self.tables[1]).starting_at(self.start);
        if self.config.is_gguf { rope.interleaved() } else { rope }
    }
}

pub struct Llama<T> {
    config: Config,
    embedding: Linear<T>,
    layers: Vec<Layer<T>>,
    last_norm: Tensor<T>,
    head: Linear<T>,
    /// The cosines and the sines of each position's angles.
    tables: [Tensor<f32>; 2],
}

impl<T: Float> Llama<T> {
    /// Loads the weights, and makes room for `capacity` tokens.
    pub fn load(weights: &Checkpoint, config: &Config, capacity: usize) -> Result<Self> {
        Self::load_with(weights, config, capacity, Linear::load)
    }

    pub fn load_with(
        weights: &Checkpoint,
        config: &Config,
        capacity: usize,
        matrix: LoadMatrix<T>,
    ) -> Result<Self> {
        let [embedding, layers, last_norm, head] =
            MODEL_NAMES.map(|names| weights.at(names[usize::from(config.is_gguf)]));
        let vocabulary = [config.vocab_size, config.hidden_size];
        let embedding = matrix(&embedding, vocabulary)?;
        let layers = (0..config.num_hidden_layers)
            .map(|number| Layer::load(&layers.at(number), config, capacity, matrix));
        let table = |f: fn(f64) -> f64| {
            let row = |position| {
                config.frequencies.iter().map(move |step| f(step * position as f64) as f32)
            };
            let values: Vec<_> = (0..capacity).flat_map(row).collect();
            Tensor::from_slice(weights.device(), &values, [capacity, config.frequencies.len()])
        };
        Ok(Self {
            config: config.clone(),
            layers: layers.collect::<Result<_>>()?,
            last_norm: last_norm.tensor("weight", [config.hidden_size])?,
            head: if head.contains("weight") {
                matrix(&head, vocabulary)?
            } else {
                embedding.clone()
            },
            embedding,
            tables: [table(f64::cos)?, table(f64::sin)?],
        })
    }

    /// Reads the tokens that follow the first `start`, and gives `[tokens, width]`.
    pub fn forward(&mut self, tokens: &Tensor<i64>, start: &Tensor<i64>) -> Result<Tensor<T>> {
        let step = Step { config: &self.config, tables: &self.tables, start };
        let x = self.embedding.rows(tokens)?;
        self.layers.iter_mut().try_fold(x, |x, layer| layer.forward(&x, &step))
    }

    /// The logits of the token after each row of `states`.
    pub fn logits(&self, states: &Tensor<T>) -> Result<Tensor<f32>> {
        let normed = Norm::rms(states).weight(&self.last_norm).eps(self.config.rms_norm_eps);
        self.head.times_norm(&normed)?.output().run()
    }
}
