//! The convolution by its definition, for layers with too few channels to fill a GEMM tile.
//!
//! It needs no scratch memory and takes every size. A thread computes `RUN` outputs of one stride
//! phase in a row, so one weight serves them all; its neighbours take the outputs in between, so
//! loads and stores coalesce, and the L1 cache serves the taps that overlap.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Global, bf16, f16, kernel, rolled, thread, unhoisted};

use super::view::{Layer, Point};
use crate::gemm::{ALL, Spaced};
use crate::index::WideDivisor;

/// Threads in a block.
pub const THREADS: u32 = 128;
/// The most threads in a team, which shares a stretch of one phase of a row.
pub const MAX_TEAM: u32 = 32;

/// One spatial axis. Output `o` meets tap `k` at the input that is
/// `(o * stride + lead - k * spread) / phases - trail + k * gap`, where the division is exact.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Axis {
    /// The number of inputs.
    pub inputs: u64,
    /// The number of taps.
    pub taps: u32,
    /// The stride of a forward convolution; else 1.
    pub stride: u32,
    /// The padding of a forward convolution; else 0.
    pub trail: u32,
    /// The padding of a transposed convolution; else 0.
    pub lead: u32,
    /// The stride of a transposed convolution; else 1.
    pub phases: WideDivisor,
    /// The dilation of a transposed convolution, as a quotient and a remainder by `phases`.
    pub spread: [u32; 2],
    /// The distance between the taps that one output meets.
    pub tap_step: u32,
    /// The distance between the inputs that they read.
    pub input_step: i32,
    /// The least and the most by which those inputs lie past the first.
    pub reach: [i64; 2],
}

/// A tap, and the input that it reads.
#[derive(Clone, Copy)]
pub(super) struct Tap {
    pub index: u32,
    pub input: i64,
}

impl Axis {
    /// The input that tap 0 reads for `output`, rounded down, and the remainder of that division.
    #[inline(always)]
    pub(super) fn anchor(&self, output: u64) -> (i64, u32) {
        let (input, phase) =
            self.phases.div_rem(output * u64::from(self.stride) + u64::from(self.lead));
        (input as i64 - i64::from(self.trail), phase as u32)
    }

    /// The first tap that `output` meets; one past the filter's end if there is none.
    #[inline(always)]
    pub(super) fn first_tap(&self, output: u64) -> Tap {
        let ((input, phase), phases) = (self.anchor(output), self.phases.get() as u32);
        let mut tap = Tap { index: 0, input };
        if self.spread == [0, 1] {
            return Tap { index: phase, ..tap };
        }
        let mut reached = 0;
        while reached != phase && tap.index < self.taps {
            reached += self.spread[1];
            let carry = u32::from(reached >= phases);
            reached -= carry * phases;
            tap =
                Tap { index: tap.index + 1, input: tap.input - i64::from(self.spread[0] + carry) };
        }
        tap
    }

    #[inline(always)]
    fn next_tap(&self, tap: Tap) -> Tap {
        Tap { index: tap.index + self.tap_step, input: tap.input + i64::from(self.input_step) }
    }
}

/// The parameters of [`conv_direct`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params<T> {
    /// The tensors.
    pub layer: Layer<T>,
    /// Height and width.
    pub axes: [Axis; 2],
    /// Input channels of a group; 0 if the input is empty.
    pub inputs: u32,
    /// Output channels of a group.
    pub outputs: u32,
    /// Outputs in a row.
    pub width: u64,
    /// Threads with work to do.
    pub threads: u64,
    /// A thread's index has these digits, the lowest first: the phase, its place in the team, the
    /// stretch of the row, the row, the block of output channels and the group. What is left is the
    /// image.
    pub digits: [WideDivisor; 6],
    /// The runs that a thread computes, one after another along its stretch.
    pub rounds: u32,
}

