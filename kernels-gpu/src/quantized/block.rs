//! What all formats have in common: blocks in two planes, decoded two runs at a time.
//!
//! In a file, blocks of 17 to 210 bytes follow each other, so no wide load of one is aligned. Each
//! is therefore cut in two when it is loaded. Its *codes*, whole vectors of 16 bytes, go to one
//! plane, [interleaved](super::interleave); its *head*, the scales before and after them, goes to another.

use core::marker::PhantomData;
use core::ops::Range;

use bytemuck::Pod;
use warpsmith_device::{Float, Global, f16};

use super::{Codes, Pair};

/// The weights of a run: neighbours with one scale, whose codes come from the same 16 bytes.
pub const RUN: usize = 16;

/// The sizes of a format's blocks.
#[derive(Clone, Debug)]
pub struct Geometry {
    /// The weights of a block.
    pub weights: usize,
    /// The neighbours among them that have one scale: a run, or a pair.
    pub scaled: usize,
    /// Whether they have an offset too.
    pub has_offset: bool,
    /// Its bytes.
    pub bytes: usize,
    /// Which of them are its codes.
    pub codes: Range<usize>,
}

impl Geometry {
    /// The bytes of a block in the plane of codes, and in that of heads.
    pub const fn plane_bytes(&self) -> [usize; 2] {
        let codes = self.codes.end - self.codes.start;
        [codes, self.bytes - codes]
    }
}

/// The layout of one type of block.
pub trait Format: Sized + 'static {
    /// Its sizes.
    const GEOMETRY: Geometry;

    /// The pairs of runs in a block.
    const PAIRS: u32 = (Self::GEOMETRY.weights / RUN / 2) as u32;

    /// Decodes the pair with this number.
    fn pair(block: Block<Self, impl Planes>, pair: u32) -> Pair;
}

/// The memory of one block: on a GPU, or in slices of the host.
pub trait Planes: Copy {
    /// The 16 bytes at a multiple of 16 among the codes.
    fn vector(self, at: u32) -> [u32; 4];

    /// An aligned number of the head.
    fn head<N: Pod>(self, at: u32) -> N;

    /// Two bytes of it that have a bit for each code of a run.
    #[inline(always)]
    fn code_bits(self, at: u32) -> u16 {
        self.head(at)
    }

    /// The value of an f16.
    #[inline(always)]
    fn widen(self, half: f16) -> f32 {
        Float::to_f32(half)
    }
}

/// Blocks in global memory, from a first one on.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    /// The plane of codes.
    pub codes: Global<u8>,
    /// The plane of heads.
    pub heads: Global<u8>,
}

impl Blocks {
    /// The blocks from the one with this number on.
    #[inline(always)]
    pub(super) fn skip<F: Format>(self, blocks: u64) -> Self {
        let [codes, heads] = const { F::GEOMETRY.plane_bytes() };
        Self {
            codes: self.codes.add(blocks * codes as u64),
            heads: self.heads.add(blocks * heads as u64),
        }
    }

    /// Starts about the codes of a pair, and its head, on their way to L2.
    #[inline(always)]
    pub(super) fn prefetch<F: Format>(self, pair: u32) {
        let (block, [codes, _]) =
            (self.skip::<F>(u64::from(pair / F::PAIRS)), F::GEOMETRY.plane_bytes());
        block.codes.add(pair % F::PAIRS * (codes as u32 / F::PAIRS)).prefetch();
        block.heads.prefetch();
    }

    /// A pair of runs, counted through the blocks.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn pair<F: Format>(self, pair: u32) -> Pair {
        F::pair(Block::new(self.skip::<F>(u64::from(pair / F::PAIRS))), pair % F::PAIRS)
    }
}

impl Planes for Blocks {
    #[inline(always)]
    fn vector(self, at: u32) -> [u32; 4] {
        self.codes.add(at).cast().load_readonly()
    }

    #[inline(always)]
    fn head<N: Pod>(self, at: u32) -> N {
        self.heads.add(at).cast().load_readonly()
    }
}

/// A block, whose bytes are addressed as they lie in a file.
pub struct Block<F, P>(P, PhantomData<F>);

impl<F: Format, P: Planes> Block<F, P> {
    /// The block in these planes.
    #[inline(always)]
    pub fn new(planes: P) -> Self {
        Self(planes, PhantomData)
    }

    /// Sixteen bytes of codes.
    #[inline(always)]
    pub fn codes(&self, at: u32) -> Codes {
        Codes::new(self.0.vector(at - F::GEOMETRY.codes.start as u32))
    }

    /// Sixteen codes of one bit, from two bytes of the head.
    #[inline(always)]
    pub fn one_bit_codes(&self, at: u32) -> Codes {
        Codes::from_bits(self.0.code_bits(Self::in_head(at)).into())
    }

    /// `width` bits of a byte of the head, from bit `first` on.
    #[inline(always)]
    pub fn bits(&self, at: u32, first: u32, width: u32) -> u32 {
        u32::from(self.0.head::<u8>(Self::in_head(at))) >> first & ((1 << width) - 1)
    }

    /// Two bytes of the head.
    #[inline(always)]
    pub fn two_bytes(&self, at: u32) -> u32 {
        self.0.head::<u16>(Self::in_head(at)).into()
    }

    /// A head of four words.
    #[inline(always)]
    pub fn words(&self) -> [u32; 4] {
        self.0.head(0)
    }

    /// An f16 of the head.
    #[inline(always)]
    pub fn half(&self, at: u32) -> f32 {
        self.widen(self.0.head(Self::in_head(at)))
    }

    /// The value of the f16 with these bits.
    #[inline(always)]
    pub fn widen(&self, bits: u16) -> f32 {
        self.0.widen(f16::from_bits(bits))
    }

    #[inline(always)]
    fn in_head(at: u32) -> u32 {
        let Range { start, end } = F::GEOMETRY.codes;
        if at < start as u32 { at } else { at - (end - start) as u32 }
    }
}
