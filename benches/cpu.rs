//! The CPU backend beside the crates that set its standard: `ndarray` and `gemm`.

use criterion::{Criterion, Throughput};
use ndarray::Array1;
use warpsmith::{Device, Result, Tensor};

fn beside_ndarray(criterion: &mut Criterion, len: usize) -> Result<()> {
    let random = |seed| Tensor::<f32>::randn(&Device::cpu(), [len], seed);
    let (x, y) = (random(1)?, random(2)?);
    let (x_array, y_array) = (Array1::from(x.to_vec()?), Array1::from(y.to_vec()?));
    criterion
        .benchmark_group(format!("add/{len}"))
        .throughput(Throughput::Bytes(12 * len as u64))
        .bench_function("warpsmith", |bencher| bencher.iter(|| x.add(&y).unwrap()))
        .bench_function("ndarray", |bencher| bencher.iter(|| &x_array + &y_array));
    criterion
        .benchmark_group(format!("sum/{len}"))
        .throughput(Throughput::Bytes(4 * len as u64))
        .bench_function("warpsmith", |bencher| bencher.iter(|| x.sum([0]).unwrap()))
        .bench_function("ndarray", |bencher| bencher.iter(|| x_array.sum()));
    Ok(())
}

fn beside_gemm(criterion: &mut Criterion, size: usize) -> Result<()> {
    let random = |seed| Tensor::<f32>::randn(&Device::cpu(), [size, size], seed);
    let (a, b) = (random(1)?, random(2)?);
    let (a_values, b_values) = (a.to_vec()?, b.to_vec()?);
    criterion
        .benchmark_group(format!("matmul/{size}"))
        .throughput(Throughput::Elements(2 * size.pow(3) as u64))
        .bench_function("warpsmith", |bencher| bencher.iter(|| a.matmul(&b).unwrap()))
        .bench_function("gemm", |bencher| bencher.iter(|| product(&a_values, &b_values, size)));
    Ok(())
}

/// The product of two square row-major matrices, on all cores.
fn product(a: &[f32], b: &[f32], size: usize) -> Vec<f32> {
    assert!(a.len() == size * size && b.len() == size * size);
    let (mut c, row) = (vec![0.0; size * size], size as isize);
    #[rustfmt::skip]
    // SAFETY: all three hold `size` rows of `size` elements.
    unsafe {
        gemm::gemm(
            size, size, size,
            c.as_mut_ptr(), 1, row, false,
            a.as_ptr(), 1, row,
            b.as_ptr(), 1, row,
            0.0, 1.0, false, false, false, gemm::Parallelism::Rayon(0),
        );
    };
    c
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    for len in [1 << 16, 1 << 24] {
        beside_ndarray(&mut criterion, len)?;
    }
    for size in [256, 1024] {
        beside_gemm(&mut criterion, size)?;
    }
    criterion.final_summary();
    Ok(())
}
