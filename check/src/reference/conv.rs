//! Convolutions and their transposes, straight from PyTorch's definitions.

use anyhow::{Context, Result, ensure};
use warpsmith::DType;

use super::Reference;
use super::epilogue::{Dot, Epilogue};
use super::operand::{Operand, coordinates};
use super::scalar::{self, Estimate};
use crate::Case;
use crate::array::{element_count, round};

/// One spatial axis. Its sizes are wide enough that no option can overflow them.
struct Axis {
    transposed: bool,
    input: i128,
    kernel: i128,
    stride: i128,
    dilation: i128,
    padding: [i128; 2],
    output_padding: i128,
}

impl Axis {
    fn output(&self) -> Result<usize> {
        let sizes = [self.input, self.kernel, self.stride, self.dilation];
        ensure!(sizes.iter().all(|size| (1..1 << 62).contains(size)), "a size or step is invalid");
        ensure!(self.output_padding < self.stride.max(self.dilation), "output_padding too large");
        let (span, padding) =
            (self.dilation * (self.kernel - 1), self.padding[0] + self.padding[1]);
        let size = if self.transposed {
            (self.input - 1) * self.stride - padding + span + self.output_padding + 1
        } else {
            (self.input + padding - span - 1).div_euclid(self.stride) + 1
        };
        usize::try_from(size).ok().filter(|&size| size > 0).context("the output size is under 1")
    }

    /// The input position that kernel position `tap` brings to output position `at`, if any.
    fn source(&self, at: usize, tap: usize) -> Option<usize> {
        let (at, shift) = (at as i128, tap as i128 * self.dilation - self.padding[0]);
        let source = if self.transposed {
            Some(at - shift).filter(|spread| spread % self.stride == 0)? / self.stride
        } else {
            at * self.stride + shift
        };
        (0..self.input).contains(&source).then_some(source as usize)
    }
}

fn spatial_axes(case: &Case, input: &[usize], kernel: &[usize]) -> Result<Vec<Axis>> {
    let stride = case.per_axis("stride", input.len(), 1)?;
    let dilation = case.per_axis("dilation", input.len(), 1)?;
    let output_padding = case.per_axis("output_padding", input.len(), 0)?;
    let padding = case.padding(kernel)?;
    let axis = |i: usize| Axis {
        transposed: case.op() == "conv_transpose",
        input: input[i] as i128,
        kernel: kernel[i] as i128,
        stride: stride[i] as i128,
        dilation: dilation[i] as i128,
        padding: padding[i].map(|amount| amount as i128),
        output_padding: output_padding[i] as i128,
    };
    Ok((0..input.len()).map(axis).collect())
}

/// What happens to the input first.
enum OnInput {
    Nothing,
    LeakyRelu(f32),
    /// `alpha` and `inv_beta` for each channel.
    Snake(Box<[Operand; 2]>),
}

impl OnInput {
    /// `x` has a batch.
    fn new(case: &Case, x: &Operand) -> Result<Self> {
        let slope = case.option("input_slope")?;
        if !case.inputs.contains_key("input_alpha") {
            return Ok(slope.map_or(Self::Nothing, Self::LeakyRelu));
        }
        ensure!(slope.is_none(), "the input has two activations");
        let mut shape = vec![1; x.rank()];
        shape[1] = x.shape[1];
        let parameter = |name| {
            let given = Operand::typed(case, name, &[x.dtype(), DType::F32])?;
            if given.rank() == 1 { given.along(x.rank() - 2) } else { given }.broadcast_to(&shape)
        };
        Ok(Self::Snake([parameter("input_alpha")?, parameter("input_inv_beta")?].into()))
    }

