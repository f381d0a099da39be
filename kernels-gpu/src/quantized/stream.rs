//! A warp's lines of blocks, on their way through its own shared memory: this turn's step, and the next's.

use core::marker::PhantomData;

use bytemuck::Pod;
use warpsmith_device::{Global, Shared, cp_async, opaque, warp};
use warpsmith_tile::{SharedRows, SharedStrip, Strip};

use super::product::{LINES, STEP, Task};
use super::{Block, Format, Pair, Planes};

const VECTOR: u32 = 16;
/// The lanes that copy a panel of one line, or of one token.
pub(super) const PANEL_LANES: u32 = SharedRows::PANEL / VECTOR;
/// So a lane copies codes from so many lines.
const OWN_LINES: usize = (LINES * PANEL_LANES / warp::SIZE) as usize;

/// A step of the widest format has so many vectors of codes in a line.
const MOST_VECTORS: usize = 16;

pub(super) struct Stream<F> {
    memory: Shared<u8>,
    /// This lane's first vector of codes in each of its lines, and the bytes from there to the end of the warp's work.
    codes: [Global<u8>; OWN_LINES],
    code_bytes: i32,
    /// The same for the first head of the line of its [share](head_share).
    heads: Global<u8>,
    head_bytes: i32,
    splits: u32,
    format: PhantomData<F>,
}

/// The line whose heads this lane copies and reads, and which of the two lanes that do so it is.
#[inline(always)]
pub(super) fn head_share() -> [u32; 2] {
    [warp::lane() % LINES, warp::lane() / LINES]
}

impl<F: Format> Stream<F> {
    const BLOCKS: u32 = STEP / F::GEOMETRY.weights as u32;
    const BLOCK_CODES: u32 = F::GEOMETRY.plane_bytes()[0] as u32;
    const BLOCK_HEAD: u32 = F::GEOMETRY.plane_bytes()[1] as u32;
    const CODES: u32 = Self::BLOCKS * Self::BLOCK_CODES;
    const HEADS: u32 = Self::BLOCKS * Self::BLOCK_HEAD;
    /// Heads are copied as the aligned vectors that they lie in, so up to this many bytes *lead* them.
    const MOST_LEAD: u32 = VECTOR - (1 << (Self::BLOCK_HEAD | VECTOR).trailing_zeros());
    const HEAD_VECTORS: u32 = (Self::MOST_LEAD + Self::HEADS).div_ceil(VECTOR);
    const CODE_PITCH: u32 = Self::CODES.next_multiple_of(SharedRows::PANEL);
    const HEAD_PITCH: u32 = pitch(Self::HEAD_VECTORS * VECTOR);
    /// A stage has the codes of all the lines, and then their heads.
    const STAGE: u32 = LINES * (Self::CODE_PITCH + Self::HEAD_PITCH);
    pub const SHARED_BYTES: u32 = 2 * Self::STAGE;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn new(task: &Task, memory: Shared<u8>) -> Self {
        let (blocks, own) =
            (task.depth_left() / F::GEOMETRY.weights as i32, warp::lane() % PANEL_LANES * VECTOR);
        let codes =
            |number: usize| task.line::<F>(number as u32 / 2, Self::own_row(number)).codes.add(own);
        let heads = task.line::<F>(head_share()[0] / 8, head_share()[0] % 8).heads;
        Stream {
            memory,
            codes: [codes(0), codes(1), codes(2), codes(3)],
            code_bytes: blocks * Self::BLOCK_CODES as i32 - own as i32,
            heads,
            head_bytes: blocks * Self::BLOCK_HEAD as i32,
            splits: task.splits,
            format: PhantomData,
        }
    }

    /// Starts a turn's step on its way. Past the end it has zeros.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn fetch(&self, turn: u32) {
        let [codes, heads] = [Self::CODES, Self::HEADS].map(|bytes| turn * self.splits * bytes);
        let (codes_left, heads_left) =
            (self.code_bytes - codes as i32, self.head_bytes - heads as i32);
        let (codes, heads) =
            (self.codes.map(|first| first.stepped(codes.into())), self.heads.stepped(heads.into()));
        let own = warp::lane() % PANEL_LANES * VECTOR;
        let firsts = [0, 1].map(|number| self.rows(turn).vector(Self::own_row(number), own));
        for past in (0..Self::CODE_PITCH / SharedRows::PANEL).map(|panel| panel * SharedRows::PANEL)
        {
            let is_inside = codes_left > if Self::BLOCKS == 1 { 0 } else { past as i32 };
            if own + past < Self::CODES {
                for number in 0..OWN_LINES {
                    let to =
                        firsts[number % 2].add(number as u32 / 2 * 8 * Self::CODE_PITCH + past);
                    cp_async::copy_vector_or_zeros(to, codes[number].add(past), is_inside);
                }
            }
        }
        let lead = heads.address() as u32 & Self::MOST_LEAD;
        let aligned = Global::<u8>::from_address(heads.address() & !u64::from(Self::MOST_LEAD));
        for round in 0..Self::HEAD_VECTORS.div_ceil(2) {
            let past = (2 * round + head_share()[1]) * VECTOR;
            let valid = if heads_left > 0 { heads_left + lead as i32 - past as i32 } else { 0 };
            if past < Self::HEAD_VECTORS * VECTOR {
                let (to, from) = (self.own_heads(turn).add(past), aligned.add(past));
                match Self::MOST_LEAD {
                    0 => cp_async::copy_vector_or_zeros(to, from, valid > 0),
                    _ => {
                        cp_async::copy::<_, VECTOR>(to, from, valid.clamp(0, VECTOR as i32) as u32)
                    }
                }
            }
        }
    }

    /// A turn's step, which has arrived.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn read(&self, turn: u32) -> Staged<F> {
        let lead =
            self.heads.add(turn * self.splits * Self::HEADS).address() as u32 & Self::MOST_LEAD;
        let heads = self.own_heads(turn).add(lead);
        Staged { codes: self.rows(turn).strip(|row| row), heads, format: PhantomData }
    }

    /// The place of one of this lane's lines in its strip.
    #[inline(always)]
    fn own_row(number: usize) -> u32 {
        warp::lane() / PANEL_LANES + number as u32 % 2 * (warp::SIZE / PANEL_LANES)
    }

    #[inline(always)]
    fn rows(&self, turn: u32) -> SharedRows {
        SharedRows::new(self.memory.add(turn % 2 * Self::STAGE), Self::CODE_PITCH)
    }

    #[inline(always)]
    fn own_heads(&self, turn: u32) -> Shared<u8> {
        self.memory
            .add(turn % 2 * Self::STAGE)
            .add(LINES * Self::CODE_PITCH + head_share()[0] * Self::HEAD_PITCH)
    }
}

