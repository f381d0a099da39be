//! Whisper's encoder.

use warpsmith::{
    Activation, Attention, Checkpoint, Conv1d, Float, Matmul, PackedWeight, Result, Tensor,
};

use super::config::Config;

const LAYER_NORM_EPS: f32 = 1e-5;

/// The weight and the bias of a linear layer, a norm or a convolution.
struct Affine<T> {
    weight: Tensor<T>,
    bias: Tensor<T>,
}

impl<T: Float> Affine<T> {
    fn load(parent: &Checkpoint, name: &str, shape: &[usize]) -> Result<Self> {
        let part = parent.at(name);
        Ok(Self { weight: part.tensor("weight", shape)?, bias: part.tensor("bias", &shape[..1])? })
    }

    fn linear(&self, x: &Tensor<T>) -> Result<Matmul<T>> {
        Ok(Matmul::new(x, &self.weight.t()?).bias(&self.bias))
    }

    fn norm(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        x.layer_norm(&self.weight, &self.bias, LAYER_NORM_EPS)
    }
}

struct Layer<T> {
    norms: [Affine<T>; 2],
    /// The queries, the keys and the values, as one product.
    projections: Affine<T>,
    out: Affine<T>,
    up: Affine<T>,
    down: Affine<T>,
}

impl<T: Float> Layer<T> {
    fn load(layer: &Checkpoint, config: &Config) -> Result<Self> {
        let (width, inner) = (config.d_model, config.encoder_ffn_dim);
        let square = |name| Affine::load(&layer.at("self_attn"), name, &[width, width]);
        let norm = |name| Affine::load(layer, name, &[width]);
        let (query, value) = (square("q_proj")?, square("v_proj")?);
        let key = layer.tensor("self_attn.k_proj.weight", [width, width])?;
        let no_bias = Tensor::zeros(layer.device(), [width])?;
        Ok(Self {
            norms: [norm("self_attn_layer_norm")?, norm("final_layer_norm")?],
            projections: Affine {
                weight: Tensor::cat(&[&query.weight, &key, &value.weight], 0)?,
                bias: Tensor::cat(&[&query.bias, &no_bias, &value.bias], 0)?,
            },
            out: square("out_proj")?,
            up: Affine::load(layer, "fc1", &[inner, width])?,
            down: Affine::load(layer, "fc2", &[width, inner])?,
        })
    }

    /// `x` is `[batch, positions, width]`.
    fn forward(&self, x: &Tensor<T>, heads: usize) -> Result<Tensor<T>> {
        let by_head = [x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads];
        let projected = self.projections.linear(&self.norms[0].norm(x)?)?.run()?.chunk(-1, 3)?;
        let part = |index: usize| projected[index].reshape(by_head)?.transpose(1, 2);
        let merged = Attention::new(&part(0)?, &part(1)?, &part(2)?).run_merged()?;
        let x = self.out.linear(&merged)?.residual(x).run()?;

        let inner = self.up.linear(&self.norms[1].norm(&x)?)?.activation(Activation::Gelu).run()?;
        self.down.linear(&inner)?.residual(&x).run()
    }
}

pub struct Encoder<T> {
    convs: [(PackedWeight<T>, Tensor<T>); 2],
    /// `[positions, width]`.
    positions: Tensor<T>,
    layers: Vec<Layer<T>>,
    norm: Affine<T>,
    heads: usize,
}

impl<T: Float> Encoder<T> {
    pub fn load(weights: &Checkpoint, config: &Config) -> Result<Self> {
        // A model that was saved without a head has no `model` in its names.
        let is_bare = weights.contains("encoder.conv1.weight");
        let encoder = weights.at(if is_bare { "encoder" } else { "model.encoder" });
        let width = config.d_model;
        let conv = |name, inputs, stride| -> Result<_> {
            let Affine::<T> { weight, bias } = Affine::load(&encoder, name, &[width, inputs, 3])?;
            Ok((PackedWeight::conv1d(&weight).stride(stride).pack()?, bias))
        };
        let layer = |number| Layer::load(&encoder.at("layers").at(number), config);
        Ok(Self {
            convs: [
                conv("conv1", config.num_mel_bins, 1)?,
                conv("conv2", width, Config::FRAMES_PER_POSITION)?,
            ],
            positions: encoder
                .tensor("embed_positions.weight", [config.max_source_positions, width])?,
            layers: (0..config.encoder_layers).map(layer).collect::<Result<_>>()?,
            norm: Affine::load(&encoder, "layer_norm", &[width])?,
            heads: config.encoder_attention_heads,
        })
    }

    /// From `[batch, mel bins, frames]` to `[batch, positions, width]`.
    pub fn encode(&self, mels: &Tensor<T>) -> Result<Tensor<T>> {
        let conv = |x: &Tensor<T>, (weight, bias): &(PackedWeight<T>, Tensor<T>)| {
            Conv1d::new(x, weight).padding(1).bias(bias).activation(Activation::Gelu)
        };
        let x = conv(mels, &self.convs[0]).run()?;
        // Channels-last is the order that the layers read, so the transpose moves nothing.
        let x =
            conv(&x, &self.convs[1]).residual(&self.positions.t()?).channels_last().run()?.t()?;
        self.norm.norm(&self.layers.iter().try_fold(x, |x, layer| layer.forward(&x, self.heads))?)
    }
}
