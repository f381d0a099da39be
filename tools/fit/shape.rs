//! A problem to time, written as a row of a `warpsmith bench` file, and the calls that it makes.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use warpsmith::tuning::{Candidate, GpuLimits};
use warpsmith::{
    Activation, Conv1d, Conv2d, ConvTranspose, ConvWeight, Device, DeviceKind, Float, Matmul,
    PackedWeight, Precision, Tensor, bf16, f16,
};

/// The values in one period of an operand on a GPU.
const NOISE: usize = 40_009;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Shape {
    /// Empty for a shape that was drawn at random.
    #[serde(default)]
    pub name: String,
    pub dtype: Arithmetic,
    #[serde(default = "one")]
    pub batch: usize,
    #[serde(flatten)]
    pub sizes: Sizes,
}

/// An element type, or f32 at a precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Arithmetic {
    F32,
    Tf32,
    Split,
    F16,
    Bf16,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Sizes {
    Matmul(MatmulSizes),
    Conv1d(ConvSizes),
    Conv2d(ConvSizes),
    ConvTranspose(ConvSizes),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct MatmulSizes {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// For each operand, `n` if its rows are contiguous and `t` if its columns are; `nn` if empty.
    #[serde(default)]
    pub layout: String,
    #[serde(flatten)]
    pub fusion: Fusion,
}

/// What a matmul does with its sums.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Fusion {
    pub activation: Option<Curve>,
    #[serde(alias = "with_residual")]
    pub residual: bool,
    #[serde(alias = "with_up")]
    pub gated: bool,
}

