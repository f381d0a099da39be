//! A group norm in one launch, for channels-first groups that stay in a multiprocessor's cache.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Global, bf16, f16, kernel, opaque, thread};

use super::norm::{Elements, summary_of};
use super::{ChannelTables, GROUP_BATCH, Options};
use crate::index::Divisor;
use crate::math::Activation;
use crate::staged::moments::standardizer;
use crate::staged::{Team, Teams};

/// The threads of a block, in [`whole_groups`].
pub const WHOLE_THREADS: u32 = 512;

/// The parameters of [`whole_groups`]. Both tensors are contiguous, and their planes whole aligned vectors.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct WholeGroupParams<T> {
    /// The input.
    pub x: Global<T>,
    /// The output.
    pub y: Global<T>,
    /// The weight and the bias.
    pub tables: ChannelTables<T>,
    /// The groups of all the images.
    pub groups: u32,
    /// The channels of one.
    pub group_channels: u32,
    /// The vectors of a plane.
    pub plane_len: Divisor,
    /// A team takes one group.
    pub teams: Teams,
    /// Applied last.
    pub activation: Activation,
    /// Added to the variance.
    pub eps: f32,
}

struct Group<T, const N: usize> {
    first: Global<[T; N]>,
    /// Its vectors; 0 for a team with no group.
    len: u32,
    team: Team,
}

impl<T: Float, const N: usize> Elements for Group<T, N> {
    #[inline(always)]
    fn team(&self) -> &Team {
        &self.team
    }

    #[inline(always)]
    fn count(&self) -> f32 {
        (self.len * N as u32) as f32
    }

    #[inline(always)]
    fn fold<A: Copy>(
        &self,
        identity: A,
        absorb: impl Fn(A, f32) -> A,
        combine: impl Fn(A, A) -> A,
    ) -> A {
        let (mut total, mut vector) = (identity, self.team.member);
        while vector < self.len {
            let mut held = [[T::zeroed(); N]; GROUP_BATCH];
            for i in 0..GROUP_BATCH {
                // Past the end the last is read again, which takes no branch.
                held[i] = self
                    .first
                    .add((vector + i as u32 * self.team.size).min(self.len - 1))
                    .load_readonly();
            }
            for i in 0..GROUP_BATCH {
                let (values, mut part) = (T::widen(held[i]), identity);
                (0..N).for_each(|k| part = absorb(part, values[k]));
                total = if vector < self.len { combine(total, part) } else { total };
                vector += self.team.size;
            }
        }
        total
    }
}

/// Normalises a group with each team, in vectors of `N`.
#[kernel(threads = WHOLE_THREADS, min_blocks = 2, shared = 12 * WHOLE_THREADS, tiers = [Sm75], for (T, N) in [(f32, 4), (f16, 8), (bf16, 8)])]
pub fn whole_groups<T: Float, const N: usize>(p: &WholeGroupParams<T>) {
    let team = p.teams.mine();
    let number = thread::block_idx_x() * p.teams.among(WHOLE_THREADS) + team.index;
    let len = if number < p.groups { p.group_channels * p.plane_len.get() } else { 0 };
    let start = u64::from(number) * u64::from(len);
    let (x, y) = (p.x.cast::<[T; N]>().add(start), p.y.cast::<[T; N]>().add(start));

    let (group, options) =
        (Group { first: x, len, team }, Options { eps: p.eps, centered: true, logarithm: false });
    let standard = standardizer(summary_of(&group, &options), group.count(), options.eps);
    let mut vector = team.member;
    while vector < len {
        let mut values = T::widen(x.add(vector).load_readonly());
        let [weight, bias] = p.tables.at(number * p.group_channels + p.plane_len.quotient(vector));
        (0..N).for_each(|i| values[i] = fma(standard(values[i]), weight, bias));
        p.activation.apply(&mut values);
        y.add(vector).store(T::narrow(values));
        vector = opaque(vector + team.size);
    }
}
