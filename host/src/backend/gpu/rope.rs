//! Launches the rotary position embedding.

use warpsmith_kernels::attention::{self, RopeParams, RopeTensor, THREADS};
use warpsmith_kernels::index::{Indices, WideDivisor};

use super::gather::optional_indices;
use crate::problem::Flaw;
use crate::problem::attention::Rotation;
use crate::tensor::{Erased, Reading, Writing};
use crate::{Grid, Launch, Result};

/// So many start before the previous kernel ends. Later ones had better ask for their input first.
const FEW_THREADS: usize = 1 << 15;

/// With a `cache` of keys and values, `y` takes only the heads before theirs, and the rotation counts.
pub(crate) fn run(rotation: &Rotation, y: &Writing, cache: Option<&[Writing; 2]>) -> Result<()> {
    let &Rotation { ref x, ref tables, ref positions, counts, interleaved } = rotation;
    let outputs = cache.map_or([y; 3], |[keys, values]| [y, keys, values]);
    let (columns, pairs, widest) = (x.shape()[3], tables[0].shape()[1], 16 / x.dtype.size());
    let is_packed = x.is_in_packs(widest)
        && outputs.iter().all(|output| output.is_in_packs(widest))
        && pairs.is_multiple_of(widest)
        && tables.iter().all(|table| table.is_in_packs(4));
    let pack = if is_packed { widest } else { 1 };
    let instances =
        attention::rope_instances().into_iter().filter(|it| it.number("PACK") == Some(pack as u32));
    let kernel = super::instance_for(instances, "T", x.dtype)?.kernel();

    let (across, mut launch) = (columns.div_ceil(2 * pack), x.device.launch());
    let threads = x.layout.len() / columns * across;
    let (limit, flaw) = match cache {
        Some([keys, _]) => (tables[0].shape()[0].min(keys.shape()[2]), Flaw::CachePosition),
        None => (tables[0].shape()[0], Flaw::Position),
    };
    let params = RopeParams {
        x: tensor(&mut launch, x),
        sizes: [1, 2].map(|axis| WideDivisor::new(x.shape()[axis] as u64)),
        outputs: outputs.map(|output| tensor(&mut launch, output)),
        heads_before: [y.shape()[1], y.shape()[1] + outputs[1].shape()[1]]
            .map(|heads| heads as u64),
        positions: Indices {
            limit: limit as u64,
            ..optional_indices(&mut launch, positions.as_ref(), limit, flaw)?
        },
        position_strides: rotation.position_strides().map(|stride| stride as u64),
        counts,
        tables: tables.each_ref().map(|table| table.on(&mut launch)),
        pitches: tables.each_ref().map(|table| table.layout.strides()[0] as u64),
        columns: columns as u64,
        pairs: pairs as u64,
        interleaved,
        across: WideDivisor::new(across as u64),
        threads: threads as u64,
        angles_come_first: threads <= FEW_THREADS
            && tables.iter().chain(positions).all(Reading::is_settled),
    };
    let grid = Grid::new(threads.div_ceil(THREADS as usize)).overlap_previous();
    // SAFETY: a position is checked before it is used, and each pack belongs to one thread, since those that
    // count differ.
    unsafe { launch.run_shipped(kernel, grid, &params) }
}

fn tensor<Borrow>(launch: &mut Launch<'_>, tensor: &Erased<Borrow>) -> RopeTensor {
    let strides = std::array::from_fn(|axis| tensor.layout.strides()[axis] as u64);
    RopeTensor { first: tensor.on(launch), strides }
}
