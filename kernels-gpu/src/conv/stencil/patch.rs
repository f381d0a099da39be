//! Brings a stage of a tile's inputs and weights to shared memory, as f32.
//!
//! A *brick* is four channels of four neighbouring inputs. A thread keeps to one *stack* of them, which have the
//! same columns, so that little is left to work out for each.

use core::ops::Range;

use warpsmith_device::{Float, Shared, opaque, rolled, thread};
use warpsmith_tile::from_word;

use super::{Corner, Form, Four, Params, THREADS, bricks_in_flight};
use crate::conv::{Grain, digits};
use crate::math::leaky_relu;

/// Stages the planes from `first_plane` on, of each of the tile's groups.
#[inline(always)]
pub(super) fn stage<T: Float>(p: &Params<T>, corner: &Corner, first_plane: u32) {
    let patch = &p.shape.patch;
    let (first, number) = patch.stacks.div_rem(opaque(thread::thread_idx()));
    let stacks = if first < patch.sharers { patch.stacks.get() } else { 0 };
    for_each(
        number..stacks,
        THREADS,
        #[inline(always)]
        |number| {
            let stack = Stack::new(p, corner, first_plane, number);
            match p.shape.access {
                Grain::Singles => stack.for_each_brick(first, Stack::copy_singles),
                _ => stack.copy_quads(first),
            }
            if p.layer.input_slope.is_some() | p.input_snake.is_present() {
                stack.for_each_brick(first, Stack::activate);
            }
        },
    );
    stage_weights(p, corner, first_plane);
}

#[inline(always)]
fn for_each(mut range: Range<u32>, step: u32, visit: impl Fn(u32)) {
    while range.start < range.end {
        visit(range.start);
        range.start = opaque(range.start + step);
    }
}

struct Stack<'a, T> {
    p: &'a Params<T>,
    /// The channel and the row of its first brick.
    channel: u32,
    y: u32,
    /// The offset in the tensor of its first column.
    offset: u32,
    /// Where that brick's columns go.
    places: [Shared<Four>; 4],
    /// A bit for each column that the tensor has, and one for each that the patch has.
    columns: [u32; 2],
}

#[derive(Clone, Copy)]
struct Brick {
    channel: u32,
    /// A bit for each of its channels that exists.
    channels: u32,
    /// Of its first element in the tensor.
    offset: u32,
    /// How far from the stack's first it lies in shared memory.
    distance: u32,
}

/// A bit for each of four indices from `first` on, which may be negative, that is below `end`.
#[inline(always)]
fn below(end: u32, first: u32) -> u32 {
    (1 << (end.wrapping_sub(first) as i32).clamp(0, 4)) - 1
}

impl<'a, T: Float> Stack<'a, T> {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn new(p: &'a Params<T>, corner: &Corner, first_plane: u32, number: u32) -> Self {
        let (shape, (across, plane)) = (&p.shape, p.shape.patch.interleaved.div_rem(number));
        let column = (4 * across).wrapping_sub(shape.patch.lead);
        let x =
            (corner.at[1] << shape.stride_bits).wrapping_sub(shape.padding[1]).wrapping_add(column);
        // One before the first is not used, and only must not overflow.
        let place =
            |i: u32| shape.row(plane, 0).add(shape.column(column.wrapping_add(i) % (1 << 16)));
        let within = |end: u32, first: u32| below(end, first) & !below(0, first);
        Stack {
            p,
            channel: 4 * (corner.group * shape.planes + first_plane + plane),
            y: (corner.at[0] * shape.stride).wrapping_sub(shape.padding[0]),
            offset: p.layer.x.offset([corner.image, 0, 0, x]),
            places: [place(0), place(1), place(2), place(3)],
            columns: [within(shape.input[1], x), within(shape.patch.columns, column)],
        }
    }

    /// One past its top has no channels.
    #[inline(always)]
    fn brick(&self, level: u32) -> Brick {
        let (shape, (plane, row)) = (&self.p.shape, self.p.shape.patch.rows.div_rem(level));
        let (channel, y) = (self.channel + 4 * plane, self.y.wrapping_add(row));
        let exists = (level < shape.patch.height) & (y < shape.input[0]);
        Brick {
            channel,
            channels: if exists {
                below(shape.channels[0] * shape.channels[1], channel)
            } else {
                0
            },
            offset: self.p.layer.x.offset([0, channel, y, 0]).wrapping_add(self.offset),
            distance: plane * shape.patch.pitches[0] + row * shape.patch.pitches[1],
        }
    }

    /// Visits this thread's bricks, from the `first` on.
    #[inline(always)]
    fn for_each_brick(&self, first: u32, visit: impl Fn(&Self, Brick)) {
        let patch = &self.p.shape.patch;
        for_each(
            opaque(first)..patch.height,
            patch.sharers,
            #[inline(always)]
            |level| visit(self, self.brick(level)),
        );
    }

