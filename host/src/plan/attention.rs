//! Which kernel takes an attention, and how its rows, keys and columns are shared among blocks.

use std::sync::LazyLock;

use warpsmith_device::instance::Instance;
use warpsmith_device::{Arch, DType, warp};
use warpsmith_kernels::attention::{
    self as kernels, CHUNK_BYTES, DECODE_ROWS, GROUP_ROWS, STEP_KEYS, THREADS, row_bytes,
    stream_bytes,
};

use crate::Precision;
use crate::limits::GpuLimits;
use crate::problem::attention::Attending;
use crate::tensor::{Reading, Writing};

const WARPS: u32 = THREADS / warp::SIZE;

/// What a plan depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outline {
    dtype: DType,
    problems: usize,
    rows: usize,
    /// The most keys that one row sees.
    keys: usize,
    /// The queries of a head if later ones see more keys, and else 0.
    causal_queries: usize,
    /// Whether the batch rows may differ in length.
    is_ragged: bool,
    /// Of the keys, and of the values.
    head_sizes: [u32; 2],
    is_masked: bool,
    /// Whether f32 may be rounded to TF32.
    may_round: bool,
    /// Whether the rows of the queries, keys and values are whole, aligned vectors of halves.
    is_aligned: bool,
    /// Whether the output's are too, the scores are plain, and a cache is paged or fit for the copy engine.
    suits_hopper: bool,
}

