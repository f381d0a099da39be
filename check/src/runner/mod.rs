//! Runs a case through the library's public API.

mod all_reduce;
mod arrange;
mod attention;
mod conv;
mod elementwise;
mod epilogue;
mod fused;
mod image;
mod index;
mod mask;
mod matmul;
mod order;
mod quantized;
mod random;
mod reduce;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use warpsmith::tuning::{self, Candidate, GpuLimits};
use warpsmith::{DType, Device, Element, Float, Tensor};

use crate::any_tensor::narrow;
use crate::operations::Family;
use crate::{AnyTensor, Array, Case, CaseTensor, FLOATS, Reference, with_tensor};

/// Evaluates `$body` with `$T` naming the floating-point type `$dtype`; other types are refused.
#[macro_export]
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype.float_type() {
            Some(float) => $crate::device::with_float!(float, $T => $body),
            None => ::anyhow::bail!("{} is not a floating-point type", $dtype),
        }
    };
}

/// Evaluates `$body` with `$tensor` bound to the typed tensor inside `$any`, if that is of one of
/// the named variants; other types are refused.
macro_rules! with_variant {
    ($any:expr, [$($variant:ident)*], $tensor:ident => $body:expr) => {
        match $any {
            $($crate::AnyTensor::$variant($tensor) => $body,)*
            other => ::anyhow::bail!("this input may not be {}", other.dtype()),
        }
    };
}
use with_variant;

/// A case's inputs on a device, as its operation sees them.
pub struct Inputs {
    tensors: BTreeMap<String, AnyTensor>,
    prepared: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Inputs {
    /// The input `name`.
    pub fn any(&self, name: &str) -> Result<&AnyTensor> {
        self.tensors.get(name).with_context(|| format!("the input `{name}` is missing"))
    }

    /// The input `name`, which must hold `T`.
    pub fn get<T: Element>(&self, name: &str) -> Result<&Tensor<T>> {
        self.any(name)?.typed().with_context(|| format!("input `{name}`"))
    }

    /// The input `name`, which must hold `T` if it is there.
    pub fn optional<T: Element>(&self, name: &str) -> Result<Option<&Tensor<T>>> {
        self.tensors.contains_key(name).then(|| self.get(name)).transpose()
    }

    /// What the first call on these inputs prepared, such as packed weights.
    fn prepared<P: Any + Send + Sync>(&self, prepare: impl FnOnce() -> Result<P>) -> Result<&P> {
        if self.prepared.get().is_none() {
            let prepared = prepare()?;
            self.prepared.get_or_init(|| Box::new(prepared));
        }
        let prepared = self.prepared.get().and_then(|prepared| prepared.downcast_ref());
        prepared.context("these inputs were prepared for another call")
    }
}

/// A matmul or a convolution with its options set.
trait Planned {
    fn candidates(&self, gpu: &GpuLimits) -> Result<Vec<Box<dyn Candidate>>>;
    fn run(&self) -> Result<AnyTensor>;
}

macro_rules! planned {
    ($($builder:ident<$($T:ident),+>),*) => {$(
        impl<$($T: Float),+> Planned for warpsmith::$builder<$($T),+> {
            fn candidates(&self, gpu: &GpuLimits) -> Result<Vec<Box<dyn Candidate>>> {
                Ok(self.candidates(gpu)?)
            }

            fn run(&self) -> Result<AnyTensor> {
                Ok(self.run()?.into())
            }
        }
    )*};
}
planned!(Matmul<T, U>, Conv1d<T>, Conv2d<T>, ConvTranspose<T>);

/// `value` as a `T` holds it. It goes through no tensor, whose reading would keep a graph from replaying.
fn element<T: Element>(value: f64) -> T {
    narrow(Array::new(T::DTYPE, &[], [value]).period()[0])
}

impl Case {
    /// Uploads the inputs and makes the call.
    pub fn run(&self, device: &Device) -> Result<AnyTensor> {
        self.ensure_well_formed()?;
        // A stream reports bad indices to whoever waits for it next, which must be this case.
        let may_report = matches!(
            self.family()?,
            Family::Index | Family::Random | Family::Attention | Family::Rope | Family::Quantized
        );
        let device = &if may_report { device.new_stream()? } else { device.clone() };
        let result = match self.widened() {
            Some(wide) => elementwise::cast(&wide.run(device)?, self.output_dtype()?)?,
            None => self.call(&self.upload(device)?)?,
        };
        device.synchronize()?;
        let (given, out) = (result.dtype(), self.output_dtype()?);
        ensure!(given == out, "{} cannot give {out} from {given}", self.op);
        Ok(result)
    }

