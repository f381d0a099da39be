//! The convolution by its definition, for layers with too few channels to fill a GEMM tile.
//!
//! It needs no scratch memory and takes every size. A thread computes `RUN` outputs of one stride
//! phase in a row, so one weight serves them all; its neighbours take the outputs in between, so
//! loads and stores coalesce, and the L1 cache serves the taps that overlap.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Global, bf16, f16, kernel, rolled, thread, unhoisted};

use super::output::{Along, Output};
use super::view::{Images, Point, Weight};
use crate::index::WideDivisor;
use crate::math::{each, leaky_relu};

/// Threads in a block.
pub const THREADS: u32 = 128;
/// The most threads that share a stretch of one phase of a row.
pub const MAX_LANES: u32 = 32;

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
}

/// A tap, and the input that it reads.
#[derive(Clone, Copy)]
struct Tap {
    index: u32,
    input: i64,
}

impl Axis {
    /// The first tap that `output` meets; one past the filter's end if there is none.
    #[inline(always)]
    fn first_tap(&self, output: u64) -> Tap {
        let (input, phase) =
            self.phases.div_rem(output * u64::from(self.stride) + u64::from(self.lead));
        let (phase, phases) = (phase as u32, self.phases.get() as u32);
        let mut tap = Tap { index: 0, input: input as i64 - i64::from(self.trail) };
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
    fn for_each_tap(&self, first: Tap, mut visit: impl FnMut(Tap)) {
        let mut tap = first;
        while tap.index < self.taps {
            visit(tap);
            tap = Tap {
                index: tap.index + self.tap_step,
                input: tap.input + i64::from(self.input_step),
            };
        }
    }
}

/// The parameters of [`conv_direct`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params<T> {
    /// The input.
    pub x: Images<T>,
    /// The slope of a leaky ReLU on the input.
    pub input_slope: Option<f32>,
    /// The weight.
    pub weight: Weight,
    /// The destination.
    pub output: Output<T>,
    /// Height and width.
    pub axes: [Axis; 2],
    /// Input channels of a group.
    pub inputs: u32,
    /// Output channels of a group.
    pub outputs: u32,
    /// Outputs in a row.
    pub width: u64,
    /// Threads with work to do.
    pub threads: u64,
    /// A thread's index has these digits, the lowest first: the phase, the lane, the stretch of the
    /// row, the row, the block of output channels and the group. What is left is the image.
    pub digits: [WideDivisor; 6],
    /// The runs that a thread computes, one after another along its stretch.
    pub rounds: u32,
}

