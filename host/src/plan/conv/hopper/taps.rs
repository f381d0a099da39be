//! Cuts a filter's taps into runs, and gathers those into the windows that they read.

use warpsmith_kernels::conv::hopper::{MAX_RUNS, MAX_WINDOWS, Run, Window};

use super::sheet::Sheet;
use crate::plan::conv::footprint::Footprint;

pub(super) struct Taps {
    pub windows: Vec<Window>,
    /// Those of each band, in the order of their windows.
    pub runs: Vec<Vec<Run>>,
}

/// What a tile allows.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Its columns.
    pub columns: usize,
    /// The most points of a window, at least as many.
    pub points: usize,
    /// The most taps of a run.
    pub taps: usize,
}

/// A run that has no window yet. They sort as the windows do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Loose {
    plane: [u32; 2],
    start: usize,
    band: usize,
    weights: usize,
    taps: usize,
}

impl Taps {
    /// `None` if the kernel's tables are too short, or several bands would need several windows.
    pub fn new(footprint: &Footprint, sheet: &Sheet, limits: Limits) -> Option<Self> {
        let tap_step = footprint.lattice_steps()[1];
        let mut taps = Self {
            windows: Vec::new(),
            runs: vec![Vec::new(); footprint.packing.bands.list.len()],
        };
        for Loose { plane, start, band, weights, taps: count } in loose(footprint, sheet, limits)? {
            let end = (start + (count - 1) * tap_step + limits.columns).next_multiple_of(2);
            let joins = |window: &Window| {
                let first = window.start as usize;
                window.plane == plane
                    && start <= first + window.points as usize
                    && end - first <= limits.points
            };
            let opens = !taps.windows.last().is_some_and(joins);
            if opens {
                taps.windows.push(Window { plane, start: start as u32 & !1, points: 0 });
            }
            let window = taps.windows.last_mut()?;
            window.points = window.points.max(end as u32 - window.start);
            let opens_window = u32::from(opens || taps.runs[band].is_empty());
            let point = start as u32 - window.start;
            taps.runs[band].push(Run {
                weights: weights as u32,
                point,
                taps: count as u32,
                opens_window,
            });
        }
        (taps.windows.len() <= if taps.runs.len() == 1 { MAX_WINDOWS } else { 1 }).then_some(taps)
    }

    /// The points of the longest window.
    pub fn points(&self) -> usize {
        self.windows.iter().map(|window| window.points as usize).max().unwrap_or(0)
    }
}

/// The longest runs within the limits, evened out.
fn loose(footprint: &Footprint, sheet: &Sheet, limits: Limits) -> Option<Vec<Loose>> {
    let (packing, filter_rows) = (&footprint.packing, footprint.problem.filter.taps[0].count);
    let (bands, tap_step) = (&packing.bands, footprint.lattice_steps()[1]);
    // A window starts and ends on an even point.
    let reach = limits.points.checked_sub(limits.columns + 2)?;
    let most = limits.taps.min(1 + reach / tap_step.max(1));
    let mut runs = Vec::new();
    for (index, band) in bands.list.iter().enumerate() {
        for line in 0..band.lines {
            let (across, row) = (line / filter_rows, line % filter_rows);
            let plane = [row % bands.planes[0], across].map(|plane| plane as u32);
            let down = band.strips[0].start + row / bands.planes[0] * bands.lattice_steps[0];
            let start = down * sheet.pitch + band.strips[1].start + sheet.shift;
            let count = band.taps - usize::from(line >= band.full_lines);
            let len = count.div_ceil(count.div_ceil(most).max(1)).max(1);
            for first in (0..count).step_by(len) {
                if runs.len() == MAX_RUNS {
                    return None;
                }
                let (start, weights) =
                    (start + first * tap_step, line * packing.slabs * band.taps + first);
                runs.push(Loose {
                    plane,
                    start,
                    band: index,
                    weights,
                    taps: len.min(count - first),
                });
            }
        }
    }
    runs.sort_unstable();
    Some(runs)
}
