//! Sorts the stride phases of a filter into bands, and lays a lattice over the input.

use super::gcd;
use crate::problem::conv::{Direction, Filter, Problem, Taps};

/// More bands than this along one axis are not worth their launches.
const MAX_STRIPS: usize = 16;

/// From this length on, a signal is padded so that the next can be accessed in vectors too.
const MIN_ALIGNED_PITCH: usize = 64;

/// Neighbouring phases along one axis that read the same inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Strip {
    pub first_phase: usize,
    pub phases: usize,
    /// Taps of each phase, perhaps none.
    pub taps: usize,
    /// The first phase's tap that reads the earliest input.
    pub first_tap: usize,
    /// That input's offset on the lattice.
    pub start: usize,
}

/// The strips of a transposed filter, which cover every phase.
fn strips(taps: Taps) -> Option<Vec<Strip>> {
    let Taps { count, stride, dilation } = taps;
    let period = stride / gcd(stride, dilation);
    let strip = |tap: usize, phases: usize| {
        let taps_met = (count - tap).div_ceil(period);
        let last = tap + (taps_met - 1) * period;
        let start = taps.reach() / stride - last * dilation / stride;
        Strip {
            first_phase: tap * dilation % stride,
            phases,
            taps: taps_met,
            first_tap: last,
            start,
        }
    };
    let mut met: Vec<Strip> = if dilation == 1 {
        let longer = count % stride;
        let runs = [(0, longer), (longer, count.min(stride) - longer)];
        runs.into_iter().filter(|run| run.1 > 0).map(|(tap, phases)| strip(tap, phases)).collect()
    } else {
        (0..count.min(period).min(MAX_STRIPS + 1)).map(|tap| strip(tap, 1)).collect()
    };
    met.sort_by_key(|strip| strip.first_phase);

    let ends = [0].into_iter().chain(met.iter().map(|strip| strip.first_phase + strip.phases));
    let starts = met.iter().map(|strip| strip.first_phase).chain([stride]);
    let gaps = ends.zip(starts).filter(|(end, start)| end < start);
    let gaps = gaps.map(|(end, start)| Strip {
        first_phase: end,
        phases: start - end,
        taps: 0,
        first_tap: 0,
        start: 0,
    });
    let all: Vec<_> = met.iter().copied().chain(gaps).collect();
    (all.len() <= MAX_STRIPS).then_some(all)
}

/// The phases and taps of one dense GEMM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Band {
    /// Down and across.
    pub strips: [Strip; 2],
    pub lines: usize,
    /// Taps of a line; 0 if the band has none at all.
    pub taps: usize,
    /// The lines from this one on lack their last tap.
    pub full_lines: usize,
}

impl Band {
    pub fn phases(&self) -> usize {
        self.strips[0].phases * self.strips[1].phases
    }
}

/// A filter's bands, those without taps last, and what they have in common.
#[derive(Clone, Debug)]
pub(super) struct Bands {
    pub list: Vec<Band>,
    /// How far down the next line is in the filter.
    pub filter_line_step: isize,
    /// How far the next tap of a line is in the filter.
    pub filter_tap_step: isize,
    /// Rows of the lattice between the lines of a plane, and points between the taps of a line.
    pub lattice_steps: [usize; 2],
    /// How far the taps reach on the lattice, down and across.
    pub halo: [usize; 2],
    /// Down and across.
    pub planes: [usize; 2],
}

impl Bands {
    pub fn new(filter: &Filter) -> Option<Self> {
        let common = filter.taps.map(|taps| gcd(taps.stride, taps.dilation));
        let periods = [0, 1].map(|axis| filter.taps[axis].stride / common[axis]);
        let lattice_steps = [0, 1].map(|axis| filter.taps[axis].dilation / common[axis]);
        if filter.direction == Direction::Forward {
            return Some(Self::forward(filter.taps.map(|taps| taps.count), periods, lattice_steps));
        }
        let across = strips(filter.taps[1])?;
        let mut list = Vec::new();
        for down in strips(filter.taps[0])? {
            list.extend(across.iter().map(|&across| {
                let (lines, taps) =
                    if down.taps * across.taps == 0 { (1, 0) } else { (down.taps, across.taps) };
                Band { strips: [down, across], lines, taps, full_lines: lines }
            }));
        }
        list.sort_by_key(|band| std::cmp::Reverse(band.lines * band.taps));
        Some(Self {
            list,
            filter_line_step: -(periods[0] as isize),
            filter_tap_step: -(periods[1] as isize),
            lattice_steps,
            halo: filter.taps.map(|taps| taps.reach() / taps.stride),
            planes: [1, 1],
        })
    }

    /// The one band of a forward filter. Taps a period apart read inputs that are a whole number of
    /// strides apart, and so one plane.
    fn forward(counts: [usize; 2], periods: [usize; 2], lattice_steps: [usize; 2]) -> Self {
        let planes = [0, 1].map(|axis| counts[axis].min(periods[axis]));
        let strips = [0, 1].map(|axis| {
            let taps = counts[axis].div_ceil(periods[axis]);
            Strip { first_phase: 0, phases: 1, taps, first_tap: 0, start: 0 }
        });
        let taps = strips[1].taps;
        let [lines, full_lines] =
            [planes[1], counts[1] - (taps - 1) * periods[1]].map(|across| across * counts[0]);
        Self {
            list: vec![Band { strips, lines, taps, full_lines }],
            filter_line_step: 1,
            filter_tap_step: periods[1] as isize,
            lattice_steps,
            halo: [0, 1].map(|axis| (strips[axis].taps - 1) * lattice_steps[axis]),
            planes,
        }
    }
}

/// The lattice along one axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    /// Points of an image that have outputs.
    pub used: usize,
    /// Points from one row or image to the next.
    pub pitch: usize,
    /// The input at the first point.
    pub origin: isize,
    /// The output of phase 0 at the first point.
    pub first_output: isize,
}

impl Extent {
    pub fn new(problem: &Problem, bands: &Bands, axis: usize) -> Self {
        let (padding, halo) = (problem.padding[axis], bands.halo[axis]);
        let (phases, _) = problem.filter.steps(axis);
        let (used, origin, first_output) = match problem.filter.direction {
            Direction::Forward => (problem.output[axis], -(padding as isize), 0),
            Direction::Transposed => {
                let (cropped, skipped) = (padding / phases, padding % phases);
                (
                    (skipped + problem.output[axis]).div_ceil(phases),
                    cropped as isize - halo as isize,
                    -(skipped as isize),
                )
            }
        };
        let extent = Self { used, pitch: 0, origin, first_output };
        let mut pitch = extent.least_pitch(problem, axis, halo, 0);
        if problem.filter.axes == 1 && pitch >= MIN_ALIGNED_PITCH {
            pitch = pitch.next_multiple_of(4);
        }
        Self { pitch, ..extent }
    }

    /// For rows that start `early` by so many points. The taps of a row's last points may run on into the
    /// next row, while both hold zeros.
    pub fn least_pitch(&self, problem: &Problem, axis: usize, halo: usize, early: usize) -> usize {
        let (reach, before) = (self.used + halo + early, early as isize - self.origin);
        let zeros_before =
            if problem.filter.steps(axis).1 == 1 { before.max(0) as usize } else { 0 };
        let sharing = reach.saturating_sub(zeros_before).max(problem.input[axis] + zeros_before);
        sharing.clamp(self.used, reach)
    }
}
