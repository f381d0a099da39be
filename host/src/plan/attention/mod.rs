//! Which kernel takes an attention, and how its rows, keys and columns are shared among blocks.

mod cost;
mod variants;

use warpsmith_device::{Arch, DType};
use warpsmith_kernels::attention::{CHUNK_BYTES, DECODE_ROWS, row_bytes, stream_bytes};

use super::memo::Memo;
use crate::Precision;
use crate::limits::GpuLimits;
use crate::problem::attention::Attending;
use crate::tensor::{Reading, Writing};
use variants::VARIANTS;
pub(crate) use variants::{Kernel, Variant};

/// What a plan depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// Whether the output's are too, and a product can stand for its score.
    is_plain: bool,
    /// Whether the copy engine can read the keys and values.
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
            is_plain: is_aligned
                && out.is_in_packs(8)
                && call.scoring.is_plain
                && call.mask.is_none(),
            suits_hopper: is_copyable(&call.k) && is_copyable(&call.v),
        }
    }
}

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

    /// Whether the blocks leave multiprocessors idle, and each has about as many keys as it loads at once.
    pub fn is_brief(&self, outline: &Outline, gpu: &GpuLimits) -> bool {
        let is_shallow = outline.keys.div_ceil(self.splits) <= 2 * self.variant.step_keys as usize;
        is_shallow && 2 * self.items(outline) <= gpu.multiprocessors as usize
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
    thread_local!(static PLANS: Memo<(Outline, GpuLimits), Plan> = Memo::new());
    *Memo::recall(&PLANS, (*outline, *gpu), |(outline, gpu)| fastest(outline, gpu))
}

fn fastest(outline: &Outline, gpu: &GpuLimits) -> Plan {
    /// More blocks for each multiprocessor than this would even out little, and take much scratch.
    const MOST_BLOCKS: usize = 6;
    let with_splits = |whole: Plan| {
        let steps = outline.keys.div_ceil(whole.variant.step_keys as usize).max(1);
        let blocks = (0..=MOST_BLOCKS).map(|each| each * gpu.multiprocessors as usize);
        blocks.map(move |blocks| Plan {
            splits: (blocks / whole.items(outline)).clamp(1, steps),
            ..whole
        })
    };
    let best_of = |kernel| {
        let timed = tilings(outline, gpu, kernel)
            .flat_map(with_splits)
            .map(|plan| (cost::time(outline, &plan, gpu), plan));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, plan)| plan)
    };
    let kernels = [Kernel::Decode, Kernel::Hopper, Kernel::Plain, Kernel::Warps].into_iter();
    let best = kernels.filter(|&kernel| suits(outline, gpu, kernel)).find_map(best_of);
    with_fewer_streams(outline, best.expect("`warps` takes everything"), gpu)
}

/// Memory is a few percent faster with no more reads in flight than it needs. So decoding blocks with
/// long walks ask for enough shared memory to keep others off their multiprocessor.
fn with_fewer_streams(outline: &Outline, plan: Plan, gpu: &GpuLimits) -> Plan {
    const ENOUGH_BYTES: u32 = 64 << 10;
    const FEWEST_STEPS: usize = 8;
    let Variant { kernel, step_keys, columns, dtype, .. } = *plan.variant;
    if kernel != Kernel::Decode || outline.keys / plan.splits < FEWEST_STEPS * step_keys as usize {
        return plan;
    }
    let blocks = (ENOUGH_BYTES / (2 * step_keys * columns * dtype.size() as u32)).max(1);
    Plan { shared_bytes: plan.shared_bytes.max(gpu.block_share(blocks + 1) + 1024), ..plan }
}

fn suits(outline: &Outline, gpu: &GpuLimits, kernel: Kernel) -> bool {
    /// With fewer, most of a tall tile's products would be of padding.
    const FEWEST_PLAIN_ROWS: usize = 65;
    match kernel {
        Kernel::Decode => {
            outline.is_aligned && !outline.is_masked && outline.rows <= DECODE_ROWS as usize
        }
        Kernel::Hopper => outline.is_plain && outline.suits_hopper,
        Kernel::Plain => {
            outline.is_plain && outline.rows >= FEWEST_PLAIN_ROWS && gpu.arch == Arch::Sm80
        }
        Kernel::Warps => true,
    }
}

