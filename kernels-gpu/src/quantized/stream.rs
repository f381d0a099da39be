//! A warp's lines of blocks, on their way through its registers and its own shared memory.
//!
//! Global memory is read in whole sectors. A format then picks its bytes from shared
//! memory, where that is cheap.

use core::marker::PhantomData;

use bytemuck::Pod;
use warpsmith_device::{Global, Shared, warp};
use warpsmith_tile::Strip;

use super::{Block, Blocks, Format, Pair, Planes, RUN};

/// The weights of a line in one step.
pub const STEP: u32 = 256;
/// The lines of a warp: two strips, of which a lane has one line each.
pub const LINES: u32 = 16;

pub(super) const STEP_PAIRS: u32 = STEP / (2 * RUN as u32);

/// The lanes that share a line.
pub(super) const QUARTERS: u32 = 4;

/// A lane's share of one line of a step, with room for the widest format.
#[derive(Clone, Copy)]
struct Share {
    codes: [[u32; 4]; 4],
    head: [[u32; 2]; 6],
}

pub(super) struct Stream<F> {
    /// This lane's first pieces of the step that is fetched next.
    next: [Blocks; 2],
    /// The blocks of a line from there to the end, which may be passed.
    left: i32,
    /// The step that was fetched last.
    shares: [Share; 2],
    /// This lane's line of the first strip.
    staged: Shared<u8>,
    quarter: u32,
    format: PhantomData<F>,
}

impl<F: Format> Stream<F> {
    pub const BLOCKS: u32 = STEP / F::GEOMETRY.weights as u32;
    const CODE_BYTES: u32 = F::GEOMETRY.plane_bytes()[0] as u32;
    const HEAD_BYTES: u32 = F::GEOMETRY.plane_bytes()[1] as u32;
    /// The widest access that every head is aligned to, if a step has one for each lane.
    const HEAD_UNIT: u32 =
        1 << (Self::HEAD_BYTES | if Self::BLOCKS > 1 { 8 } else { 4 }).trailing_zeros();
    /// A staged line has its codes and then its heads.
    const PITCH: u32 = pitch(Self::BLOCKS * F::GEOMETRY.bytes as u32);
    pub const SHARED_BYTES: u32 = LINES * Self::PITCH;

