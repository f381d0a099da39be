//! The HiFi-GAN decoder of Piper's medium voices, for any floating-point type.

use warpsmith::{
    Activation, Conv1d, ConvTranspose, Device, Float, PackedWeight, Result, Safetensors, Tensor,
};

const STRIDES: [usize; 3] = [8, 8, 4];
/// The dilations of each stage's three residual blocks, whose kernel sizes are 3, 5 and 7.
const DILATIONS: [[usize; 2]; 3] = [[1, 2], [2, 6], [3, 12]];
const SLOPE: f32 = 0.1;

/// How many samples one frame of the latent becomes.
pub const SAMPLES_PER_FRAME: usize = STRIDES[0] * STRIDES[1] * STRIDES[2];

/// Turns a latent of shape `[1, 192, frames]` into audio of shape `[1, 1, 256 * frames]`.
pub struct Decoder<T> {
    pre: Layer<T>,
    stages: Vec<Stage<T>>,
    post: Layer<T>,
}

struct Stage<T> {
    upsample: Layer<T>,
    blocks: Vec<[Layer<T>; 2]>,
}

struct Layer<T> {
    weight: PackedWeight<T>,
    bias: Tensor<T>,
    padding: usize,
}

impl<T: Float> Decoder<T> {
    /// Converts the `dec.*` tensors to `T`, and packs each weight once for all later calls.
    pub fn load(device: &Device, file: &Safetensors) -> Result<Self> {
        let tensor = |layer: &str, part| file.get(&format!("dec.{layer}.{part}"))?.convert(device);
        let conv = |name: &str, dilation| -> Result<Layer<T>> {
            let weight: Tensor<T> = tensor(name, "weight")?;
            let bias = match name {
                "conv_post" => Tensor::zeros(device, [1])?,
                _ => tensor(name, "bias")?,
            };
            let padding = weight.shape().last().map_or(0, |kernel| kernel / 2 * dilation);
            let weight = PackedWeight::conv1d(&weight).dilation(dilation).pack()?;
            Ok(Layer { weight, bias, padding })
        };

        let mut stages = Vec::new();
        for (index, stride) in STRIDES.into_iter().enumerate() {
            let name = format!("ups.{index}");
            let weight = PackedWeight::conv_transpose(&tensor(&name, "weight")?).stride(stride);
            let (weight, bias) = (weight.pack()?, tensor(&name, "bias")?);
            let mut blocks = Vec::new();
            for (block, [first, second]) in (DILATIONS.len() * index..).zip(DILATIONS) {
                let name = |layer| format!("resblocks.{block}.convs.{layer}");
                blocks.push([conv(&name(0), first)?, conv(&name(1), second)?]);
            }
            stages.push(Stage { upsample: Layer { weight, bias, padding: stride / 2 }, blocks });
        }
        Ok(Self { pre: conv("conv_pre", 1)?, stages, post: conv("conv_post", 1)? })
    }

    /// Every activation, residual and mean rides on a convolution, so this is 23 calls.
    pub fn decode(&self, latent: &Tensor<T>) -> Result<Tensor<T>> {
        let mut x = self.pre.conv(latent).run()?;
        for stage in &self.stages {
            x = stage.forward(&x)?;
        }
        self.post.conv(&x).input_leaky_relu(0.01).activation(Activation::Tanh).run()
    }
}

impl<T: Float> Stage<T> {
    /// Upsamples, then takes the mean of the residual blocks.
    fn forward(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let Layer { weight, bias, padding } = &self.upsample;
        let upsample = ConvTranspose::new(x, weight).padding(*padding).bias(bias);
        let x = upsample.input_leaky_relu(SLOPE).run()?;

        let block = |[first, second]: &[Layer<T>; 2]| -> Result<Conv1d<T>> {
            Ok(second.residual_unit(&first.residual_unit(&x).run()?))
        };
        let sum = block(&self.blocks[0])?.run()?;
        let sum = block(&self.blocks[1])?.residual(&sum).run()?;
        block(&self.blocks[2])?.residual(&sum).output_scale(1.0 / 3.0).run()
    }
}

impl<T: Float> Layer<T> {
    /// The convolution that keeps the length.
    fn conv(&self, x: &Tensor<T>) -> Conv1d<T> {
        Conv1d::new(x, &self.weight).padding(self.padding).bias(&self.bias)
    }

    /// `x + conv(leaky_relu(x))`.
    fn residual_unit(&self, x: &Tensor<T>) -> Conv1d<T> {
        self.conv(x).input_leaky_relu(SLOPE).residual(x)
    }
}