/// A kernel's ways to take the problem with its keys whole.
fn tilings(outline: &Outline, gpu: &GpuLimits, kernel: Kernel) -> impl Iterator<Item = Plan> {
    let tier = if kernel == Kernel::Hopper { gpu.arch } else { gpu.arch.min(Arch::Sm80) };
    let is_exact = match tier {
        Arch::Sm75 => outline.dtype != DType::F16,
        _ => outline.dtype == DType::F32 && !outline.may_round,
    };
    let variants = VARIANTS.iter().filter(move |it| {
        (it.kernel, it.tier, it.dtype, it.is_exact) == (kernel, tier, outline.dtype, is_exact)
    });
    let [key_size, value_size] = outline.head_sizes;
    let narrowest =
        variants.clone().map(|it| it.columns).find(|&it| it >= key_size.max(value_size));
    // Only `warps` loops over the keys' columns, and shares those of the values among blocks.
    let takes = move |it: &&Variant| kernel == Kernel::Warps || Some(it.columns) == narrowest;
    variants.filter(takes).filter_map(move |variant| {
        let (tile_rows, shared_bytes) = rows_and_memory(outline, gpu, variant)?;
        let (row_tiles, column_parts) = (
            outline.rows.div_ceil(tile_rows as usize),
            value_size.div_ceil(variant.columns) as usize,
        );
        Some(Plan { variant, tile_rows, row_tiles, splits: 1, column_parts, shared_bytes })
    })
}

/// The rows of a block, and its shared memory. `warps` leaves warps without rows, if there are few or
/// they would not fit.
fn rows_and_memory(outline: &Outline, gpu: &GpuLimits, variant: &Variant) -> Option<(u32, u32)> {
    let chunks = |size: u32| (size * outline.dtype.size() as u32).div_ceil(CHUNK_BYTES);
    let stream = stream_bytes(variant.tier);
    match variant.kernel {
        Kernel::Decode | Kernel::Hopper => {
            Some((variant.rows, variant.instance.info.bounds.shared))
        }
        Kernel::Plain => {
            Some((variant.rows, stream + variant.rows * row_bytes(chunks(variant.columns), false)))
        }
        Kernel::Warps => {
            let needs_scratch =
                variant.is_exact || outline.dtype == DType::F32 || outline.is_masked;
            let row_bytes = row_bytes(chunks(outline.head_sizes[0]), needs_scratch);
            let (warp_rows, room) =
                (variant.rows / variants::WARPS, (gpu.shared_bytes - stream) / row_bytes);
            let wanted = outline.rows.min(variant.rows as usize) as u32;
            let rows = warp_rows * wanted.div_ceil(warp_rows).min(room / warp_rows);
            (rows > 0).then_some((rows, stream + rows * row_bytes))
        }
    }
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
            is_plain: true,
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
                        is_plain: false,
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
            (plan.variant.kernel, plan.splits)
        };
        assert_eq!(outcome([32, 8192, 8192]), (Kernel::Hopper, 1));
        assert_eq!(outcome([8, 1024, 4096]), (Kernel::Hopper, 2));
        assert_eq!(outcome([8, 4, 65_536]), (Kernel::Decode, 16));
        assert_eq!(outcome([256, 4, 2048]), (Kernel::Decode, 1));
    }

    #[test]
    fn a_long_decoding_walk_has_a_multiprocessor_to_itself() {
        let h100 = GpuLimits::smallest(Arch::Sm90a, 132);
        let at_once = |keys| {
            h100.multiprocessor_shared_bytes
                / (plan(&outline(DType::BF16, [256, 4, keys], 128), &h100).shared_bytes + 1024)
        };
        assert_eq!([256, 2048].map(at_once), [3, 1]);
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
        assert_eq!(tile([32, 8192, 8192], 128, 0), [128, 128, 132]);
        assert_eq!(tile([8, 4096, 1024], 128, 1024), [128, 128, 132]);
    }
}
