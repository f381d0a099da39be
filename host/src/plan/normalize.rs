//! How softmax and the norms hold a line on the chip between reading and writing it.

use std::rc::Rc;

use warpsmith_device::Arch;
use warpsmith_kernels::staged::{THREADS, Teams};

use super::memo::Memo;
use super::patch::Placement;
use super::tiles::{Budget, Tiles};
use crate::limits::GpuLimits;
use crate::problem::axes::{Axes, Lines};

/// The most blocks that a cluster can have on every GPU that has clusters.
const CLUSTER_BLOCKS: usize = 8;

/// Copies of the tables cost a few microseconds, and as much memory traffic as several lines.
const FEWEST_LINES_FOR_COPIES: usize = 64;
const FEWEST_ELEMENTS_FOR_COPIES: usize = 1 << 22;

/// Where a whole line is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Residence {
    /// In one block.
    Block,
    /// In the blocks of a cluster.
    Cluster,
    /// Nowhere: it is read twice.
    Memory,
}

/// Best first. Small tiles let more blocks overlap their reads, arithmetic and writes.
const CHOICES: [(Residence, Budget); 10] = [
    (Residence::Block, Budget::sharing(6, 256)),
    (Residence::Block, Budget::sharing(6, 128)),
    (Residence::Block, Budget::sharing(6, 64)),
    (Residence::Block, Budget::sharing(4, 64)),
    (Residence::Cluster, Budget::sharing(6, 128)),
    (Residence::Cluster, Budget::sharing(6, 64)),
    (Residence::Cluster, Budget::sharing(3, 64)),
    (Residence::Cluster, Budget::sharing(2, 64)),
    (Residence::Block, Budget::sharing(3, 64)),
    (Residence::Block, Budget::sharing(2, 64)),
];

/// For lines that stay in memory.
const READ_TWICE: Budget = Budget::sharing(6, 256);

pub(crate) fn plan(lines: &Lines, placement: Placement, gpu: &GpuLimits) -> Rc<(Residence, Tiles)> {
    thread_local!(static PLANS: Memo<(Lines, Placement, GpuLimits), (Residence, Tiles)> = Memo::new());
    let lines = Lines { outer: Axes::from_slice(&lines.outer), ..*lines };
    Memo::recall(&PLANS, (lines, placement, *gpu), |(lines, placement, gpu)| {
        choose(lines, *placement, gpu)
    })
}

fn choose(lines: &Lines, placement: Placement, gpu: &GpuLimits) -> (Residence, Tiles) {
    let tiles = |budget| Tiles::new(lines, placement, budget, gpu);
    CHOICES
        .into_iter()
        .filter(|(residence, _)| *residence == Residence::Block || gpu.arch == Arch::Sm90a)
        .map(|(residence, budget)| (residence, tiles(budget)))
        .find(|(residence, tiles)| match residence {
            Residence::Cluster => tiles.pieces <= CLUSTER_BLOCKS,
            _ => tiles.pieces == 1,
        })
        .unwrap_or_else(|| (Residence::Memory, tiles(READ_TWICE)))
}

/// The tiles of lines that are read twice, however short.
pub(crate) fn summary_tiles(lines: Lines, placement: Placement, gpu: &GpuLimits) -> Rc<Tiles> {
    thread_local!(static TILES: Memo<(Lines, Placement, GpuLimits), Tiles> = Memo::new());
    Memo::recall(&TILES, (lines, placement, *gpu), |(lines, placement, gpu)| {
        Tiles::new(lines, *placement, READ_TWICE, gpu)
    })
}

/// Lines at every alignment can read the weight and the bias in vectors only from a copy at each.
/// This is the distance between those copies, or 0 where they would not repay their launches.
pub(crate) fn table_pitch(lines: &Lines, placement: Placement, tiles: &Tiles) -> usize {
    let (len, count) = (lines.along.len, lines.count());
    let pays = count >= FEWEST_LINES_FOR_COPIES && count * len >= FEWEST_ELEMENTS_FOR_COPIES;
    let pitch = len.next_multiple_of(placement.vector()) + 1;
    let fits = u32::try_from(pitch * placement.vector()).is_ok();
    if tiles.tiling.packed && !placement.aligns(&lines.outer) && pays && fits { pitch } else { 0 }
}

/// The teams that merge the summaries of `pieces` pieces, a few to a thread.
pub(crate) fn merge_teams(pieces: usize) -> Teams {
    Teams::new(pieces.div_ceil(4).next_power_of_two().min(THREADS as usize) as u32, 1)
}
