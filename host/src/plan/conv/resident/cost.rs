//! The estimated time of the resident kernel, in cycles.
//!
//! The blocks of a multiprocessor load and multiply nearly in step, so memory's time adds to that of their work.

use warpsmith_kernels::conv::resident::BRICKS_IN_FLIGHT;
use warpsmith_kernels::conv::tiled::{MAX_BLOCKS, THREADS};

use super::{Block, taps};
use crate::plan::conv::cost::slowest;
use crate::plan::conv::footprint::Footprint;
use crate::plan::costs::{Lookup, cost_row};

cost_row! {
    /// What the parts of a block take of its multiprocessor.
    struct BlockCosts {
        /// Reading the window for one slab at one tap.
        slice,
        /// Multiplying that by 16 rows of each warp.
        strip,
        /// Loading a batch of bricks, however full.
        batch,
        /// Storing one brick in the window.
        brick,
        /// What a leaky ReLU adds to that.
        rectify,
        /// The factor on a block's work, if it runs alone.
        alone,
        launch,
        /// Bytes of the tensors in a cycle, for each multiprocessor.
        memory_rate,
    }
}

#[derive(Debug)]
pub(in crate::plan::conv) struct Model(BlockCosts);

impl Model {
    pub fn read(lookup: Lookup<'_>) -> Self {
        Self(BlockCosts::read("conv_resident", lookup))
    }

    pub fn cycles(&self, footprint: &Footprint, block: &Block) -> f64 {
        let (Footprint { problem, packing, gpu, .. }, costs) = (footprint, &self.0);
        let (slices, bricks) =
            (packing.slabs * taps(footprint), 2 * packing.slabs * block.teeth(footprint));
        let batches = bricks.div_ceil(BRICKS_IN_FLIGHT * THREADS as usize);
        let slice = costs.slice + (block.warp_rows / 16) as f64 * costs.strip;
        let brick = costs.brick + if footprint.rectifies_input { costs.rectify } else { 0.0 };
        let work = slices as f64 * slice + batches as f64 * costs.batch + bricks as f64 * brick;

        let multiprocessors = f64::from(gpu.multiprocessors);
        let blocks = (block.count(footprint) as f64 / multiprocessors).ceil();
        let room = gpu.blocks_with_room_for(block.shared_bytes(footprint) as u32);
        let waves = (blocks / f64::from(MAX_BLOCKS.min(room))).max(1.0);
        let bytes = problem.elements() * packing.float.size() as f64;
        costs.launch
            + work * slowest([blocks, waves * costs.alone])
            + bytes / multiprocessors / costs.memory_rate
    }
}
