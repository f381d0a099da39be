//! Tensors on the host, widened to f64.

use std::f64::consts::TAU;
use std::sync::Arc;

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpsmith::DType;
use warpsmith_device::dispatch::ElementType;

/// Random arrays repeat after this many elements, so a huge one costs no more than a small one.
/// It is prime, so that no stride sees the repetition.
const RANDOM_PERIOD: usize = 262_139;

/// A row-major tensor whose values are all exact in its `dtype`.
#[derive(Clone, Debug)]
pub struct Array {
    dtype: DType,
    shape: Vec<usize>,
    period: Arc<[f64]>,
}

impl Array {
    /// Rounds `values` to `dtype`, and repeats them until they fill `shape`.
    ///
    /// # Panics
    /// If there are no values to fill a shape that is not empty.
    pub fn new(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        let len = element_count(shape);
        let period: Arc<[f64]> = values.into_iter().take(len).map(|v| round(v, dtype)).collect();
        assert!(len == 0 || !period.is_empty(), "no values for shape {shape:?}");
        Self { dtype, shape: shape.to_vec(), period }
    }

    /// Seeded normal values with standard deviation `spread`. A u8 wraps around, and a mask is true
    /// where they are positive.
    pub fn random(dtype: DType, shape: &[usize], spread: f64, seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let pairs = std::iter::repeat_with(move || {
            let radius = spread * (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt();
            let (sin, cos) = (TAU * rng.random::<f64>()).sin_cos();
            [radius * sin, radius * cos]
        });
        let fitted = |value: f64| match dtype.element_type() {
            ElementType::U8 => value.rem_euclid(256.0),
            ElementType::Bool => f64::from(value > 0.0),
            ElementType::F32
            | ElementType::F16
            | ElementType::BF16
            | ElementType::I32
            | ElementType::I64 => value,
        };
        Self::new(dtype, shape, pairs.flatten().map(fitted).take(RANDOM_PERIOD))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        element_count(&self.shape)
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The element at a row-major position.
    #[inline]
    pub fn get(&self, index: usize) -> f64 {
        self.period.get(index).copied().unwrap_or_else(|| self.period[index % self.period.len()])
    }

    /// Every element, in row-major order.
    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.period.iter().copied().cycle().take(self.len())
    }

    /// The values that repeat to fill the array.
    pub(crate) fn period(&self) -> &[f64] {
        &self.period
    }
}

/// The product of `shape`, or `usize::MAX` where that overflows.
pub(crate) fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// `value` as `dtype` holds it: floats round to nearest even, integers truncate and saturate.
pub(crate) fn round(value: f64, dtype: DType) -> f64 {
    match dtype.element_type() {
        ElementType::F32 => f64::from(value as f32),
        ElementType::F16 => f16::from_f32(value as f32).to_f64(),
        ElementType::BF16 => bf16::from_f32(value as f32).to_f64(),
        ElementType::I32 => f64::from(value as i32),
        ElementType::I64 => value as i64 as f64,
        ElementType::U8 => f64::from(value as u8),
        ElementType::Bool => f64::from(value != 0.0),
    }
}
