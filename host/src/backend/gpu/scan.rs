//! Launches a scan, and those of its pieces' totals.

use warpsmith_device::{DType, Global};
use warpsmith_kernels::index::WideDivisor;
use warpsmith_kernels::scan::{self, PACK, Params};

use crate::limits::GpuLimits;
use crate::plan::scan::{Walker, pieces};
use crate::problem::scan::Scan;
use crate::tensor::{Reading, Writing};
use crate::{Grid, Launch, Result, Tensor};

/// `y` is new, and has the type of the sums of `x`.
pub(crate) fn run(x: &Reading, scan: Scan, gpu: &GpuLimits, y: &Writing) -> Result<()> {
    let mut launch = x.device.launch();
    let tensors = [x.on(&mut launch), y.on(&mut launch)];
    level(&mut launch, x.dtype, tensors, scan, gpu)
}

fn level(
    launch: &mut Launch<'_>,
    dtype: DType,
    [x, y]: [Global<u8>; 2],
    scan: Scan,
    gpu: &GpuLimits,
) -> Result<()> {
    let is_in_packs = |len: usize| len.is_multiple_of(PACK) && x.address().is_multiple_of(16);
    let pieces = pieces(&scan, dtype, is_in_packs(scan.inner), gpu);
    let (instance, packed_axis) = match pieces.walker {
        Walker::Rows => (super::instance_for(scan::rows_instances(), "T", dtype), scan.len),
        Walker::Chained => (super::instance_for(scan::chained_instances(), "T", dtype), scan.len),
        Walker::Columns => (super::instance_for(scan::columns_instances(), "T", dtype), scan.inner),
        Walker::Bands => (super::instance_for(scan::bands_instances(), "T", dtype), scan.inner),
    };
    let kernel = instance?.kernel();
    let walk = |launch: &mut Launch<'_>, y, totals| {
        let params = Params {
            x,
            y,
            totals,
            fold: scan.fold,
            len: scan.len as u64,
            inner: scan.inner as u64,
            piece_len: pieces.len as u64,
            pieces: WideDivisor::new(pieces.count as u64),
            packs: WideDivisor::new(pieces.across as u64),
            workers: pieces.workers as u64,
            aligned: is_in_packs(packed_axis),
        };
        // SAFETY: the pieces cover `x` and `y` once, and each has room for its totals.
        unsafe { launch.run_shipped(kernel, Grid::new(pieces.blocks), &params) }
    };
    if pieces.walker == Walker::Chained {
        let len = 1 + scan.outer * scan::slots(pieces.count as u64) as usize;
        let mut zeros = Tensor::<i64>::zeros(launch.device(), [len])?;
        let slots = launch.write(&mut zeros)?.cast();
        return walk(launch, y, slots);
    }
    if pieces.count == 1 {
        return if scan.running {
            walk(launch, y, Global::NULL)
        } else {
            walk(launch, Global::NULL, y)
        };
    }

    let sums = if dtype.float_type().is_some() { DType::F32 } else { DType::I64 };
    let bytes = scan.outer * pieces.count * scan.inner * sums.size();
    let totals = launch.scratch(bytes)?;
    let combined = if scan.running { launch.scratch(bytes)? } else { y };
    walk(launch, Global::NULL, totals)?;
    level(launch, sums, [totals, combined], Scan { len: pieces.count, ..scan }, gpu)?;
    if scan.running { walk(launch, y, combined) } else { Ok(()) }
}
