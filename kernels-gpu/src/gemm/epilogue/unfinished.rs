//! Hopper's way out for the widest tile with a costly epilogue: sums wait in registers as f32, and are
//! finished and stored a piece at a time while the next tile is being multiplied.
//!
//! The bias and the residual come to shared memory beforehand, and each piece of the residual is
//! overwritten there by its results.

use warpsmith_device::math::fma;
use warpsmith_device::tma::{self, CachePolicy, TensorMap};
use warpsmith_device::{Float, Mbarrier, Param, Shared, cp_async, opaque, rolled, warp};
use warpsmith_tile::{OperandTile, PerColumn, RegisterTile, SharedLayout, SharedTile};

use super::{Bias, Epilogue, View};

const ROWS: usize = 16;
const PIECE_COLUMNS: usize = 32;
const PIECE_BYTES: u32 = (ROWS * PIECE_COLUMNS * 2) as u32;
/// As many as fit in the registers beside the sums of the next tile.
const MAX_PIECES: usize = 4;

type Piece = RegisterTile<ROWS, PIECE_COLUMNS>;

/// The columns and rows that a warp stores at once.
pub const UNFINISHED_TILE: [u32; 2] = [PIECE_COLUMNS as u32, ROWS as u32];

/// The sums of 16 rows by `COLUMNS` results that a warp has yet to finish. If `GATED`, each has a
/// second sum that multiplies it.
pub struct Unfinished<T, const COLUMNS: usize, const GATED: bool> {
    sums: [Piece; MAX_PIECES],
    gates: [Piece; MAX_PIECES],
    next: u32,
    /// Where the next piece goes in the tensor map.
    at: [i32; 4],
    pieces: Shared<u8>,
    biases: Shared<T>,
    /// Counts the residual's bytes, in one phase for each fill.
    arrival: Mbarrier,
    parity: u32,
}

impl<T: Float, const COLUMNS: usize, const GATED: bool> Unfinished<T, COLUMNS, GATED> {
    /// The pieces of a full one.
    pub const PIECES: u32 = (COLUMNS / PIECE_COLUMNS) as u32;
    /// The shared memory of one warp.
    pub const BYTES: u32 = Self::PIECES * PIECE_BYTES + Self::REST_BYTES;
    /// The bias, and the barrier.
    const REST_BYTES: u32 = 2 * COLUMNS as u32 + 16;

    /// An empty one for one of the `warps` whose [`BYTES`](Self::BYTES) start at `memory`.
    #[inline(always)]
    pub fn new(memory: Shared<u8>, warp: u32, warps: u32) -> Self {
        let bytes = Self::PIECES * PIECE_BYTES;
        let biases = memory.add(warps * bytes + warp * Self::REST_BYTES).cast::<T>();
        let arrival = Mbarrier::at(biases.add(COLUMNS as u32).cast());
        if warp::elect() {
            arrival.init(1);
            Mbarrier::publish_init();
        }
        warp::sync();
        Unfinished {
            sums: [Piece::ZERO; MAX_PIECES],
            gates: [Piece::ZERO; MAX_PIECES],
            next: Self::PIECES,
            at: [0; 4],
            pieces: memory.add(warp * bytes),
            biases,
            arrival,
            parity: 0,
        }
    }

    /// While it is empty, starts fetching the bias of its next sums.
    #[inline(always)]
    pub fn expect_bias(&self, bias: &Bias<T>) {
        PerColumn::<COLUMNS>::start_copy(self.biases, bias.first, bias.len);
        cp_async::commit();
    }

    /// The same for their residual, which lies at `at` in a map like that of the output.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn expect_residual(&self, map: Param<TensorMap>, [column, row, inner, outer]: [u32; 4]) {
        if warp::elect() {
            tma::wait_stores::<0>();
            self.arrival.arrive_expecting(Self::PIECES * PIECE_BYTES);
            for piece in 0..Self::PIECES {
                let at = [column + piece * PIECE_COLUMNS as u32, row, inner, outer];
                self.staged(piece).start_load_with::<4>(
                    map,
                    bytemuck::cast(at),
                    self.arrival,
                    None,
                    CachePolicy::EvictFirst,
                );
            }
        }
        warp::sync();
    }

    /// Takes the sums from column `first` on, whose gates lie half the tile further. They go to `at`.
    #[inline(always)]
    pub fn fill<const N: usize>(
        &mut self,
        sums: &RegisterTile<ROWS, N>,
        first: usize,
        at: [u32; 4],
    ) {
        for piece in 0..Self::PIECES as usize {
            let column = first + piece * PIECE_COLUMNS;
            self.sums[piece] = sums.part_from([0, column]);
            if GATED {
                self.gates[piece] = sums.part_from([0, N / 2 + column]);
            }
        }
        (self.next, self.at) = (0, bytemuck::cast(at));
    }

    /// Finishes up to `pieces` more, and starts storing them.
    #[inline(always)]
    pub fn store(&mut self, pieces: u32, epilogue: &Epilogue<impl View>, out: Param<TensorMap>) {
        // A count that the compiler could see into would get a copy of the code for each value.
        for _ in rolled(0..opaque(pieces.min(Self::PIECES - self.next))) {
            self.store_one(epilogue, out);
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn store_one(&mut self, epilogue: &Epilogue<impl View>, out: Param<TensorMap>) {
        // The two share a counter, so a wait for each piece would also be one for the last one's store.
        if self.next == 0 {
            cp_async::wait::<0>();
            tma::wait_stores::<0>();
            if epilogue.residuals[0].is_present() {
                self.arrival.wait(self.parity);
                self.parity ^= 1;
            }
            warp::sync();
        }
        let biases = match epilogue.bias.is_present() {
            true => PerColumn::load(self.biases.add(self.next * PIECE_COLUMNS as u32)),
            false => PerColumn::splat(-0.0),
        };
        let mut values = self.next_of(&self.sums);
        values.map_columns(&biases, |sum, bias| fma(sum, epilogue.scale, bias));
        values.map_batches::<16>(
            #[inline(always)]
            |batch| epilogue.activation.apply_many(batch),
        );
        if GATED {
            values.map_with(&self.next_of(&self.gates), |value, gate| value * gate);
        }
        let staged = self.staged(self.next);
        if epilogue.residuals[0].is_present() {
            values.map_with(&OperandTile::load(&staged).widen(), |value, added| value + added);
            warp::sync();
        }
        values.narrow::<T>().store(&staged);
        tma::fence_shared();
        warp::sync();
        if warp::elect() {
            staged.start_store(out, self.at);
        }
        self.next += 1;
        self.at[0] += PIECE_COLUMNS as i32;
    }

    /// Registers cannot be indexed at run time. A `match` becomes one jump, where `if`s would put a
    /// predicate on the moves of every piece.
    #[inline(always)]
    fn next_of(&self, pieces: &[Piece; MAX_PIECES]) -> Piece {
        let mut chosen = Piece::ZERO;
        let mut take = |piece: usize| {
            chosen.map_with(&pieces[piece], |_, sum| f32::from_bits(opaque(sum.to_bits())));
        };
        match self.next {
            1 => take(1),
            2 if Self::PIECES > 2 => take(2),
            3 if Self::PIECES > 3 => take(3),
            _ => take(0),
        }
        chosen
    }

    #[inline(always)]
    fn staged(&self, piece: u32) -> SharedTile<T> {
        let layout = SharedLayout::new(ROWS as u32, PIECE_COLUMNS as u32);
        layout.at(self.pieces.add(piece * PIECE_BYTES))
    }
}
