//! A call's tensors, as its operator sees them.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use warpsmith::{AnyTensor, DType, Element, Tensor, with_tensor};
use warpsmith_device::with_element;

use crate::failure::{Failure, Outcome};
use crate::types::{self, Standing};

pub struct Input {
    pub name: &'static str,
    pub tensor: Arc<AnyTensor>,
    /// Whether `out` is the very same view.
    pub is_out: bool,
}

impl Input {
    /// One in memory that the call has made.
    pub fn own(name: &'static str, tensor: AnyTensor) -> Self {
        Self { name, tensor: Arc::new(tensor), is_out: false }
    }

    pub fn dtype(&self) -> DType {
        self.tensor.dtype()
    }

    pub fn shape(&self) -> &[usize] {
        self.tensor.shape()
    }

    /// Its say in [`types::promote`].
    pub fn vote(&self) -> (DType, Standing) {
        (self.dtype(), if self.shape().is_empty() { Standing::NoAxes } else { Standing::Tensor })
    }

    /// The tensor, where PyTorch promotes no types.
    pub fn exactly<T: Element>(&self) -> Outcome<&Tensor<T>> {
        self.tensor.downcast().ok_or_else(|| {
            let (name, [theirs, ours]) = (self.name, [self.dtype(), T::DTYPE].map(types::name));
            Failure::of_type(format!("{name} is {theirs}, and must be {ours} like the input"))
        })
    }

    pub fn promoted<T: Element>(&self) -> Outcome<Cow<'_, Tensor<T>>> {
        Ok(match self.tensor.downcast() {
            Some(tensor) => Cow::Borrowed(tensor),
            None => Cow::Owned(with_tensor!(&*self.tensor, tensor => tensor.cast())?),
        })
    }
}

/// What an operator gives: a new tensor, or nothing if it has written `out` itself.
pub type Answer = Outcome<Option<Box<AnyTensor>>>;

pub fn answer<T: Element>(result: warpsmith::Result<Tensor<T>>) -> Answer {
    Ok(Some(Box::new(result?.into())))
}

/// A contiguous copy, in `dtype`.
pub fn converted(tensor: &AnyTensor, dtype: DType) -> warpsmith::Result<AnyTensor> {
    with_element!(dtype, U => with_tensor!(tensor, tensor => tensor.cast::<U>()).map(AnyTensor::from))
}

/// The caller's `out`, if there is one.
#[derive(Default)]
pub struct Output {
    pub tensor: Option<Box<AnyTensor>>,
    /// How many inputs share memory with it.
    pub overlaps: usize,
}

impl Output {
    fn typed<T: Element>(&mut self) -> Option<&mut Tensor<T>> {
        with_tensor!(self.tensor.as_deref_mut()?, tensor => (tensor as &mut dyn Any).downcast_mut())
    }

    /// `out`, if a kernel can write its result there while it reads the inputs.
    pub fn apart<T: Element>(&mut self) -> Option<&mut Tensor<T>> {
        let is_apart = self.overlaps == 0;
        self.typed().filter(|_| is_apart)
    }

    /// `out`, if it is `input` and no other.
    pub fn in_place_of<T: Element>(&mut self, input: &Input) -> Option<&mut Tensor<T>> {
        let is_alone = self.overlaps == 1 && input.is_out;
        self.typed().filter(|_| is_alone)
    }

    /// Writes `out` by `into` where it can, and else makes a `new` tensor.
    pub fn fill<T: Element>(
        &mut self,
        new: impl FnOnce() -> warpsmith::Result<Tensor<T>>,
        into: impl FnOnce(&mut Tensor<T>) -> warpsmith::Result<()>,
    ) -> Answer {
        match self.apart() {
            Some(out) => Ok(into(out).map(|()| None)?),
            None => answer(new()),
        }
    }

    /// Stores `result` in `out`. Without one, it gives `result` back, in memory that is no input's.
    pub fn receive(&mut self, result: Box<AnyTensor>) -> Answer {
        let result = match with_tensor!(&*result, result => result.is_borrowed()) {
            true => converted(&result, result.dtype())?.into(),
            false => result,
        };
        let Some(out) = self.tensor.as_deref_mut() else { return Ok(Some(result)) };
        if out.shape() != result.shape() {
            let cause = format!("out has shape {:?}, not {:?}", out.shape(), result.shape());
            return Err(Failure::of_value(cause));
        }
        ensure_holds(out.dtype(), result.dtype())?;
        with_tensor!(out, out => with_tensor!(&*result, result => result.cast_into(out)))?;
        Ok(None)
    }
}

pub fn ensure_holds(out: DType, result: DType) -> Outcome<()> {
    if types::kind(out) >= types::kind(result) {
        return Ok(());
    }
    let [out, result] = [out, result].map(types::name);
    Err(Failure::of_type(format!("out is {out}, which cannot hold a result of {result}")))
}