    /// As a separate call would: in f32, and rounded to the input's type.
    #[inline]
    fn apply(&self, value: f64, channel: usize, dtype: DType) -> Estimate {
        match self {
            &Self::LeakyRelu(slope) if value <= 0.0 => {
                Estimate { value: round(f64::from(value as f32 * slope), dtype), slack: 0.0 }
            }
            Self::Nothing | Self::LeakyRelu(_) => Estimate { value, slack: 0.0 },
            Self::Snake(parameters) => {
                let [alpha, inv_beta] = parameters.each_ref().map(|values| values.at(channel));
                scalar::snake(value, alpha, inv_beta).stored(dtype)
            }
        }
    }
}

pub fn conv(case: &Case) -> Result<Reference> {
    let transposed = case.op() == "conv_transpose";
    let (x, weight) = (Operand::float(case, "x")?, Operand::float(case, "weight")?);
    ensure!(x.dtype() == weight.dtype() || x.dtype() == DType::F32, "the types differ");
    ensure!(
        matches!(
            (case.op(), weight.rank()),
            ("conv1d", 3) | ("conv2d", 4) | ("conv_transpose", 3 | 4)
        ),
        "the weight's rank is wrong"
    );
    let batched = x.rank() + 1 != weight.rank();
    let x = if batched { x } else { x.unsqueeze(0) };
    ensure!(x.rank() == weight.rank(), "the ranks of the input and the weight differ");

    let groups: usize = case.option("groups")?.unwrap_or(1);
    ensure!(groups > 0 && weight.shape[0].is_multiple_of(groups), "groups do not divide");
    // The weight's first axis spans all groups; its second spans one.
    let (first, second) = (weight.shape[0] / groups, weight.shape[1]);
    let (group_inputs, group_outputs) = if transposed { (first, second) } else { (second, first) };
    ensure!(Some(x.shape[1]) == groups.checked_mul(group_inputs), "the channel counts differ");
    let channels = groups.saturating_mul(group_outputs);
    let bias = Operand::optional(case, "bias", &crate::FLOATS)?;
    ensure!(bias.is_none_or(|bias| bias.shape == [channels]), "the bias needs one value a channel");

    let axes = spatial_axes(case, &x.shape[2..], &weight.shape[2..])?;
    let mut shape = vec![x.shape[0], channels];
    for axis in &axes {
        shape.push(axis.output()?);
    }
    let result_shape = shape[usize::from(!batched)..].to_vec();
    let epilogue = Epilogue::new(case, &result_shape, axes.len())?;
    let taps = element_count(&weight.shape[2..]);
    let cost = taps.saturating_mul(group_inputs);
    let (on_input, dtype) = (OnInput::new(case, &x)?, x.dtype());

    Reference::rounded(case.output_dtype()?, result_shape, move |i| {
        let at = coordinates(i, &shape);
        let (group, channel) = (at[1] / group_outputs, at[1] % group_outputs);
        let x_start = at[0] * x.strides[0] + group * group_inputs * x.strides[1];
        let (weight_start, weight_step) = if transposed {
            let step = weight.strides[0];
            (group * group_inputs * step + channel * weight.strides[1], step)
        } else {
            (at[1] * weight.strides[0], weight.strides[1])
        };
        let mut dot = Dot::default();
        for tap in 0..taps {
            // There are at most two spatial axes, and the first is the slower.
            let width = weight.shape.get(3).unwrap_or(&1);
            let tap = [tap / width, tap % width];
            let starts = (0..axes.len()).try_fold((x_start, weight_start), |(from, by), a| {
                let source = axes[a].source(at[2 + a], tap[a])?;
                Some((from + source * x.strides[2 + a], by + tap[a] * weight.strides[2 + a]))
            });
            let Some((from, by)) = starts else { continue };
            for c in 0..group_inputs {
                let (input, channel) = (x.load(from + c * x.strides[1]), group * group_inputs + c);
                let input = on_input.apply(input, channel, dtype);
                dot = dot.plus_estimate(input, weight.load(by + c * weight_step));
            }
        }
        epilogue.apply(i, dot)
    })
    .map(|reference| reference.costing(cost))
}
