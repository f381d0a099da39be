//! What the strides and addresses of a call's tensors allow.

use crate::plan::conv::Layouts;
use crate::problem::conv::{Call, Direction, Filter, Problem};
use crate::tensor::Layout;
use crate::{Float, Tensor, TensorMut};

const CHANNELS: usize = 1;
const ROWS: usize = 2;
const COLUMNS: usize = 3;

/// A pointwise layer whose rows follow each other has one long row, which is more often aligned.
pub(super) fn flattened<T: Float>(
    call: &Call<T>,
    problem: &Problem,
    out: &TensorMut<'_, T>,
) -> Problem {
    let (filter, [height, width]) = (&problem.filter, problem.input);
    let is_pointwise = filter.direction == Direction::Forward
        && filter.taps.iter().all(|taps| taps.count == 1 && taps.stride == 1)
        && problem.output == problem.input;
    let mut tensors =
        call.residuals.iter().map(Tensor::layout).chain([call.x.layout(), out.layout()]);
    match is_pointwise && width > 1 && tensors.all(|layout| has_planes(filter, layout, width)) {
        true => Problem { input: [1, height * width], output: [1, height * width], ..*problem },
        false => *problem,
    }
}

fn has_planes(filter: &Filter, layout: &Layout, width: usize) -> bool {
    let strides = filter.strides(layout);
    strides[ROWS] == width * strides[COLUMNS]
}

pub(super) fn layouts<T: Float>(
    call: &Call<T>,
    problem: &Problem,
    out: &TensorMut<'_, T>,
) -> Layouts {
    let (filter, has_rows) = (&problem.filter, problem.input[0].max(problem.output[0]) > 1);
    let has_vectors = |address: u64, layout: &Layout, axis: usize, len: usize| {
        let mut strides = filter.strides(layout);
        let step = std::mem::replace(&mut strides[axis], address as usize / size_of::<T>());
        strides[ROWS] *= usize::from(has_rows);
        step == 1 && strides.iter().all(|stride| stride.is_multiple_of(len))
    };
    let output_has = |axis: usize, len: usize| {
        has_vectors(out.address(), out.layout(), axis, len)
            && call.residuals.iter().all(|it| has_vectors(it.address(), it.layout(), axis, len))
            && call.then.is_short()
    };
    let (x, strides) = (&call.x, filter.strides(out.layout()));
    let input_has = |axis: usize, len: usize| has_vectors(x.address(), x.layout(), axis, len);
    let is_broadcast =
        x.shape().iter().zip(x.strides()).any(|(&size, &stride)| size > 1 && stride == 0);
    Layouts {
        input_pairs: input_has(COLUMNS, 2),
        input_row_quads: input_has(COLUMNS, 4),
        input_rows: input_has(COLUMNS, 16 / size_of::<T>()) && !is_broadcast,
        input_planes: problem.input[0] == 1 || has_planes(filter, x.layout(), problem.input[1]),
        input_channel_quads: input_has(CHANNELS, 4),
        input_vectors: input_has(CHANNELS, 16 / size_of::<T>()) && !is_broadcast,
        output_quads: output_has(COLUMNS, 4),
        output_octets: output_has(COLUMNS, 8) && call.snake.is_none(),
        channels_last: strides[CHANNELS] == 1,
        channel_quads: output_has(CHANNELS, 4),
        shared_offsets: call.residuals.iter().all(|it| filter.strides(it.layout()) == strides),
        short_offsets: call
            .residuals
            .iter()
            .map(Tensor::layout)
            .chain([x.layout(), out.layout()])
            .all(|layout| u32::try_from(layout.span()).is_ok()),
    }
}