    /// This thread's bricks from the `first` on, with as many in flight as there are registers for.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn copy_quads(&self, first: u32) {
        let (patch, batch) = (&self.p.shape.patch, bricks_in_flight(size_of::<T>()));
        for_each(
            first..patch.height,
            batch as u32 * patch.sharers,
            #[inline(always)]
            |first| {
                let level = |i: usize| first + i as u32 * patch.sharers;
                let mut held = [(0, [[T::default(); 4]; 4]); bricks_in_flight(2)];
                for i in 0..batch {
                    let brick = self.brick(level(i));
                    held[i] = (brick.distance, self.load_quads(brick));
                }
                for (i, (distance, quads)) in held[..batch].iter().enumerate() {
                    match self.p.shape.access {
                        _ if level(i) >= patch.height => break,
                        Grain::RowQuads => {
                            self.store(*distance, |x, channel| quads[channel][x].to_f32())
                        }
                        _ => self.store(*distance, |x, channel| quads[x][channel].to_f32()),
                    }
                }
            },
        );
    }

    /// By channel for [`Grain::RowQuads`], else by column. A quad exists whole or not at all.
    #[inline(always)]
    fn load_quads(&self, brick: Brick) -> [[T; 4]; 4] {
        let x = &self.p.layer.x;
        let (wanted, others, step) = match self.p.shape.access {
            Grain::RowQuads => (brick.channels, self.columns[0], x.strides[1]),
            _ => (self.columns[0], brick.channels, x.strides[3]),
        };
        let (wanted, mut quads) =
            (opaque(if others == 0 { 0 } else { wanted }), [[T::default(); 4]; 4]);
        for i in 0..4 {
            let offset = (step as u32).wrapping_mul(i as u32).wrapping_add(brick.offset);
            quads[i] = x.first.add(offset).cast().load_if(wanted & 1 << i);
        }
        quads
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn copy_singles(&self, brick: Brick) {
        let (x, mut words) = (&self.p.layer.x, [[0; 4]; 4]);
        for channel in 0..4 {
            let wanted =
                opaque(if brick.channels & 1 << channel != 0 { self.columns[0] } else { 0 });
            for column in 0..4 {
                let offset =
                    x.offset([0, channel as u32, 0, column as u32]).wrapping_add(brick.offset);
                words[column][channel] = x.first.add(offset).load_word_if(wanted & 1 << column);
            }
        }
        self.store(brick.distance, |x, channel| from_word::<T>(words[x][channel]).to_f32());
    }

    #[inline(always)]
    fn store(&self, distance: u32, value: impl Fn(usize, usize) -> f32) {
        let wanted = opaque(self.columns[1]);
        for x in 0..4 {
            if wanted & 1 << x != 0 {
                self.places[x].add(distance).store([
                    value(x, 0),
                    value(x, 1),
                    value(x, 2),
                    value(x, 3),
                ]);
            }
        }
    }

    /// Activates the staged inputs, but not the padding, and rounds them as a separate pass would.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn activate(&self, brick: Brick) {
        let (p, wanted) =
            (self.p, if brick.channels == 0 { 0 } else { self.columns[0] & self.columns[1] });
        let count = if p.input_snake.is_present() { brick.channels.count_ones() } else { 0 };
        let parameters = p.input_snake.of_channels::<T>(brick.channel, count, 4);
        // Registers cannot be indexed, so the places rotate past one copy of the code.
        let mut places = self.places;
        for x in rolled(0..4) {
            if wanted & 1 << x != 0 {
                let (place, slope) = (places[0].add(brick.distance), p.layer.input_slope);
                let values = place.load();
                let activated = match slope {
                    Some(slope) => values.map(|value| leaky_relu(value, slope)),
                    None => core::array::from_fn(|i| parameters.apply_one(i, values[i])),
                };
                place.store(T::widen(T::narrow(activated)));
            }
            places = [places[1], places[2], places[3], places[0]];
        }
    }
}

/// Weights that the layer does not have are zeros.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn stage_weights<T: Float>(p: &Params<T>, corner: &Corner, first_plane: u32) {
    let (shape, weight, [groups, inputs, outputs]) = (&p.shape, &p.layer.weight, p.shape.channels);
    let count = shape.tile.groups * shape.tile.seats.get() * shape.patch.seat_len.get();
    for_each(
        opaque(thread::thread_idx())..count,
        THREADS,
        #[inline(always)]
        |index| {
            let (seat, own) = shape.patch.seat_len.div_rem(index);
            let (group, seat_of_group) = shape.tile.seats.div_rem(seat);
            let (group, bits) = (corner.group + group, shape.seat_bits());
            let output = ((corner.seat + seat_of_group) << bits) + (own & ((1 << bits) - 1));
            let ([x, y], plane) = digits(&[shape.taps[1], shape.taps[0]], own >> bits);
            let input = 4 * (first_plane + plane);
            let (group, step, left) = match shape.form {
                Form::Depthwise => (4 * group, weight.strides[0], groups.saturating_sub(4 * group)),
                _ => (group, weight.strides[2], inputs.saturating_sub(input)),
            };
            let count = if (group < groups) & (output < outputs) { left } else { 0 };
            let first = weight.offset(group, output, input, [y, x]);
            shape.weights(seat).add(own).store(weight.values.weights::<T, 4>(first, step, count));
        },
    );
}
