//! The Snake activation.

use warpsmith_device::{DType, Float};

use super::Call;
use crate::problem::elementwise::Operation;
use crate::{Destination, Error, Result, Tensor, TensorMut};

const OP: &str = "snake";

impl<T: Float> Tensor<T> {
    /// `x + sin(alpha * x)^2 * inv_beta` in one pass, computed in f32 and rounded once.
    ///
    /// The parameters broadcast: for `[batch, channels, time]` they have shape `[channels, 1]`.
    ///
    /// ```
    /// # use warpsmith::{Device, Tensor, bf16};
    /// let device = Device::best()?;
    /// let x = Tensor::<bf16>::randn(&device, [2, 96, 1000], 1)?;
    /// let alpha = Tensor::full(&device, [96, 1], 0.5f32)?;
    /// assert_eq!(x.snake(&alpha, &alpha.recip()?)?.shape(), x.shape());
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a parameter is neither f32 nor of the input's type, or the shapes do not broadcast.
    pub fn snake<A: Float, B: Float>(
        &self,
        alpha: &Tensor<A>,
        inv_beta: &Tensor<B>,
    ) -> Result<Self> {
        Call { name: OP, operation: snake::<T, A, B>()?, inputs: &[self, alpha, inv_beta] }.run()
    }

    /// [`snake`](Self::snake) into `out`, of the result's shape.
    pub fn snake_into<A: Float, B: Float>(
        &self,
        alpha: &Tensor<A>,
        inv_beta: &Tensor<B>,
        out: &mut impl Destination<T>,
    ) -> Result<()> {
        Call { name: OP, operation: snake::<T, A, B>()?, inputs: &[self, alpha, inv_beta] }
            .run_into(out)
    }

    /// [`snake`](Self::snake) in place.
    pub fn snake_in_place<A: Float, B: Float>(
        &mut self,
        alpha: &Tensor<A>,
        inv_beta: &Tensor<B>,
    ) -> Result<()> {
        Call { name: OP, operation: snake::<T, A, B>()?, inputs: &[alpha, inv_beta] }.update(self)
    }
}

impl<T: Float> TensorMut<'_, T> {
    /// [`Tensor::snake`] in place.
    pub fn snake_in_place<A: Float, B: Float>(
        &mut self,
        alpha: &Tensor<A>,
        inv_beta: &Tensor<B>,
    ) -> Result<()> {
        Call { name: OP, operation: snake::<T, A, B>()?, inputs: &[alpha, inv_beta] }.update(self)
    }
}

/// The operation, if parameters of types `A` and `B` may go with an input of type `T`.
fn snake<T: Float, A: Float, B: Float>() -> Result<Operation<'static>> {
    for (name, dtype) in [("alpha", A::DTYPE), ("inv_beta", B::DTYPE)] {
        if dtype != T::DTYPE && dtype != DType::F32 {
            let cause =
                format!("{name} is {dtype}, and must be f32 or of the input's type, {}", T::DTYPE);
            return Err(Error::invalid(OP, cause));
        }
    }
    Ok(Operation::Snake)
}
