//! What all formats have in common: blocks in two planes, decoded a run at a time.
//!
//! In a file, blocks of 17 to 210 bytes follow each other, so no wide load of one is aligned. Each
//! is therefore cut in two when it is loaded. Its *codes*, whole vectors of 16 bytes, go to one
//! plane; its *head*, the scales before and after them, goes to another.

use core::marker::PhantomData;
use core::ops::{BitOr, Range};

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Global, f16};

/// The weights of a run: neighbours with one scale, whose codes come from the same 16 bytes.
pub const RUN: usize = 16;

/// The sizes of a format's blocks.
#[derive(Clone, Debug)]
pub struct Geometry {
    /// The weights of a block.
    pub weights: usize,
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

    /// The runs of a block.
    const RUNS: u32 = (Self::GEOMETRY.weights / RUN) as u32;

    /// Decodes the run with this number.
    fn run(block: Block<Self, impl Planes>, run: u32) -> CodedRun;
}

/// The memory of one block: on a GPU, or in slices of the host.
pub trait Planes: Copy {
    /// The 16 bytes at a multiple of 16 among the codes.
    fn vector(self, at: u32) -> [u32; 4];

    /// A byte of the head.
    fn byte(self, at: u32) -> u8;

    /// Two bytes at an even place of the head.
    fn pair(self, at: u32) -> u16;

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

    /// The weights of a run, counted through the blocks.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn weights<F: Format>(self, run: u32) -> [f32; RUN] {
        F::run(Block::new(self.skip::<F>(u64::from(run / F::RUNS))), run % F::RUNS).weights()
    }
}

impl Planes for Blocks {
    #[inline(always)]
    fn vector(self, at: u32) -> [u32; 4] {
        self.codes.add(at).cast().load_readonly()
    }

    #[inline(always)]
    fn byte(self, at: u32) -> u8 {
        self.heads.add(at).load_readonly()
    }

    #[inline(always)]
    fn pair(self, at: u32) -> u16 {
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
        Codes(self.0.vector(at - F::GEOMETRY.codes.start as u32))
    }

    /// `width` bits of a byte of the head, from bit `first` on.
    #[inline(always)]
    pub fn bits(&self, at: u32, first: u32, width: u32) -> u32 {
        u32::from(self.0.byte(Self::in_head(at))) >> first & ((1 << width) - 1)
    }

    /// Two bytes of the head.
    #[inline(always)]
    pub fn pair(&self, at: u32) -> u32 {
        self.0.pair(Self::in_head(at)).into()
    }

    /// An f16 of the head.
    #[inline(always)]
    pub fn half(&self, at: u32) -> f32 {
        self.0.widen(f16::from_bits(self.0.pair(Self::in_head(at))))
    }

    #[inline(always)]
    fn in_head(at: u32) -> u32 {
        let Range { start, end } = F::GEOMETRY.codes;
        if at < start as u32 { at } else { at - (end - start) as u32 }
    }
}

/// Sixteen unsigned bytes, worked on four at a time.
#[derive(Clone, Copy)]
pub struct Codes([u32; 4]);

/// The lowest bit of each byte of a word.
const EACH_BYTE: u32 = 0x0101_0101;

impl Codes {
    /// One byte, 0 or 1, for each of the low 16 bits of `bits`.
    #[inline(always)]
    pub fn from_bits(bits: u32) -> Self {
        let spread = |first: u32| ((bits >> first & 0xf) * 0x0020_4081) & EACH_BYTE;
        Self([spread(0), spread(4), spread(8), spread(12)])
    }

    /// `width` bits of each byte, from bit `first` on.
    #[inline(always)]
    pub fn bits(self, first: u32, width: u32) -> Self {
        self.map(|word| (word >> first) & (((1 << width) - 1) * EACH_BYTE))
    }

    /// Each byte, moved up by a number of bits that it has room for.
    #[inline(always)]
    pub fn raised(self, bits: u32) -> Self {
        self.map(|word| word << bits)
    }

    /// Signed bytes, as 128 more than their values.
    #[inline(always)]
    pub fn biased(self) -> Self {
        self.map(|word| word ^ (0x80 * EACH_BYTE))
    }

    /// The entries of `table` that the bytes name, [`biased`](Self::biased).
    #[inline(always)]
    pub fn looked_up(self, table: [i8; 16]) -> Self {
        // In two words, for an array that is indexed at run time would leave the registers.
        let [low, high]: [u64; 2] = bytemuck::must_cast(table);
        let entry = |code: u8| (if code < 8 { low } else { high } >> (8 * (code & 7))) as u8;
        let entries = |[a, b, c, d]: [u8; 4]| [entry(a), entry(b), entry(c), entry(d)];
        self.map(|word| u32::from_le_bytes(entries(word.to_le_bytes()))).biased()
    }

    /// The run whose weights are `scale * (code - zero)`.
    #[inline(always)]
    pub fn around(self, zero: u8, scale: f32) -> CodedRun {
        CodedRun { codes: bytemuck::must_cast(self.0), zero: as_float(zero), scale, offset: -0.0 }
    }

    /// The run whose weights are `scale * code + offset`.
    #[inline(always)]
    pub fn above(self, offset: f32, scale: f32) -> CodedRun {
        CodedRun { offset, ..self.around(0, scale) }
    }

    #[inline(always)]
    fn map(self, f: impl Fn(u32) -> u32) -> Self {
        Self([f(self.0[0]), f(self.0[1]), f(self.0[2]), f(self.0[3])])
    }
}

impl BitOr for Codes {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, Self([a, b, c, d]): Self) -> Self {
        Self([self.0[0] | a, self.0[1] | b, self.0[2] | c, self.0[3] | d])
    }
}

/// Weights that are `scale * (code - zero) + offset`.
#[derive(Clone, Copy, Default)]
pub struct CodedRun {
    codes: [u8; RUN],
    zero: f32,
    scale: f32,
    offset: f32,
}

impl CodedRun {
    /// Their values, rounded once.
    #[inline(always)]
    pub fn weights(&self) -> [f32; RUN] {
        let mut weights = [0.0; RUN];
        for i in 0..RUN {
            weights[i] = fma(self.scale, as_float(self.codes[i]) - self.zero, self.offset);
        }
        weights
    }
}

/// `2^23 + code`, with no conversion, which a GPU does at an eighth of the rate of an addition.
#[inline(always)]
fn as_float(code: u8) -> f32 {
    f32::from_bits(0x4b00_0000 | u32::from(code))
}