    /// Whether `out` names a type that [`call`](Self::call) cannot give without a cast after it.
    pub fn needs_cast(&self) -> Result<bool> {
        let out = self.output_dtype()?;
        Ok(match self.op() {
            "cast" | "fused" | "dequantize" => false,
            "matmul" | "quantized_matmul" if out == DType::F32 => false,
            _ => out != self.own_dtype()?,
        })
    }

    /// For a valid call on floats that needs a cast: the same call in f32.
    /// Widening is exact, so a cast of that call's result is still rounded only once.
    fn widened(&self) -> Option<Self> {
        let castable = self.needs_cast().ok()? && FLOATS.contains(&self.own_dtype().ok()?);
        if !castable || Reference::of(self).is_err() {
            return None;
        }
        let mut wide = self.clone().arg("out", "f32");
        for array in wide.inputs.values_mut().filter(|array| FLOATS.contains(&array.dtype())) {
            *array = Array::new(DType::F32, array.shape(), array.period().iter().copied());
        }
        Some(wide)
    }

    /// Copies the stored inputs to `device`, and takes their views.
    pub fn upload(&self, device: &Device) -> Result<Inputs> {
        let mut tensors = BTreeMap::new();
        for (name, array) in &self.inputs {
            let mut tensor = AnyTensor::upload(device, array)?;
            if let Some(view) = self.views.get(name) {
                tensor = tensor.view(view)?;
            }
            tensors.insert(name.clone(), tensor);
        }
        Ok(Inputs { tensors, prepared: OnceLock::new() })
    }

    /// Makes the call on inputs from [`upload`](Self::upload), without waiting for it.
    pub fn call(&self, inputs: &Inputs) -> Result<AnyTensor> {
        let dtype = self.dtype()?;
        match self.family()? {
            Family::Unary => elementwise::unary(self, inputs),
            Family::Binary => elementwise::binary(self, inputs),
            Family::Mask => mask::run(self, inputs),
            Family::Convert => elementwise::convert(self, inputs),
            Family::Snake => with_float!(dtype, T => elementwise::snake::<T>(inputs)),
            Family::Fused => fused::run(self, inputs),
            Family::Matmul | Family::Conv => self.call_planned(inputs),
            Family::Quantized => quantized::run(self, inputs),
            Family::Reduce => reduce::reduce(self, inputs),
            Family::Normalize => with_float!(dtype, T => reduce::normalize::<T>(self, inputs)),
            Family::Arrange => {
                with_tensor!(inputs.any(self.input_names()[0])?, x => arrange::run(self, x, inputs))
            }
            Family::Image => with_float!(dtype, T => image::run::<T>(self, inputs)),
            Family::Index => index::run(self, inputs),
            Family::Order => with_tensor!(inputs.any("x")?, x => order::run(self, x)),
            Family::Random => with_float!(dtype, T => random::run::<T>(self, inputs)),
            Family::Attention => with_float!(dtype, T => attention::attention::<T>(self, inputs)),
            Family::Rope => with_float!(dtype, T => attention::rope::<T>(self, inputs)),
            Family::AllReduce => with_float!(dtype, T => all_reduce::run::<T>(self, inputs)),
        }
    }

    /// The plans that `gpu` would choose among, for a matmul or a convolution.
    pub(crate) fn candidates(
        &self,
        inputs: &Inputs,
        gpu: &GpuLimits,
    ) -> Result<Vec<Box<dyn Candidate>>> {
        self.builder(inputs)?.candidates(gpu)
    }

    fn call_planned(&self, inputs: &Inputs) -> Result<AnyTensor> {
        let builder = self.builder(inputs)?;
        if let Some(name) = &self.plan {
            let gpu = inputs.tensors.values().find_map(|tensor| tuning::limits(tensor.device()));
            let plans = builder.candidates(&gpu.context("only a GPU has plans")?)?;
            let plan = plans.iter().find(|plan| plan.to_string() == *name);
            plan.with_context(|| format!("this GPU has no plan `{name}`"))?.impose();
        }
        builder.run()
    }

    fn builder(&self, inputs: &Inputs) -> Result<Box<dyn Planned>> {
        match self.family()? {
            Family::Matmul => matmul::builder(self, inputs),
            _ => conv::builder(self, inputs),
        }
    }
}
