//! Softmax and the norms: summarise each line, then rescale it.
//!
//! A line is read once if it fits in a block ([`whole`]) or in a cluster ([`clustered`]). A longer
//! one is read twice, by [`summarize`] and [`apply`], with [`merge`] between them.

mod norm;
mod softmax;

pub use norm::Norm;
pub use softmax::Softmax;

use warpsmith_device::{Float, Global, Shared, bf16, cluster, f16, kernel, thread};

use crate::tile::{BLOCKS, Cut, Line, Patch, Source, THREADS, Team, Teams, Tile, Tiling};

/// What a [`Normalizer`] needs to know of a line, or of a piece of one.
pub type Summary = [f32; 4];

/// A way to normalise a line. The whole block calls each function together.
pub trait Normalizer {
    /// The summary of `line`, in every member of its team.
    fn summarize<T: Float>(line: &Line<T>, options: &Options) -> Summary;

    /// The summary of a whole line, from those of its pieces.
    fn merge(pieces: &Pieces<'_>, options: &Options) -> Summary;

    /// Normalises `line`, a piece of the line of `len` elements that `summary` describes.
    fn apply<T: Float>(line: &Line<T>, summary: Summary, len: f32, affine: Affine<T>, options: &Options);
}

/// The options of the norms.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Added to the variance.
    pub eps: f32,
    /// Whether the mean is subtracted.
    pub centered: bool,
}

/// The norms' coefficients for each index of a line. Either may be null.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Affine<T> {
    /// The factors.
    pub weight: Global<T>,
    /// The terms.
    pub bias: Global<T>,
}

/// The summaries of a line's pieces, shared by a team.
pub struct Pieces<'a> {
    first: Global<Summary>,
    count: u32,
    cut: &'a Cut,
    team: Team,
}

impl Pieces<'_> {
    /// Combines `map(summary, length)` over all the pieces.
    #[inline(always)]
    fn reduce<const N: usize>(
        &self,
        mut total: [f32; N],
        map: impl Fn(Summary, f32) -> [f32; N],
        combine: impl Fn([f32; N], [f32; N]) -> [f32; N],
    ) -> [f32; N] {
        let mut piece = self.team.member;
        while piece < self.count {
            let len = self.cut.extent(piece).len as f32;
            total = combine(total, map(self.first.add(piece).load_fresh(), len));
            piece += self.team.size;
        }
        self.team.reduce(total, combine)
    }
}

/// The parameters of the kernels that work on tiles.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params<T> {
    /// The input.
    pub source: Source<T>,
    /// The contiguous output.
    pub y: Global<T>,
    /// How a tile lies in the output.
    pub y_patch: Patch,
    /// The tiles.
    pub tiling: Tiling,
    /// `[lines, pieces]`, where lines are cut. [`merge`] leaves a line's summary in its first piece.
    pub summaries: Global<Summary>,
    /// The coefficients.
    pub affine: Affine<T>,
    /// The options.
    pub options: Options,
}

impl<T: Float> Params<T> {
    #[inline(always)]
    fn summaries_of(&self, [outer, inner]: [u64; 2]) -> Global<Summary> {
        let Tiling { along, inner: across, .. } = &self.tiling;
        self.summaries.add((outer * across.len + inner) * u64::from(along.tiles.get()))
    }

    #[inline(always)]
    fn store_summaries<Op: Normalizer>(&self, tile: &Tile<'_>, staged: Shared<T>) {
        tile.for_each_line(staged, |line, position| {
            let summary = Op::summarize(&line, &self.options);
            if (line.team.member == 0) & (line.len != 0) {
                self.summaries_of(position).add(tile.along.number).store(summary);
            }
        });
    }