/// Each thread sums `OUTPUTS` channels at `RUN` positions, loading `DEPTH` input channels at once.
#[kernel(
    threads = THREADS, min_blocks = if DEPTH == 1 { 5 } else { 3 }, tiers = [Sm75],
    for T in [f32, f16, bf16], for (OUTPUTS, DEPTH, RUN) in [(1, 1, 8), (1, 4, 8), (4, 4, 4)]
)]
pub fn conv_direct<T: Float, const OUTPUTS: usize, const DEPTH: usize, const RUN: usize>(
    p: &Params<T>,
) {
    let mut image = thread::index_1d();
    if image >= p.threads {
        return;
    }
    let mut digits = [0; 6];
    for i in 0..6 {
        (image, digits[i]) = p.digits[i].div_rem(image);
    }
    let [phase, member, stretch, y, block, group] = digits;
    let (group, first_output) = (group as u32, block as u32 * OUTPUTS as u32);
    let (phases, team) = (p.axes[1].phases.get(), p.digits[1].get());
    let mut x = (stretch * u64::from(p.rounds) * RUN as u64 * team + member) * phases + phase;
    let mut task = Task {
        plane: p.layer.x.at(Point { image, channel: group * p.inputs, y: 0, x: 0 }),
        weights: p.layer.weight.offset(group, first_output, 0, [0, 0]),
        outputs: p.outputs - first_output,
        taps: [p.axes[0].first_tap(y), p.axes[1].first_tap(x)],
        spacing: team * u64::from(p.axes[1].stride),
    };

    for _ in rolled(0..p.rounds) {
        if x >= p.width {
            return;
        }
        let mut sums = match task.is_interior::<DEPTH, RUN>(p) {
            true => task.sum::<OUTPUTS, DEPTH, RUN, true>(p),
            false => task.sum::<OUTPUTS, DEPTH, RUN, false>(p),
        };
        // Registers cannot be indexed, so the channels rotate past one copy of the epilogue.
        for output in rolled(0..task.outputs.min(OUTPUTS as u32)) {
            let channel = group * p.outputs + first_output + output;
            p.layer.output.write_in_row(
                Point { image, channel, y, x },
                team * phases,
                p.width,
                sums[0],
            );
            for i in 1..OUTPUTS {
                sums[i - 1] = sums[i];
            }
        }
        x += RUN as u64 * team * phases;
        task.taps[1].input += (RUN as u64 * task.spacing) as i64;
    }
}

/// One thread's run of outputs.
struct Task<T> {
    /// The group's first input channel.
    plane: Global<T>,
    /// The offset of the first output channel's weights.
    weights: u64,
    /// Output channels from that one to the group's last.
    outputs: u32,
    /// The first taps of the run's first output.
    taps: [Tap; 2],
    /// The distance between the inputs that one tap reads for the run.
    spacing: u64,
}

impl<T: Float> Task<T> {
    /// Whether every tap reads inside a contiguous row. Then the offsets of the run's inputs are
    /// constants, and no load needs a test.
    #[inline(always)]
    fn is_interior<const DEPTH: usize, const RUN: usize>(&self, p: &Params<T>) -> bool {
        let (axis, first) = (&p.axes[1], self.taps[1].input);
        let last = first + (RUN as i64 - 1) * self.spacing as i64;
        let contiguous = self.spacing.wrapping_mul(p.layer.x.strides[3]) == u64::from(MAX_TEAM);
        let inside = first + axis.reach[0] >= 0 && last + axis.reach[1] < axis.inputs as i64;
        contiguous && inside && p.inputs.is_multiple_of(DEPTH as u32)
    }

