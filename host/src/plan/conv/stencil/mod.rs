//! The stencil's tilings of a problem, and the launch of one.

mod cost;

use std::fmt;

use warpsmith_kernels::conv::Grain;
use warpsmith_kernels::conv::stencil::{
    DENSE_TAPS, EXIT_VECTORS, Form, Patch, RESIDENT, RUN, Shape, THREADS, Tile, skewed,
};

use super::{INDEX_LIMIT, Request, divisor};
use crate::Grid;
use crate::plan::units::Units;
use crate::problem::conv::{Direction, Filter};
pub(super) use cost::Model;

/// The bytes of four channels in shared memory.
const VECTOR_BYTES: usize = 16;
/// The most vectors of a block. Every card has room for them.
const MAX_VECTORS: usize = (48 << 10) / VECTOR_BYTES;
/// The longest stride across.
const MAX_STRIDE: usize = 4;
/// Tensor cores are always faster for a group with more pairs of an input and an output, and over four outputs.
const MAX_PAIRS: usize = 512;

/// Its fields are as in the kernel's [`Shape`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stencil {
    form: Form,
    groups: usize,
    seats: usize,
    rows: usize,
    runs: usize,
    depth: usize,
}

impl Stencil {
    /// None unless the problem suits the kernel.
    pub(super) fn all(request: &Request) -> Vec<Self> {
        let (mut all, [height, width]) = (Vec::new(), request.problem.output);
        let evened = |len: usize, most: usize| len.div_ceil(len.div_ceil(most.max(1)));
        for form in forms(request) {
            let [groups, seats, _] = counts(form, &request.problem.filter);
            for (threads, quads) in [THREADS as usize, 32]
                .into_iter()
                .flat_map(|threads| [1, 2, 4, 8, 16].map(|quads| (threads, quads)))
            {
                let (groups, seats) = (evened(groups, quads / seats), evened(seats, quads));
                for most_runs in [(threads - 2) / height, 15, 7, 4] {
                    let runs =
                        evened(width.div_ceil(RUN), most_runs.min(threads / (groups * seats)));
                    let most_rows = height.min(threads / (groups * seats * runs));
                    for rows in [most_rows, evened(height, most_rows)] {
                        let tiling =
                            Self { form, groups, seats, rows, runs, depth: 1 }.fitted(request);
                        all.extend(tiling.filter(|tiling| !all.contains(tiling)));
                    }
                }
            }
        }
        all
    }

    /// With the deepest stage that leaves room for all a multiprocessor's blocks; `None` if not even one fits.
    fn fitted(self, request: &Request) -> Option<Self> {
        let [.., planes] = counts(self.form, &request.problem.filter);
        let room = request.gpu.block_share(RESIDENT) as usize / VECTOR_BYTES;
        let most = if self.groups > 1 {
            planes
        } else {
            room.min(MAX_VECTORS) / self.stage_vectors(request)
        };
        let tiling = Self { depth: planes.div_ceil(planes.div_ceil(most.max(1))), ..self };
        (tiling.stage_vectors(request) <= MAX_VECTORS && tiling.blocks(request) < INDEX_LIMIT)
            .then_some(tiling)
    }

    /// The rows and the columns of the patch.
    fn patch(&self, Request { problem, .. }: &Request) -> [usize; 2] {
        let (taps, outputs) = (problem.filter.taps, [self.rows, self.runs * RUN]);
        [0, 1].map(|axis| (outputs[axis] - 1) * taps[axis].stride + taps[axis].reach() + 1)
    }

