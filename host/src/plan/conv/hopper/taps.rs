//! Cuts a filter's taps into runs, and gathers those into the windows that they read.

use warpsmith_kernels::conv::hopper::{MAX_STEPS, MAX_WINDOWS, Window};

use super::sheet::Sheet;
use crate::plan::conv::footprint::Footprint;

pub(super) struct Taps {
    pub windows: Vec<Window>,
    /// Those of the longest window, and so of each.
    pub points: usize,
    /// In the order of their windows.
    pub runs: Vec<Run>,
}

/// What a tile allows.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Its columns.
    pub columns: usize,
    /// The most points of a window.
    pub points: usize,
    /// The most taps of a run.
    pub taps: usize,
}

/// Neighbouring taps of one line. Runs sort as their windows do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Run {
    plane: [u16; 2],
    /// The offset of its first tap on the lattice.
    start: usize,
    pub band: usize,
    /// The slice of a block's weights at which it starts.
    pub weights: usize,
    pub taps: usize,
    pub window: usize,
}

impl Taps {
    /// `None` if the kernel's tables are too short, or several bands would need several windows.
    pub fn new(footprint: &Footprint, sheet: &Sheet, limits: Limits) -> Option<Self> {
        let (tap_step, mut runs) = (footprint.lattice_steps()[1], runs(footprint, sheet, limits)?);
        let (mut windows, mut points, mut reached) = (Vec::<Window>::new(), 0, 0);
        for run in &mut runs {
            let end = (run.start + (run.taps - 1) * tap_step + limits.columns).next_multiple_of(2);
            let joins = |window: &Window| {
                window.plane == run.plane
                    && run.start <= reached
                    && end - window.start as usize <= limits.points
            };
            if !windows.last().is_some_and(joins) {
                windows.push(Window { plane: run.plane, start: run.start as u32 & !1 });
                reached = 0;
            }
            (run.window, reached) = (windows.len() - 1, reached.max(end));
            points = points.max(end - windows[run.window].start as usize);
        }
        let most = if footprint.packing.bands.list.len() == 1 { MAX_WINDOWS } else { 1 };
        (windows.len() <= most).then_some(Self { windows, points, runs })
    }

    pub fn of_band(&self, band: usize) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.band == band)
    }

    /// The point of its window that a run's first tap reads for a tile's first column.
    pub fn point(&self, run: &Run) -> usize {
        run.start - self.windows[run.window].start as usize
    }
}

/// The longest runs within the limits, evened out. They have no windows yet.
fn runs(footprint: &Footprint, sheet: &Sheet, limits: Limits) -> Option<Vec<Run>> {
    let (packing, filter_rows) = (&footprint.packing, footprint.problem.filter.taps[0].count);
    let (bands, tap_step) = (&packing.bands, footprint.lattice_steps()[1]);
    // A window starts and ends on an even point.
    let reach = limits.points.checked_sub(limits.columns + 2)?;
    let most = limits.taps.min(1 + reach / tap_step.max(1));
    let mut runs = Vec::new();
    for (index, band) in bands.list.iter().enumerate() {
        for line in 0..band.lines {
            let (across, row) = (line / filter_rows, line % filter_rows);
            let plane = [row % bands.planes[0], across].map(|plane| plane as u16);
            let down = band.strips[0].start + row / bands.planes[0] * bands.lattice_steps[0];
            let start = down * sheet.pitch + band.strips[1].start + sheet.shift;
            let count = band.taps - usize::from(line >= band.full_lines);
            let len = count.div_ceil(count.div_ceil(most).max(1)).max(1);
            for first in (0..count).step_by(len) {
                if runs.len() == MAX_STEPS {
                    return None;
                }
                let (start, weights) =
                    (start + first * tap_step, line * packing.slabs * band.taps + first);
                runs.push(Run {
                    plane,
                    start,
                    band: index,
                    weights,
                    taps: len.min(count - first),
                    window: 0,
                });
            }
        }
    }
    runs.sort_unstable();
    Some(runs)
}
