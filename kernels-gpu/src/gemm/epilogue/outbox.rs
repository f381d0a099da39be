//! Hopper's way out for aligned halves with a costly epilogue, for two warpgroups that take tiles in turn.
//!
//! The outbox holds one tile in shared memory, as *slabs* of a few columns. A *courier* thread fills each
//! slab with its residual, a warpgroup overwrites that with results, and the courier ships them and fills
//! the slab for the next tile. So the warpgroups do only arithmetic.

use warpsmith_device::math::fma;
use warpsmith_device::tma::{self, CachePolicy, TensorMap};
use warpsmith_device::{Float, Mbarrier, Param, Shared, cp_async, opaque, rolled, warp};
use warpsmith_tile::{OperandTile, PerColumn, PerRow, RegisterTile, SharedLayout, SharedTile};

use super::{Bias, Epilogue, View};
use crate::gemm::hopper::WARPS_IN_GROUP;
use crate::math::{Activation, relu};

const ROWS: u32 = 128;
const SLAB_COLUMNS: usize = 32;
const SLAB_BYTES: u32 = ROWS * SLAB_COLUMNS as u32 * 2;

/// A warp's part of a slab: a strip from each half of the rows.
type Part = RegisterTile<32, SLAB_COLUMNS>;

/// The columns and rows that the courier moves at once.
pub const SLAB: [u32; 2] = [SLAB_COLUMNS as u32, ROWS];

/// Room for 128 rows by `COLUMNS` results. Tile number `round` belongs to warpgroup `round % 2`.
#[derive(Clone, Copy)]
pub struct Outbox<T, const COLUMNS: usize> {
    slabs: Shared<T>,
}

impl<T: Float, const COLUMNS: usize> Outbox<T, COLUMNS> {
    /// The slabs of a tile. Where they do not divide its columns, the last overlaps its neighbour.
    pub const SLABS: u32 = COLUMNS.div_ceil(SLAB_COLUMNS) as u32;
    /// Its shared memory: the slabs, each warp's copy of the bias, and the barriers.
    pub const BYTES: u32 = Self::SLABS * SLAB_BYTES + Self::BIAS_BYTES + 3 * Self::SLABS * 8;
    const BIAS_BYTES: u32 = 2 * WARPS_IN_GROUP * Self::BIAS_LEN * 2;
    const BIAS_LEN: u32 = if COLUMNS as u32 > ROWS { COLUMNS as u32 } else { ROWS };

    /// Readies the one at `memory`. Every thread of the block calls it, and a barrier follows.
    #[inline(always)]
    pub fn open(memory: Shared<u8>) -> Self {
        let outbox = Outbox { slabs: memory.cast() };
        if warp::uniform_index() == 1 && warp::elect() {
            for slab in 0..Self::SLABS {
                outbox.ready(0, slab).init(1);
                outbox.ready(1, slab).init(1);
                outbox.written(slab).init(WARPS_IN_GROUP);
            }
            Mbarrier::publish_init();
        }
        outbox
    }

