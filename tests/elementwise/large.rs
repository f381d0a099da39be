//! Elementwise operations past the limits of 32-bit indices and of a grid's axes.

use warpsmith::DType::{BF16, F32};
use warpsmith::{Device, Float, Result, Tensor, bf16, f16};
use warpsmith_check::{Case, backends, gpu_test, on_every_backend};

on_every_backend!(a_long_axis_in_every_position);

fn a_long_axis_in_every_position(device: &Device) {
    for position in 0..3 {
        let (mut shape, mut bias) = ([2, 2, 2], [1, 1, 1]);
        (shape[position], bias[position]) = (65_537, 65_537);
        Case::new("add").random("lhs", BF16, shape).random("rhs", BF16, bias).assert_on(device);
        Case::new("cast").permuted("x", F32, shape, [2, 0, 1]).arg("to", "f16").assert_on(device);
    }
}

// Both are prime, and their product is a little over 2^32.
const ROWS: usize = 65_539;
const COLUMNS: usize = 65_543;

/// Whole numbers below `period`, repeated.
fn ramp<T: Float>(device: &Device, len: usize, period: usize) -> Result<Tensor<T>> {
    let values: Vec<T> = (0..len).map(|i| T::from_f32((i % period) as f32)).collect();
    Tensor::from_slice(device, &values, [len])
}

/// Compares some rows on the host, among them the last and those around each multiple of 2^30.
fn assert_rows<T: Float>(
    matrix: &Tensor<T>,
    expected: impl Fn(usize, usize) -> usize,
) -> Result<()> {
    let seams = (1..=4).flat_map(|n| (n << 30) / COLUMNS - 3..(n << 30) / COLUMNS + 4);
    for row in (0..ROWS).step_by(1009).chain(seams).chain([ROWS - 1]) {
        let values = matrix.select(0, row as isize)?.to_vec()?;
        let expected = (0..COLUMNS).map(|column| expected(row, column) as f32);
        assert!(values.into_iter().map(T::to_f32).eq(expected), "row {row}");
    }
    Ok(())
}

gpu_test! {
    /// Needs 18 GB.
    fn a_broadcast_add_and_a_cast_of_over_four_billion_elements() -> Result<()> {
        let device = backends::cuda();
        let column = ramp::<bf16>(&device, ROWS, 127)?.unsqueeze(1)?;
        let row = ramp::<bf16>(&device, COLUMNS, 113)?;
        let mut sums = column.add(&row)?;
        assert!(sums.len() > 1 << 32);
        assert_rows(&sums, |row, column| row % 127 + column % 113)?;

        let mut cast = sums.cast::<f16>()?;
        assert_rows(&cast, |row, column| row % 127 + column % 113)?;

        // Taking both terms away again leaves zero in every single element.
        sums.sub_in_place(&column)?;
        sums.sub_in_place(&row)?;
        cast.sub_in_place(&row.cast()?)?;
        cast.sub_in_place(&column.cast()?)?;
        assert_eq!((sums.max([0, 1])?.item()?, sums.min([0, 1])?.item()?), (bf16::ZERO, bf16::ZERO));
        assert_eq!((cast.max([0, 1])?.item()?, cast.min([0, 1])?.item()?), (f16::ZERO, f16::ZERO));
        Ok(())
    }
}
