//! A warp's lines of blocks, on their way through its own shared memory.
//!
//! Global memory is read in whole sectors. A format then picks its bytes from shared
//! memory, where that is cheap.

use core::marker::PhantomData;

use warpsmith_device::{Global, Shared, warp};
use warpsmith_tile::Strip;

use super::{Block, Blocks, Format, Pair, Planes, RUN};

/// The weights of a line in one step.
pub const STEP: u32 = 256;

pub(super) const STEP_PAIRS: u32 = STEP / (2 * RUN as u32);

/// The lanes that share a line.
pub(super) const QUARTERS: u32 = 4;

/// A lane's share of one line of a step, with room for the widest format.
#[derive(Clone, Copy)]
struct Share {
    codes: [[u32; 4]; 4],
    head: [u32; 6],
}

/// `STRIPS` times 8 lines, of which a lane has one in each strip.
pub(super) struct Stream<F, const STRIPS: usize> {
    lines: [Blocks; STRIPS],
    blocks_of_line: u32,
    /// This lane's line of the first strip.
    staged: Shared<u8>,
    quarter: u32,
    format: PhantomData<F>,
}

impl<F: Format, const STRIPS: usize> Stream<F, STRIPS> {
    const BLOCKS: u32 = STEP / F::GEOMETRY.weights as u32;
    const CODE_BYTES: u32 = F::GEOMETRY.plane_bytes()[0] as u32;
    const HEAD_BYTES: u32 = F::GEOMETRY.plane_bytes()[1] as u32;
    /// The widest access that every head is aligned to.
    const HEAD_UNIT: u32 = 1 << (Self::HEAD_BYTES | 4).trailing_zeros();
    /// A staged line has its codes and then its heads. An odd number of vectors spreads a strip's lines
    /// over the banks.
    const PITCH: u32 = 16 * ((Self::BLOCKS * F::GEOMETRY.bytes as u32).div_ceil(16) | 1);
    pub const SHARED_BYTES: u32 = 8 * STRIPS as u32 * Self::PITCH;

    /// `line` gives a line's blocks from its strip and its place there.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn new(
        line: impl Fn(usize, u32) -> Blocks,
        blocks_of_line: u32,
        memory: Shared<u8>,
    ) -> Self {
        let [row, quarter] = Strip::<u8>::own_place();
        let mut lines = [line(0, row); STRIPS];
        for strip in 1..STRIPS {
            lines[strip] = line(strip, row);
        }
        Stream {
            lines,
            blocks_of_line,
            staged: memory.add(row * Self::PITCH),
            quarter,
            format: PhantomData,
        }
    }

    /// Starts a step on its way to L2.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn prefetch(&self, step: u32) {
        let own = self.quarter * Self::BLOCKS * Self::CODE_BYTES / QUARTERS;
        if own < self.blocks_in(step) * Self::CODE_BYTES {
            for strip in 0..STRIPS {
                let Blocks { codes, heads } =
                    self.lines[strip].skip::<F>((step * Self::BLOCKS).into());
                codes.add(own).prefetch();
                heads.prefetch();
            }
        }
    }

    /// Brings a step to shared memory. Past the end of the lines it has zeros, which are weights of 0.
    #[inline(always)]
    pub fn stage(&self, step: u32) {
        let shares = self.fetch(step);
        warp::sync();
        self.store(&shares);
        warp::sync();
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn fetch(&self, step: u32) -> [Share; STRIPS] {
        let (mut shares, blocks) =
            ([Share { codes: [[0; 4]; 4], head: [0; 6] }; STRIPS], self.blocks_in(step));
        for strip in 0..STRIPS {
            let Blocks { codes, heads } = self.lines[strip].skip::<F>((step * Self::BLOCKS).into());
            self.for_each_piece(Self::CODE_BYTES, 16, blocks, |turn, own, past| {
                let [a, b, c, d] = codes.add(own).add(past).cast().load_once();
                shares[strip].codes[turn] = [a, b, c, d];
            });
            self.for_each_piece(Self::HEAD_BYTES, Self::HEAD_UNIT, blocks, |turn, own, past| {
                shares[strip].head[turn] = Self::load_unit(heads.add(own).add(past));
            });
        }
        shares
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn store(&self, shares: &[Share; STRIPS]) {
        for strip in 0..STRIPS {
            let (Staged { codes, heads }, share) = (self.staged(strip, 0), &shares[strip]);
            self.for_each_piece(Self::CODE_BYTES, 16, Self::BLOCKS, |turn, own, past| {
                codes.add(own + past).cast().store(share.codes[turn]);
            });
            self.for_each_piece(
                Self::HEAD_BYTES,
                Self::HEAD_UNIT,
                Self::BLOCKS,
                |turn, own, past| {
                    let (to, unit) = (heads.add(own + past), share.head[turn]);
                    match Self::HEAD_UNIT {
                        1 => to.store(unit as u8),
                        2 => to.cast().store(unit as u16),
                        _ => to.cast().store(unit),
                    }
                },
            );
        }
    }

    /// A pair of runs of the staged step, in this lane's line of a strip.
    #[inline(always)]
    pub fn pair(&self, strip: usize, pair: u32) -> Pair {
        let pair = pair % STEP_PAIRS;
        F::pair(Block::new(self.staged(strip, pair / F::PAIRS)), pair % F::PAIRS)
    }

    #[inline(always)]
    fn blocks_in(&self, step: u32) -> u32 {
        self.blocks_of_line.saturating_sub(step * Self::BLOCKS).min(Self::BLOCKS)
    }

    /// Visits this lane's pieces of `unit` bytes, among the first `blocks` in a plane. Each has its
    /// turn, and lies a constant past the lane's first.
    #[inline(always)]
    fn for_each_piece(
        &self,
        block_bytes: u32,
        unit: u32,
        blocks: u32,
        mut visit: impl FnMut(usize, u32, u32),
    ) {
        for turn in 0..(Self::BLOCKS * block_bytes).div_ceil(QUARTERS * unit) {
            let (own, past) = (self.quarter * unit, turn * QUARTERS * unit);
            if own + past < blocks * block_bytes {
                visit(turn as usize, own, past);
            }
        }
    }

    #[inline(always)]
    fn load_unit(from: Global<u8>) -> u32 {
        match Self::HEAD_UNIT {
            1 => from.load().into(),
            2 => from.cast::<u16>().load().into(),
            _ => from.cast().load(),
        }
    }

    #[inline(always)]
    fn staged(&self, strip: usize, block: u32) -> Staged {
        let line = self.staged.add(8 * strip as u32 * Self::PITCH);
        let heads = line.add(Self::BLOCKS * Self::CODE_BYTES);
        Staged {
            codes: line.add(block * Self::CODE_BYTES),
            heads: heads.add(block * Self::HEAD_BYTES),
        }
    }
}

/// A block in shared memory.
#[derive(Clone, Copy)]
struct Staged {
    codes: Shared<u8>,
    heads: Shared<u8>,
}

impl Planes for Staged {
    #[inline(always)]
    fn vector(self, at: u32) -> [u32; 4] {
        self.codes.add(at).cast().load()
    }

    #[inline(always)]
    fn byte(self, at: u32) -> u8 {
        self.heads.add(at).load()
    }

    #[inline(always)]
    fn two_bytes(self, at: u32) -> u16 {
        self.heads.add(at).cast().load()
    }
}
