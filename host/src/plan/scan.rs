//! How a scan is shared out.

use warpsmith_device::{Arch, DType, warp};
use warpsmith_kernels::scan::{BAND_PACKS, CHAINED_BYTES, PACK, ROW_STEP, THREADS};

use crate::limits::GpuLimits;
use crate::problem::scan::Scan;

/// The kernel that walks a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Walker {
    Rows,
    Columns,
    Chained,
    Bands,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pieces {
    pub walker: Walker,
    pub len: usize,
    /// Of one line.
    pub count: usize,
    /// The packs, or the bands, along the inner axis.
    pub across: usize,
    pub workers: usize,
    pub blocks: usize,
}

/// Lines are cut only if they leave the GPU idle. `is_aligned` says that the inner axis is whole,
/// aligned packs.
pub(crate) fn pieces(scan: &Scan, dtype: DType, is_aligned: bool, gpu: &GpuLimits) -> Pieces {
    /// On each multiprocessor, to keep its memory busy.
    const BUSY_THREADS: usize = 1024;
    let (by_warp, multiprocessors) =
        (scan.inner == 1 && scan.len >= warp::SIZE as usize, gpu.multiprocessors as usize);
    let (threads, grain) = if by_warp { (warp::SIZE as usize, 8 * ROW_STEP) } else { (1, 64) };
    let packs = scan.inner.div_ceil(PACK);
    let (lines, bands) = (scan.outer * packs, packs.div_ceil(BAND_PACKS as usize));
    let room = multiprocessors * BUSY_THREADS / (lines * threads);
    let len = if room < 4 { scan.len } else { scan.len.div_ceil(room).next_multiple_of(grain) };
    let with = |walker, len: usize, across, workers_of_block| {
        let count = scan.len.div_ceil(len);
        let workers = scan.outer * across * count;
        Pieces { walker, len, count, across, workers, blocks: workers.div_ceil(workers_of_block) }
    };

    let may_read_once =
        dtype.float_type().is_some() && scan.running && room >= 2 && gpu.arch >= Arch::Sm80;
    let fills_bands = 2 * packs > BAND_PACKS as usize && 2 * scan.outer * bands >= multiprocessors;
    match by_warp {
        true if may_read_once && scan.len > grain => {
            with(Walker::Chained, CHAINED_BYTES as usize / dtype.size(), 1, 1)
        }
        false if may_read_once && scan.len > grain && is_aligned && fills_bands => {
            with(Walker::Bands, scan.len, bands, 1)
        }
        true => with(Walker::Rows, len, 1, THREADS as usize / threads),
        false => with(Walker::Columns, len, packs, THREADS as usize),
    }
}
