//! A norm whose rows stay in registers. With no tile to stage, a few rows cost little more than a
//! launch, and it can take a sum as its input, and coefficients of another type.

use warpsmith_device::math::fma;
use warpsmith_device::{
    Float, Global, bf16, f16, grid, keep, kernel, packed, thread, warm_parameters, warp,
};

use super::norm::{Elements, summary_of};
use super::{HELD_THREADS, Options};
use crate::staged::moments::{Moments, standardizer};
use crate::staged::{Team, Teams, added_in_warp};

/// The neighbours that a thread moves together. A row is a whole number of them.
pub const GROUP: usize = 8;

/// The most groups that a thread holds.
pub const GROUPS: usize = 4;

/// A coefficient for each index of a row.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Table {
    /// The first, or null.
    pub first: Global<u8>,
    /// Whether they are f32, and not of the row's type.
    pub wide: bool,
}

impl Table {
    #[inline(always)]
    fn prefetch<T: Float>(&self, index: u32) {
        if !self.first.is_null() {
            self.start::<T>(index).prefetch();
        }
    }

    #[inline(always)]
    fn first_word<T: Float>(&self, index: u32) -> u32 {
        if self.first.is_null() { 0 } else { self.start::<T>(index).cast().load_often() }
    }

    #[inline(always)]
    fn start<T: Float>(&self, index: u32) -> Global<u8> {
        let bytes = if self.wide { size_of::<f32>() } else { size_of::<T>() };
        self.first.add(index * (GROUP * bytes) as u32)
    }

    #[inline(always)]
    fn group<T: Float>(&self, index: u32, default: f32) -> [f32; GROUP] {
        match (self.first.is_null(), self.wide) {
            (true, _) => [default; GROUP],
            (_, true) => self.first.cast().add(index).load_often(),
            (_, false) => T::widen(self.first.cast().add(index).load_often()),
        }
    }
}

/// The parameters of [`held`]. Every tensor is contiguous, and starts on 16 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct HeldParams<T> {
    /// The input.
    pub x: Global<T>,
    /// What is added to it first, or null.
    pub addend: Global<T>,
    /// Where that sum goes.
    pub sum: Global<T>,
    /// The output.
    pub y: Global<T>,
    /// The weight and the bias.
    pub tables: [Table; 2],
    /// The number of rows.
    pub rows: u64,
    /// The groups of one.
    pub groups: u32,
    /// A team takes one row.
    pub teams: Teams,
    /// The options.
    pub options: Options,
}

/// One thread's share of a row.
struct RowShare {
    held: [[f32; GROUP]; GROUPS],
    /// The groups of the whole row; 0 for a team with no row.
    groups: u32,
    team: Team,
}

impl RowShare {
    /// The index in the row of the thread's group `k`, if it has one.
    #[inline(always)]
    fn index(&self, k: usize) -> Option<u32> {
        Some(k as u32 * self.team.size + self.team.member).filter(|&index| index < self.groups)
    }
}

impl Elements for RowShare {
    #[inline(always)]
    fn team(&self) -> &Team {
        &self.team
    }

    #[inline(always)]
    fn total(&self, own: f32) -> f32 {
        self.team.reduce_neighbours([own], added_in_warp)[0]
    }

    #[inline(always)]
    fn pooled(&self, own: Moments) -> Moments {
        own.pooled_among_neighbours(&self.team)
    }

    #[inline(always)]
    fn count(&self) -> f32 {
        (self.groups * GROUP as u32) as f32
    }

    #[inline(always)]
    fn fold<A: Copy>(
        &self,
        identity: A,
        absorb: impl Fn(A, f32) -> A,
        combine: impl Fn(A, A) -> A,
    ) -> A {
        let mut total = identity;
        for k in 0..GROUPS {
            if self.index(k).is_some() {
                let mut part = identity;
                for i in 0..GROUP {
                    part = absorb(part, self.held[k][i]);
                }
                total = combine(total, part);
            }
        }
        total
    }
}

/// Normalises a row with each team.
#[kernel(threads = HELD_THREADS, min_blocks = if size_of::<T>() == 2 { 4 } else { 2 }, shared = 12 * HELD_THREADS, for T in [f32, f16, bf16])]
pub fn held<T: Float>(p: &HeldParams<T>) {
    grid::release_next();
    let (team, teams) = (p.teams.mine(), p.teams.among(HELD_THREADS));
    let row_of = |team: u32| u64::from(thread::block_idx_x()) * u64::from(teams) + u64::from(team);
    let row = row_of(team.index);
    let groups = if row < p.rows { p.groups } else { 0 };
    let group_of = |tensor: Global<T>, index: u32| {
        tensor.cast::<[T; GROUP]>().add(row * u64::from(groups)).add(index)
    };

    let mut share = RowShare { held: [[0.0; GROUP]; GROUPS], groups, team };
    let mut inputs = [[T::zeroed(); GROUP]; GROUPS];
    if row == 0 {
        for k in 0..GROUPS {
            if let Some(index) = share.index(k) {
                p.tables[0].prefetch::<T>(index);
                p.tables[1].prefetch::<T>(index);
            }
        }
    }
    warm_parameters(p);
    grid::wait_for_previous();
    for k in 0..GROUPS {
        if let Some(index) = share.index(k) {
            inputs[k] = group_of(p.x, index).load();
        }
    }
    if p.groups <= share.team.size && p.addend.is_null() {
        // Latency is all that counts, so the weight comes to L1 while the row is on its way.
        keep(share.index(0).map_or(0, |index| p.tables[0].first_word::<T>(index)));
        warp::sync();
    }
    if !p.addend.is_null() {
        let mut addends = [[T::zeroed(); GROUP]; GROUPS];
        for k in 0..GROUPS {
            if let Some(index) = share.index(k) {
                addends[k] = group_of(p.addend, index).load();
            }
        }
        for k in 0..GROUPS {
            if let Some(index) = share.index(k) {
                inputs[k] = packed::add(inputs[k], addends[k]);
                group_of(p.sum, index).store(inputs[k]);
            }
        }
    }
    for k in 0..GROUPS {
        share.held[k] = T::widen(inputs[k]);
    }

    let standard = standardizer(summary_of(&share, &p.options), share.count(), p.options.eps);
    // Worked out again, for no register is left to keep them.
    share.team = p.teams.mine_afresh();
    for k in 0..GROUPS {
        let Some(index) = share.index(k) else { continue };
        let weight = p.tables[0].group::<T>(index, 1.0);
        let bias = p.tables[1].group::<T>(index, 0.0);
        let mut values = share.held[k];
        for i in 0..GROUP {
            values[i] = fma(standard(values[i]), weight[i], bias[i]);
        }
        let y =
            p.y.cast::<[T; GROUP]>().add(row_of(p.teams.mine_afresh().index) * u64::from(p.groups));
        y.add(index).store(T::narrow(values));
    }
}
