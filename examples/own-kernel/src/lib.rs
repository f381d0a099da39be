//! Safe functions around the kernels in `kernels/`.

use own_kernel_gpu::matmul::{self, TILE};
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

/// The product of two matrices of f16 or bf16, whose columns are multiples of 8.
pub fn matmul<T: Float>(a: &Tensor<T>, b: &Tensor<T>) -> Result<Tensor<T>> {
    let refuse = |cause: &str| {
        Error::invalid("matmul", format!("{:?} by {:?}: {cause}", a.shape(), b.shape()))
    };
    let (&[m, k], &[depth, n]) = (a.shape(), b.shape()) else { return Err(refuse("not matrices")) };
    if k != depth || [m, n, k].iter().any(|size| !(1..1 << 21).contains(size)) {
        return Err(refuse("the sizes must agree, and lie between 1 and 2^21"));
    }
    let (a, b, mut c) = (a.contiguous()?, b.contiguous()?, Tensor::zeros(a.device(), [m, n])?);
    let grid = Grid::new_3d([m.div_ceil(TILE as usize), n.div_ceil(TILE as usize), 1]);

    let mut launch = a.device().launch();
    let params = matmul::Params {
        a: launch.read(&a)?,
        b: launch.read(&b)?,
        c: launch.write(&mut c)?,
        sizes: [m, n, k].map(|size| size as u32),
    };
    if (k | n) % 8 != 0 || (params.a.address() | params.b.address()) % 16 != 0 {
        return Err(refuse("every row must start on 16 bytes"));
    }
    // SAFETY: the matrices are contiguous, aligned and of these sizes, and a result has one block.
    unsafe { launch.run(PTX, matmul::matmul::<T>(), grid, &params) }?;
    Ok(c)
}
