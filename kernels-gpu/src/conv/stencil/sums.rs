//! A thread's sums, and their products.

use core::cell::Cell;

use warpsmith_device::math::fma;
use warpsmith_device::{Shared, opaque, rolled};

use super::{DENSE_TAPS, Form, Four, Place, RUN, Shape, skewed};
use crate::math::in_groups;

pub(super) struct Sums([Four; RUN]);

/// Taps of one row of the filter that meet neighbouring inputs of one phase.
#[derive(Clone, Copy)]
struct Line {
    inputs: Shared<Four>,
    weights: Shared<Four>,
    /// From one tap's weights to the next's.
    step: u32,
    /// At least one. Only a run of them counts.
    taps: u32,
}

impl Sums {
    pub const ZERO: Self = Sums([[0.0; 4]; RUN]);

    /// Adds the first `planes` of the stage.
    #[inline(always)]
    pub fn add(&mut self, shape: &Shape, place: Place, planes: u32) {
        if shape.form == Form::Dense {
            for_each_line(
                shape,
                place,
                planes,
                #[inline(always)]
                |line| self.add_line::<true>(line),
            );
        } else {
            for_each_line(
                shape,
                place,
                planes,
                #[inline(always)]
                |line| self.add_line::<false>(line),
            );
        }
    }

    /// Each tap moves the window on by one input.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn add_line<const DENSE: bool>(&mut self, line: Line) {
        let (input, mut window) =
            (|i: usize| line.inputs.add(skewed(i as u32)).load(), [[0.0; 4]; 2 * RUN]);
        (0..RUN - 1).for_each(|i| window[i] = input(i));
        for tap in 0..if DENSE { DENSE_TAPS } else { RUN } {
            window[tap + RUN - 1] = input(tap + RUN - 1);
            for output in 0..if DENSE { 4 } else { 1 } {
                let weights = line.weights.add(tap as u32 * line.step + output as u32).load();
                for (channel, i) in (0..4 * RUN).map(|n| (n / RUN, n % RUN)) {
                    let sum = &mut self.0[i][if DENSE { output } else { channel }];
                    *sum = fma(weights[channel], window[tap + i][channel], *sum);
                }
            }
            if line.taps == tap as u32 + 1 {
                break;
            }
        }
    }

    /// Those of the outputs from the one `at` a row and a column on. The last stage is still in place.
    #[inline(always)]
    pub fn finished(mut self, shape: &Shape, place: Place, at: [u32; 2]) -> [Four; RUN] {
        let total = |[a, b, c, d]: Four| (a + b) + (c + d);
        if shape.form == Form::Dot {
            (0..RUN).for_each(|i| self.0[i][0] = total(self.0[i]));
        } else if (shape.form == Form::Depthwise) & !total(self.0[0]).is_finite() {
            // A non-finite weight spoils all its sums, also those where it met only the zeros of the padding.
            core::hint::cold_path();
            let number = Cell::new(0);
            in_groups::<1, { 4 * RUN }>(
                bytemuck::cast_mut(&mut self.0),
                #[inline(always)]
                |sum| *sum = [without_padding(shape, place, at, number.replace(number.get() + 1))],
            );
        }
        self.0
    }
}

#[inline(always)]
fn for_each_line(shape: &Shape, place: Place, planes: u32, mut visit: impl FnMut(Line)) {
    let (stride, [rows, taps]) =
        (1 << shape.stride_bits, [shape.taps[0].get(), shape.taps[1].get()]);
    let group = shape.tile.seats.quotient(place.seat);
    let inputs = shape
        .row(group * shape.patch.depth, place.row * shape.stride)
        .add(skewed(place.run * RUN as u32));
    let mut tap = 0;
    while tap < taps {
        let mut line = Line {
            inputs,
            weights: shape.weights(place.seat).add(tap << shape.seat_bits()),
            step: stride << shape.seat_bits(),
            taps: (taps - tap + stride - 1) >> shape.stride_bits,
        };
        for plane in rolled(0..planes) {
            line.inputs = inputs.add(plane * shape.patch.pitches[0] + shape.column(tap));
            for _ in rolled(0..rows) {
                visit(line);
                line.inputs = line.inputs.add(shape.dilation * shape.patch.pitches[1]);
                line.weights = line.weights.add(taps << shape.seat_bits());
            }
        }
        // After the last phase come the taps of the next run.
        let skipped = if (tap + 1) & (stride - 1) == 0 { (RUN as u32 - 1) * stride } else { 0 };
        tap = opaque(tap + 1 + skipped);
    }
}

/// A depthwise thread's sum with this number, over the taps that meet an input.
#[inline(always)]
fn without_padding(shape: &Shape, place: Place, at: [u32; 2], number: u32) -> f32 {
    let ((column, channel), mut sum) = ((number / 4, number % 4), 0.0);
    let of_channel = |four: Shared<Four>| four.cast::<f32>().add(channel).load();
    for tap in rolled(0..shape.patch.seat_len.get()) {
        let (down, across) = shape.taps[1].div_rem(tap);
        let past = |[y, x]: [u32; 2]| {
            [y * shape.stride + down * shape.dilation, ((x + column) << shape.stride_bits) + across]
        };
        let ([y, x], [row, column]) = (past(at), past([place.row, place.run * RUN as u32]));
        if (y.wrapping_sub(shape.padding[0]) < shape.input[0])
            & (x.wrapping_sub(shape.padding[1]) < shape.input[1])
        {
            let input =
                shape.row(shape.tile.seats.quotient(place.seat), row).add(shape.column(column));
            sum = fma(of_channel(shape.weights(place.seat).add(tap)), of_channel(input), sum);
        }
    }
    sum
}
