//! A deep filter on a few pixels. The convolutions' kernels never split their depth, so a few multiprocessors would
//! read all the weights; a matmul of the input's *patches* shares them among all.

use crate::Arch;
use crate::limits::GpuLimits;
use crate::problem::conv::{Direction, Problem};

/// The depth whose weights take a block longer than the copy of the patches and the sum of a split.
const LEAST_DEPTH: usize = 2304;
/// With more, the copy would take as long as those weights.
const MOST_PIXELS: usize = 256;
/// Of the copy: 32 MiB of scratch.
const MOST_ELEMENTS: usize = 1 << 24;
/// The pixels and the channels of a convolution's smallest tile.
const TILE_SIDE: usize = 64;
/// The least gain in blocks that is worth the copy.
const LEAST_SPLIT: usize = 4;

/// The number of patches and the length of one, if their matmul is the quicker for halves.
pub(crate) fn patches(
    Problem { filter, images, output, .. }: &Problem,
    gpu: &GpuLimits,
) -> Option<[usize; 2]> {
    let [pixels, depth] = [
        [*images, output[0], output[1]],
        [filter.inputs, filter.taps[0].count, filter.taps[1].count],
    ]
    .map(|sizes| sizes.into_iter().fold(1, usize::saturating_mul));
    let pays = gpu.arch == Arch::Sm90a
        && filter.direction == Direction::Forward
        && filter.groups == 1
        && depth >= LEAST_DEPTH
        && pixels <= MOST_PIXELS
        && pixels.saturating_mul(depth) <= MOST_ELEMENTS
        && pixels.div_ceil(TILE_SIDE).saturating_mul(filter.outputs.div_ceil(TILE_SIDE))
            <= gpu.multiprocessors as usize / LEAST_SPLIT;
    pays.then_some([pixels, depth])
}
