//! The arguments of one convolution: their validation, and the way to a backend.

use std::borrow::Cow;

use super::linear::Linear;
use super::sizes::{self, FilterOptions, Kind, PerAxis};
use super::weight::{PackedWeight, sealed::Weight};
use crate::backend::{cpu, gpu};
use crate::limits::GpuLimits;
use crate::plan::{self, costs::Candidate};
use crate::problem::conv::{Call, Filter, Problem};
use crate::tensor::{Dims, Layout};
use crate::{
    Activation, AnyTensor, DType, Destination, Error, Float, Precision, Result, Tensor, TensorMut,
    with_tensor,
};

/// How many residuals the kernels add.
const RESIDUALS: usize = 2;

/// A convolution as its caller gave it.
#[derive(Clone)]
pub(super) struct Arguments<T> {
    pub call: Call<T>,
    /// What a [`PackedWeight`] was packed for.
    packed_for: Option<(Filter, Precision)>,
    pub options: FilterOptions,
    /// Before and after each axis.
    pub padding: [PerAxis; 2],
    pub output_padding: PerAxis,
    pub channels_last: bool,
}

impl<T: Float> Arguments<T> {
    pub(super) fn new(kind: Kind, x: &Tensor<T>, Weight(weight, packed): Weight<T>) -> Box<Self> {
        let packed_for = packed.as_ref().map(|packed| (packed.filter, packed.precision));
        let (options, precision, packed_weight) = match packed {
            Some(PackedWeight { options, precision, image, .. }) => {
                (FilterOptions { kind, ..options }, precision, image)
            }
            None => (FilterOptions::new(kind), Precision::Full, None),
        };
        let call = Call {
            x: x.clone(),
            weight,
            packed_weight,
            precision,
            input_slope: None,
            input_snake: None,
            bias: None,
            activation: Activation::Identity,
            snake: None,
            residuals: Vec::new(),
            output_scale: 1.0,
            then: Activation::Identity,
        };
        let (padding, output_padding) = ([0.into(), 0.into()], 0.into());
        // Each option moves the builder, and this is large.
        Box::new(Self { call, packed_for, options, padding, output_padding, channels_last: false })
    }

    pub(super) fn run(&self) -> Result<Tensor<T>> {
        let (call, problem, shape) = self.validated()?;
        // SAFETY: the convolution writes every element, or fails and drops the tensor.
        let mut out = unsafe { self.new_output(&problem, shape) }?;
        dispatch(&call, &problem, &mut out.view_mut()?)?;
        Ok(out)
    }

    pub(super) fn candidates(&self, gpu: &GpuLimits) -> Result<Vec<Box<dyn Candidate>>> {
        let (call, problem, shape) = self.validated()?;
        // SAFETY: only its layout is read.
        let mut out = unsafe { self.new_output(&problem, shape) }?;
        let out = out.view_mut()?;
        if out.layout().is_empty()
            || plan::conv::halves(&problem, Some(gpu)).is_some()
            || Linear::of(&call, &problem, gpu, &out).is_some()
        {
            return Ok(Vec::new());
        }
        Ok(gpu::conv::candidates(&call, &problem, self.packed_for.is_some(), gpu, &out))
    }

    /// # Safety
    /// As for [`Tensor::uninit`].
    unsafe fn new_output(&self, problem: &Problem, mut shape: Dims) -> Result<Tensor<T>> {
        // SAFETY: the caller's promise.
        let new = |shape: &[usize]| unsafe { Tensor::uninit(self.call.x.device(), shape) };
        if !self.channels_last {
            return new(&shape);
        }
        let channel_axis = shape.len() - problem.filter.axes - 1;
        let mut order: Vec<isize> = (0..shape.len() as isize).collect();
        shape[channel_axis..].rotate_left(1);
        order[channel_axis..].rotate_right(1);
        new(&shape)?.permute(order)
    }

    pub(super) fn run_into(&self, out: &mut impl Destination<T>) -> Result<()> {
        let (call, problem, shape) = self.validated()?;
        self.call.x.device().ensure_same(self.op(), out.device())?;
        if out.shape() != &shape[..] {
            let given = out.shape();
            return Err(
                self.refuse(format!("the result is {shape:?}, but the destination {given:?}"))
            );
        }
        dispatch(&call, &problem, &mut out.view_mut()?)
    }

