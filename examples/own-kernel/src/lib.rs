//! A safe function around the kernel in `kernels/`.

use own_kernel_gpu::{self as gpu, MAX_WINDOW, Params, THREADS};
use warpsmith::{Error, Float, Grid, Ptx, Result, Tensor};

/// What `build.rs` compiled.
static PTX: &[Ptx] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

/// The mean of every `window` neighbouring samples of a vector.
pub fn moving_average<T: Float>(signal: &Tensor<T>, window: u32) -> Result<Tensor<T>> {
    let (device, len) = (signal.device(), signal.len());
    if signal.rank() != 1 || !(1..=MAX_WINDOW).contains(&window) || window as usize > len {
        let cause = format!("no window of {window} over shape {:?}", signal.shape());
        return Err(Error::invalid("moving_average", cause));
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
    unsafe { launch.run(PTX, gpu::moving_average::<T>(), grid, &params) }?;
    Ok(means)
}