    /// For so many `blocks` of each line, which `line` gives from its strip and its place there.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn new(line: impl Fn(usize, u32) -> Blocks, blocks: u32, memory: Shared<u8>) -> Self {
        let [row, quarter] = Strip::<u8>::own_place();
        let own = |Blocks { codes, heads }| Blocks {
            codes: codes.add(16 * quarter),
            heads: heads.add(Self::HEAD_UNIT * quarter),
        };
        Stream {
            next: [own(line(0, row)), own(line(1, row))],
            left: blocks as i32,
            shares: [Share { codes: [[0; 4]; 4], head: [[0; 2]; 6] }; 2],
            // Neighbouring lines are written together, so they lie half the banks apart.
            staged: memory.add((row % 2 * 4 + row / 2) * Self::PITCH),
            quarter,
            format: PhantomData,
        }
    }

    /// Starts a step on its way to L2: the next, or one so far `ahead` of it.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn prefetch(&self, ahead: u32) {
        if self.left >= ((ahead + 1) * Self::BLOCKS) as i32 {
            for strip in 0..2 {
                let Blocks { codes, heads } =
                    self.next[strip].skip::<F>((ahead * Self::BLOCKS).into());
                for turn in 0..Self::BLOCKS * Self::CODE_BYTES / (16 * QUARTERS) {
                    codes.add(turn * 16 * QUARTERS).prefetch();
                }
                if self.quarter % QUARTERS * Self::HEAD_UNIT < Self::BLOCKS * Self::HEAD_BYTES {
                    heads.prefetch();
                }
            }
        }
    }

    /// Starts the next step on its way to the registers. Past the end, they keep what they have.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn fetch(&mut self) {
        let (quarter, blocks) =
            (self.quarter, if Self::BLOCKS == 1 { 1 } else { Self::BLOCKS.min(self.left as u32) });
        if self.left <= 0 {
            return;
        }
        for strip in 0..2 {
            let (Blocks { codes, heads }, share) = (self.next[strip], &mut self.shares[strip]);
            Self::for_each_piece(quarter, [Self::CODE_BYTES, 16], blocks, |turn, _, past| {
                let [a, b, c, d] = codes.add(past).cast().load_once();
                share.codes[turn] = [a, b, c, d];
            });
            Self::for_each_piece(
                quarter,
                [Self::HEAD_BYTES, Self::HEAD_UNIT],
                blocks,
                |turn, _, past| {
                    share.head[turn] = Self::load_unit(heads.add(past));
                },
            );
            let [code_bytes, head_bytes] =
                [Self::CODE_BYTES, Self::HEAD_BYTES].map(|bytes| u64::from(Self::BLOCKS * bytes));
            self.next[strip] =
                Blocks { codes: codes.stepped(code_bytes), heads: heads.stepped(head_bytes) };
        }
        self.left -= Self::BLOCKS as i32;
    }

    /// Moves that on to shared memory.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn stage(&self) {
        warp::sync();
        for strip in 0..2 {
            let (Staged { codes, heads }, share) = (self.staged(strip, 0), &self.shares[strip]);
            Self::for_each_piece(
                self.quarter,
                [Self::CODE_BYTES, 16],
                Self::BLOCKS,
                |turn, own, past| {
                    codes.add(own + past).cast().store(share.codes[turn]);
                },
            );
            Self::for_each_piece(
                self.quarter,
                [Self::HEAD_BYTES, Self::HEAD_UNIT],
                Self::BLOCKS,
                |turn, own, past| {
                    let (to, unit) = (heads.add(own + past), share.head[turn]);
                    match Self::HEAD_UNIT {
                        1 => to.store(unit[0] as u8),
                        2 => to.cast().store(unit[0] as u16),
                        4 => to.cast().store(unit[0]),
                        _ => to.cast().store(unit),
                    }
                },
            );
        }
        warp::sync();
    }

    /// A pair of runs of the staged step, in this lane's line of a strip.
    #[inline(always)]
    pub fn pair(&self, strip: usize, pair: u32) -> Pair {
        F::pair(Block::new(self.staged(strip, pair / F::PAIRS)), pair % F::PAIRS)
    }

    /// Only its scales.
    #[inline(always)]
    pub fn scales(&self, strip: usize, pair: u32) -> Pair {
        F::pair(Block::new(HeadOnly(self.staged(strip, pair / F::PAIRS))), pair % F::PAIRS)
    }

    /// Only this lane's quarter of each run's codes, in the place of the first.
    #[inline(always)]
    pub fn own_codes(&self, strip: usize, pair: u32) -> Pair {
        F::pair(
            Block::new(QuarterOfCodes(self.staged(strip, pair / F::PAIRS), self.quarter)),
            pair % F::PAIRS,
        )
    }

    /// Visits a lane's pieces of `unit` bytes, among the first `blocks` in a plane. Each has its
    /// turn, and lies a constant past the lane's first.
    #[inline(always)]
    fn for_each_piece(
        quarter: u32,
        [block_bytes, unit]: [u32; 2],
        blocks: u32,
        mut visit: impl FnMut(usize, u32, u32),
    ) {
        for turn in 0..(Self::BLOCKS * block_bytes).div_ceil(QUARTERS * unit) {
            let (own, past) = (quarter % QUARTERS * unit, turn * QUARTERS * unit);
            if own + past < blocks * block_bytes {
                visit(turn as usize, own, past);
            }
        }
    }

    #[inline(always)]
    fn load_unit(from: Global<u8>) -> [u32; 2] {
        match Self::HEAD_UNIT {
            1 => [from.load().into(), 0],
            2 => [from.cast::<u16>().load().into(), 0],
            4 => [from.cast().load(), 0],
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

/// For lines of so many bytes. An odd number of vectors spreads a strip's lines over the banks.
pub(super) const fn pitch(bytes: u32) -> u32 {
    16 * (bytes.div_ceil(16) | 1)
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
    fn head<N: Pod>(self, at: u32) -> N {
        self.heads.add(at).cast().load()
    }
}

/// One with zeros for its codes, which cost no loads.
#[derive(Clone, Copy)]
struct HeadOnly(Staged);

impl Planes for HeadOnly {
    #[inline(always)]
    fn vector(self, _: u32) -> [u32; 4] {
        [0; 4]
    }

    #[inline(always)]
    fn head<N: Pod>(self, at: u32) -> N {
        self.0.head(at)
    }
}

/// One with zeros for all but a quarter of each run's codes.
#[derive(Clone, Copy)]
struct QuarterOfCodes(Staged, u32);

impl Planes for QuarterOfCodes {
    #[inline(always)]
    fn vector(self, at: u32) -> [u32; 4] {
        [self.0.codes.add(4 * self.1).add(at).cast().load(), 0, 0, 0]
    }

    #[inline(always)]
    fn head<N: Pod>(self, _: u32) -> N {
        N::zeroed()
    }

    #[inline(always)]
    fn code_bits(self, at: u32) -> u16 {
        self.0.head::<u16>(at) >> (4 * self.1)
    }
}
