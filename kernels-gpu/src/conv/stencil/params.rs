//! The stencil's parameters, and the order of a patch in shared memory.

use warpsmith_device::Shared;

use crate::conv::{Grain, Layer, Snake};
use crate::index::Divisor;

/// Threads in a block.
pub const THREADS: u32 = 128;
/// The neighbouring columns of a thread.
pub const RUN: usize = 8;
/// The most taps of a row that [`Form::Dense`] takes, for each step of the stride.
pub const DENSE_TAPS: usize = 3;
/// The vectors of shared memory through which a block's results leave as [`Grain::Singles`].
pub const EXIT_VECTORS: u32 = skewed(THREADS * RUN as u32);

/// The values of a *quad*: four channels.
pub(super) type Four = [f32; 4];

/// The parameters of [`conv_stencil`](super::conv_stencil). No tensor spans 2^32 elements.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params<T> {
    /// The tensors.
    pub layer: Layer<T>,
    /// Snake on the input, in place of the leaky ReLU.
    pub input_snake: Snake,
    /// The shape of the work.
    pub shape: Shape,
}

/// What a thread's four sums at a position are.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Those of four groups with one input each, which count as one group with a quad of inputs.
    Depthwise,
    /// The parts of one output, each from every fourth input.
    Dot,
    /// Four outputs of a group.
    Dense,
}

/// Pairs are `[height, width]`, and every coordinate is below 2^30.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Shape {
    /// How the channels are shared out.
    pub form: Form,
    /// How the input is read.
    pub access: Grain,
    /// How the results are written. With quads the residuals have the output's strides.
    pub exit: Grain,
    /// The sizes of the input.
    pub input: [u32; 2],
    /// Those of the output.
    pub output: [u32; 2],
    /// Those of the filter.
    pub taps: [Divisor; 2],
    /// The padding before each axis.
    pub padding: [u32; 2],
    /// The stride down.
    pub stride: u32,
    /// The logarithm of the stride across, along which there is no dilation.
    pub stride_bits: u32,
    /// The dilation down.
    pub dilation: u32,
    /// The layer's groups, and the inputs and the outputs of each.
    pub channels: [u32; 3],
    /// The quads of inputs of a group.
    pub planes: u32,
    /// A block's part.
    pub tile: Tile,
    /// What it holds of the input.
    pub patch: Patch,
    /// A block's index has these digits, the lowest first: its tile among the *seats* of a group, the groups,
    /// the columns and the rows. What is left is the image.
    pub tiles: [Divisor; 4],
}

/// A block's outputs. A group has a *seat* for each output or, with [`Form::Dense`], for each four.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tile {
    /// Its groups. If there are several, one stage holds all their planes.
    pub groups: u32,
    /// Its seats of each.
    pub seats: Divisor,
    /// A thread's index has these digits, the lowest first: its seat in the tile if the channels are last,
    /// its run and its row. What is left is the seat if they are first.
    pub digits: [Divisor; 3],
    /// Threads with work to do.
    pub threads: u32,
}

/// A *stage* of a tile's inputs and weights in shared memory, where sizes count vectors of four channels. A
/// row has the columns of each *phase* of the stride together.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Patch {
    /// The planes of a group that it holds.
    pub depth: u32,
    /// The inputs of a row.
    pub columns: u32,
    /// The columns by which a row's first brick starts early, to be aligned.
    pub lead: u32,
    /// The planes that neighbouring stacks go through: all if the channels are last, else 1.
    pub interleaved: Divisor,
    /// The number of stacks.
    pub stacks: Divisor,
    /// The threads that share each.
    pub sharers: u32,
    /// The rows of a plane.
    pub rows: Divisor,
    /// The bricks of a stack: the rows of one plane, or if they are not interleaved of all.
    pub height: u32,
    /// The distances between planes, rows and phases.
    pub pitches: [u32; 3],
    /// Where the weights start.
    pub weights: u32,
    /// Those of a seat, which go by plane, row, tap and output. Seats lie an odd distance apart.
    pub seat_len: Divisor,
}

/// The bricks that a thread loads at once, in quads of elements of so many bytes.
pub const fn bricks_in_flight(element_bytes: usize) -> usize {
    if element_bytes == 2 { 3 } else { 2 }
}

/// The place of a column in its phase. A gap after each run puts neighbouring threads in different banks.
#[inline(always)]
pub const fn skewed(column: u32) -> u32 {
    column + column / RUN as u32
}

impl Shape {
    /// The first input of a row of the patch.
    #[inline(always)]
    pub(super) fn row(&self, plane: u32, row: u32) -> Shared<Four> {
        Shared::base().add(plane * self.patch.pitches[0] + row * self.patch.pitches[1])
    }

    /// How far from that a column lies.
    #[inline(always)]
    pub(super) fn column(&self, column: u32) -> u32 {
        let phase = column & ((1 << self.stride_bits) - 1);
        phase * self.patch.pitches[2] + skewed(column >> self.stride_bits)
    }

    /// The first weights of one of the tile's seats.
    #[inline(always)]
    pub(super) fn weights(&self, seat: u32) -> Shared<Four> {
        Shared::base().add(self.patch.weights + seat * (self.patch.seat_len.get() | 1))
    }

    /// The logarithm of the outputs of a seat.
    #[inline(always)]
    pub(super) fn seat_bits(&self) -> u32 {
        if self.form == Form::Dense { 2 } else { 0 }
    }
}
