//! Pooling, interpolation and group norm.

use anyhow::Result;
use warpsmith::{Float, GroupNorm, Interpolation, Pool2d, Tensor};

use super::{Inputs, epilogue};
use crate::{AnyTensor, Case};

pub(super) fn run<T: Float>(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let x = inputs.get::<T>("x")?;
    let result = match case.op() {
        "group_norm" => group_norm(case, x, inputs)?,
        "interpolate" => {
            let axes = x.rank().saturating_sub(2);
            let how = match case.interpolation(axes)? {
                None => Interpolation::Nearest,
                Some(false) => Interpolation::Linear,
                Some(true) => Interpolation::LinearAlignCorners,
            };
            x.interpolate(case.per_axis("size", axes, 0)?, how)?
        }
        "adaptive_avg_pool2d" => x.adaptive_avg_pool2d(case.pair("size", 0)?)?,
        op => {
            let [kernel, stride, padding, dilation] = case.window_options()?;
            let pool =
                if op == "max_pool2d" { Pool2d::max(x, kernel) } else { Pool2d::avg(x, kernel) };
            let pool = pool.stride(stride).padding(padding).dilation(dilation);
            let pool = pool.count_include_pad(case.option("count_include_pad")?.unwrap_or(true));
            if case.flag("ceil_mode")? { pool.ceil_mode() } else { pool }.run()?
        }
    };
    Ok(result.into())
}

fn group_norm<T: Float>(case: &Case, x: &Tensor<T>, inputs: &Inputs) -> Result<Tensor<T>> {
    let norm = GroupNorm::new(x, case.option("groups")?.unwrap_or(1))
        .eps(case.number("eps", 1e-5)? as f32)
        .activation(epilogue::activation(case)?.unwrap_or_default());
    let norm = inputs.optional("weight")?.into_iter().fold(norm, GroupNorm::weight);
    Ok(inputs.optional("bias")?.into_iter().fold(norm, GroupNorm::bias).run()?)
}
