//! Runs warpsmith on a program's own cudarc context, stream and buffers, without copying them.

use std::error::Error;

use warpsmith::cudarc::driver::{CudaContext, DevicePtr};
use warpsmith::{Device, Tensor};

fn main() -> Result<(), Box<dyn Error>> {
    // cudarc panics where there is no driver, so ask first.
    Device::cuda_count()?;
    let stream = CudaContext::new(0)?.new_stream()?;
    let input = stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
    let output = stream.alloc_zeros::<f32>(6)?;
    let (address, _) = output.device_ptr(&stream);

    let device = Device::from_cudarc(&stream)?;
    let x = Tensor::from_cudarc(&device, input)?.reshape([2, 3])?;
    let mut y = Tensor::from_cudarc(&device, output)?.reshape([3, 2])?;
    y.copy_from(&x.sqr()?.t()?)?;

    let output = y.into_cudarc().map_err(|y| format!("{y:?} is still shared"))?;
    assert_eq!(output.device_ptr(&stream).0, address, "the buffer is the caller's own");
    let squares = stream.clone_dtoh(&output)?;
    assert_eq!(squares, [1.0, 16.0, 4.0, 25.0, 9.0, 36.0]);
    println!("transposed squares, in cudarc's buffer: {squares:?}");
    Ok(())
}
