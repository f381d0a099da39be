//! The arguments of one convolution: their validation, and the way to a backend.

use std::ops::Range;

use warpsmith_kernels::math::Activation;

use super::problem::{Direction, Filter, FilterOptions, PerAxis, Problem};
use super::weight::{Mixed, PackedWeight, sealed::Weight};
use crate::backend::{cpu, gpu};
use crate::{DType, Destination, Error, Float, Precision, Result, Tensor, TensorMut};

/// How many residuals the kernels add.
const RESIDUALS: usize = 2;

#[derive(Clone)]
pub(crate) struct Call<T> {
    pub x: Tensor<T>,
    pub weight: Mixed,
    pub packed: Option<PackedWeight<T>>,
    pub(super) options: FilterOptions,
    /// Before and after each axis.
    pub(super) padding: [PerAxis; 2],
    pub(super) output_padding: PerAxis,
    pub precision: Precision,
    pub input_slope: Option<f32>,
    pub bias: Option<Tensor<T>>,
    pub activation: Activation,
    /// `alpha` and `inv_beta`. A backend gets vectors with a value for each output channel.
    pub snake: Option<[Mixed; 2]>,
    /// A backend gets them broadcast to the output.
    pub residuals: Vec<Tensor<T>>,
    pub output_scale: f32,
    pub(super) channels_last: bool,
}

impl<T: Float> Call<T> {
    pub(super) fn new(
        direction: Direction,
        x: &Tensor<T>,
        Weight(weight, packed): Weight<T>,
    ) -> Self {
        let (options, precision) = match &packed {
            Some(packed) => {
                (FilterOptions { direction, ..packed.options.clone() }, packed.precision)
            }
            None => (FilterOptions::new(direction), Precision::Full),
        };
        Self {
            x: x.clone(),
            weight,
            packed,
            options,
            padding: [0.into(), 0.into()],
            output_padding: 0.into(),
            precision,
            input_slope: None,
            bias: None,
            activation: Activation::Identity,
            snake: None,
            residuals: Vec::new(),
            output_scale: 1.0,
            channels_last: false,
        }
    }

    pub(super) fn run(&self) -> Result<Tensor<T>> {
        let (call, problem, mut shape) = self.validated()?;
        let channel_axis = shape.len() - problem.filter.axes - 1;
        let mut order: Vec<isize> = (0..shape.len() as isize).collect();
        if self.channels_last {
            shape[channel_axis..].rotate_left(1);
            order[channel_axis..].rotate_right(1);
        }
        // SAFETY: the convolution writes every element, or fails and drops the tensor.
        let mut out = unsafe { Tensor::uninit(self.x.device(), &shape) }?.permute(order)?;
        call.dispatch(&problem, &mut out.view_mut()?)?;
        Ok(out)
    }

    pub(super) fn run_into(&self, out: &mut impl Destination<T>) -> Result<()> {
        let (call, problem, shape) = self.validated()?;
        self.x.device().ensure_same(self.op(), out.device())?;
        if out.shape() != shape {
            let given = out.shape();
            return Err(
                self.refuse(format!("the result is {shape:?}, but the destination {given:?}"))
            );
        }
        call.dispatch(&problem, &mut out.view_mut()?)
    }

    fn dispatch(&self, problem: &Problem, out: &mut TensorMut<'_, T>) -> Result<()> {
        if out.layout().is_empty() {
            return Ok(());
        }
        match self.x.device().gpu() {
            Some(limits) => gpu::conv::run(self, problem, limits, out),
            None => cpu::conv::run(self, problem, out),
        }
    }

    /// The part of a validated call that computes these output channels: whole groups, if there
    /// are several.
    pub fn for_channels(
        &self,
        problem: &Problem,
        channels: Range<usize>,
    ) -> Result<(Self, Problem)> {
        let (mut part, mut filter) = (Self { packed: None, ..self.clone() }, problem.filter);
        let narrow = |tensor: &Tensor<T>, axis, range: &Range<usize>| {
            tensor.narrow(axis, range.start, range.len())
        };
        let groups = channels.start / filter.outputs..channels.end.div_ceil(filter.outputs);
        let inputs = groups.start * filter.inputs..groups.end * filter.inputs;
        part.x = narrow(&self.x, filter.channel_axis(), &inputs)?;
        part.weight = match (filter.direction, filter.groups) {
            (Direction::Forward, _) => self.weight.narrow(0, &channels),
            (Direction::Transposed, 1) => self.weight.narrow(1, &channels),
            (Direction::Transposed, _) => self.weight.narrow(0, &inputs),
        }?;
        part.bias = self.bias.as_ref().map(|bias| narrow(bias, 0, &channels)).transpose()?;
        for parameter in part.snake.iter_mut().flatten() {
            *parameter = parameter.narrow(0, &channels)?;
        }
        for residual in &mut part.residuals {
            *residual = narrow(residual, filter.channel_axis(), &channels)?;
        }
        (filter.groups, filter.outputs) = (groups.len(), channels.len() / groups.len());
        Ok((part, Problem { filter, ..*problem }))
    }

