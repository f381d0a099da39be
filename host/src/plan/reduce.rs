//! A reduction over any set of axes, as passes over one axis at a time.
//!
//! A pass cuts each line into pieces and writes one f32 per piece, contiguously. What is left of
//! the axis is reduced by a later pass. The order of the additions thus follows from the layout
//! and the device, and no accumulator sees more than a few dozen terms.

use std::cmp::Reverse;
use std::rc::Rc;

use smallvec::SmallVec;

use super::cpu_pieces;
use super::memo::Memo;
use super::patch::Placement;
use super::tiles::{Budget, Tiles};
use crate::limits::GpuLimits;
use crate::problem::axes::{Axis, Lines, merge};
use crate::tensor::{Dims, Layout, MAX_RANK};

/// One pass, which writes a value for each piece of each line.
pub(crate) struct Pass {
    pub lines: Lines,
    /// None on the CPU.
    pub tiles: Option<Tiles>,
    pub pieces: usize,
    /// What a mean divides the pieces' sums by, unless this pass is the last: a power of two, so
    /// nothing is rounded, and the least that keeps them in the range of the elements.
    pub mean_divisor: f32,
}

/// A non-empty view at offset 0, a bit for each axis that is reduced, and where it all is.
type Problem = (Layout, u8, Placement, Option<GpuLimits>);

/// The passes, at least one, over the `reduced` axes of `layout`.
pub(crate) fn plan(
    layout: &Layout,
    reduced: &[bool],
    placement: Placement,
    gpu: Option<&GpuLimits>,
) -> Rc<Vec<Pass>> {
    thread_local!(static PLANS: Memo<Problem, Vec<Pass>> = Memo::new());
    let bits = reduced.iter().rfold(0, |bits, &reduced| bits << 1 | u8::from(reduced));
    Memo::recall(&PLANS, (layout.at_origin(), bits, placement, gpu.copied()), passes)
}

fn passes(&(layout, reduced, mut placement, gpu): &Problem) -> Vec<Pass> {
    let (mut passes, mut left) = (Vec::new(), Some(Remainder::new(&layout, reduced)));
    // The most elements behind one value so far.
    let mut terms = 1u128;
    while let Some(remainder) = left {
        let lines = remainder.lines();
        let tiles = gpu.map(|gpu| tiles(&lines, placement, &gpu));
        let pieces =
            tiles.as_ref().map_or_else(|| cpu_pieces::pieces(&lines), |tiles| tiles.pieces);
        let piece_len = tiles.as_ref().map_or_else(
            || cpu_pieces::piece_len(&lines),
            |tiles| lines.along.len.min(tiles.tiling.along.tile as usize),
        );
        let divided = terms.next_power_of_two();
        terms *= piece_len as u128;
        let mean_divisor = (terms.next_power_of_two() / divided) as f32;
        passes.push(Pass { lines, tiles, pieces, mean_divisor });
        (left, placement) = (remainder.after(pieces), Placement::at::<f32>(0));
    }
    passes
}

/// An axis, and whether it is to be reduced.
#[derive(Clone, Copy, Debug)]
struct Marked {
    axis: Axis,
    reduced: bool,
}

/// The work that is left of a reduction of a non-empty view.
#[derive(Clone, Debug)]
struct Remainder {
    /// Outermost in memory first.
    axes: SmallVec<[Marked; MAX_RANK]>,
}

impl Remainder {
    fn new(layout: &Layout, reduced: u8) -> Self {
        let axes: SmallVec<[Axis; MAX_RANK]> = Axis::all(layout).collect();
        let order = memory_order(layout);
        Self::merged(
            order.iter().map(|&i| Marked { axis: axes[i], reduced: reduced >> i & 1 == 1 }),
        )
    }

    /// Merges neighbours that are both reduced or both kept.
    fn merged(axes: impl IntoIterator<Item = Marked>) -> Self {
        let axes: SmallVec<[_; MAX_RANK]> =
            axes.into_iter().filter(|marked| marked.axis.len != 1).collect();
        let merged = axes.chunk_by(|a, b| a.reduced == b.reduced).flat_map(|alike| {
            let axes = merge(alike.iter().map(|marked| marked.axis));
            axes.into_iter().map(|axis| Marked { axis, ..alike[0] })
        });
        Self { axes: merged.collect() }
    }

    /// The longest reduced axis goes first, as it leaves the least for the later passes.
    fn next_axis(&self) -> Option<usize> {
        (0..self.axes.len())
            .filter(|&i| self.axes[i].reduced)
            .max_by_key(|&i| self.axes[i].axis.len)
    }

    /// The lines of the next pass.
    fn lines(&self) -> Lines {
        let axes = |range: &[Marked]| merge(range.iter().map(|marked| marked.axis));
        let Some(at) = self.next_axis() else {
            return Lines { outer: axes(&self.axes), along: Axis::UNIT, inner: Axis::UNIT };
        };
        let (mut outer, mut after) = (axes(&self.axes[..at]), axes(&self.axes[at + 1..]));
        let inner = after.pop().unwrap_or(Axis::UNIT);
        outer.extend(after);
        Lines { outer, along: self.axes[at].axis, inner }
    }

    /// What is left once the next pass has written `[outer.., pieces, inner]`, if anything.
    fn after(&self, pieces: usize) -> Option<Self> {
        let inner = self.lines().inner.len;
        let mut axes = self.axes.clone();
        axes.remove(self.next_axis()?);

        let (mut at, mut behind) = (axes.len(), 1);
        while behind < inner {
            at -= 1;
            behind *= axes[at].axis.len;
        }
        axes.insert(at, Marked { axis: Axis { len: pieces, stride: 0 }, reduced: true });

        let mut stride = 1;
        for Marked { axis, .. } in axes.iter_mut().rev() {
            axis.stride = stride;
            stride *= axis.len;
        }
        Some(Self::merged(axes)).filter(|rest| rest.next_axis().is_some())
    }
}

/// The axes of `layout`, outermost in memory first. The passes leave the kept axes in this order.
pub(crate) fn memory_order(layout: &Layout) -> Dims {
    let axes: SmallVec<[Axis; MAX_RANK]> = Axis::all(layout).collect();
    let mut order: Dims = (0..axes.len()).collect();
    order.sort_by_key(|&i| Reverse(axes[i].distance()));
    order
}

/// The tiles of one pass on a GPU: the first that spare a further pass, else those that read best.
fn tiles(lines: &Lines, placement: Placement, gpu: &GpuLimits) -> Tiles {
    const BUDGETS: [Budget; 3] =
        [Budget::sharing(6, 256), Budget::sharing(6, 128), Budget::sharing(4, 128)];
    let tiles = |budget| Tiles::new(lines, placement, budget, gpu);
    BUDGETS
        .into_iter()
        .map(tiles)
        .find(|tiles| tiles.pieces == 1)
        .unwrap_or_else(|| tiles(BUDGETS[0]))
}
