//! Matrix products.

mod factor;
mod routes;

use std::fmt;
use std::marker::PhantomData;

use self::factor::Factor;
pub use self::factor::Weights;
use crate::backend::gpu;
use crate::limits::GpuLimits;
use crate::plan::costs::Candidate;
use crate::problem::matmul::{Epilogue, MAX_SIZE, OP, split_matrix};
use crate::tensor::{Dims, Layout};
use crate::{
    Activation, AnyTensor, DType, Destination, Error, Float, Norm, Precision, QuantizedTensor,
    Result, Tensor, TensorMut,
};

impl<T: Float> Tensor<T> {
    /// The matrix product, under NumPy's rules. [`Matmul`] has the details and the options.
    ///
    /// ```
    /// use warpsmith::{Device, Tensor};
    ///
    /// let a = Tensor::from_slice(&Device::best()?, &[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
    /// assert_eq!(a.matmul(&a.t()?)?.to_vec()?, [5.0, 11.0, 11.0, 25.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn matmul(&self, rhs: &Tensor<T>) -> Result<Tensor<T>> {
        Matmul::new(self, rhs).run()
    }
}

/// `activation(scale * lhs @ rhs + bias) + residual`, summed in f32 and rounded once to `U`.
///
/// The last two axes of each operand are its matrices, and the others broadcast. An operand of one
/// axis is a row on the left or a column on the right, and the result lacks that axis. Operands may
/// be any view. M, N and K are each at most 2^31 - 1024.
///
/// ```
/// use warpsmith::{Activation, Device, Matmul, Tensor, bf16};
///
/// let device = Device::best()?;
/// let x = Tensor::<bf16>::randn(&device, [2, 16, 64], 1)?;
/// let weight = Tensor::<bf16>::randn(&device, [32, 64], 2)?;
/// let bias = Tensor::<bf16>::zeros(&device, [32])?;
/// let linear = Matmul::new(&x, &weight.t()?).bias(&bias).activation(Activation::Gelu);
/// let y: Tensor<f32> = linear.output().run()?;
/// assert_eq!(y.shape(), [2, 16, 32]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing is computed until `run` or `run_into`"]
pub struct Matmul<T, U = T> {
    lhs: Tensor<T>,
    /// What is multiplied in place of `lhs`, which is its input.
    norm: Option<Box<Norm<T>>>,
    rhs: Factor,
    up: Option<Factor>,
    scale: f32,
    bias: Option<AnyTensor>,
    activation: Activation,
    residual: Option<AnyTensor>,
    /// Whether another residual came before it.
    extra_residual: bool,
    precision: Precision,
    output: PhantomData<U>,
}

/// A product's views, broadcast to the batch axes of its result.
struct Checked {
    /// By batch, M and K, and by batch, N and K.
    layouts: [Layout; 2],
    epilogue: Epilogue,
}

impl<T: Float> Matmul<T> {
    /// The product of `lhs` and `rhs`, in their type.
    pub fn new(lhs: &Tensor<T>, rhs: &Tensor<T>) -> Self {
        Self::of(lhs, Factor::Dense(rhs.clone().into()))
    }

