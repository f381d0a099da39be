//! Launches attention.

use warpsmith_device::tma::{TensorMap, TensorMapSpec, TmaElement};
use warpsmith_device::{DType, Global, f16};
use warpsmith_kernels::attention::{
    self, Heads, HopperParams, Mask, MergeParams, Paging, Params, RowForm, Schedule, SharedLayout,
    step_layout,
};
use warpsmith_kernels::index::Divisor;

use super::gather::optional_indices;
use crate::limits::GpuLimits;
use crate::plan::attention::{Kernel, Outline, Plan, Variant, plan};
use crate::problem::Flaw;
use crate::problem::attention::Attending;
use crate::tensor::{Erased, Reading, Writing};
use crate::{Error, Grid, Launch, Result};

/// The rows of `out` are whole, aligned pairs, and may end in a column beyond those of the values.
pub(crate) fn run(call: &Attending, gpu: &GpuLimits, out: &Writing) -> Result<()> {
    let (outline, mut launch) = (Outline::of(call, out), call.q.device.launch());
    let plan = plan(&outline, gpu);
    let schedule = schedule(&outline, &plan, gpu)?;
    let is_brief = plan.is_brief(&outline, gpu)
        && call.table.is_none()
        && call.keys <= call.sight.back as usize;
    let (common, variant) =
        (params(&mut launch, call, &plan, schedule, is_brief, out)?, plan.variant);
    let grid = Grid::new(plan.blocks(&outline, gpu)).shared(plan.shared_bytes).overlap_previous();
    // SAFETY: a length or a block number is checked before it is used. Each result, or each split's
    // part of one, belongs to one block, and no two elements of a mutable view share an address.
    unsafe {
        if variant.kernel == Kernel::Hopper {
            let params = hopper_params(&launch, call, variant, common)?;
            launch.run_shipped(variant.instance.kernel(), grid, &params)?;
        } else {
            launch.run_shipped(variant.instance.kernel(), grid, &common)?;
        }
        if plan.splits > 1 {
            let merge = super::instance_for(attention::merge_splits_instances(), "T", out.dtype)?;
            let params = MergeParams::new(common, call.problems() as u32);
            launch.run_shipped(
                merge.kernel(),
                Grid::new(params.blocks()).overlap_previous(),
                &params,
            )?;
        }
    }
    Ok(())
}

fn schedule(outline: &Outline, plan: &Plan, gpu: &GpuLimits) -> Result<Schedule> {
    let (sizes, items) = (plan.sizes(outline), plan.items(outline));
    if items >= Divisor::LIMIT as usize {
        return Err(Error::invalid(
            "attention",
            format!("{items} tiles are too many: the limit is 2^31"),
        ));
    }
    Ok(Schedule::new(sizes.map(|size| size as u32), plan.section_problems(outline, gpu) as u32))
}

fn params(
    launch: &mut Launch<'_>,
    call: &Attending,
    plan: &Plan,
    schedule: Schedule,
    is_brief: bool,
    out: &Writing,
) -> Result<Params> {
    let divisor = |size: usize| Divisor::new(size.max(1) as u32);
    let (limit, flaw) = call.length_rule();
    let partials = match plan.splits {
        1 => Global::NULL,
        splits => launch.scratch(call.problems() * call.rows() * splits * (out.shape()[3] + 2))?,
    };
    Ok(Params {
        q: heads(launch, &call.q),
        k: heads(launch, &call.k),
        v: heads(launch, &call.v),
        out: heads(launch, out),
        paging: Paging {
            table: optional_indices(launch, call.table.as_ref(), call.k.shape()[0], Flaw::Block)?,
            strides: call.table.as_ref().map_or([0; 2], strides),
            block_len: divisor(call.k.shape()[2]),
        },
        lengths: optional_indices(launch, call.lengths.as_ref(), limit, flaw)?,
        length_lead: call.length_lead as u32,
        length_stride: call.lengths.as_ref().map_or([0], strides)[0],
        keys: call.keys as u32,
        queries: call.q.shape()[2] as u32,
        group: divisor(call.group()),
        key_heads: divisor(call.k.shape()[1]),
        sight: call.sight,
        scoring: call.scoring,
        mask: match &call.mask {
            Some(mask) => {
                Mask { first: mask.on(launch), dtype: mask.dtype, strides: strides(mask) }
            }
            None => Mask { first: Global::NULL, dtype: DType::Bool, strides: [0; 4] },
        },
        tile_rows: plan.tile_rows,
        schedule,
        partials,
        is_brief,
        indices_are_settled: call.lengths.iter().chain(&call.table).all(Reading::is_settled),
    })
}

/// Those of the first `N` axes.
fn strides<Borrow, const N: usize>(tensor: &Erased<Borrow>) -> [u64; N] {
    std::array::from_fn(|axis| tensor.layout.strides()[axis] as u64)
}

fn heads<Borrow>(launch: &mut Launch<'_>, tensor: &Erased<Borrow>) -> Heads {
    let [batch, head, row, step] = strides(tensor);
    let form = RowForm {
        step,
        len: tensor.shape()[3] as u32,
        in_vectors: tensor.is_in_packs(16 / tensor.dtype.size()),
    };
    let strides = [batch, head, row].map(|stride| stride.wrapping_mul(tensor.dtype.size() as u64));
    Heads { first: tensor.on(launch), strides, form }
}

fn hopper_params(
    launch: &Launch<'_>,
    call: &Attending,
    variant: &Variant,
    common: Params,
) -> Result<HopperParams> {
    let run_keys = if call.table.is_some() { attention::run_keys(call.k.shape()[2]) } else { 1 };
    let map = |tensor| {
        let keys = match (&call.table, run_keys) {
            (None, _) => variant.step_keys,
            (Some(_), 1) => return Ok(TensorMap([0; 16])),
            (Some(_), _) => run_keys,
        };
        tensor_map(launch, tensor, step_layout(keys, variant.columns))
    };
    Ok(HopperParams { maps: [map(&call.k)?, map(&call.v)?], run_keys, common })
}

fn tensor_map(
    launch: &Launch<'_>,
    tensor: &Reading,
    layout: SharedLayout<f16>,
) -> Result<TensorMap> {
    let ([width, keys], axes) = (layout.panel(), [3, 2, 1, 0]);
    let shape = axes.map(|axis| tensor.shape()[axis] as u64);
    // The driver wants a real stride even on an axis of size 1.
    let bytes = axes.map(|axis| {
        if tensor.shape()[axis] == 1 {
            2 * shape[0]
        } else {
            2 * tensor.layout.strides()[axis] as u64
        }
    });
    launch.tensor_map(&TensorMapSpec::new(
        tensor.address(),
        TmaElement::Bits16,
        shape,
        bytes,
        [width, keys, 1, 1],
        layout.swizzle(),
    ))
}
