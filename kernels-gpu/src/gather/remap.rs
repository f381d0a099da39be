//! The copy that follows a [`Remap`].
//!
//! A row of the output is three *stretches*, each of which is filled or reads evenly spaced elements:
//! what comes before the input's row, that row, and what comes after. A block first lists those of its
//! part of the output, a row in each thread. Then an element costs a few instructions, whatever the rules.

use bytemuck::Pod;
use warpsmith_device::{Global, Param, Shared, kernel, thread};

use super::{Border, Remap, THREADS};
use crate::index::Divisor;

/// The packs that a thread has in flight.
const PACKS: usize = 4;

/// The parameters of [`remap`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RemapParams {
    remap: Remap,
    x: Global<u8>,
    y: Global<u8>,
    len: u64,
    filler: u64,
    /// The elements of a block.
    block_len: u32,
    /// The length of a row, unless that is far more than a block's.
    width: Divisor,
}

impl RemapParams {
    /// `x` is the element of the input at which every axis starts, and `y` has `len` elements. `filler` is
    /// in the low bytes, and `pack` is the kernel's.
    pub fn new(remap: Remap, [x, y]: [Global<u8>; 2], len: u64, filler: u64, pack: u32) -> Self {
        let width = remap.columns.size.get().min(1 << 20) as u32;
        let block_len = (THREADS * PACKS as u32).min((THREADS - 1) * width / pack) * pack;
        RemapParams { remap, x, y, len, filler, block_len, width: Divisor::new(width) }
    }

    /// The blocks of the launch.
    pub fn blocks(&self) -> u64 {
        self.len.div_ceil(self.block_len.into())
    }
}

/// The element at `place` in the block, which is below `end`, reads `slope * place` steps from `origin`.
#[derive(Clone, Copy)]
struct Stretch {
    origin: u64,
    slope: i32,
    end: i32,
}

impl Stretch {
    /// The slope of one that is filled.
    const FILLED: i32 = 2;

    #[inline(always)]
    fn store(self, number: u32) {
        Shared::base().add(number).store([
            self.origin as u32,
            (self.origin >> 32) as u32,
            self.slope as u32,
            self.end as u32,
        ]);
    }

    #[inline(always)]
    fn load(number: u32) -> Self {
        let [low, high, slope, end]: [u32; 4] = Shared::base().add(number).load();
        Stretch {
            origin: u64::from(high) << 32 | u64::from(low),
            slope: slope as i32,
            end: end as i32,
        }
    }
}

/// A thread writes `PACK` neighbours at a time.
#[kernel(threads = THREADS, min_blocks = 4, shared = (3 * THREADS + 1) * 16, tiers = [Sm75], for (W, PACK) in [(u8, 8), (u16, 8), (u32, 4), (u64, 2)])]
pub fn remap<W: Pod + Into<u64>, const PACK: usize>(p: &RemapParams) {
    let first = u64::from(thread::block_idx_x()) * u64::from(p.block_len);
    let count = (p.len - first).min(p.block_len.into()) as u32;
    let ((top, column), width) = (p.remap.columns.size.div_rem(first), p.remap.columns.size.get());
    let lead = p.width.get() - (width - column).min(p.width.get().into()) as u32;
    let (own, step) =
        (thread::thread_idx(), p.remap.columns.stride.wrapping_mul(size_of::<W>() as i64));
    let last_row = p.width.quotient(lead + count - 1);
    if own == 0 {
        Stretch { origin: 0, slope: Stretch::FILLED, end: i32::MAX }.store(3 * (last_row + 1));
    }
    if own <= last_row {
        list::<W>(p, top + u64::from(own), (u64::from(own) * width) as i64 - column as i64, count);
    }
    thread::sync_threads();

    let start = |pack: usize| (pack as u32 * THREADS + own) * PACK as u32;
    // In words of their own, for halves that were packed as they came would wait for each load in turn.
    let mut held = [[p.filler; PACK]; PACKS];
    for pack in 0..PACKS {
        let mut number = 3 * p.width.quotient(lead + start(pack)).min(last_row + 1);
        let (mut from, mut stride, mut end, mut is_read) = (Global::<W>::NULL, 0, 0, false);
        for i in 0..PACK {
            let place = (start(pack) + i as u32) as i32;
            while place >= end {
                let stretch = Stretch::load(number);
                (stride, end) = (i64::from(stretch.slope).wrapping_mul(step) as u64, stretch.end);
                from = Global::from_address(
                    stretch.origin.wrapping_add(stride.wrapping_mul(place as u64)),
                );
                (number, is_read) = (number + 1, stretch.slope != Stretch::FILLED);
            }
            if is_read {
                held[pack][i] = from.load_readonly().into();
            }
            from = from.stepped(stride);
        }
    }
    for pack in 0..PACKS {
        let to = p.y.cast::<W>().add(first).add(start(pack));
        let mut words = [W::zeroed(); PACK];
        (0..PACK).for_each(|i| {
            words[i] = bytemuck::pod_read_unaligned(&held[pack][i].to_le_bytes()[..size_of::<W>()])
        });
        if start(pack) + PACK as u32 <= count {
            to.store_array(words);
        } else if start(pack) < count {
            for i in 0..PACK - 1 {
                if start(pack) + (i as u32) < count {
                    to.add(i).store(words[i]);
                }
            }
        }
    }
}

/// Lists the calling thread's stretches: those of row `number`, which starts at `place` in a block of `count`.
#[inline(always)]
fn list<W>(p: &RemapParams, number: u64, place: i64, count: u32) {
    let row = p.remap.row(number, |axis| Param::of(p, &p.remap.rows).at(axis).load());
    let (columns, width) = (&p.remap.columns, p.remap.columns.size.get() as i64);
    let start = columns.start.max(row.reading.start).min(width);
    let end = (columns.start + columns.len).min(row.reading.end).max(start);
    let (edges, beyond) = ([0, start, end, width], -i32::from(columns.border == Border::Reflect));
    for i in 0..3 {
        let slope = if i == 1 { 1 } else { beyond };
        let passed = (i64::from(slope) * (place + edges[i])).wrapping_mul(columns.stride);
        let offset = (row.offset + columns.offset(edges[i])).wrapping_sub(passed);
        Stretch {
            origin: p.x.address().wrapping_add_signed(offset.wrapping_mul(size_of::<W>() as i64)),
            slope: if row.reading.contains(&edges[i]) { slope } else { Stretch::FILLED },
            end: (place + edges[i + 1]).max(0).min(count.into()) as i32,
        }
        .store(3 * thread::thread_idx() + i as u32);
    }
}
