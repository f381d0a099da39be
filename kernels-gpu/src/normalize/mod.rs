//! Softmax and the norms: summarise each line, then rescale it.
//!
//! Three kernels hold contiguous lines in registers: [`held`] for the norms, and [`softmax_rows`] and
//! [`softmax_columns`]. The others stage any line in shared memory. They read it once if it fits in a
//! block ([`lines`]) or in a cluster ([`clustered`]), and else twice, by two [`Phase`]s of [`lines`]
//! with [`merge`] between them.

mod columns;
mod groups;
mod held;
mod norm;
mod rows;
mod running;
mod softmax;
mod whole_groups;

pub use columns::*;
pub use groups::*;
pub use held::*;
pub use norm::Norm;
pub use rows::*;
pub use softmax::Softmax;
pub use whole_groups::*;

use warpsmith_device::{Float, Global, Shared, bf16, cluster, f16, grid, kernel, thread, warp};

use crate::staged::{BLOCKS, Cut, Line, LineSource, Patch, THREADS, Team, Teams, Tile, Tiling};

/// The threads of a block, in the kernels that hold lines in registers.
pub const HELD_THREADS: u32 = 256;

/// What a [`Normalizer`] needs to know of a line, or of a piece of one.
pub type Summary = [f32; 4];

/// A way to normalise a line. The whole block calls each function together.
pub trait Normalizer {
    /// The summary of `line`, in every member of its team.
    fn summarize<T: Float>(line: &Line<T>, options: &Options) -> Summary;

    /// The summary of a whole line, from those of its pieces.
    fn merge(pieces: &Pieces<'_, impl Fn(u32) -> Summary>, options: &Options) -> Summary;

    /// Normalises `line`, a piece of the line of `len` elements that `summary` describes.
    fn apply<T: Float>(
        line: &Line<T>,
        summary: Summary,
        len: f32,
        affine: Affine<T>,
        options: &Options,
    );
}

/// The options of the norms, and of softmax.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Added to the variance.
    pub eps: f32,
    /// Whether the mean is subtracted.
    pub centered: bool,
    /// Whether softmax gives its logarithm.
    pub logarithm: bool,
}

/// The norms' coefficients for each index of a line. Either may be null.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Affine<T> {
    /// The factors.
    pub weight: Global<T>,
    /// The terms.
    pub bias: Global<T>,
    /// The distance between copies of each; see [`Line::update`].
    pub pitch: u32,
}

/// The summaries of a line's pieces, shared by a team.
pub struct Pieces<'a, Load> {
    load: Load,
    count: u32,
    cut: &'a Cut,
    /// The lines that count as one, each of which is cut so.
    lines: u32,
    team: Team,
}

impl<Load: Fn(u32) -> Summary> Pieces<'_, Load> {
    /// The elements of all the pieces.
    #[inline(always)]
    fn len(&self) -> f32 {
        (self.cut.len * u64::from(self.lines)) as f32
    }

    /// The first summary, or zeros if there is none.
    #[inline(always)]
    fn front(&self) -> Summary {
        if self.count == 0 { Summary::default() } else { (self.load)(0) }
    }

    /// Combines `map(summary, length)` over this thread's pieces.
    #[inline(always)]
    fn fold<A>(
        &self,
        mut total: A,
        map: impl Fn(Summary, f32) -> A,
        combine: impl Fn(A, A) -> A,
    ) -> A {
        let mut piece = self.team.member;
        while piece < self.count {
            let of_line = if self.lines == 1 { piece } else { self.cut.tiles.div_rem(piece).1 };
            let len = self.cut.extent(of_line).len as f32;
            total = combine(total, map((self.load)(piece), len));
            piece += self.team.size;
        }
        total
    }

    /// As [`fold`](Self::fold), over all the pieces.
    #[inline(always)]
    fn reduce<const N: usize>(
        &self,
        identity: [f32; N],
        map: impl Fn(Summary, f32) -> [f32; N],
        combine: impl Fn([f32; N], [f32; N]) -> [f32; N],
    ) -> [f32; N] {
        self.team.reduce(self.fold(identity, map, &combine), &combine)
    }
}

/// The parameters of the kernels that work on tiles.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params<T> {
    /// The input.
    pub source: LineSource<T>,
    /// The contiguous output.
    pub y: Global<T>,
    /// How a tile lies in the output.
    pub y_patch: Patch,
    /// The tiles.
    pub tiling: Tiling,
    /// The coefficients.
    pub affine: Affine<T>,
    /// The options.
    pub options: Options,
}

