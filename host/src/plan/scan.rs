//! How a scan is shared out.

use warpsmith_device::warp;
use warpsmith_kernels::scan::{PACK, ROW_STEP, THREADS};

use crate::limits::GpuLimits;
use crate::problem::scan::Scan;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pieces {
    /// Whether a warp takes a piece, and not a thread.
    pub by_warp: bool,
    pub len: usize,
    /// Of one line.
    pub count: usize,
    pub workers: usize,
    pub blocks: usize,
}

/// Cutting lines costs a second read of them, so they are cut only if they leave the GPU idle.
pub(crate) fn pieces(scan: &Scan, gpu: &GpuLimits) -> Pieces {
    /// On each multiprocessor, to keep its memory busy.
    const BUSY_THREADS: usize = 1024;
    let by_warp = scan.inner == 1 && scan.len >= warp::SIZE as usize;
    let (threads, grain) = if by_warp { (warp::SIZE as usize, 8 * ROW_STEP) } else { (1, 64) };
    let lines = scan.outer * scan.inner.div_ceil(PACK);
    let room = gpu.multiprocessors as usize * BUSY_THREADS / (lines * threads);
    let len = if room < 4 { scan.len } else { scan.len.div_ceil(room).next_multiple_of(grain) };
    let count = scan.len.div_ceil(len);
    let workers = lines * count;
    Pieces { by_warp, len, count, workers, blocks: (workers * threads).div_ceil(THREADS as usize) }
}
