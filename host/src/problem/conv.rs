//! Convolutions, brought to one form: batched, with two spatial axes.

use std::ops::Range;

use super::Precision;
use crate::tensor::Dims;
use crate::tensor::Layout;
use crate::{Activation, AnyTensor, Float, Result, Tensor};

/// Options and filter sizes stay below this bound, so their products with a length cannot overflow.
pub(crate) const OPTION_LIMIT: usize = 1 << 31;

/// Which of the two operations is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
    Forward,
    Transposed,
}

/// The filter along one spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Taps {
    pub count: usize,
    pub stride: usize,
    pub dilation: usize,
}

impl Taps {
    /// The distance from the first tap to the last.
    pub fn reach(&self) -> usize {
        (self.count - 1) * self.dilation
    }
}

/// All of a convolution that does not depend on its input. Pairs are `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Filter {
    pub direction: Direction,
    /// The number of spatial axes that the caller sees.
    pub axes: usize,
    pub groups: usize,
    /// Input channels of one group.
    pub inputs: usize,
    /// Output channels of one group.
    pub outputs: usize,
    pub taps: [Taps; 2],
}

impl Filter {
    /// The weight's strides by group, output channel, input channel, height and width.
    pub fn weight_strides(&self, weight: &Layout) -> [usize; 5] {
        let [whole, per_group, y, x] = self.strides(weight);
        match self.direction {
            Direction::Forward => [whole * self.outputs, whole, per_group, y, x],
            Direction::Transposed => [whole * self.inputs, per_group, whole, y, x],
        }
    }

    /// A tensor's strides by image, channel, height and width. An axis of size 1 or none has 0.
    pub fn strides(&self, layout: &Layout) -> [usize; 4] {
        let axes = layout.shape().iter().zip(layout.strides());
        let mut from_last = axes.rev().map(|(&size, &stride)| if size > 1 { stride } else { 0 });
        let mut next = || from_last.next().unwrap_or(0);
        let (x, y) = (next(), if self.axes == 2 { next() } else { 0 });
        let (channel, image) = (next(), next());
        [image, channel, y, x]
    }

    /// The channel axis of an input or an output, counted from the end.
    pub fn channel_axis(&self) -> isize {
        -1 - self.axes as isize
    }

    /// The steps along an axis between the outputs of one phase, and between the inputs they read.
    pub fn steps(&self, axis: usize) -> (usize, usize) {
        match self.direction {
            Direction::Forward => (1, self.taps[axis].stride),
            Direction::Transposed => (self.taps[axis].stride, 1),
        }
    }
}

/// A valid convolution. Pairs are `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Problem {
    pub filter: Filter,
    pub images: usize,
    pub input: [usize; 2],
    /// The padding before each axis; that after it only shows in the output's size.
    pub padding: [usize; 2],
    pub output: [usize; 2],
}

impl Problem {
    /// Those of the input and the output together.
    pub fn elements(&self) -> f64 {
        let of = |[height, width]: [usize; 2], channels: usize| {
            height as f64 * width as f64 * channels as f64
        };
        let group = of(self.input, self.filter.inputs) + of(self.output, self.filter.outputs);
        self.images as f64 * self.filter.groups as f64 * group
    }

    /// The output's shape, for an input of this rank.
    pub fn output_shape(&self, rank: usize) -> Dims {
        let mut shape = Dims::from_slice(&[self.images, self.filter.groups * self.filter.outputs]);
        shape.extend_from_slice(&self.output[2 - self.filter.axes..]);
        shape[shape.len() - rank..].into()
    }
}

/// Some of the outputs along one spatial axis, with the taps and the inputs that they need.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    /// 0 for the height, 1 for the width.
    pub axis: usize,
    pub first_output: usize,
    pub first_tap: usize,
    pub first_input: usize,
    /// It has the number of each.
    pub problem: Problem,
}

impl Part {
    /// The axis in any of the tensors, counted from the end.
    pub fn tensor_axis(&self) -> isize {
        self.axis as isize - 2
    }
}

/// The tensors of a convolution, and what is fused with it.
#[derive(Clone)]
pub(crate) struct Call<T> {
    pub x: Tensor<T>,
    pub weight: AnyTensor,
    /// The weight in the order that the kernels read it, if it was packed ahead of time.
    pub packed_weight: Option<Tensor<T>>,
    pub precision: Precision,
    pub input_slope: Option<f32>,
    /// As [`snake`](Self::snake), for the input channels. Never with a slope.
    pub input_snake: Option<[AnyTensor; 2]>,
    pub bias: Option<Tensor<T>>,
    pub activation: Activation,
    /// `alpha` and `inv_beta`. A backend gets vectors with a value for each output channel.
    pub snake: Option<[AnyTensor; 2]>,
    /// A backend gets them broadcast to the output.
    pub residuals: Vec<Tensor<T>>,
    pub output_scale: f32,
    pub then: Activation,
}

impl<T: Float> Call<T> {
    /// The call that computes one part.
    pub fn for_part(&self, part: &Part) -> Result<Self> {
        let (Part { axis, problem, .. }, along) = (*part, part.tensor_axis());
        let outputs =
            |tensor: &Tensor<T>| tensor.narrow(along, part.first_output, problem.output[axis]);
        Ok(Self {
            x: self.x.narrow(along, part.first_input, problem.input[axis])?,
            weight: self.weight.narrow(along, part.first_tap, problem.filter.taps[axis].count)?,
            packed_weight: None,
            residuals: self.residuals.iter().map(outputs).collect::<Result<_>>()?,
            ..self.clone()
        })
    }

    /// The call that computes these output channels: whole groups, if there
    /// are several.
    pub fn for_channels(
        &self,
        problem: &Problem,
        channels: Range<usize>,
    ) -> Result<(Self, Problem)> {
        let (mut part, mut filter) = (Self { packed_weight: None, ..self.clone() }, problem.filter);
        let narrow = |tensor: &Tensor<T>, axis, range: &Range<usize>| {
            tensor.narrow(axis, range.start, range.len())
        };
        let narrow_any = |tensor: &AnyTensor, axis, range: &Range<usize>| {
            tensor.narrow(axis, range.start, range.len())
        };
        let groups = channels.start / filter.outputs..channels.end.div_ceil(filter.outputs);
        let inputs = groups.start * filter.inputs..groups.end * filter.inputs;
        part.x = narrow(&self.x, filter.channel_axis(), &inputs)?;
        part.weight = match (filter.direction, filter.groups) {
            (Direction::Forward, _) => narrow_any(&self.weight, 0, &channels),
            (Direction::Transposed, 1) => narrow_any(&self.weight, 1, &channels),
            (Direction::Transposed, _) => narrow_any(&self.weight, 0, &inputs),
        }?;
        part.bias = self.bias.as_ref().map(|bias| narrow(bias, 0, &channels)).transpose()?;
        for parameter in part.input_snake.iter_mut().flatten() {
            *parameter = narrow_any(parameter, 0, &inputs)?;
        }
        for parameter in part.snake.iter_mut().flatten() {
            *parameter = narrow_any(parameter, 0, &channels)?;
        }
        for residual in &mut part.residuals {
            *residual = narrow(residual, filter.channel_axis(), &channels)?;
        }
        (filter.groups, filter.outputs) = (groups.len(), channels.len() / groups.len());
        Ok((part, Problem { filter, ..*problem }))
    }
}