    /// Padded so that eight neighbouring threads read different banks.
    fn pitches(&self, request: &Request) -> [usize; 3] {
        let ([down, across], [rows, columns]) = (request.problem.filter.taps, self.patch(request));
        let phase = skewed((columns.div_ceil(across.stride) - 1) as u32) as usize + 1;
        let padded = |least: usize, step: usize, wanted: usize| {
            (least..least + 8).find(|pitch| (pitch * step) % 8 == wanted % 8).unwrap_or(least)
        };
        let (row, planes) = (phase * across.stride, self.groups * self.depth);
        if request.layouts.channels_last {
            [padded(rows * row, 1, 8 / planes.next_power_of_two().min(8)), row, phase]
        } else {
            let row =
                if self.runs.is_multiple_of(8) { row } else { padded(row, down.stride, self.runs) };
            [rows * row, row, phase]
        }
    }

    /// The vectors of weights of a seat.
    fn seat_len(&self, Request { problem, .. }: &Request) -> usize {
        let [down, across] = problem.filter.taps;
        self.depth * down.count * across.count * if self.form == Form::Dense { 4 } else { 1 }
    }

    fn stage_vectors(&self, request: &Request) -> usize {
        self.groups
            * (self.depth * self.pitches(request)[0] + self.seats * (self.seat_len(request) | 1))
    }

    fn shared_bytes(&self, request: &Request) -> usize {
        let exit = if self.exit(request) == Grain::Singles { EXIT_VECTORS as usize } else { 0 };
        self.stage_vectors(request).max(exit) * VECTOR_BYTES
    }

    fn threads(&self) -> usize {
        self.groups * self.seats * self.rows * self.runs
    }

    /// The tiles along a group's seats, the groups, the columns and the rows.
    fn tiles(&self, Request { problem, .. }: &Request) -> [usize; 4] {
        let ([groups, seats, _], [height, width]) =
            (counts(self.form, &problem.filter), problem.output);
        [
            seats.div_ceil(self.seats),
            groups.div_ceil(self.groups),
            width.div_ceil(self.runs * RUN),
            height.div_ceil(self.rows),
        ]
    }

    fn blocks(&self, request: &Request) -> usize {
        self.tiles(request).into_iter().fold(request.problem.images, usize::saturating_mul)
    }

    /// The stacks of the patch, the threads that share each, and its bricks.
    fn stacks(&self, request: &Request) -> [usize; 3] {
        let ([rows, columns], interleaved) = (self.patch(request), self.interleaved(request));
        let stacks = interleaved * (lead(request) + columns).div_ceil(4);
        [stacks, (THREADS as usize / stacks).max(1), self.groups * self.depth / interleaved * rows]
    }

    fn interleaved(&self, request: &Request) -> usize {
        if request.layouts.input_channel_quads { self.groups * self.depth } else { 1 }
    }

    fn exit(&self, Request { problem, layouts, .. }: &Request) -> Grain {
        let Filter { groups, outputs, .. } = problem.filter;
        let has_channel_quads = match self.form {
            Form::Depthwise => outputs == 1 && groups.is_multiple_of(4),
            Form::Dot => false,
            Form::Dense => outputs.is_multiple_of(4),
        };
        if layouts.shared_offsets && layouts.output_quads && problem.output[1].is_multiple_of(4) {
            Grain::RowQuads
        } else if layouts.shared_offsets && layouts.channel_quads && has_channel_quads {
            Grain::ChannelQuads
        } else {
            Grain::Singles
        }
    }