    /// This call as a backend takes it, its sizes, and the shape of its result.
    fn validated(&self) -> Result<(Cow<'_, Call<T>>, Problem, Dims)> {
        let tensors = self.call.bias.iter().chain(&self.call.residuals).map(Tensor::device);
        let snakes = self.call.snake.iter().chain(&self.call.input_snake).flatten();
        let untyped = snakes.chain([&self.call.weight]).map(AnyTensor::device);
        tensors
            .chain(untyped)
            .try_for_each(|other| self.call.x.device().ensure_same(self.op(), other))?;

        let filter = sizes::filter(&self.options, self.call.weight.shape())
            .map_err(|cause| self.refuse(cause))?;
        self.check_packed(&filter)?;
        let problem =
            sizes::problem(filter, self.call.x.shape(), &self.padding, &self.output_padding)
                .map_err(|cause| self.refuse(cause))?;
        let shape = problem.output_shape(self.call.x.rank());
        Layout::contiguous(self.op(), &shape)?;

        let channels = filter.groups * filter.outputs;
        if let Some(bias) = self.call.bias.as_ref().filter(|bias| bias.shape() != [channels]) {
            return Err(self.refuse(format!("the bias is {:?}, not [{channels}]", bias.shape())));
        }
        if self.call.residuals.len() > RESIDUALS {
            let count = self.call.residuals.len();
            return Err(
                self.refuse(format!("{count} residuals are given; the limit is {RESIDUALS}"))
            );
        }
        if self.call.residuals.is_empty()
            && self.call.snake.is_none()
            && self.call.input_snake.is_none()
        {
            return Ok((Cow::Borrowed(&self.call), problem, shape));
        }
        let mut call = self.call.clone();
        for residual in &mut call.residuals {
            *residual = residual.broadcast_to(&shape).map_err(|_| {
                let given = residual.shape();
                self.refuse(format!(
                    "the residual {given:?} does not broadcast to the result {shape:?}"
                ))
            })?;
        }
        if call.input_snake.is_some() && call.input_slope.is_some() {
            return Err(self.refuse("input_snake and input_leaky_relu are both given".into()));
        }
        for (parameters, option, channels) in [
            (&mut call.input_snake, "input_snake", (filter.groups * filter.inputs, "input")),
            (&mut call.snake, "snake", (channels, "output")),
        ] {
            for (parameter, name) in parameters.iter_mut().flatten().zip(["alpha", "inv_beta"]) {
                *parameter = self.per_channel(&filter, parameter, [option, name], channels)?;
            }
        }
        Ok((Cow::Owned(call), problem, shape))
    }

    fn check_packed(&self, filter: &Filter) -> Result<()> {
        let Some((packed, precision)) = &self.packed_for else { return Ok(()) };
        let differs = |of: fn(&Filter) -> [usize; 2]| of(filter) != of(packed);
        let differences = [
            (filter.direction != packed.direction, "operation"),
            (differs(|filter| filter.taps.map(|taps| taps.stride)), "stride"),
            (differs(|filter| filter.taps.map(|taps| taps.dilation)), "dilation"),
            (filter.groups != packed.groups, "number of groups"),
            (self.call.precision != *precision, "precision"),
        ];
        match differences.iter().find(|(differs, _)| *differs) {
            Some((_, option)) => {
                Err(self.refuse(format!("the weight was packed for another {option}")))
            }
            None => Ok(()),
        }
    }

    /// One of Snake's parameters, as a vector with a value for each of the channels of a side.
    fn per_channel(
        &self,
        filter: &Filter,
        parameter: &AnyTensor,
        [option, name]: [&str; 2],
        (channels, side): (usize, &str),
    ) -> Result<AnyTensor> {
        let (dtype, shape, len) = (parameter.dtype(), parameter.shape(), parameter.layout().len());
        if dtype != DType::F32 && dtype != T::DTYPE {
            return Err(
                self.refuse(format!("{option}'s {name} is {dtype}, not f32 or the input's type"))
            );
        }
        let along_channels =
            shape.len() == 1 || shape.iter().rev().nth(filter.axes) == Some(&channels);
        if len != 1 && !(len == channels && along_channels) {
            return Err(self.refuse(format!(
                "{option}'s {name} is {shape:?}, not one value or one for each of the {channels} {side} channels"
            )));
        }
        with_tensor!(parameter, values => Ok(values.reshape([len])?.broadcast_to([channels])?.into()))
    }

    fn op(&self) -> &'static str {
        self.options.kind.op()
    }

    fn refuse(&self, cause: String) -> Error {
        let (x, weight) = (self.call.x.shape(), self.call.weight.shape());
        Error::invalid(self.op(), format!("input {x:?}, weight {weight:?}: {cause}"))
    }
}

fn dispatch<T: Float>(call: &Call<T>, problem: &Problem, out: &mut TensorMut<'_, T>) -> Result<()> {
    if out.layout().is_empty() {
        return Ok(());
    }
    let limits = call.x.device().gpu();
    if let Some(halves) = plan::conv::halves(problem, limits) {
        return halves.iter().try_for_each(|half| {
            let len = half.problem.output[half.axis];
            let mut out = out.reborrow().narrow(half.tensor_axis(), half.first_output, len)?;
            dispatch(&call.for_part(half)?, &half.problem, &mut out)
        });
    }
    match limits {
        Some(limits) => match Linear::of(call, problem, limits, out) {
            Some(linear) if linear.try_run(limits, out)? => Ok(()),
            _ => gpu::conv::run(call, problem, limits, out),
        },
        None => cpu::conv::run(call, problem, out),
    }
}