impl<T: Float> Params<T> {
    /// Normalises `line`, which belongs to `tile`.
    #[inline(always)]
    fn apply<Op: Normalizer>(&self, tile: &Tile<'_>, line: &Line<T>, summary: Summary) {
        let from_start =
            |table: Global<T>| if table.is_null() { table } else { table.add(tile.along.start) };
        let affine = Affine {
            weight: from_start(self.affine.weight),
            bias: from_start(self.affine.bias),
            ..self.affine
        };
        Op::apply(line, summary, self.tiling.along.len as f32, affine, &self.options);
    }
}

/// What [`lines`] does with its tile.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Everything: the tile holds whole lines.
    Whole,
    /// Stores the summary of each piece.
    Summarize,
    /// Normalises each piece by the merged summary of its line.
    Apply,
}

/// The parameters of [`lines`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct LinesParams<T> {
    /// The problem.
    pub common: Params<T>,
    /// What to do.
    pub phase: Phase,
    /// `[lines, pieces]`, unless lines are whole. [`merge`] leaves a line's summary in its first piece.
    pub summaries: Global<Summary>,
}

/// Runs one phase on this block's tile.
#[kernel(threads = THREADS, min_blocks = BLOCKS, tiers = [Sm75, Sm80, Sm90a], for T in [f32, f16, bf16], for Op in [Softmax, Norm])]
pub fn lines<T: Float, Op: Normalizer>(params: &LinesParams<T>) {
    let LinesParams { common: p, phase, summaries } = params;
    let tile = p.tiling.tile(match phase {
        // Backwards, to start with the tiles that the first phase has left in the L2 cache.
        Phase::Apply => thread::grid_dim_x() - 1 - thread::block_idx_x(),
        _ => thread::block_idx_x(),
    });
    grid::release_next();
    grid::wait_for_previous();
    let staged = tile.stage(&p.source);

    tile.for_each_line(staged, |line, number| {
        let pieces = || {
            summaries.add(
                (tile.offset(1, 0) + u64::from(number)) * u64::from(p.tiling.along.tiles.get()),
            )
        };
        let summary = match phase {
            Phase::Apply if line.len == 0 => Summary::default(),
            Phase::Apply => pieces().load(),
            _ => Op::summarize(&line, &p.options),
        };
        if *phase != Phase::Summarize {
            p.apply::<Op>(&tile, &line, summary);
        } else if (line.team.member == 0) & (line.len != 0) {
            pieces().add(tile.along.number).store(summary);
        }
    });
    if *phase != Phase::Summarize {
        tile.unstage(staged, p.y, &p.y_patch);
    }
}

/// The parameters of [`clustered`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ClusterParams<T> {
    /// The problem.
    pub common: Params<T>,
    /// Where a block has room for a summary per line, in summaries from the start of shared memory.
    pub summaries: u32,
}

/// Normalises lines whose pieces are the tiles of a cluster's blocks.
#[kernel(threads = THREADS, min_blocks = BLOCKS, tiers = [Sm90a], for T in [f32, f16, bf16], for Op in [Softmax, Norm])]
pub fn clustered<T: Float, Op: Normalizer>(params: &ClusterParams<T>) {
    let (p, summaries) = (&params.common, Shared::<Summary>::base().add(params.summaries));
    let (tile, cut) = (p.tiling.clustered_tile(thread::block_idx_x()), &p.tiling.along);
    grid::release_next();
    grid::wait_for_previous();
    let staged = tile.stage(&p.source);

    tile.for_each_line(staged, |line, number| {
        let summary = Op::summarize(&line, &p.options);
        if (line.team.member == 0) & (line.len != 0) {
            summaries.add(number).store(summary);
        }
    });
    cluster::sync();
    tile.for_each_line(staged, |line, number| {
        let load = |piece| cluster::load(piece, summaries.add(number));
        let count = if line.len == 0 { 0 } else { cut.tiles.get() };
        p.apply::<Op>(
            &tile,
            &line,
            Op::merge(&Pieces { load, count, cut, lines: 1, team: line.team }, &p.options),
        );
    });

    // No block may exit while another reads its summaries.
    cluster::arrive();
    tile.unstage(staged, p.y, &p.y_patch);
    cluster::wait();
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
    let line =
        u64::from(thread::block_idx_x()) * u64::from(p.teams.count()) + u64::from(team.index);
    let count = if line < p.lines { p.cut.tiles.get() } else { 0 };
    let first = p.summaries.add(line * u64::from(count));
    let load = |piece: u32| first.add(piece).load();
    let summary = Op::merge(&Pieces { load, count, cut: &p.cut, lines: 1, team }, &p.options);
    // Every member may have read the first piece. A team of several warps has met since.
    warp::sync();
    if (team.member == 0) & (count != 0) {
        first.store(summary);
    }
}