    /// Normalises the tile by the summary of each line, and writes it out.
    #[inline(always)]
    fn finish<Op: Normalizer>(
        &self,
        tile: &Tile<'_>,
        staged: Shared<T>,
        summary: impl Fn(&Line<T>, [u64; 2]) -> Summary,
    ) {
        let from_start = |table: Global<T>| if table.is_null() { table } else { table.add(tile.along.start) };
        let affine = Affine { weight: from_start(self.affine.weight), bias: from_start(self.affine.bias) };
        let len = self.tiling.along.len as f32;
        tile.for_each_line(staged, |line, position| {
            Op::apply(&line, summary(&line, position), len, affine, &self.options);
        });
        tile.unstage(staged, self.y, &self.y_patch);
    }
}

/// Normalises a tile of whole lines.
#[kernel(threads = THREADS, min_blocks = BLOCKS, tiers = [Sm75, Sm80], for T in [f32, f16, bf16], for Op in [Softmax, Norm])]
pub fn whole<T: Float, Op: Normalizer>(p: &Params<T>) {
    let tile = p.tiling.tile();
    p.finish::<Op>(&tile, tile.stage(&p.source), |line, _| Op::summarize(line, &p.options));
}

/// Normalises lines whose pieces are the blocks of a cluster.
#[kernel(threads = THREADS, min_blocks = BLOCKS, tiers = [Sm90a], for T in [f32, f16, bf16], for Op in [Softmax, Norm])]
pub fn clustered<T: Float, Op: Normalizer>(p: &Params<T>) {
    let (tile, cut) = (p.tiling.clustered_tile(), &p.tiling.along);
    let staged = tile.stage(&p.source);
    p.store_summaries::<Op>(&tile, staged);
    cluster::sync();
    p.finish::<Op>(&tile, staged, |line, position| {
        let count = if line.len == 0 { 0 } else { cut.tiles.get() };
        Op::merge(&Pieces { first: p.summaries_of(position), count, cut, team: line.team }, &p.options)
    });
}

/// Summarises the pieces in a tile.
#[kernel(threads = THREADS, min_blocks = BLOCKS, tiers = [Sm75, Sm80], for T in [f32, f16, bf16], for Op in [Softmax, Norm])]
pub fn summarize<T: Float, Op: Normalizer>(p: &Params<T>) {
    let tile = p.tiling.tile();
    p.store_summaries::<Op>(&tile, tile.stage(&p.source));
}

/// The parameters of [`merge`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct MergeParams {
    /// `[lines, pieces]`.
    pub summaries: Global<Summary>,
    /// The number of lines.
    pub lines: u64,
    /// The pieces of each.
    pub cut: Cut,
    /// A team takes one line.
    pub teams: Teams,
    /// The options.
    pub options: Options,
}

/// Replaces the summary of each line's first piece by that of the whole line.
#[kernel(threads = THREADS, tiers = [Sm75], for Op in [Softmax, Norm])]
pub fn merge<Op: Normalizer>(p: &MergeParams) {
    let team = p.teams.mine();
    let line = u64::from(thread::block_idx_x()) * u64::from(p.teams.count()) + u64::from(team.index);
    let count = if line < p.lines { p.cut.tiles.get() } else { 0 };
    let first = p.summaries.add(line * u64::from(count));
    let summary = Op::merge(&Pieces { first, count, cut: &p.cut, team }, &p.options);
    // Only member 0 has read the first piece.
    if (team.member == 0) & (count != 0) {
        first.store(summary);
    }
}

/// Normalises a tile by the merged summaries.
#[kernel(threads = THREADS, min_blocks = BLOCKS, tiers = [Sm75, Sm80], for T in [f32, f16, bf16], for Op in [Softmax, Norm])]
pub fn apply<T: Float, Op: Normalizer>(p: &Params<T>) {
    // Backwards, to start with the tiles that `summarize` has left in the L2 cache.
    let tile = p.tiling.tile_of(thread::grid_dim_x() - 1 - thread::block_idx_x());
    p.finish::<Op>(&tile, tile.stage(&p.source), |line, position| match line.len {
        0 => Summary::default(),
        _ => p.summaries_of(position).load_readonly(),
    });
}
