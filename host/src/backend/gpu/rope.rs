//! Launches the rotary position embedding.

use warpsmith_kernels::attention::{self, RopeParams, THREADS};
use warpsmith_kernels::index::{Strided, WideDivisor};

use super::gather::optional_indices;
use crate::problem::Flaw;
use crate::problem::attention::Rotation;
use crate::tensor::Writing;
use crate::{Grid, Result};

pub(crate) fn run(rotation: &Rotation, y: &Writing) -> Result<()> {
    let Rotation { x, tables, positions, interleaved } = rotation;
    let (columns, pairs, widest) = (x.shape()[3], tables[0].shape()[1], 16 / x.dtype.size());
    let is_packed = x.is_in_packs(widest)
        && y.is_in_packs(widest)
        && pairs.is_multiple_of(widest)
        && tables.iter().all(|table| table.is_in_packs(4));
    let pack = if is_packed { widest } else { 1 };
    let instances =
        attention::rope_instances().into_iter().filter(|it| it.number("PACK") == Some(pack as u32));
    let kernel = super::instance_for(instances, "T", x.dtype)?.kernel();

    let (across, mut launch) = (columns.div_ceil(2 * pack), x.device.launch());
    let threads = x.layout.len() / columns * across;
    let params = RopeParams {
        tensors: [x.on(&mut launch), y.on(&mut launch)],
        steps: [x.layout, y.layout].map(|layout| layout.strides()[3] as u64),
        rows: Strided::new(
            &x.shape()[..3],
            rotation.row_strides(&y.layout).each_ref().map(|strides| &strides[..]),
        ),
        positions: optional_indices(
            &mut launch,
            positions.as_ref(),
            tables[0].shape()[0],
            Flaw::Position,
        )?,
        tables: tables.each_ref().map(|table| table.on(&mut launch)),
        pitches: tables.each_ref().map(|table| table.layout.strides()[0] as u64),
        columns: columns as u64,
        pairs: pairs as u64,
        interleaved: *interleaved,
        across: WideDivisor::new(across as u64),
        threads: threads as u64,
    };
    // SAFETY: a position is checked before it is used, and each pack belongs to one thread.
    unsafe { launch.run_shipped(kernel, Grid::new(threads.div_ceil(THREADS as usize)), &params) }
}