    pub(super) fn launch(&self, request: &Request) -> (Shape, Grid) {
        let (Request { problem, layouts, .. }, [rows, columns]) = (request, self.patch(request));
        let (filter, [down, across]) = (&problem.filter, problem.filter.taps);
        let (short, planes, pitches) =
            (|size: usize| size as u32, self.groups * self.depth, self.pitches(request));
        let [stacks, sharers, height] = self.stacks(request);
        let seats_if_last = if layouts.channels_last { self.groups * self.seats } else { 1 };
        let shape = Shape {
            form: self.form,
            access: access(request),
            exit: self.exit(request),
            input: problem.input.map(short),
            output: problem.output.map(short),
            taps: [down.count, across.count].map(divisor),
            padding: problem.padding.map(short),
            stride: short(down.stride),
            stride_bits: across.stride.ilog2(),
            dilation: short(down.dilation),
            channels: [filter.groups, filter.inputs, filter.outputs].map(short),
            planes: short(counts(self.form, filter)[2]),
            tile: Tile {
                groups: short(self.groups),
                seats: divisor(self.seats),
                digits: [seats_if_last, self.runs, self.rows].map(divisor),
                threads: short(self.threads()),
            },
            patch: Patch {
                depth: short(self.depth),
                columns: short(columns),
                lead: short(lead(request)),
                interleaved: divisor(self.interleaved(request)),
                stacks: divisor(stacks),
                sharers: short(sharers),
                rows: divisor(rows),
                height: short(height),
                pitches: pitches.map(short),
                weights: short(planes * pitches[0]),
                seat_len: divisor(self.seat_len(request)),
            },
            tiles: self.tiles(request).map(divisor),
        };
        (shape, Grid::new(self.blocks(request)).shared(self.shared_bytes(request)))
    }
}

fn forms(request: &Request) -> Vec<Form> {
    let Request { problem, layouts, float, precision, gpu, .. } = request;
    let Filter { direction, groups, inputs, outputs, taps: [down, across], .. } = problem.filter;
    let reach = |axis: usize| {
        let taps = problem.filter.taps[axis];
        let outputs = (problem.output[axis] + RUN * THREADS as usize).saturating_mul(taps.stride);
        outputs.saturating_add(taps.reach() + problem.input[axis] + problem.padding[axis])
    };
    let suits = direction == Direction::Forward
        && (across.dilation == 1 || across.count == 1)
        && across.stride.is_power_of_two()
        && across.stride <= MAX_STRIDE
        && down.reach().max(across.reach()).max(down.stride) < MAX_VECTORS
        && reach(0).max(reach(1)).max(groups * inputs).max(groups * outputs) < INDEX_LIMIT
        && layouts.short_offsets
        && ![problem.input, problem.output, [inputs, outputs]].as_flattened().contains(&0);
    let may_win = inputs * outputs <= MAX_PAIRS
        || outputs <= 4
        || request.is_tiny()
        || Units::new(*float, *precision, gpu.arch) == Units::Fma;
    let has_planes = groups == 1 || inputs.is_multiple_of(4);
    let forms = [
        (Form::Depthwise, inputs == 1),
        (Form::Dot, has_planes && inputs > 1 && outputs <= 4),
        (Form::Dense, has_planes && outputs > 1 && across.count <= DENSE_TAPS * across.stride),
    ];
    forms
        .into_iter()
        .filter(|&(_, applies)| suits && may_win && applies)
        .map(|(form, _)| form)
        .collect()
}

/// The groups as the kernel counts them, and the seats and the planes of each.
fn counts(form: Form, &Filter { groups, inputs, outputs, .. }: &Filter) -> [usize; 3] {
    match form {
        Form::Depthwise => [groups.div_ceil(4), outputs, 1],
        Form::Dot => [groups, outputs, inputs.div_ceil(4)],
        Form::Dense => [groups, outputs.div_ceil(4), inputs.div_ceil(4)],
    }
}

fn access(Request { problem, layouts, .. }: &Request) -> Grain {
    if layouts.input_row_quads && problem.input[1].is_multiple_of(4) {
        Grain::RowQuads
    } else if layouts.input_channel_quads
        && (problem.filter.groups * problem.filter.inputs).is_multiple_of(4)
    {
        Grain::ChannelQuads
    } else {
        Grain::Singles
    }
}

fn lead(request: &Request) -> usize {
    if access(request) == Grain::RowQuads {
        request.problem.padding[1].wrapping_neg() % 4
    } else {
        0
    }
}

impl fmt::Display for Stencil {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { form, groups, seats, rows, runs, depth } = self;
        write!(
            f,
            "conv_stencil, {form:?}, {groups}x{seats} seats of {rows}x{runs} runs, {depth} deep"
        )
    }
}
