//! The estimated time of the resident kernel, in cycles.
//!
//! A block waits for each batch of its loads, and the multiprocessor's other blocks work meanwhile.

use warpsmith_kernels::conv::resident::BRICKS_IN_FLIGHT;
use warpsmith_kernels::conv::tiled::{MAX_BLOCKS, THREADS};

use super::{Block, taps};
use crate::plan::conv::cost::slowest;
use crate::plan::conv::footprint::Footprint;
use crate::plan::costs::{Lookup, cost_row};

cost_row! {
    /// What the parts of a block take of its multiprocessor, and its waits.
    struct BlockCosts {
        /// Reading the window for one slab at one tap.
        slice,
        /// Multiplying that by 16 rows of each warp.
        strip,
        /// Loading a brick of the window.
        brick,
        /// What a leaky ReLU adds to that.
        rectify,
        /// Loading a slab of one row's weights at one tap.
        weight,
        /// Finishing and writing one result.
        result,
        /// What a block costs beside those.
        block,
        launch,
        /// The wait for a batch of bricks.
        batch,
        /// The factor on a block's work, if it runs alone.
        alone,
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
        let slice = costs.slice
            + (block.warp_rows / 16) as f64 * costs.strip
            + block.rows as f64 * costs.weight;
        let brick = costs.brick + if footprint.rectifies_input { costs.rectify } else { 0.0 };
        let work = costs.block
            + slices as f64 * slice
            + bricks as f64 * brick
            + (block.rows * block.columns) as f64 * costs.result;
        let batches = bricks.div_ceil(BRICKS_IN_FLIGHT * THREADS as usize);
        let alone = batches as f64 * costs.batch + costs.alone * work;

        let multiprocessors = f64::from(gpu.multiprocessors);
        let blocks = (block.count(footprint) as f64 / multiprocessors).ceil();
        let together =
            MAX_BLOCKS.min(gpu.blocks_with_room_for(block.shared_bytes(footprint) as u32));
        let bytes = problem.elements() * packing.float.size() as f64;
        costs.launch
            + slowest([
                blocks * work,
                (blocks / f64::from(together)).max(1.0) * alone,
                bytes / multiprocessors / costs.memory_rate,
            ])
    }
}
