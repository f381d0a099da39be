//! A thread's sums become results, and leave.

use warpsmith_device::{Float, Shared, opaque, rolled, thread, warp};

use super::{Corner, Form, Four, Params, Place, RUN, skewed};
use crate::conv::destination::ImageRoute;
use crate::conv::places::{BATCH, Places, QUADS, widened};
use crate::conv::view::Point;
use crate::conv::{Grain, Images, Output};
use crate::gemm::Spaced;
use crate::gemm::epilogue::{Epilogue, PerChannel, View, add};
use crate::math::{Activation, each, in_groups, relu, snake};

/// Those of up to four channels, at a run of columns.
pub(super) struct Results {
    channel: u32,
    /// The channels that exist: perhaps none.
    count: u32,
    /// The row and the first column.
    pub at: [u32; 2],
}

impl Results {
    pub const NONE: Self = Results { channel: 0, count: 0, at: [0; 2] };

    #[inline(always)]
    pub fn new<T: Float>(p: &Params<T>, corner: &Corner, place: Place) -> Self {
        let (shape, [groups, _, outputs]) = (&p.shape, p.shape.channels);
        let (group, seat) = shape.tile.seats.div_rem(place.seat);
        let (group, first) = (corner.group + group, (corner.seat + seat) << shape.seat_bits());
        let (group, count) = match shape.form {
            Form::Depthwise => (4 * group, groups.saturating_sub(4 * group)),
            Form::Dot => (group, 1),
            Form::Dense => (group, outputs.saturating_sub(first)),
        };
        let at = [corner.at[0] + place.row, corner.at[1] + place.run * RUN as u32];
        let exist = (group < groups) & (first < outputs) & (at[1] < shape.output[1]);
        Results {
            channel: group * outputs + first,
            count: if exist { count.min(4) } else { 0 },
            at,
        }
    }

    /// The whole block calls it.
    #[inline(always)]
    pub fn write<T: Float>(&self, p: &Params<T>, image: u32, values: [Four; RUN]) {
        if p.shape.exit == Grain::Singles {
            self.write_singles(p, image, &values);
        } else if self.count > 0 {
            self.write_quads(p, image, values);
        }
    }

    /// Sums with their biases, the activation and Snake.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn activated<T: Float>(&self, p: &Params<T>, mut sums: [Four; RUN]) -> [Four; RUN] {
        let (output, values) =
            (&p.layer.output, bytemuck::cast_mut::<_, [f32; 4 * RUN]>(&mut sums));
        let first = output.bias.add(u64::from(self.channel) * output.bias_stride);
        let [a, b, c, d] = Spaced::new(first, u64::from(channel_step(p)) * output.bias_stride)
            .load_widened::<T, 1, 4>(if output.bias.is_null() { 0 } else { self.count });
        (0..4 * RUN).for_each(|i| values[i] += [a, b, c, d][i % 4][0]);
        match output.activation {
            Activation::Identity => {}
            Activation::Relu => each(values, relu),
            other => in_groups::<4, { 4 * RUN }>(
                values,
                #[inline(always)]
                |four| other.apply(four),
            ),
        }
        for i in rolled(0..if output.snake.is_present() & (self.count > 0) { 4 } else { 0 }) {
            let ([alpha, inv_beta], channel) = (
                output.snake.per_channel(),
                self.channel + i.min(self.count - 1) * channel_step(p),
            );
            let (alpha, inv_beta) = (alpha.get::<T>(channel), inv_beta.get::<T>(channel));
            // Registers cannot be indexed, so the channels rotate past one copy of the code.
            in_groups::<4, { 4 * RUN }>(
                values,
                #[inline(always)]
                |four| *four = [four[1], four[2], four[3], snake(four[0], alpha, inv_beta)],
            );
        }
        sums
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write_quads<T: Float>(&self, p: &Params<T>, image: u32, values: [Four; RUN]) {
        let (output, y, mut quads) = (&p.layer.output, &p.layer.output.y, values);
        let columns = (p.shape.output[1] - self.at[1]).min(RUN as u32);
        // From one pair of quads to the next, and within a pair.
        let (mut steps, mut wanted) =
            ([2, 1].map(|columns| y.offset([0, 0, 0, columns])), (1 << columns) - 1);
        if p.shape.exit == Grain::RowQuads {
            (0..4 * QUADS).for_each(|n| quads[n / 4][n % 4] = values[n % RUN][n / RUN]);
            steps = [y.offset([0, channel_step(p), 0, 0]), 4];
            wanted = ((1 << (2 * self.count)) - 1) & if columns > 4 { 0xff } else { 0x55 };
        }
        let mut places = Places {
            offsets: [y.offset([image, self.channel, self.at[0], self.at[1]]); QUADS],
            wanted,
        };
        for i in 1..QUADS {
            places.offsets[i] = places.offsets[(i - 1) & !1].wrapping_add(steps[i % 2]);
        }
        let batches = bytemuck::cast_mut::<_, [[Four; BATCH]; QUADS / BATCH]>(&mut quads);
        if output.has_ending() {
            for which in rolled(0..2) {
                let residual = if which == 0 { output.residuals[0] } else { output.residuals[1] };
                if residual.is_present() {
                    (0..2).for_each(|i| add(&mut batches[i], &widened(places.load(&residual, i))));
                }
            }
            (0..2).for_each(|i| output.epilogue().scale_and_rectify(&mut batches[i]));
        }
        (0..2).for_each(|i| places.store(y, i, &batches[i]));
    }

    /// They change hands within each warp, so that neighbouring threads write neighbouring columns. The gap
    /// after a thread's run says where that goes.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write_singles<T: Float>(&self, p: &Params<T>, image: u32, values: &[Four; RUN]) {
        let (thread, run_of) = (opaque(thread::thread_idx()), |thread: u32| {
            Shared::<Four>::base().add(skewed(thread * RUN as u32))
        });
        thread::sync_threads();
        (0..RUN).for_each(|i| run_of(thread).add(i as u32).store(values[i]));
        run_of(thread).add(RUN as u32).cast().store([
            self.channel,
            self.count,
            self.at[0],
            self.at[1],
        ]);
        warp::sync();
        let (lane, column) = (thread % warp::SIZE, thread % RUN as u32);
        for round in rolled(0..RUN as u32) {
            let run = run_of(thread - lane + (round * warp::SIZE + lane) / RUN as u32);
            let [channel, count, y, x]: [u32; 4] = run.add(RUN as u32).cast().load();
            if (count > 0) & (x + column < p.shape.output[1]) {
                let position =
                    Point { image: image.into(), channel, y: y.into(), x: (x + column).into() };
                let route = ImageRoute::across_channels(position, channel, channel_step(p));
                ending(&p.layer.output).write::<T, 4>(
                    channel,
                    route,
                    count,
                    run.add(column).load(),
                );
            }
        }
    }
}

/// From one of a thread's channels to the next.
#[inline(always)]
fn channel_step<T>(p: &Params<T>) -> u32 {
    if p.shape.form == Form::Depthwise { p.shape.channels[2] } else { 1 }
}

/// What follows the activation and Snake.
#[inline(always)]
fn ending<T: Float>(output: &Output<T>) -> Epilogue<Images<T>> {
    Epilogue {
        channel_bias: PerChannel::ABSENT,
        activation: Activation::Identity,
        snake: [PerChannel::ABSENT; 2],
        ..output.epilogue()
    }
}