impl Outline {
    pub fn of(call: &Attending, out: &Writing) -> Self {
        let is_copyable = |tensor: &Reading| {
            let has_strides = tensor
                .layout
                .axes()
                .all(|(size, stride)| size == 1 || (1..1 << 38).contains(&stride));
            has_strides && !tensor.layout.is_empty()
        };
        let is_aligned = call.q.dtype.size() == 2
            && [&call.q, &call.k, &call.v].iter().all(|tensor| tensor.is_in_packs(8));
        Self {
            dtype: call.q.dtype,
            problems: call.problems(),
            rows: call.rows(),
            keys: call.keys.min((call.sight.back + call.sight.ahead) as usize + 1),
            causal_queries: if call.sight.ahead == 0 && call.sight.back as usize >= call.keys / 2 {
                call.q.shape()[2]
            } else {
                0
            },
            is_ragged: call.lengths.is_some() && call.q.shape()[0] > 1,
            head_sizes: [&call.k, &call.v].map(|tensor| tensor.shape()[3] as u32),
            is_masked: call.mask.is_some(),
            may_round: call.precision == Precision::Tf32,
            is_aligned,
            suits_hopper: is_aligned
                && out.is_in_packs(8)
                && call.scoring.is_plain
                && call.mask.is_none()
                && (call.table.is_some() || is_copyable(&call.k) && is_copyable(&call.v)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kernel {
    Warps,
    Decode,
    Hopper,
}

/// One instance of a kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variant {
    pub instance: Instance,
    pub kernel: Kernel,
    tier: Arch,
    dtype: DType,
    is_exact: bool,
    warp_rows: u32,
    /// The warpgroups that multiply, on Hopper.
    groups: u32,
    /// The columns of the output that a block has.
    pub columns: u32,
    pub step_keys: u32,
}

/// Those with the fewest columns first.
static VARIANTS: LazyLock<Vec<Variant>> = LazyLock::new(|| {
    let variant = |kernel, instance: Instance| {
        let number = |name| instance.number(name);
        Some(Variant {
            instance,
            kernel,
            tier: instance.info.tiers[0],
            dtype: instance.dtype("T")?,
            is_exact: number("EXACT") == Some(1),
            warp_rows: number("ROWS").unwrap_or(16),
            groups: number("GROUPS").unwrap_or(1),
            columns: number("HEAD").or_else(|| Some(number("WIDTH")? * number("CHUNKS")?))?,
            step_keys: number("KEYS").unwrap_or(STEP_KEYS)
                * if kernel == Kernel::Decode { WARPS } else { 1 },
        })
    };
    let lists = [
        (Kernel::Warps, &kernels::turing_instances()[..]),
        (Kernel::Warps, &kernels::warps_instances()),
        (Kernel::Decode, &kernels::decode_instances()),
        (Kernel::Hopper, &kernels::wgmma_attention_instances()),
    ];
    let mut variants = Vec::new();
    for (kernel, instances) in lists {
        variants.extend(instances.iter().filter_map(|&instance| variant(kernel, instance)));
    }
    variants.sort_by_key(|variant| (variant.columns, std::cmp::Reverse(variant.warp_rows)));
    variants
});

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub variant: &'static Variant,
    pub tile_rows: u32,
    pub row_tiles: usize,
    pub splits: usize,
    pub column_parts: usize,
    pub shared_bytes: u32,
}

impl Plan {
    /// The problems, and how many ways each is shared by rows, by keys and by columns.
    pub fn sizes(&self, outline: &Outline) -> [usize; 4] {
        [outline.problems, self.row_tiles, self.splits, self.column_parts]
    }

    /// The pieces of work that the blocks share.
    pub fn items(&self, outline: &Outline) -> usize {
        self.sizes(outline).iter().product()
    }

    /// Hopper's blocks stay for many items, unless only the GPU can know how to share them evenly.
    pub fn blocks(&self, outline: &Outline, gpu: &GpuLimits) -> usize {
        let items = self.items(outline);
        let stays = self.variant.kernel == Kernel::Hopper && !outline.is_ragged;
        if stays { usize::min(items, gpu.multiprocessors as usize) } else { items }
    }

    /// The problems of a section of the schedule.
    pub fn section_problems(&self, outline: &Outline, gpu: &GpuLimits) -> usize {
        /// With fewer the shares are uneven, and with more a section's keys outgrow L2.
        const ROUNDS: usize = 4;
        let tiles = outline.problems * self.row_tiles;
        let sections = (tiles / (ROUNDS * gpu.multiprocessors as usize)).max(1);
        if outline.causal_queries > 1 { outline.problems.div_ceil(sections) } else { 1 }
    }
}

pub(crate) fn plan(outline: &Outline, gpu: &GpuLimits) -> Plan {
    for_decoding(outline, gpu)
        .or_else(|| on_hopper(outline, gpu))
        .unwrap_or_else(|| with_splits(outline, on_warps(outline, gpu), gpu))
}

fn for_decoding(outline: &Outline, gpu: &GpuLimits) -> Option<Plan> {
    if gpu.arch < Arch::Sm80
        || !outline.is_aligned
        || outline.is_masked
        || outline.rows > DECODE_ROWS as usize
    {
        return None;
    }
    let variant = VARIANTS.iter().find(|it| {
        (it.kernel, it.dtype) == (Kernel::Decode, outline.dtype)
            && outline.head_sizes.iter().all(|&size| size <= it.columns)
    })?;
    let shared_bytes = variant.instance.info.bounds.shared;
    let steps = outline.keys.div_ceil(variant.step_keys as usize).max(1);
    let most = (2 * gpu.multiprocessors as usize / outline.problems).clamp(1, steps);
    let splits = steps.div_ceil(steps.div_ceil(most));
    Some(Plan {
        variant,
        tile_rows: DECODE_ROWS,
        row_tiles: 1,
        splits,
        column_parts: 1,
        shared_bytes,
    })
}

fn on_hopper(outline: &Outline, gpu: &GpuLimits) -> Option<Plan> {
    /// With fewer, most of a block's products would be of padding, and memory sets the speed anyway.
    const FEWEST_ROWS: usize = 17;
    if gpu.arch != Arch::Sm90a || !outline.suits_hopper || outline.rows < FEWEST_ROWS {
        return None;
    }
    let wide_enough = VARIANTS.iter().filter(|it| {
        (it.kernel, it.dtype) == (Kernel::Hopper, outline.dtype)
            && outline.head_sizes.iter().all(|&size| size <= it.columns)
    });
    let columns = wide_enough.clone().next()?.columns;
    let plans = wide_enough.filter(|it| it.columns == columns).map(|variant| {
        let (tile_rows, shared_bytes) =
            (variant.groups * GROUP_ROWS, variant.instance.info.bounds.shared);
        let row_tiles = outline.rows.div_ceil(tile_rows as usize);
        let whole =
            Plan { variant, tile_rows, row_tiles, splits: 1, column_parts: 1, shared_bytes };
        with_splits(outline, whole, gpu)
    });
    plans.min_by(|a, b| hopper_time(outline, a, gpu).total_cmp(&hopper_time(outline, b, gpu)))
}

/// In the time that one warpgroup takes for one key. The constants are estimates, and not fitted.
fn hopper_time(outline: &Outline, plan: &Plan, gpu: &GpuLimits) -> f64 {
    /// What a step, a tile and a merge cost beside their keys.
    const OVERHEADS: [f64; 3] = [12.0, 96.0, 500.0];
    /// A third warpgroup fills gaps that two leave.
    const THIRD_GROUP_GAIN: f64 = 0.9;
    let ([for_step, for_tile, for_merge], variant) = (OVERHEADS, plan.variant);
    let pace = f64::from(variant.groups) * if variant.groups > 2 { THIRD_GROUP_GAIN } else { 1.0 };
    let (step_keys, splits) = (f64::from(variant.step_keys), plan.splits as f64);
    let tile_time = |steps: f64| pace * (steps * (step_keys + for_step) + for_tile);
    let longest = tile_time((outline.keys as f64 / step_keys / splits).ceil());
    let rounds = plan.items(outline) as f64 / f64::from(gpu.multiprocessors);

    let merge = if plan.splits > 1 { for_merge } else { 0.0 };
    if outline.causal_queries <= 1 {
        return rounds.ceil() * longest + merge;
    }
    // The mean tile ends at the middle query, and its last step is half empty.
    let unseen =
        outline.causal_queries.min(outline.keys) as f64 * (1.0 - 1.0 / plan.row_tiles as f64) / 2.0;
    let mean = tile_time((outline.keys as f64 - unseen) / step_keys / splits + 0.5);
    longest.max(rounds * mean) + merge
}

fn on_warps(outline: &Outline, gpu: &GpuLimits) -> Plan {
    let (tier, [key_size, value_size]) = (gpu.arch.min(Arch::Sm80), outline.head_sizes);
    let is_exact = match tier {
        Arch::Sm75 => outline.dtype != DType::F16,
        _ => outline.dtype == DType::F32 && !outline.may_round,
    };
    let needs_scratch = is_exact || outline.dtype == DType::F32 || outline.is_masked;
    let row_bytes =
        row_bytes((key_size * outline.dtype.size() as u32).div_ceil(CHUNK_BYTES), needs_scratch);
    let ring_bytes = stream_bytes(tier);
    let room_in_rows = (gpu.shared_bytes - ring_bytes) / row_bytes;

    // A taller tile reads each key for more rows, but must not leave the GPU idle.
    let is_worth = |warp_rows: u32| {
        let tile = (WARPS * warp_rows) as usize;
        warp_rows == 16
            || tile <= outline.rows.min(room_in_rows as usize)
                && outline.problems * (outline.rows / tile) >= gpu.multiprocessors as usize
    };
    let mut variants = VARIANTS.iter().filter(|it| {
        (it.kernel, it.tier, it.dtype, it.is_exact)
            == (Kernel::Warps, tier, outline.dtype, is_exact)
            && is_worth(it.warp_rows)
    });
    let widest = variants.clone().next_back();
    let variant = variants
        .find(|it| it.columns >= value_size)
        .or(widest)
        .expect("every type has a kernel of 16 rows");

    let wanted = outline.rows.div_ceil(variant.warp_rows as usize).min(WARPS as usize) as u32;
    let tile_rows = variant.warp_rows * wanted.min(room_in_rows / variant.warp_rows);
    Plan {
        variant,
        tile_rows,
        row_tiles: outline.rows.div_ceil(tile_rows as usize),
        splits: 1,
        column_parts: value_size.div_ceil(variant.columns) as usize,
        shared_bytes: ring_bytes + tile_rows * row_bytes,
    }
}

/// Splits the keys among as many blocks as the GPU has room for at once.
fn with_splits(outline: &Outline, plan: Plan, gpu: &GpuLimits) -> Plan {
    /// A split of fewer steps would not pay for its part of the merge.
    const FEWEST_STEPS: usize = 2;
    let in_registers = plan.variant.instance.info.bounds.min_blocks;
    let at_once = (gpu.multiprocessor_shared_bytes / plan.shared_bytes).min(in_registers);
    let (room, blocks) = (
        (gpu.multiprocessors * at_once) as usize,
        outline.problems * plan.row_tiles * plan.column_parts,
    );
    let steps = outline.keys.div_ceil(plan.variant.step_keys as usize);
    Plan { splits: (room / blocks).min(steps / FEWEST_STEPS).max(1), ..plan }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::problem::attention::MAX_HEAD_SIZE;

    fn outline(dtype: DType, [problems, rows, keys]: [usize; 3], head_size: u32) -> Outline {
        let head_sizes = [head_size; 2];
        Outline {
            dtype,
            problems,
            rows,
            keys,
            causal_queries: 0,
            is_ragged: false,
            head_sizes,
            is_masked: false,
            may_round: false,
            is_aligned: true,
            suits_hopper: true,
        }
    }

    #[test]
    fn every_head_size_fits_every_tier() {
        for gpu in Arch::ALL.iter().map(|&arch| GpuLimits::smallest(arch, 40)) {
            for dtype in [DType::F32, DType::F16, DType::BF16] {
                for head_size in 1..=MAX_HEAD_SIZE as u32 {
                    let masked = Outline {
                        is_masked: true,
                        suits_hopper: false,
                        ..outline(dtype, [64, 4096, 4096], head_size)
                    };
                    let plan = plan(&masked, &gpu);
                    assert!(
                        plan.tile_rows >= 16 && plan.shared_bytes <= gpu.shared_bytes,
                        "{masked:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn keys_are_split_only_to_fill_the_gpu() {
        let h100 = GpuLimits::smallest(Arch::Sm90a, 132);
        let outcome = |sizes| {
            let plan = plan(&outline(DType::BF16, sizes, 128), &h100);
            (plan.variant.tier, plan.splits)
        };
        assert_eq!(outcome([32, 8192, 8192]), (Arch::Sm90a, 1));
        assert_eq!(outcome([8, 1024, 4096]), (Arch::Sm90a, 2));
        assert_eq!(outcome([8, 4, 65_536]), (Arch::Sm80, 49));
        assert_eq!(outcome([256, 4, 2048]), (Arch::Sm80, 1));
    }

    #[test]
    fn hopper_takes_the_tile_that_wastes_least() {
        let h100 = GpuLimits::smallest(Arch::Sm90a, 132);
        let tile = |sizes, head_size, causal_queries| {
            let outline = Outline { causal_queries, ..outline(DType::F16, sizes, head_size) };
            let plan = plan(&outline, &h100);
            [plan.tile_rows, plan.variant.step_keys, plan.blocks(&outline, &h100) as u32]
        };
        assert_eq!(tile([20, 4096, 77], 64, 0), [128, 80, 132]);
        assert_eq!(tile([384, 128, 128], 64, 0), [128, 128, 132]);
        assert_eq!(tile([12, 1500, 1500], 64, 0), [192, 128, 96]);
        assert_eq!(tile([8, 2048, 512], 64, 512), [128, 128, 128]);
        assert_eq!(tile([32, 8192, 8192], 128, 0), [128, 176, 132]);
        assert_eq!(tile([8, 4096, 1024], 128, 1024), [128, 128, 132]);
    }
}