/// Each thread sums `OUTPUTS` channels at `RUN` positions, loading `DEPTH` input channels at once.
#[kernel(
    threads = THREADS, min_blocks = if DEPTH == 1 { 5 } else { 4 }, tiers = [Sm75],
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
    let [phase, lane, stretch, y, block, group] = digits;
    let (group, first_output) = (group as u32, block as u32 * OUTPUTS as u32);
    let (phases, lanes) = (p.axes[1].phases.get(), p.digits[1].get());
    let mut x = (stretch * u64::from(p.rounds) * RUN as u64 * lanes + lane) * phases + phase;
    let mut task = Task {
        plane: p.x.at(Point { image, channel: group * p.inputs, y: 0, x: 0 }),
        weights: p.weight.offset(group, first_output, 0, [0, 0]),
        outputs: p.outputs - first_output,
        taps: [p.axes[0].first_tap(y), p.axes[1].first_tap(x)],
        spacing: lanes * u64::from(p.axes[1].stride),
    };

    for _ in rolled(0..p.rounds) {
        if x >= p.width {
            return;
        }
        let mut sums = task.sum::<OUTPUTS, DEPTH, RUN>(p);
        let mut count = RUN as u32;
        while x + u64::from(count - 1) * lanes * phases >= p.width {
            count -= 1;
        }
        // Registers cannot be indexed, so the channels rotate past one copy of the epilogue.
        for output in rolled(0..task.outputs.min(OUTPUTS as u32)) {
            let channel = group * p.outputs + first_output + output;
            let bias = p.output.bias(channel);
            each(&mut sums[0], |sum| sum + bias);
            p.output.store(
                Point { image, channel, y, x },
                Along::Row(lanes * phases),
                count,
                sums[0],
            );
            for i in 1..OUTPUTS {
                sums[i - 1] = sums[i];
            }
        }
        x += RUN as u64 * lanes * phases;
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
    #[inline(always)]
    fn sum<const OUTPUTS: usize, const DEPTH: usize, const RUN: usize>(
        &self,
        p: &Params<T>,
    ) -> [[f32; RUN]; OUTPUTS] {
        let [_, by_channel, by_y, by_x] = p.x.strides;
        let [_, weight_by_output, weight_by_input, weight_by_y, weight_by_x] = p.weight.strides;
        let mut sums = [[0.0; RUN]; OUTPUTS];
        for input in rolled(0..p.inputs.div_ceil(DEPTH as u32)) {
            let input = input * DEPTH as u32;
            let depth = if DEPTH == 1 { 1 } else { p.inputs - input };
            p.axes[0].for_each_tap(
                self.taps[0],
                #[inline(always)]
                |down| {
                    if down.input as u64 >= p.axes[0].inputs {
                        return;
                    }
                    let row =
                        self.plane.add(u64::from(input) * by_channel + down.input as u64 * by_y);
                    let row_weights = self.weights
                        + u64::from(input) * weight_by_input
                        + u64::from(down.index) * weight_by_y;
                    p.axes[1].for_each_tap(
                        self.taps[1],
                        #[inline(always)]
                        |across| {
                            let (weight_by_output, weight_by_input) =
                                (unhoisted(weight_by_output), unhoisted(weight_by_input));
                            let first = row.add((across.input as u64).wrapping_mul(by_x));
                            let values = self.load::<DEPTH, RUN>(p, first, across.input, depth);
                            for o in 0..OUTPUTS {
                                let tap = row_weights
                                    + u64::from(across.index) * weight_by_x
                                    + o as u64 * weight_by_output;
                                let count =
                                    if o == 0 || (o as u32) < self.outputs { depth } else { 0 };
                                let weights = p
                                    .weight
                                    .values
                                    .weights::<T, DEPTH>(count, |d| tap + d * weight_by_input);
                                for d in 0..DEPTH {
                                    for i in 0..RUN {
                                        sums[o][i] = fma(weights[d], values[d][i], sums[o][i]);
                                    }
                                }
                            }
                        },
                    );
                },
            );
        }
        sums
    }

    /// What one tap reads of `depth` channels, from column `x` on; zeros outside the row.
    #[inline(always)]
    fn load<const DEPTH: usize, const RUN: usize>(
        &self,
        p: &Params<T>,
        first: Global<T>,
        x: i64,
        depth: u32,
    ) -> [[f32; RUN]; DEPTH] {
        let [_, by_channel, _, by_x] = p.x.strides;
        let (spacing, by_channel) = (unhoisted(self.spacing), unhoisted(by_channel));
        let inside = |i: usize| (x as u64).wrapping_add(i as u64 * spacing) < p.axes[1].inputs;
        let step = spacing.wrapping_mul(by_x);
        let mut values = [[0.0; RUN]; DEPTH];
        // Inside a contiguous row, the offsets are constants and no load needs a test.
        if step == u64::from(MAX_LANES) && depth >= DEPTH as u32 && inside(0) && inside(RUN - 1) {
            for d in 0..DEPTH {
                for i in 0..RUN {
                    values[d][i] = first
                        .add(d as u64 * by_channel)
                        .add(i as u32 * MAX_LANES)
                        .load_readonly()
                        .to_f32();
                }
            }
        } else {
            let mut raw = [[T::default(); RUN]; DEPTH];
            for i in 0..RUN {
                for d in 0..DEPTH {
                    if inside(i) && (d as u32) < depth {
                        raw[d][i] = first
                            .add(d as u64 * by_channel)
                            .add(step.wrapping_mul(i as u64))
                            .load_readonly();
                    }
                }
            }
            for d in 0..DEPTH {
                values[d] = super::view::widen_each(&raw[d]);
            }
        }
        if let Some(slope) = p.input_slope {
            for values in &mut values {
                each(values, |value| leaky_relu(value, slope));
                *values = T::widen(T::narrow(*values));
            }
        }
        values
    }
}
