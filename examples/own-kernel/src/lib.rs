//! A safe function around the kernel in `kernels/`.

use std::error::Error;

use own_kernel_gpu::{self as gpu, MAX_WINDOW, Params, THREADS};
use warpsmith::{Arch, Float, Grid, Ptx, Tensor};

/// What `build.rs` compiled.
static PTX: &[Ptx] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

/// The mean of every `window` neighbouring samples of a vector.
pub fn moving_average<T: Float>(
    signal: &Tensor<T>,
    window: u32,
) -> Result<Tensor<T>, Box<dyn Error>> {
    let (device, len) = (signal.device(), signal.len());
    if signal.rank() != 1 || !(1..=MAX_WINDOW).contains(&window) || window as usize > len {
        let shape = signal.shape();
        return Err(format!("moving_average: no window of {window} over shape {shape:?}").into());
    }
    let signal = signal.contiguous()?;
    let mut means = Tensor::zeros(device, [len + 1 - window as usize])?;
    let grid = Grid::new(means.len().div_ceil(THREADS as usize));

    let mut launch = device.launch();
    let params = Params {
        signal: launch.read(&signal)?,
        means: launch.write(&mut means)?,
        len: len as u64,
        window,
    };
    // SAFETY: both tensors are contiguous and as long as `params` says, and the window fits.
    unsafe { launch.run_from(PTX, gpu::moving_average::<T>(), grid, &params) }?;
    Ok(means)
}
