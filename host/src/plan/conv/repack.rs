//! A copy of the input's lattice in scratch, for a kernel that would be slower to gather it.

use warpsmith_kernels::conv::{Chunk, Input, Lattice, pack};

use super::footprint::Footprint;
use super::{Operands, divisor};

#[derive(Clone, Copy)]
pub(super) struct Repack {
    /// As in [`pack::Inputs`].
    pub points: usize,
    pub row_chunks: usize,
}

impl Repack {
    pub fn new(points: usize, row_chunks: usize) -> Self {
        Self { points: points.next_multiple_of(32), row_chunks }
    }

    pub fn rows(&self, footprint: &Footprint) -> usize {
        let Footprint { problem, packing, .. } = footprint;
        let planes: usize = packing.bands.planes.iter().product();
        problem.filter.groups * planes * 2 * packing.slabs / self.row_chunks
    }

    pub fn bytes(&self, footprint: &Footprint) -> usize {
        self.rows(footprint).saturating_mul(self.points * self.row_chunks * size_of::<Chunk>())
    }

    /// What makes it, and its thread blocks.
    pub fn launch<T: Copy>(
        &self,
        footprint: &Footprint,
        lattice: Lattice,
        operands: &Operands<T>,
    ) -> (pack::Inputs<T>, usize) {
        let Footprint { problem, packing, .. } = footprint;
        let stretches = self.points.div_ceil(pack::THREADS as usize);
        let slab_groups = packing.slabs.div_ceil(pack::INPUT_SLABS as usize);
        let [down, across] = packing.bands.planes;
        let digits = [slab_groups, down, across, problem.filter.groups];
        let inputs = pack::Inputs {
            from: Input { tf32: packing.tf32(), ..footprint.input(operands) },
            lattice,
            to: operands.packed_input,
            points: self.points as u32,
            row_chunks: divisor(self.row_chunks),
            slabs: packing.slabs as u32,
            digits: digits.map(divisor),
        };
        (inputs, digits.iter().product::<usize>() * stretches)
    }
}