    /// The courier hands a free slab to a round, with any residual of the tile at `at` in that map.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn offer(&self, round: u32, slab: u32, residual: Option<Param<TensorMap>>, at: [u32; 4]) {
        let ready = self.ready(round % 2, slab);
        let Some(map) = residual else { return ready.arrive() };
        ready.arrive_expecting(SLAB_BYTES);
        self.slab(slab).start_load_with(
            map,
            Self::corner(at, slab),
            ready,
            None,
            CachePolicy::EvictFirst,
        );
    }

    /// The courier waits for a slab's results, and starts storing them in the tile at `at`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn ship(&self, round: u32, slab: u32, out: Param<TensorMap>, at: [u32; 4]) {
        self.written(slab).wait(round % 2);
        self.slab(slab).start_store(out, Self::corner(at, slab));
    }

    /// One of the warpgroups' warps starts fetching the bias of its next tile.
    #[inline(always)]
    pub fn expect_bias(&self, warp: u32, bias: &Bias<T>, is_per_row: bool) {
        if is_per_row {
            PerColumn::<{ ROWS as usize }>::start_copy(self.biases(warp), bias.first, bias.len);
        } else {
            PerColumn::<COLUMNS>::start_copy(self.biases(warp), bias.first, bias.len);
        }
        cp_async::commit();
    }

    /// That warp finishes its strips of the upper and the lower half of a tile. If there are more sums
    /// than results, the right half of them multiplies the left.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn finish<const N: usize>(
        &self,
        round: u32,
        warp: u32,
        strips: [&RegisterTile<16, N>; 2],
        epilogue: &Epilogue<impl View>,
        bias_is_per_row: bool,
    ) {
        cp_async::wait::<0>();
        warp::sync();
        let mut next = Self::parts(strips, 0);
        for slab in rolled(0..Self::SLABS) {
            let [mut values, gates] = next;
            let biases = match epilogue.bias.is_present() & !bias_is_per_row {
                true => PerColumn::load(self.biases(warp).add(Self::first_column(slab))),
                false => PerColumn::splat(-0.0),
            };
            values.map_columns(&biases, |sum, bias| fma(sum, epilogue.scale, bias));
            if bias_is_per_row {
                let own = self.biases(warp).add(warp % WARPS_IN_GROUP * 16);
                values.map_rows(&PerRow::load_sixteens(own, ROWS / 2), |sum, bias| sum + bias);
            }
            values.map_batches::<32>(
                #[inline(always)]
                |batch| epilogue.activation.apply_many(batch),
            );
            if N > COLUMNS {
                values.map_with(&gates, |value, gate| value * gate);
            }
            self.write(round, slab, warp, &values, epilogue);

            // Registers cannot be indexed at run time. A `match` becomes one jump, where `if`s would put
            // a predicate on the moves of every part.
            next = match slab + 1 {
                2 if Self::SLABS > 2 => Self::parts(strips, 2),
                3 if Self::SLABS > 3 => Self::parts(strips, 3),
                4 if Self::SLABS > 4 => Self::parts(strips, 4),
                5 if Self::SLABS > 5 => Self::parts(strips, 5),
                _ => Self::parts(strips, 1),
            };
        }
    }

    /// A warp's sums for a slab, and those that multiply them.
    #[inline(always)]
    fn parts<const N: usize>(strips: [&RegisterTile<16, N>; 2], slab: usize) -> [Part; 2] {
        const { assert!(Self::SLABS <= 6, "the sums of more slabs do not fit in the registers") };
        let part = |first: usize| {
            let at = [0, first + Self::first_column(slab as u32) as usize];
            let mut part = Part::stacked(&[strips[0].part_from(at), strips[1].part_from(at)]);
            part.map(|sum| f32::from_bits(opaque(sum.to_bits())));
            part
        };
        [part(0), if N > COLUMNS { part(COLUMNS) } else { Part::ZERO }]
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write(
        &self,
        round: u32,
        slab: u32,
        warp: u32,
        values: &Part,
        epilogue: &Epilogue<impl View>,
    ) {
        self.ready(round % 2, slab).wait(round / 2 % 2);
        let staged = |half: usize| {
            self.slab(slab).rows(half as u32 * ROWS / 2 + warp % WARPS_IN_GROUP * 16, 16)
        };
        let mut strips = [values.part::<16, SLAB_COLUMNS>([0, 0]), values.part([1, 0])];
        if epilogue.residuals[0].is_present() {
            for half in 0..2 {
                let added = OperandTile::load(&staged(half)).widen();
                strips[half].map_with(&added, |value, added| value + added);
            }
            warp::sync();
        }
        if matches!(epilogue.then, Activation::Relu) {
            (0..2).for_each(|half| strips[half].map(relu));
        }
        for half in 0..2 {
            strips[half].narrow::<T>().store(&staged(half));
        }
        tma::fence_shared();
        warp::sync();
        if warp::elect() {
            self.written(slab).arrive();
        }
        warp::sync();
    }

    #[inline(always)]
    fn first_column(slab: u32) -> u32 {
        let first = slab * SLAB_COLUMNS as u32;
        if COLUMNS.is_multiple_of(SLAB_COLUMNS) {
            first
        } else {
            first.min((COLUMNS - SLAB_COLUMNS) as u32)
        }
    }

    /// Where a slab of the tile at `at` lies in a tensor map.
    #[inline(always)]
    fn corner([column, row, inner, outer]: [u32; 4], slab: u32) -> [i32; 4] {
        bytemuck::cast([column + Self::first_column(slab), row, inner, outer])
    }

    #[inline(always)]
    fn slab(&self, slab: u32) -> SharedTile<T> {
        SharedLayout::new(ROWS, SLAB_COLUMNS as u32).at(self.slabs.cast().add(slab * SLAB_BYTES))
    }

    #[inline(always)]
    fn biases(&self, warp: u32) -> Shared<T> {
        self.slabs.add(Self::SLABS * ROWS * SLAB_COLUMNS as u32 + warp * Self::BIAS_LEN)
    }

    /// Each warpgroup has its own: on a common one, it could take an older phase for the one it wants.
    #[inline(always)]
    fn ready(&self, group: u32, slab: u32) -> Mbarrier {
        self.barrier((1 + group) * Self::SLABS + slab)
    }

    #[inline(always)]
    fn written(&self, slab: u32) -> Mbarrier {
        self.barrier(slab)
    }

    #[inline(always)]
    fn barrier(&self, index: u32) -> Mbarrier {
        Mbarrier::at(self.biases(2 * WARPS_IN_GROUP).cast::<u64>().add(index))
    }
}
