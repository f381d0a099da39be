//! The kernel's own source, run without a GPU.

use own_kernel::moving_average;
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