/// The activations that take time.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Curve {
    Gelu,
    Silu,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ConvSizes {
    pub c_in: usize,
    pub c_out: usize,
    pub size: Vec<usize>,
    pub kernel: Vec<usize>,
    #[serde(default = "one")]
    pub stride: usize,
    #[serde(default)]
    pub padding: usize,
    #[serde(default)]
    pub output_padding: usize,
    #[serde(default = "one")]
    pub dilation: usize,
    #[serde(default = "one")]
    pub groups: usize,
    /// Whether the weight is packed ahead of time.
    #[serde(default)]
    pub packed: bool,
    /// Of the input and the result.
    #[serde(default)]
    pub layout: Channels,
    /// Whether it is `x + conv(leaky_relu(x))`.
    #[serde(default)]
    pub residual_unit: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Channels {
    #[default]
    First,
    Last,
}

fn one() -> usize {
    1
}

/// The rows of a file that are a matmul or a convolution.
pub fn read_workloads(path: &Path) -> Result<Vec<Shape>> {
    let read = || -> Result<Vec<Shape>> {
        let rows: Vec<Value> = serde_json::from_slice(&std::fs::read(path)?)?;
        let is_planned = |row: &&Value| {
            ["matmul", "conv1d", "conv2d", "conv_transpose"].iter().any(|op| row["op"] == *op)
        };
        let shape = |row: &Value| {
            ensure!(
                row["name"].as_str().is_some_and(|name| !name.is_empty()),
                "the row {row} has no name"
            );
            Shape::deserialize(row).with_context(|| format!("the row {row}"))
        };
        rows.iter().filter(is_planned).map(shape).collect()
    };
    read().with_context(|| format!("reading {}", path.display()))
}

/// A call with operands of its own.
pub trait Call: Send {
    fn candidates(&self, gpu: &GpuLimits) -> warpsmith::Result<Vec<Box<dyn Candidate>>>;

    /// Queues it. The first time allocates the result, and the others overwrite that.
    fn run(&mut self) -> warpsmith::Result<()>;

    /// The size of its operands and, once it has run, its result.
    fn bytes(&self) -> usize;
}

struct Built<Builder, T> {
    builder: Builder,
    operands: usize,
    result: Option<Tensor<T>>,
}

macro_rules! calls {
    ($($builder:ident),*) => {$(
        impl<T: Float> Call for Built<$builder<T>, T> {
            fn candidates(&self, gpu: &GpuLimits) -> warpsmith::Result<Vec<Box<dyn Candidate>>> {
                self.builder.candidates(gpu)
            }

            fn run(&mut self) -> warpsmith::Result<()> {
                match &mut self.result {
                    Some(result) => self.builder.run_into(result),
                    None => self.builder.run().map(|result| self.result = Some(result)),
                }
            }

            fn bytes(&self) -> usize {
                (self.operands + self.result.as_ref().map_or(0, Tensor::len)) * size_of::<T>()
            }
        }
    )*};
}
calls!(Matmul, Conv1d, Conv2d, ConvTranspose);

impl Shape {
    pub fn family(&self) -> &'static str {
        if matches!(self.sizes, Sizes::Matmul(_)) { "matmul" } else { "convolution" }
    }

    /// Whether it may have hundreds, of which only some are timed.
    pub fn has_many_plans(&self) -> bool {
        !matches!(self.sizes, Sizes::Matmul(_))
    }

    pub fn call(&self, device: &Device) -> Result<Box<dyn Call>> {
        match self.dtype {
            Arithmetic::F32 => self.call_on::<f32>(device, Precision::Full),
            Arithmetic::Tf32 => self.call_on::<f32>(device, Precision::Tf32),
            Arithmetic::Split => self.call_on::<f32>(device, Precision::Split),
            Arithmetic::F16 => self.call_on::<f16>(device, Precision::Full),
            Arithmetic::Bf16 => self.call_on::<bf16>(device, Precision::Full),
        }
    }

    /// The plans that `gpu` would choose among. This needs no GPU.
    pub fn candidates(&self, gpu: &GpuLimits) -> Result<Vec<Box<dyn Candidate>>> {
        Ok(self.call(&Device::cpu())?.candidates(gpu)?)
    }

    fn call_on<T: Float>(&self, device: &Device, precision: Precision) -> Result<Box<dyn Call>> {
        match &self.sizes {
            &Sizes::Matmul(MatmulSizes { m, n, k, ref layout, ref fusion }) => {
                let matrices = |side: usize, rows, columns| match layout.as_bytes().get(side) {
                    None | Some(b'n') => operand::<T>(device, &[self.batch, rows, columns]),
                    Some(b't') => {
                        Ok(operand(device, &[self.batch, columns, rows])?.transpose(1, 2)?)
                    }
                    Some(_) => bail!("the layout is {layout}, not nn, nt, tn or tt"),
                };
                let (lhs, rhs) = (matrices(0, m, k)?, matrices(1, k, n)?);
                let mut builder = Matmul::new(&lhs, &rhs).precision(precision);
                builder = builder.activation(match fusion.activation {
                    None => Activation::Identity,
                    Some(Curve::Gelu) => Activation::Gelu,
                    Some(Curve::Silu) => Activation::Silu,
                });
                if fusion.residual {
                    builder = builder.residual(&operand::<T>(device, &[self.batch, m, n])?);
                }
                if fusion.gated {
                    builder = builder.gated(&matrices(1, k, n)?);
                }
                Ok(Box::new(Built {
                    builder,
                    operands: lhs.len() + rhs.len(),
                    result: None::<Tensor<T>>,
                }))
            }
            Sizes::Conv1d(sizes) | Sizes::Conv2d(sizes) | Sizes::ConvTranspose(sizes) => {
                let &ConvSizes { c_in, c_out, stride, dilation, groups, .. } = sizes;
                ensure!(groups > 0, "there are no groups");
                let is_forward = !matches!(self.sizes, Sizes::ConvTranspose(_));
                let channels =
                    if is_forward { [c_out, c_in / groups] } else { [c_in, c_out / groups] };
                let weight = operand::<T>(device, &[&channels, &sizes.kernel[..]].concat())?;
                if !sizes.packed {
                    return self.convolution(sizes, device, &weight, weight.len(), precision);
                }
                let packer = match self.sizes {
                    Sizes::Conv1d(_) => PackedWeight::conv1d,
                    Sizes::Conv2d(_) => PackedWeight::conv2d,
                    _ => PackedWeight::conv_transpose,
                };
                let packer = packer(&weight).stride(stride).dilation(dilation).groups(groups);
                self.convolution::<T>(
                    sizes,
                    device,
                    &packer.precision(precision).pack()?,
                    weight.len(),
                    precision,
                )
            }
        }
    }

    fn convolution<T: Float>(
        &self,
        sizes: &ConvSizes,
        device: &Device,
        weight: &impl ConvWeight<T>,
        weights: usize,
        precision: Precision,
    ) -> Result<Box<dyn Call>> {
        let is_last = sizes.layout == Channels::Last;
        let x = match is_last {
            true => {
                let x = operand::<T>(
                    device,
                    &[&[self.batch], &sizes.size[..], &[sizes.c_in]].concat(),
                )?;
                (1..=sizes.size.len() as isize)
                    .rev()
                    .try_fold(x, |x, axis| x.transpose(axis, axis + 1))?
            }
            false => operand::<T>(device, &[&[self.batch, sizes.c_in], &sizes.size[..]].concat())?,
        };
        let bias = operand(device, &[sizes.c_out])?;
        macro_rules! with_options {
            ($builder:expr) => {{
                let builder =
                    $builder.stride(sizes.stride).padding(sizes.padding).dilation(sizes.dilation);
                let builder = builder.groups(sizes.groups).precision(precision).bias(&bias);
                let builder = if is_last { builder.channels_last() } else { builder };
                let builder = match sizes.residual_unit {
                    true => builder.input_leaky_relu(0.1).residual(&x),
                    false => builder,
                };
                Box::new(Built { builder, operands: x.len() + weights, result: None::<Tensor<T>> })
            }};
        }
        Ok(match self.sizes {
            Sizes::Conv1d(_) => with_options!(Conv1d::new(&x, weight)),
            Sizes::Conv2d(_) => with_options!(Conv2d::new(&x, weight)),
            _ => with_options!(ConvTranspose::new(&x, weight).output_padding(sizes.output_padding)),
        })
    }
}

/// Random on a real GPU, whose speed depends on the bits. Elsewhere zeros, which take no memory.
fn operand<T: Float>(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
    let len: usize = shape.iter().fold(1, |len, &size| size.saturating_mul(len));
    if device.info().kind != DeviceKind::Cuda || len == 0 {
        return Ok(Tensor::zeros(device, shape)?);
    }
    let period = Tensor::randn(device, [NOISE.min(len)], 1)?;
    let periods = period.broadcast_to([len.div_ceil(NOISE), period.len()])?.contiguous()?;
    Ok(periods.reshape([periods.len()])?.narrow(0, 0, len)?.reshape(shape)?)
}
