//! Runs the kernel on the first GPU.

use warpsmith::{Device, Tensor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::cuda(0)?;
    let ramp: Vec<f32> = (0..1000u16).map(f32::from).collect();
    let means = own_kernel::moving_average(&Tensor::from_slice(&device, &ramp, [1000])?, 5)?;
    assert_eq!(means.to_vec()?, ramp[2..998]);
    println!("{means}");
    Ok(())
}
