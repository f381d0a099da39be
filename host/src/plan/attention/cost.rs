//! How long a plan takes, beside others of the same kernel. The constants are read off timings of each
//! tile and each number of splits on Hopper, but for `Plain`'s, which are estimates.

use super::{Kernel, Outline, Plan};
use crate::limits::GpuLimits;

/// What a kernel spends beside its keys, in keys.
struct Overheads {
    step: f64,
    tile: f64,
    /// For a tile that leaves its sums to the merge.
    partial: f64,
    merge: f64,
    /// The blocks that keep a multiprocessor busy. Fewer finish no sooner.
    saturation: f64,
}

impl Overheads {
    fn of(kernel: Kernel) -> Self {
        let ([step, tile, partial, merge], saturation) = match kernel {
            Kernel::Decode => ([0.0, 128.0, 0.0, 320.0], 1.0),
            Kernel::Hopper => ([22.0, 130.0, 100.0, 300.0], 1.0),
            Kernel::Plain => ([0.0, 128.0, 128.0, 200.0], 1.4),
            Kernel::Warps => ([0.0, 24.0, 12.0, 64.0], 1.4),
        };
        Overheads { step, tile, partial, merge, saturation }
    }
}

pub(super) fn time(outline: &Outline, plan: &Plan, gpu: &GpuLimits) -> f64 {
    let (variant, costs) = (plan.variant, Overheads::of(plan.variant.kernel));
    let (step_keys, splits) = (f64::from(variant.step_keys), plan.splits as f64);
    let [for_tile, for_merge] = match plan.splits {
        1 => [costs.tile, 0.0],
        _ => [costs.tile + costs.partial, costs.merge],
    };
    // A taller tile takes longer for a key, but far from in proportion.
    let for_rows =
        f64::from(variant.rows).powf(if variant.kernel == Kernel::Hopper { 0.47 } else { 0.7 });
    let [key_size, value_size] = outline.head_sizes;
    let pace = for_rows * f64::from(key_size + value_size.min(variant.columns));
    let tile_time = |steps: f64| steps * (step_keys + costs.step) + for_tile;
    let longest = tile_time((outline.keys as f64 / step_keys / splits).ceil());
    let blocks = plan.items(outline) as f64 / f64::from(gpu.multiprocessors);

    let busiest = if outline.causal_queries <= 1 {
        blocks.ceil() * longest
    } else {
        // The mean tile ends at the middle query, and its last step is half empty.
        let unseen = outline.causal_queries.min(outline.keys) as f64
            * (1.0 - 1.0 / plan.row_tiles as f64)
            / 2.0;
        let tiles = if unseen < step_keys { blocks.ceil() } else { blocks };
        tiles * tile_time((outline.keys as f64 - unseen) / step_keys / splits + 0.5)
    };
    pace * (busiest.max(costs.saturation * longest) + for_merge)
}