    /// This call as a backend takes it, its sizes, and the shape of its result.
    fn validated(&self) -> Result<(Self, Problem, Vec<usize>)> {
        let tensors = self.bias.iter().chain(&self.residuals).map(Tensor::device);
        let mixed = self.snake.iter().flatten().chain([&self.weight]).map(Mixed::device);
        tensors.chain(mixed).try_for_each(|other| self.x.device().ensure_same(self.op(), other))?;

        let filter = Filter::new(&self.options, self.weight.layout().shape())
            .map_err(|cause| self.refuse(cause))?;
        self.check_packed(&filter)?;
        let problem = Problem::new(filter, self.x.shape(), &self.padding, &self.output_padding)
            .map_err(|cause| self.refuse(cause))?;
        let shape = problem.output_shape(self.x.rank());
        crate::tensor::Layout::contiguous(self.op(), &shape)?;

        let channels = filter.groups * filter.outputs;
        if let Some(bias) = self.bias.as_ref().filter(|bias| bias.shape() != [channels]) {
            return Err(self.refuse(format!("the bias is {:?}, not [{channels}]", bias.shape())));
        }
        if self.residuals.len() > RESIDUALS {
            let count = self.residuals.len();
            return Err(
                self.refuse(format!("{count} residuals are given; the limit is {RESIDUALS}"))
            );
        }
        let mut call = self.clone();
        for residual in &mut call.residuals {
            *residual = residual.broadcast_to(&shape).map_err(|_| {
                let given = residual.shape();
                self.refuse(format!(
                    "the residual {given:?} does not broadcast to the result {shape:?}"
                ))
            })?;
        }
        for (parameter, name) in call.snake.iter_mut().flatten().zip(["alpha", "inv_beta"]) {
            self.check_snake(&filter, parameter, name)?;
            *parameter = parameter.to_vector(channels)?;
        }
        Ok((call, problem, shape))
    }

    fn check_packed(&self, filter: &Filter) -> Result<()> {
        let Some(packed) = &self.packed else { return Ok(()) };
        let differs = |of: fn(&Filter) -> [usize; 2]| of(filter) != of(&packed.filter);
        let differences = [
            (filter.direction != packed.filter.direction, "operation"),
            (differs(|filter| filter.taps.map(|taps| taps.stride)), "stride"),
            (differs(|filter| filter.taps.map(|taps| taps.dilation)), "dilation"),
            (filter.groups != packed.filter.groups, "number of groups"),
            (self.precision != packed.precision, "precision"),
        ];
        match differences.iter().find(|(differs, _)| *differs) {
            Some((_, option)) => {
                Err(self.refuse(format!("the weight was packed for another {option}")))
            }
            None => Ok(()),
        }
    }

    fn check_snake(&self, filter: &Filter, parameter: &Mixed, name: &str) -> Result<()> {
        let (dtype, shape, len) =
            (parameter.dtype(), parameter.layout().shape(), parameter.layout().len());
        if dtype != DType::F32 && dtype != T::DTYPE {
            return Err(
                self.refuse(format!("snake's {name} is {dtype}, not f32 or the input's type"))
            );
        }
        let channels = filter.groups * filter.outputs;
        let along_channels =
            shape.len() == 1 || shape.iter().rev().nth(filter.axes) == Some(&channels);
        if len != 1 && !(len == channels && along_channels) {
            return Err(self.refuse(format!(
                "snake's {name} is {shape:?}, not one value or one for each of the {channels} output channels"
            )));
        }
        Ok(())
    }

    fn op(&self) -> &'static str {
        self.options.direction.op()
    }

    fn refuse(&self, cause: String) -> Error {
        let (x, weight) = (self.x.shape(), self.weight.layout().shape());
        Error::invalid(self.op(), format!("input {x:?}, weight {weight:?}: {cause}"))
    }
}