    #[inline(always)]
    fn sum<const OUTPUTS: usize, const DEPTH: usize, const RUN: usize, const INTERIOR: bool>(
        &self,
        p: &Params<T>,
    ) -> [[f32; RUN]; OUTPUTS] {
        let [_, by_channel, by_y, by_x] = p.layer.x.strides;
        let [_, _, weight_by_input, weight_by_y, weight_by_x] = p.layer.weight.strides;
        let ([vertical, horizontal], mut sums) = (&p.axes, [[0.0; RUN]; OUTPUTS]);
        for block in rolled(0..p.inputs.div_ceil(DEPTH as u32)) {
            let channel = block * DEPTH as u32;
            let depth = if INTERIOR || DEPTH == 1 { ALL } else { p.inputs - channel };
            let mut down = self.taps[0];
            while down.index < vertical.taps {
                let mut across = self.taps[1];
                let row = self
                    .plane
                    .add(u64::from(channel) * by_channel)
                    .add((down.input as u64).wrapping_mul(by_y));
                let mut inputs = row.add((across.input as u64).wrapping_mul(by_x));
                let mut weights = self.weights
                    + u64::from(channel) * weight_by_input
                    + u64::from(down.index) * weight_by_y
                    + u64::from(across.index) * weight_by_x;
                while across.index < horizontal.taps && (down.input as u64) < vertical.inputs {
                    let factors = self.weights::<OUTPUTS, DEPTH>(p, weights, depth);
                    let (values, inside) =
                        self.inputs::<DEPTH, RUN, INTERIOR>(p, inputs, across.input, depth);
                    for d in 0..DEPTH {
                        for o in 0..OUTPUTS {
                            for i in 0..RUN {
                                // A depthwise layer keeps a non-finite weight out of the padding.
                                let sum = fma(factors[o][d], values[d][i], sums[o][i]);
                                sums[o][i] = if DEPTH > 1 || inside[i] { sum } else { sums[o][i] };
                            }
                        }
                    }
                    inputs = inputs.add((horizontal.input_step as u64).wrapping_mul(by_x));
                    weights = weights
                        .wrapping_add(u64::from(horizontal.tap_step).wrapping_mul(weight_by_x));
                    across = horizontal.next_tap(across);
                }
                down = vertical.next_tap(down);
            }
        }
        sums
    }

    /// One tap's weights for `depth` input channels, from `offset` on.
    #[inline(always)]
    fn weights<const OUTPUTS: usize, const DEPTH: usize>(
        &self,
        p: &Params<T>,
        offset: u64,
        depth: u32,
    ) -> [[f32; DEPTH]; OUTPUTS] {
        let [_, by_output, by_input, ..] = p.layer.weight.strides;
        let mut weights = [[0.0; DEPTH]; OUTPUTS];
        for o in 0..OUTPUTS {
            // Channels past the last repeat it, and are not stored.
            let output = u64::from((o as u32).min(self.outputs - 1));
            weights[o] = p.layer.weight.values.weights::<T, DEPTH>(
                offset + output * by_output,
                by_input,
                depth,
            );
        }
        weights
    }

    /// What one tap reads of `depth` channels, from column `x` on, and which of that is inside the
    /// row. The rest is zeros.
    #[inline(always)]
    fn inputs<const DEPTH: usize, const RUN: usize, const INTERIOR: bool>(
        &self,
        p: &Params<T>,
        first: Global<T>,
        x: i64,
        depth: u32,
    ) -> ([[f32; RUN]; DEPTH], [bool; RUN]) {
        let [_, by_channel, _, by_x] = p.layer.x.strides;
        let (mut values, mut inside) = ([[0.0; RUN]; DEPTH], [true; RUN]);
        if INTERIOR {
            let mut channels = Spaced::new(first, by_channel);
            for d in 0..DEPTH {
                let first = channels.advance();
                for i in 0..RUN {
                    values[d][i] = first.add(i as u32 * MAX_TEAM).load_readonly().to_f32();
                }
            }
        } else {
            // What does not exist is read elsewhere and then dropped: a branch around each load
            // would wait for them one by one.
            let (spacing, mut x) = (unhoisted(self.spacing), x as u64);
            let mut positions = Spaced::new(first, spacing.wrapping_mul(by_x));
            for i in 0..RUN {
                let first = positions.advance();
                inside[i] = x < p.axes[1].inputs;
                let first = if inside[i] { first } else { self.plane };
                for d in 0..DEPTH {
                    let value = first
                        .add(u64::from((d as u32).min(depth - 1)) * by_channel)
                        .load_readonly()
                        .to_f32();
                    values[d][i] = if inside[i] & ((d as u32) < depth) { value } else { 0.0 };
                }
                x = x.wrapping_add(spacing);
            }
        }
        values.iter_mut().for_each(|values| p.layer.activate(values));
        (values, inside)
    }
}
