//! The end of a group norm, once [`lines`](super::lines) has summarised the pieces of its lines.
//!
//! With the channels first a group is one line. With the channels last each of its channels is one.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Global, bf16, f16, kernel, rolled, thread};

use super::{MergeParams, Norm, Normalizer, Options, Pieces, Summary};
use crate::index::Divisor;
use crate::math::Activation;
use crate::staged::THREADS;
use crate::staged::moments::standardizer;

/// The vectors that a thread has in flight.
pub const GROUP_BATCH: usize = 4;

/// The parameters of [`merge_groups`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct GroupMergeParams {
    /// Its lines count the groups, and its cut is that of one line.
    pub common: MergeParams,
    /// The lines of a group.
    pub members: u32,
    /// Where the summary of each group goes.
    pub merged: Global<Summary>,
}

/// Merges the summaries of each group's pieces.
#[kernel(threads = THREADS, tiers = [Sm75])]
pub fn merge_groups(params: &GroupMergeParams) {
    let (p, team) = (&params.common, params.common.teams.mine());
    let group =
        u64::from(thread::block_idx_x()) * u64::from(p.teams.count()) + u64::from(team.index);
    let count = if group < p.lines { params.members * p.cut.tiles.get() } else { 0 };
    let load = |piece: u32| p.summaries.add(group * u64::from(count)).add(piece).load();
    let summary =
        Norm::merge(&Pieces { load, count, cut: &p.cut, lines: params.members, team }, &p.options);
    if (team.member == 0) & (count != 0) {
        params.merged.add(group).store(summary);
    }
}

/// A group norm's weight and bias.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ChannelTables<T> {
    /// The first value of each, or null.
    pub firsts: [Global<T>; 2],
    /// The elements between their values.
    pub strides: [u64; 2],
    /// The channels of an image.
    pub channels: Divisor,
}

impl<T: Float> ChannelTables<T> {
    /// Those of a channel, counted through all the images.
    #[inline(always)]
    pub(super) fn at(&self, number: u32) -> [f32; 2] {
        let channel = u64::from(self.channels.div_rem(number).1);
        let entry = |table: usize, default: f32| match self.firsts[table].is_null() {
            true => default,
            false => self.firsts[table].add(channel * self.strides[table]).load_readonly().to_f32(),
        };
        [entry(0, 1.0), entry(1, 0.0)]
    }
}

/// The parameters of [`apply_groups`]. Both tensors are contiguous *slabs*: planes, or with the channels
/// last images.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct GroupParams<T> {
    /// The input.
    pub x: Global<T>,
    /// The output.
    pub y: Global<T>,
    /// The summary of each group.
    pub summaries: Global<Summary>,
    /// The weight and the bias.
    pub tables: ChannelTables<T>,
    /// The elements of a group.
    pub group_len: f32,
    /// The channels of a group.
    pub group_channels: Divisor,
    /// Those that are interleaved in a slab.
    pub interleaved: Divisor,
    /// The vectors of a slab.
    pub slab_len: u32,
    /// The threads of a slab. Vectors that lie so far apart have the same channels.
    pub width: Divisor,
    /// The threads of all slabs.
    pub threads: u32,
    /// Applied last.
    pub activation: Activation,
    /// The options.
    pub options: Options,
}

/// Normalises vectors of `N`, which have `CHANNELS` different channels.
#[kernel(
    threads = THREADS,
    min_blocks = if CHANNELS == 1 { 1024 } else { 512 } / THREADS,
    tiers = [Sm75],
    for (T, N, CHANNELS) in [(f32, 4, 4), (f16, 8, 8), (bf16, 8, 8), (f32, 4, 1), (f16, 8, 1), (bf16, 8, 1), (f32, 1, 1), (f16, 1, 1), (bf16, 1, 1)]
)]
pub fn apply_groups<T: Float, const N: usize, const CHANNELS: usize>(p: &GroupParams<T>) {
    // Backwards, to start with what the first pass has left in the L2 cache.
    let number =
        (thread::grid_dim_x() - 1 - thread::block_idx_x()) * THREADS + thread::thread_idx();
    if number >= p.threads {
        return;
    }
    let ((slab, mut vector), width) = (p.width.div_rem(number), p.width.get());
    let channels: [_; CHANNELS] = core::array::from_fn(
        #[inline(always)]
        |i| {
            let interleaved = p.interleaved.div_rem(vector * N as u32 + i as u32).1;
            p.normalizer(slab * p.interleaved.get() + interleaved)
        },
    );
    let first = u64::from(slab) * u64::from(p.slab_len);
    let (x, y) = (p.x.cast::<[T; N]>().add(first), p.y.cast::<[T; N]>().add(first));

    while vector < p.slab_len {
        let mut held = [[T::zeroed(); N]; GROUP_BATCH];
        for i in 0..GROUP_BATCH {
            // Past the end the last is read again, which takes no branch.
            held[i] = x.add((vector + i as u32 * width).min(p.slab_len - 1)).load_readonly();
        }
        // The vectors rotate past one copy of the activations.
        for _ in rolled(0..GROUP_BATCH as u32) {
            let mut values = T::widen(held[0]);
            (0..N).for_each(|i| values[i] = channels[i % CHANNELS](values[i]));
            p.activation.apply(&mut values);
            if vector < p.slab_len {
                y.add(vector).store(T::narrow(values));
            }
            held = core::array::from_fn(|i| held[(i + 1) % GROUP_BATCH]);
            vector += width;
        }
    }
}

impl<T: Float> GroupParams<T> {
    /// What is done before the activation to a channel, counted through all the images.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn normalizer(&self, number: u32) -> impl Fn(f32) -> f32 + use<T> {
        let summary = self.summaries.add(self.group_channels.quotient(number)).load_readonly();
        let [weight, bias] = self.tables.at(number);
        let standard = standardizer(summary, self.group_len, self.options.eps);
        move |x| fma(standard(x), weight, bias)
    }
}