/// For lines of so many bytes. An odd number of vectors spreads a strip's lines over the banks.
pub(super) const fn pitch(bytes: u32) -> u32 {
    VECTOR * (bytes.div_ceil(VECTOR) | 1)
}

/// A step that has arrived.
pub(super) struct Staged<F> {
    /// Those of the first strip.
    codes: SharedStrip,
    /// Those of this lane's [share](head_share).
    heads: Shared<u8>,
    format: PhantomData<F>,
}

impl<F: Format> Staged<F> {
    /// The pairs of this lane's [share](head_share), which is half a line, with only their scales.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn scales(&self) -> [Pair; 4] {
        let first = 4 * head_share()[1];
        let heads = Shared::<u8>::from_address(opaque(Self::head(self.heads, first).address()));
        let words = if Stream::<F>::BLOCK_HEAD == VECTOR { heads.cast().load() } else { [0; 4] };
        let pair = |number: u32| {
            F::pair(
                Block::new(HeadOnly { head: Self::head(heads, number), words }),
                (first + number) % F::PAIRS,
            )
        };
        [pair(0), pair(1), pair(2), pair(3)]
    }

    /// Reads this lane's word of each vector of codes in a strip. They give each pair, with only the first word of
    /// its codes.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn own_codes(&self, strip: usize) -> impl Fn(u32) -> Pair + use<F> {
        let (mut words, vectors) = ([0; MOST_VECTORS], (Stream::<F>::CODES / VECTOR) as usize);
        for first in (0..vectors.div_ceil(4)).map(|four| 4 * four) {
            let past = 8 * strip as u32 * Stream::<F>::CODE_PITCH + first as u32 * VECTOR;
            match vectors - first {
                2 => [words[first], words[first + 1]] = self.codes.load(past),
                _ => {
                    [words[first], words[first + 1], words[first + 2], words[first + 3]] =
                        self.codes.load(past)
                }
            }
        }
        let heads = Shared::from_address(warp::shuffle(
            self.heads.address(),
            8 * strip as u32 + Strip::<u8>::own_place()[0],
        ));
        #[inline(always)]
        move |pair| {
            let (start, head) =
                (pair / F::PAIRS * Stream::<F>::BLOCK_CODES, Self::head(heads, pair));
            F::pair(Block::new(OwnCodes { words: &words, start, head }), pair % F::PAIRS)
        }
    }

    #[inline(always)]
    fn head(heads: Shared<u8>, pair: u32) -> Shared<u8> {
        heads.add(pair / F::PAIRS * Stream::<F>::BLOCK_HEAD)
    }
}

/// A block with zeros for its codes, which cost no loads.
#[derive(Clone, Copy)]
struct HeadOnly {
    head: Shared<u8>,
    /// All of it, if it is one vector.
    words: [u32; 4],
}

impl Planes for HeadOnly {
    #[inline(always)]
    fn vector(self, _: u32) -> [u32; 4] {
        [0; 4]
    }

    #[inline(always)]
    fn head<N: Pod>(self, at: u32) -> N {
        bytemuck::try_cast(self.words).unwrap_or_else(|_| self.head.add(at).cast().load())
    }

    #[inline(always)]
    fn code_bits(self, _: u32) -> u16 {
        0
    }
}

/// One with zeros for all but a lane's word of each run's codes, which takes the place of the first.
#[derive(Clone, Copy)]
struct OwnCodes<'a> {
    words: &'a [u32; MOST_VECTORS],
    /// The bytes of the step's codes before its own.
    start: u32,
    head: Shared<u8>,
}

impl Planes for OwnCodes<'_> {
    #[inline(always)]
    fn vector(self, at: u32) -> [u32; 4] {
        [self.words[((self.start + at) / VECTOR) as usize], 0, 0, 0]
    }

    #[inline(always)]
    fn head<N: Pod>(self, _: u32) -> N {
        N::zeroed()
    }

    #[inline(always)]
    fn code_bits(self, at: u32) -> u16 {
        let [_, quarter] = Strip::<u8>::own_place();
        self.head.add(at).cast::<u16>().load() >> (2 * quarter)
    }
}
