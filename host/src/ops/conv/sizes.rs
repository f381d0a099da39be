//! Validates the options and the shapes of a convolution.

use crate::problem::conv::{Direction, Filter, OPTION_LIMIT, Problem, Taps};

/// No axis, padded or spread by its stride, is longer than this.
const EXTENT_LIMIT: i128 = 1 << 60;

/// An option of a convolution or a pool: one number for every spatial axis, or one for each.
///
/// It is made from a `usize`, an array or a slice: `.stride(2)` or `.stride([2, 3])`.
#[derive(Clone, Debug)]
pub struct PerAxis(smallvec::SmallVec<[usize; 2]>);

impl From<usize> for PerAxis {
    fn from(value: usize) -> Self {
        [value].into()
    }
}

impl<const N: usize> From<[usize; N]> for PerAxis {
    fn from(values: [usize; N]) -> Self {
        values.as_slice().into()
    }
}

impl From<&[usize]> for PerAxis {
    fn from(values: &[usize]) -> Self {
        Self(values.into())
    }
}

impl PerAxis {
    /// The values along height and width. A missing height gets `least`, which changes nothing.
    pub(crate) fn resolve(
        &self,
        name: &str,
        axes: usize,
        least: usize,
    ) -> Result<[usize; 2], String> {
        let values = match (axes, self.0.as_slice()) {
            (1, &[width]) => [least, width],
            (2, &[both]) => [both, both],
            (2, &[height, width]) => [height, width],
            (_, given) => return Err(format!("{name} {given:?} does not suit {axes}-D data")),
        };
        if values.iter().any(|value| !(least..OPTION_LIMIT).contains(value)) {
            return Err(format!("{name} {:?} must be at least {least} and below 2^31", self.0));
        }
        Ok(values)
    }
}

/// Which builder a call came from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Conv1d,
    Conv2d,
    ConvTranspose,
}

impl Kind {
    pub fn op(self) -> &'static str {
        match self {
            Self::Conv1d => "conv1d",
            Self::Conv2d => "conv2d",
            Self::ConvTranspose => "conv_transpose",
        }
    }
}

/// The options that decide how the weights meet the input, as the caller gave them.
#[derive(Clone, Debug)]
pub(crate) struct FilterOptions {
    pub kind: Kind,
    pub stride: PerAxis,
    pub dilation: PerAxis,
    pub groups: usize,
}

impl FilterOptions {
    pub fn new(kind: Kind) -> Self {
        Self { kind, stride: 1.into(), dilation: 1.into(), groups: 1 }
    }
}

/// The filter for a weight of this shape; the error is the cause alone.
pub(super) fn filter(options: &FilterOptions, weight: &[usize]) -> Result<Filter, String> {
    use Direction::{Forward, Transposed};
    let groups = options.groups;
    let (direction, whole, per_group, kernel) = match (options.kind, weight) {
        (Kind::Conv1d, &[whole, per_group, w]) => (Forward, whole, per_group, [1, w]),
        (Kind::Conv2d, &[whole, per_group, h, w]) => (Forward, whole, per_group, [h, w]),
        (Kind::ConvTranspose, &[whole, per_group, w]) => (Transposed, whole, per_group, [1, w]),
        (Kind::ConvTranspose, &[whole, per_group, h, w]) => (Transposed, whole, per_group, [h, w]),
        (Kind::Conv1d, _) => return Err("the weight must have rank 3".into()),
        (Kind::Conv2d, _) => return Err("the weight must have rank 4".into()),
        (Kind::ConvTranspose, _) => return Err("the weight must have rank 3 or 4".into()),
    };
    if kernel.iter().any(|count| !(1..OPTION_LIMIT).contains(count)) {
        return Err("the kernel size must be at least 1 and below 2^31".into());
    }
    if !(1..OPTION_LIMIT).contains(&groups) {
        return Err(format!("groups {groups} must be at least 1 and below 2^31"));
    }
    let side = if direction == Forward { "output" } else { "input" };
    if !whole.is_multiple_of(groups) {
        return Err(format!("groups {groups} does not divide the {whole} {side} channels"));
    }
    if whole >= OPTION_LIMIT || per_group.saturating_mul(groups) >= OPTION_LIMIT {
        return Err("the numbers of channels must be below 2^31".into());
    }
    let (inputs, outputs) = match direction {
        Forward => (per_group, whole / groups),
        Transposed => (whole / groups, per_group),
    };
    let axes = weight.len() - 2;
    let stride = options.stride.resolve("stride", axes, 1)?;
    let dilation = options.dilation.resolve("dilation", axes, 1)?;
    let taps = [0, 1].map(|i| Taps { count: kernel[i], stride: stride[i], dilation: dilation[i] });
    Ok(Filter { direction, axes, groups, inputs, outputs, taps })
}

/// The problem for an input of shape `x`; the error is the cause alone.
pub(super) fn problem(
    filter: Filter,
    x: &[usize],
    padding: &[PerAxis; 2],
    output_padding: &PerAxis,
) -> Result<Problem, String> {
    let (images, channels, input) = match (filter.axes, x) {
        (1, &[channels, width]) => (1, channels, [1, width]),
        (1, &[images, channels, width]) => (images, channels, [1, width]),
        (2, &[channels, height, width]) => (1, channels, [height, width]),
        (2, &[images, channels, height, width]) => (images, channels, [height, width]),
        (axes, _) => {
            return Err(format!(
                "the input must have rank {}, or {} unbatched",
                axes + 2,
                axes + 1
            ));
        }
    };
    let wanted = filter.groups * filter.inputs;
    if channels != wanted {
        let groups = filter.groups;
        return Err(format!(
            "the input has {channels} channels, but the weight with groups {groups} takes {wanted}"
        ));
    }
    let [padding, after] = padding.each_ref().map(|end| end.resolve("padding", filter.axes, 0));
    let (padding, after) = (padding?, after?);
    let extra = output_padding.resolve("output_padding", filter.axes, 0)?;
    let size = |i: usize| {
        output_size(filter.direction, filter.taps[i], input[i], [padding[i], after[i]], extra[i])
    };
    Ok(Problem { filter, images, input, padding, output: [size(0)?, size(1)?] })
}

fn output_size(
    direction: Direction,
    taps: Taps,
    input: usize,
    [before, after]: [usize; 2],
    output_padding: usize,
) -> Result<usize, String> {
    let Taps { count, stride, dilation } = taps;
    if output_padding >= stride.max(dilation) {
        return Err(format!(
            "output_padding {output_padding} must be less than stride {stride} or dilation {dilation}"
        ));
    }
    let (length, reach, borders) = (input as i128, taps.reach() as i128, (before + after) as i128);
    let size = match direction {
        Direction::Forward => (length + borders - reach - 1).div_euclid(stride as i128) + 1,
        Direction::Transposed => {
            (length - 1) * stride as i128 + reach + 1 + output_padding as i128 - borders
        }
    };
    if size < 1 || size.max(reach) > EXTENT_LIMIT {
        let fault = if size < 1 { "under 1" } else { "too large" };
        return Err(format!(
            "the output size {size} is {fault}, for length {input}, kernel size {count}, \
             stride {stride}, padding {before} + {after} and dilation {dilation}"
        ));
    }
    Ok(size as usize)
}
