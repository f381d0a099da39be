//! Launches pooling and interpolation.

use warpsmith_kernels::index::Divisor;
use warpsmith_kernels::resample::{
    self, HalveParams, Method, PoolParams, ResampleParams, ResizeParams, THREADS,
};

use super::instance_for;
use crate::limits::GpuLimits;
use crate::plan::resample::{Halving, Pooling, Resizing};
use crate::problem::resample::Planes;
use crate::tensor::{Reading, Writing};
use crate::{Grid, Result};

/// `y` is contiguous, in the order that `planes` says.
pub(crate) fn run(x: &Reading, planes: &Planes, gpu: &GpuLimits, y: &Writing) -> Result<()> {
    if planes.len() == 0 {
        return Ok(());
    }
    let (dtype, vector, is_aligned) =
        (x.dtype, 16 / x.dtype.size(), x.address().is_multiple_of(16));
    let mut launch = x.device.launch();
    let (x, y) = (x.on(&mut launch), y.on(&mut launch));
    let one_each = |planes: &Planes| ResampleParams {
        how: planes.resampling(),
        x,
        y,
        len: planes.len() as u64,
    };
    let grid = |threads: usize| Grid::new(threads.div_ceil(THREADS as usize));
    let divisor = |size: usize| Divisor::new(size as u32);
    let interpolates = matches!(planes.method, Method::Nearest | Method::Linear);

    if interpolates && let Some(plan) = Resizing::new(planes, vector, gpu) {
        let instance = match planes.method {
            Method::Nearest => instance_for(resample::nearest_instances(), "W", dtype)?,
            _ => instance_for(resample::bilinear_instances(), "T", dtype)?,
        };
        let params = ResizeParams {
            x,
            y,
            axes: plan.axes,
            strides: planes.strides.map(|stride| stride as u64),
            interleaved: divisor(plan.interleaved),
            digits: plan.digits.map(divisor),
            band: plan.band as u32,
            height: planes.shape[2] as u32,
            threads: plan.threads as u32,
        };
        // SAFETY: every place lies inside its plane, and each vector of `y` belongs to one thread.
        return unsafe { launch.run_shipped(instance.kernel(), grid(plan.threads), &params) };
    }
    if let Some(plan) = Halving::new(planes, vector, is_aligned) {
        let [down, across] = planes.axes;
        let params = HalveParams {
            x,
            y,
            plane_stride: plan.plane_stride as u64,
            row_stride: down.stride as u64,
            method: planes.method,
            digits: [plan.vectors, planes.shape[2]].map(divisor),
            height: down.len as i32,
            rows: down.reach as i32,
            step: down.step as i32,
            padding: [down.lead as i32, across.lead as i32],
            threads: plan.threads as u32,
        };
        let kernel = instance_for(resample::halve_instances(), "T", dtype)?.kernel();
        // SAFETY: the vectors are aligned, every window is cut to its plane, and each element of `y` has one thread.
        return unsafe { launch.run_shipped(kernel, grid(plan.threads), &params) };
    }
    if !interpolates && let Some(plan) = Pooling::new(planes, vector, is_aligned) {
        let is_interleaved = Some(u32::from(plan.planes.is_none()));
        let instances = resample::pool_instances()
            .into_iter()
            .filter(|instance| instance.number("INTERLEAVED") == is_interleaved);
        let params = PoolParams {
            firsts: one_each(&plan.firsts),
            planes: plan.planes.map_or(0, |planes| planes.len as u32),
            plane_stride: plan.planes.map_or(1, |planes| planes.stride as u32),
            plane_len: divisor(planes.shape[2] * planes.shape[3]),
        };
        let kernel = instance_for(instances, "T", dtype)?.kernel();
        // SAFETY: every window is cut to its plane, and each element of `y` belongs to one thread.
        return unsafe { launch.run_shipped(kernel, grid(plan.firsts.len()), &params) };
    }
    let kernel = instance_for(resample::resample_instances(), "T", dtype)?.kernel();
    // SAFETY: the same.
    unsafe { launch.run_shipped(kernel, grid(planes.len()), &one_each(planes)) }
}
