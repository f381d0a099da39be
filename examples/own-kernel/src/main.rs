//! Runs the kernels on the first GPU.

use warpsmith::{Device, Tensor, f16};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::cuda(0)?;
    let ramp: Vec<f32> = (0..1000u16).map(f32::from).collect();
    let means = own_kernel::moving_average(&Tensor::from_slice(&device, &ramp, [1000])?, 5)?;
    assert_eq!(means.to_vec()?, ramp[2..998]);
    println!("{means}");

    let digits: Vec<f16> = (0..200 * 72).map(|i| f16::from_f32((i % 7) as f32 - 3.0)).collect();
    let a = Tensor::from_slice(&device, &digits, [200, 72])?;
    let product = own_kernel::matmul(&a, &a.t()?)?;
    assert_eq!(product.to_vec()?, a.matmul(&a.t()?)?.to_vec()?);
    println!("{product}");
    Ok(())
}
