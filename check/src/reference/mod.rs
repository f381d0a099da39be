//! The f64 reference: each operation's definition, one output element at a time, with the error
//! that the numerical contract allows. It shares no code with the library.

mod arrange;
mod attention;
mod blocks;
mod conv;
mod elementwise;
mod epilogue;
mod image;
mod index;
mod integer;
mod mask;
mod matmul;
mod operand;
mod order;
mod quantized;
mod random;
mod reduce;
mod scalar;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use warpsmith::DType;

pub use self::blocks::{BLOCK_FORMATS, BlockFormat};
pub(crate) use self::operand::coordinates;
use self::scalar::Estimate;
use crate::operations::Family;
use crate::{Array, Case};

/// What one element of a result should be.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    /// The value, before it is rounded to the result's type.
    pub value: f64,
    /// The largest absolute error allowed against the rounded value.
    pub tolerance: f64,
}

/// The right result of a call, computed on demand so that huge results can be sampled.
pub struct Reference {
    dtype: DType,
    shape: Vec<usize>,
    /// Roughly how many terms one element takes.
    cost: usize,
    /// Whether a zero must have the right sign.
    signed_zeros: bool,
    element: Box<dyn Fn(usize) -> Expected + Sync>,
}

impl Reference {
    /// The reference for `case`, or the reason why the call is invalid.
    pub fn of(case: &Case) -> Result<Self> {
        case.ensure_well_formed()?;
        let on_floats = case.dtype()?.float_type().is_some();
        let reference = match case.family()? {
            Family::Unary if !on_floats => integer::unary(case),
            Family::Binary if !on_floats => integer::binary(case),
            Family::Mask => mask::mask(case),
            Family::Unary => elementwise::unary(case),
            Family::Binary => elementwise::binary(case),
            Family::Convert => elementwise::convert(case),
            Family::Snake => elementwise::snake(case),
            Family::Fused => elementwise::fused(case),
            Family::AllReduce => elementwise::all_reduce(case),
            Family::Reduce => reduce::reduce(case),
            Family::Normalize if case.op().ends_with("softmax") => reduce::softmax(case),
            Family::Normalize => reduce::norm(case),
            Family::Arrange => arrange::arrange(case),
            Family::Index => index::index(case),
            Family::Order if case.op() == "cumsum" => order::cumsum(case),
            Family::Order => order::sort(case),
            Family::Random if case.op() == "sample" => random::sample(case),
            Family::Random => random::noise(case),
            Family::Matmul => matmul::matmul(case),
            Family::Quantized if case.op() == "dequantize" => quantized::dequantize(case),
            Family::Quantized => quantized::matmul(case),
            Family::Conv => conv::conv(case),
            Family::Image if case.op() == "group_norm" => image::group_norm(case),
            Family::Image => image::resample(case),
            Family::Attention => attention::attention(case),
            Family::Rope => attention::rope(case),
        }?;
        // These choose by comparing, to which the two zeros are equal. Integers have only one.
        let compares = matches!(
            case.op(),
            "max" | "min" | "maximum" | "minimum" | "relu" | "clamp" | "max_pool2d"
        );
        let compares = compares || reference.dtype.float_type().is_none();
        Ok(Self { signed_zeros: reference.signed_zeros && !compares, ..reference })
    }

    /// The result's type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The result's shape.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes that the result takes on a device.
    pub fn bytes(&self) -> usize {
        crate::array::element_count(&self.shape).saturating_mul(self.dtype.size())
    }

    /// The element at a row-major position.
    pub fn at(&self, position: usize) -> Expected {
        (self.element)(position)
    }

    /// How many elements can be judged in a few seconds.
    pub(crate) fn affordable_elements(&self) -> usize {
        ((1 << 31) / self.cost.max(64)).max(64)
    }

    /// Whether `value` is exactly `target`, an element of this result. Any NaN is as good as another.
    pub(crate) fn is_same(&self, value: f64, target: f64) -> bool {
        let signs_agree = value.is_sign_negative() == target.is_sign_negative();
        value == target && (signs_agree || !self.signed_zeros) || value.is_nan() && target.is_nan()
    }

    fn costing(self, cost: usize) -> Self {
        Self { cost, ..self }
    }

    /// The result that a case file states.
    pub(crate) fn stored(expected: &Array, tolerance: Option<&Array>) -> Result<Self> {
        let (dtype, shape) = (expected.dtype(), expected.shape().to_vec());
        let fits = tolerance.is_none_or(|tolerance| tolerance.shape() == shape);
        ensure!(fits, "`tolerance` does not broadcast to the shape of `expected`");
        let (expected, tolerance) = (expected.clone(), tolerance.cloned());
        let element = Box::new(move |at| Expected {
            value: expected.get(at),
            tolerance: tolerance.as_ref().map_or(0.0, |tolerance| tolerance.get(at)),
        });
        Ok(Self { dtype, shape, cost: 1, signed_zeros: false, element })
    }

    /// A result that is fixed to the bit.
    fn exact(
        dtype: DType,
        shape: Vec<usize>,
        value: impl Fn(usize) -> f64 + Sync + 'static,
    ) -> Result<Self> {
        let element = Box::new(move |at| Expected { value: value(at), tolerance: 0.0 });
        Ok(Self { dtype, shape, cost: 1, signed_zeros: true, element })
    }

    /// A result that may be off by its slack, and then by one step of `dtype` when it is rounded.
    fn rounded(
        dtype: DType,
        shape: Vec<usize>,
        estimate: impl Fn(usize) -> Estimate + Sync + 'static,
    ) -> Result<Self> {
        let element = Box::new(move |at| {
            let Estimate { value, slack } = estimate(at);
            let tolerance = slack + scalar::ulp(value, dtype);
            Expected { value, tolerance: if tolerance.is_finite() { tolerance } else { 0.0 } }
        });
        Ok(Self { dtype, shape, cost: 1, signed_zeros: false, element })
    }
}
