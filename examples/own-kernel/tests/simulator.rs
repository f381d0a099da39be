//! The kernels' own source, run without a GPU.

use own_kernel::{matmul, moving_average};
use warpsmith::{Arch, Device, Float, Tensor, bf16, f16};

fn agrees_with_a_loop<T: Float>() {
    let device = Device::sim(Arch::Sm80);
    for (len, window) in [(1, 1), (256, 3), (257, 2), (1000, 100), (700, 257)] {
        let signal = Tensor::<T>::randn(&device, [len], 7).unwrap();
        let mean = |run: &[T]| run.iter().map(|x| x.to_f32()).sum::<f32>() / window as f32;
        let samples = signal.to_vec().unwrap();
        let expected: Vec<T> = samples.windows(window).map(mean).map(T::from_f32).collect();

        let means = moving_average(&signal, window as u32).unwrap_or_else(|e| panic!("{e}"));
        assert_eq!(means.to_vec().unwrap(), expected);
    }
}

#[test]
fn every_type_agrees_with_a_loop() {
    agrees_with_a_loop::<f32>();
    agrees_with_a_loop::<f16>();
    agrees_with_a_loop::<bf16>();
}

#[test]
fn a_window_that_does_not_fit_is_refused() {
    let signal = Tensor::<f32>::zeros(&Device::sim(Arch::Sm80), [300]).unwrap();
    for window in [0, 258, 301] {
        assert!(moving_average(&signal, window).is_err());
    }
}

/// Small integers, so that the sums are exact in any order.
fn multiplies_as_a_loop<T: Float>() {
    let device = Device::sim(Arch::Sm80);
    let digit = |i: usize| (i * i % 251 % 7) as f32 - 3.0;
    let matrix = |rows: usize, columns: usize| {
        let values: Vec<T> = (0..rows * columns).map(digit).map(T::from_f32).collect();
        Tensor::from_slice(&device, &values, [rows, columns]).unwrap()
    };
    for (m, n, k) in [(1, 8, 8), (64, 64, 64), (70, 136, 200)] {
        let sum = |i: usize| (0..k).map(|d| digit(i / n * k + d) * digit(d * n + i % n)).sum();
        let expected: Vec<T> = (0..m * n).map(sum).map(T::from_f32).collect();

        let product = matmul(&matrix(m, k), &matrix(k, n)).unwrap_or_else(|e| panic!("{e}"));
        assert_eq!(product.to_vec().unwrap(), expected);
    }
}

#[test]
fn both_halves_multiply_as_a_loop() {
    multiplies_as_a_loop::<f16>();
    multiplies_as_a_loop::<bf16>();
}

#[test]
fn matrices_that_the_kernel_cannot_take_are_refused() {
    let device = Device::sim(Arch::Sm80);
    let zeros = |shape: [usize; 2]| Tensor::<f16>::zeros(&device, shape).unwrap();
    for (a, b) in [([4, 8], [16, 8]), ([4, 12], [12, 8]), ([4, 8], [8, 4]), ([0, 8], [8, 8])] {
        assert!(matmul(&zeros(a), &zeros(b)).is_err(), "{a:?} by {b:?}");
    }
    let wide = Tensor::<f32>::zeros(&device, [8, 8]).unwrap();
    assert!(matmul(&wide, &wide).is_err());
}