    /// `x` times the transpose of `weights`, a matrix of `[N, K]` as files hold a linear layer's.
    ///
    /// Up to 32 rows in all meet the weights as f32. For more, the weights are rounded to `T`.
    ///
    /// ```
    /// use warpsmith::{Device, Matmul, QuantType, QuantizedTensor, Tensor, f16};
    ///
    /// let device = Device::best()?;
    /// let block = [&f16::from_f32(0.5).to_le_bytes()[..], &[6; 32]].concat();
    /// let weights = QuantizedTensor::from_blocks(&device, QuantType::Q8_0, &block.repeat(2), [2, 32])?;
    /// let x = Tensor::full(&device, [1, 32], 1.0f32)?;
    /// assert_eq!(Matmul::quantized(&x, &weights).run()?.to_vec()?, [96.0, 96.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn quantized(x: &Tensor<T>, weights: &QuantizedTensor) -> Self {
        Self::of(x, Weights::<T>::factor(weights))
    }

    /// The result of `norm`, rounded to `T`, times any `weights` that [`gated`](Self::gated) takes.
    ///
    /// From Ampere on it is one kernel for a step of a generation: an RMS norm of one row of up to 4,096 halves, with
    /// a weight of their type and no bias, by weights that lie as a linear layer's do.
    ///
    /// ```
    /// use warpsmith::{Device, Matmul, Norm, Tensor, bf16};
    ///
    /// let device = Device::best()?;
    /// let x = Tensor::full(&device, [1, 64], bf16::from_f32(3.0))?;
    /// let gain = Tensor::full(&device, [64], bf16::from_f32(0.5))?;
    /// let weight = Tensor::full(&device, [2, 64], bf16::ONE)?;
    /// let y = Matmul::normed(&Norm::rms(&x).weight(&gain), &weight.t()?).output::<f32>().run()?;
    /// assert_eq!(y.to_vec()?, [32.0, 32.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn normed(norm: &Norm<T>, weights: &impl Weights<T>) -> Self {
        Self { norm: Some(Box::new(norm.clone())), ..Self::of(norm.input(), weights.factor()) }
    }

    fn of(lhs: &Tensor<T>, rhs: Factor) -> Self {
        Matmul {
            lhs: lhs.clone(),
            norm: None,
            rhs,
            up: None,
            scale: 1.0,
            bias: None,
            activation: Activation::Identity,
            residual: None,
            extra_residual: false,
            precision: Precision::Full,
            output: PhantomData,
        }
    }
}

impl Matmul<f32> {
    /// The product of f32 activations with weights of any float type, as if those were cast to f32.
    ///
    /// Up to 16 rows read halves as they are, if the weights lie as a linear layer's do and K is a
    /// multiple of 8. Other products on a GPU first convert the weights, in memory of their own.
    ///
    /// ```
    /// use warpsmith::{Device, Matmul, Tensor, bf16};
    ///
    /// let device = Device::best()?;
    /// let x = Tensor::full(&device, [1, 8], 1.001f32)?;
    /// let weight = Tensor::full(&device, [2, 8], bf16::from_f32(0.5))?;
    /// let y = Matmul::mixed(&x, &weight.t()?).run()?;
    /// assert!(y.to_vec()?.iter().all(|y| (y - 4.004).abs() < 1e-5));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn mixed<W: Float>(x: &Tensor<f32>, weights: &Tensor<W>) -> Self {
        Self::of(x, Factor::Dense(weights.clone().into()))
    }
}

impl<T: Float, U: Float> Matmul<T, U> {
    /// Multiplies the product, before the bias is added.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// Adds `bias` before the activation. It broadcasts to the result, and is `T` or `U`.
    /// [`output`](Self::output) may yet change `U`, so it is `run` that refuses another type.
    pub fn bias<B: Float>(self, bias: &Tensor<B>) -> Self {
        Self { bias: Some(bias.clone().into()), ..self }
    }

