//! Cuts the output where a filter is much longer than its input.
//!
//! The kernels multiply every tap for every output, by zero where it misses the input. With as many
//! outputs as taps that is quadratic, so each part of the output gets only the taps that reach it.

use std::ops::Range;

use crate::limits::GpuLimits;
use crate::problem::conv::{Direction, OPTION_LIMIT, Part, Problem, Taps};

/// A shorter filter wastes a bounded amount on each output.
const FEWEST_TAPS: usize = 32;

/// The multiply-adds that a further call must save: on the CPU, and for each multiprocessor.
const CPU_SAVING: f64 = (1 << 18) as f64;
const GPU_SAVING: f64 = (1 << 21) as f64;

/// The two halves of the output, if they are much less work apart. They may be worth halving again.
pub(crate) fn halves(problem: &Problem, gpu: Option<&GpuLimits>) -> Option<[Part; 2]> {
    let worthwhile = gpu.map_or(CPU_SAVING, |gpu| GPU_SAVING * f64::from(gpu.multiprocessors));
    (0..2).find_map(|axis| {
        let size = problem.output[axis];
        if problem.filter.taps[axis].count < FEWEST_TAPS || size < 2 {
            return None;
        }
        let halves = [part(problem, axis, 0..size / 2)?, part(problem, axis, size / 2..size)?];
        let whole = products(problem);
        let saved = whole - products(&halves[0].problem) - products(&halves[1].problem);
        (saved >= worthwhile.max(whole / 5.0)).then_some(halves)
    })
}

/// The multiply-adds that a backend makes, zeros included.
fn products(problem: &Problem) -> f64 {
    let filter = &problem.filter;
    let along = |axis: usize| {
        problem.output[axis] as f64 * filter.taps[axis].count as f64 / filter.steps(axis).0 as f64
    };
    let channels = (filter.groups * filter.inputs) as f64 * filter.outputs as f64;
    problem.images as f64 * channels * along(0) * along(1)
}

/// What these outputs need. `None` if their padding would be more than the kernels take.
fn part(whole: &Problem, axis: usize, outputs: Range<usize>) -> Option<Part> {
    let Taps { count, stride, dilation } = whole.filter.taps[axis];
    let [count, stride, dilation, padding, len, first, last] = [
        count,
        stride,
        dilation,
        whole.padding[axis],
        whole.input[axis],
        outputs.start,
        outputs.end - 1,
    ]
    .map(|number| number as i128);
    let last_input = (len - 1).max(0);
    // The least and the most of `tap * dilation` at which one of the outputs meets an input.
    let reach = match whole.filter.direction {
        Direction::Forward => [padding - last * stride, padding - first * stride + last_input],
        Direction::Transposed => [padding + first - last_input * stride, padding + last],
    };
    let [first_tap, last_tap] = reach.map(|reach| reach.div_euclid(dilation).clamp(0, count - 1));
    let padding = match whole.filter.direction {
        Direction::Forward => padding - first * stride - first_tap * dilation,
        Direction::Transposed => padding + first - first_tap * dilation,
    };
    // A forward filter that has left the padding behind starts inside the input.
    let skipped = (-padding).clamp(0, len) as usize;

    let mut problem = *whole;
    problem.filter.taps[axis].count = (last_tap - first_tap + 1) as usize;
    problem.padding[axis] =
        usize::try_from(padding.max(0)).ok().filter(|&padding| padding < OPTION_LIMIT)?;
    problem.input[axis] -= skipped;
    problem.output[axis] = outputs.len();
    Some(Part {
        axis,
        first_output: outputs.start,
        first_tap: first_tap as usize,
        first_input: skipped,
        problem,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Arch;
    use crate::problem::conv::Filter;

    fn total_products(problem: &Problem, gpu: Option<&GpuLimits>) -> f64 {
        match halves(problem, gpu) {
            Some(halves) => halves.iter().map(|half| total_products(&half.problem, gpu)).sum(),
            None => products(problem),
        }
    }

    /// Three inputs along each axis, and every output that they reach.
    fn long_filter(direction: Direction, counts: [usize; 2]) -> Problem {
        let taps = counts.map(|count| Taps { count, stride: 1, dilation: 1 });
        let filter = Filter { direction, axes: 2, groups: 1, inputs: 1, outputs: 1, taps };
        let padding =
            counts.map(|count| if direction == Direction::Forward { count - 1 } else { 0 });
        Problem { filter, images: 1, input: [3, 3], padding, output: counts.map(|count| count + 2) }
    }

    #[test]
    fn work_grows_in_proportion_to_the_taps() {
        let h100 = GpuLimits::smallest(Arch::Sm90a, 132);
        for gpu in [None, Some(&h100)] {
            for (direction, small, large) in [
                (Direction::Forward, [1, 1 << 17], [1, 1 << 21]),
                (Direction::Transposed, [1, 1 << 17], [1, 1 << 21]),
                (Direction::Transposed, [1 << 9; 2], [1 << 11; 2]),
            ] {
                let [small, large] =
                    [small, large].map(|taps| total_products(&long_filter(direction, taps), gpu));
                assert!(large < 20.0 * small, "16 times the taps take {small} to {large} products");
            }
        }
    }

    #[test]
    fn a_long_input_is_not_cut() {
        let problem = long_filter(Direction::Transposed, [1, 1000]);
        assert!(halves(&problem, None).is_some());
        assert!(
            halves(&Problem { input: [3, 5000], output: [3, 5999], ..problem }, None).is_none()
        );
    }
}