    /// Applies a function to each element, after the bias.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Multiplies by `lhs @ up` after the activation and before the residual, as the feed-forward
    /// layers of language models do. `up` has the sizes of the first weights, and no scale or bias.
    ///
    /// It is one kernel for aligned halves whose two weights lie alike: from Ampere on for up to
    /// 64 rows, and on Hopper for any number if the result's rows are aligned.
    ///
    /// ```
    /// # use warpsmith::{Activation, Device, Matmul, Tensor, bf16};
    /// # let device = Device::best()?;
    /// let x = Tensor::<bf16>::randn(&device, [4, 64], 1)?;
    /// let [gate, up] = [2, 3].map(|seed| Tensor::randn(&device, [64, 96], seed));
    /// let swiglu = Matmul::new(&x, &gate?).activation(Activation::Silu).gated(&up?).run()?;
    /// assert_eq!(swiglu.shape(), [4, 96]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn gated(self, up: &impl Weights<T>) -> Self {
        Self { up: Some(up.factor()), ..self }
    }

    /// Adds `residual` after the activation. It broadcasts to the result, and is `T` or `U`.
    /// One is the limit.
    pub fn residual<R: Float>(self, residual: &Tensor<R>) -> Self {
        let extra_residual = self.residual.is_some();
        Self { residual: Some(residual.clone().into()), extra_residual, ..self }
    }

    /// How f32 operands are multiplied. Halves are always multiplied exactly.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// The type of the result: f32 or `T`.
    pub fn output<V: Float>(self) -> Matmul<T, V> {
        Matmul {
            lhs: self.lhs,
            norm: self.norm,
            rhs: self.rhs,
            up: self.up,
            scale: self.scale,
            bias: self.bias,
            activation: self.activation,
            residual: self.residual,
            extra_residual: self.extra_residual,
            precision: self.precision,
            output: PhantomData,
        }
    }

    /// Computes the result into a new, contiguous tensor.
    pub fn run(&self) -> Result<Tensor<U>> {
        let (checked, shape) = self.check()?;
        // SAFETY: `execute` writes every element, or fails and the tensor is dropped.
        let mut out = unsafe { Tensor::uninit(self.lhs.device(), shape)? };
        if !out.is_empty() {
            self.execute(checked, out.view_mut()?)?;
        }
        Ok(out)
    }

    /// Computes the result into `out`, which has its shape and may have any strides.
    pub fn run_into(&self, out: &mut impl Destination<U>) -> Result<()> {
        let (checked, shape) = self.check()?;
        self.lhs.device().ensure_same(OP, out.device())?;
        if out.shape() != &shape[..] {
            return Err(self
                .refuse(format!("the result is {shape:?} and the destination {:?}", out.shape())));
        }
        let out = out.view_mut()?;
        if out.layout().is_empty() { Ok(()) } else { self.execute(checked, out) }
    }

    /// The plans that `gpu` would choose among for [`run`](Self::run), wherever the tensors are.
    #[doc(hidden)]
    pub fn candidates(&self, gpu: &GpuLimits) -> Result<Vec<Box<dyn Candidate>>> {
        let (checked, shape) = self.check()?;
        let mut out = Tensor::<U>::zeros(self.lhs.device(), shape)?;
        let (Factor::Dense(rhs), false) = (&self.rhs, out.is_empty()) else {
            return Ok(Vec::new());
        };
        let out = self.missing_axes().try_fold(out.view_mut()?, TensorMut::unsqueeze)?;
        let call = self.call(rhs, &checked);
        let is_planned = rhs.dtype() == T::DTYPE && call.up.is_some() == self.up.is_some();
        Ok(if is_planned {
            gpu::matmul::candidates(&call, &out.writing(), gpu)
        } else {
            Vec::new()
        })
    }

    /// The call in full, and the shape of its result.
    fn check(&self) -> Result<(Checked, Dims)> {
        if U::DTYPE != T::DTYPE && U::DTYPE != DType::F32 {
            let cause = format!(
                "the output is {}, which is neither f32 nor the operands' type, {}",
                U::DTYPE,
                T::DTYPE
            );
            return Err(self.refuse(cause));
        }
        if self.extra_residual {
            return Err(self.refuse("more than one residual is given".into()));
        }
        self.norm.as_deref().map(Norm::check).transpose()?;
        let (lhs, rhs) = (self.lhs.layout(), self.lines(&self.rhs)?);
        if let Some(up) = &self.up
            && (up.shape().len(), self.lines(up)?.shape()) != (self.rhs.shape().len(), rhs.shape())
        {
            return Err(self.refuse(format!("the gated weights {:?} have other sizes", up.shape())));
        }
        let lhs = if lhs.rank() == 1 { lhs.unsqueeze(0)? } else { *lhs };
        let ((lhs_batch, [m, k]), (rhs_batch, [n, rhs_k])) =
            (split_matrix(&lhs), split_matrix(&rhs));
        if k != rhs_k {
            return Err(self.refuse(format!("the inner sizes differ: {k} and {rhs_k}")));
        }
        if m.max(n).max(k) > MAX_SIZE {
            return Err(self.refuse(format!("M, N and K are at most {MAX_SIZE}")));
        }
        let batch = Layout::broadcast_shapes(OP, lhs_batch, rhs_batch).map_err(|_| {
            self.refuse(format!("the batch axes {lhs_batch:?} and {rhs_batch:?} do not broadcast"))
        })?;
        let batched = |sizes: &[usize]| {
            let mut shape = Dims::from_slice(&batch);
            sizes.iter().for_each(|&size| shape.push(size));
            shape
        };

        let kept = usize::from(self.lhs.rank() == 1)..1 + usize::from(self.rhs.shape().len() > 1);
        let shape = batched(&[m, n][kept]);
        let layouts =
            [lhs.broadcast_to(OP, &batched(&[m, k]))?, rhs.broadcast_to(OP, &batched(&[n, k]))?];
        let epilogue = Epilogue {
            scale: self.scale,
            bias: self.spread("bias", &self.bias, &shape)?,
            activation: self.activation,
            residual: self.spread("residual", &self.residual, &shape)?,
        };
        Ok((Checked { layouts, epilogue }, shape))
    }

    /// The layout of a right side that can meet `lhs`, by batch, N and K.
    #[inline]
    fn lines(&self, factor: &Factor) -> Result<Layout> {
        self.lhs.device().ensure_same(OP, factor.device())?;
        if self.lhs.rank() == 0 || factor.shape().is_empty() {
            return Err(self.refuse("an operand needs at least one axis".into()));
        }
        if let Some(weights) = factor.quantized().filter(|weights| weights.shape().len() != 2) {
            return Err(self.refuse(format!("{weights:?} is not a matrix")));
        }
        factor.lines()
    }

    /// Broadcasts a bias or a residual to the result's `shape`, and gives it both matrix axes.
    #[inline]
    fn spread(
        &self,
        name: &str,
        addend: &Option<AnyTensor>,
        shape: &[usize],
    ) -> Result<Option<AnyTensor>> {
        let Some(tensor) = addend else { return Ok(None) };
        let (found, operands, result) = (tensor.dtype(), T::DTYPE, U::DTYPE);
        if found != operands && found != result {
            return Err(self.refuse(format!(
                "the {name} is {found}, but the operands are {operands} and the result is {result}"
            )));
        }
        self.lhs.device().ensure_same(OP, tensor.device())?;
        let mut layout = tensor.layout().broadcast_to(OP, shape).map_err(|_| {
            self.refuse(format!(
                "the {name} {:?} does not broadcast to the result {shape:?}",
                tensor.shape()
            ))
        })?;
        for axis in self.missing_axes() {
            layout = layout.unsqueeze(axis)?;
        }
        Ok(Some(tensor.with_layout(layout)))
    }

    /// The axes to insert, in order, for those that vector operands take from the result.
    fn missing_axes(&self) -> impl Iterator<Item = isize> {
        [(self.rhs.shape().len(), -1), (self.lhs.rank(), -2)]
            .into_iter()
            .filter(|&(rank, _)| rank == 1)
            .map(|(_, axis)| axis)
    }

    fn refuse(&self, cause: String) -> Error {
        Error::invalid(OP, format!("{:?} by {:?}: {cause}", self.lhs.shape(), self.rhs.shape()))
    }
}

impl<T: Float, U: Float> fmt::Debug for Matmul<T, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (lhs, rhs) = (self.lhs.shape(), self.rhs.shape());
        write!(f, "Matmul<{}, {}>({lhs:?} by {rhs:?})", T::DTYPE, U::DTYPE)
    }
}
