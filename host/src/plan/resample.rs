//! Which kernel pools or interpolates, and how its threads share the outputs.

use warpsmith_kernels::index::Divisor;
use warpsmith_kernels::resample::{HALVED_ROWS, Method, POOLED_PLANES, ShortAxis};

use crate::limits::GpuLimits;
use crate::problem::axes::Axis;
use crate::problem::resample::Planes;

const LIMIT: usize = Divisor::LIMIT as usize;

/// A pool whose threads take several planes.
pub(crate) struct Pooling {
    /// Every thread's first plane.
    pub firsts: Planes,
    /// The planes that follow each other; `None` if they are interleaved.
    pub planes: Option<Axis>,
}

impl Pooling {
    /// `vector` elements make 16 bytes, and `is_aligned` says whether the input starts on such.
    pub fn new(all: &Planes, vector: usize, is_aligned: bool) -> Option<Self> {
        let ([images, channels, rows, columns], [by_image, by_channel]) = (all.shape, all.strides);
        let (leading, strides, planes) = if all.channels_last {
            let steps = by_image | all.axes[0].stride as usize | all.axes[1].stride as usize;
            let in_vectors = is_aligned && by_channel == 1 && steps.is_multiple_of(vector);
            if !in_vectors || !channels.is_multiple_of(POOLED_PLANES) {
                return None;
            }
            ([images, channels / POOLED_PLANES], [by_image, POOLED_PLANES], None)
        } else {
            let planes = Axis { len: images, stride: by_image }
                .join(Axis { len: channels, stride: by_channel })?;
            let is_near = planes.stride < LIMIT / POOLED_PLANES;
            if !is_near || !(POOLED_PLANES / 2..LIMIT).contains(&planes.len) {
                return None;
            }
            (
                [1, planes.len.div_ceil(POOLED_PLANES)],
                [0, POOLED_PLANES * planes.stride],
                Some(planes),
            )
        };
        let firsts = Planes { shape: [leading[0], leading[1], rows, columns], strides, ..*all };
        (firsts.len() < LIMIT).then_some(Self { firsts, planes })
    }
}

/// A pool whose threads each halve a vector of a few rows.
pub(crate) struct Halving {
    pub plane_stride: usize,
    /// The vectors of an input row.
    pub vectors: usize,
    pub threads: usize,
}

impl Halving {
    /// `vector` elements make 16 bytes, and `is_aligned` says whether the input starts on such.
    pub fn new(all: &Planes, vector: usize, is_aligned: bool) -> Option<Self> {
        let ([images, channels, _, columns], [by_image, by_channel], [down, across]) =
            (all.shape, all.strides, all.axes);
        let planes = Axis { len: images, stride: by_image }
            .join(Axis { len: channels, stride: by_channel })?;
        let is_plain = matches!(all.method, Method::Max | Method::Mean | Method::PaddedMean)
            && all.axes.iter().all(|axis| axis.dilation.get() == 1);
        let halves = across.step == 2
            && across.lead <= 1
            && across.reach == 2 + across.lead
            && across.len as usize == 2 * columns;
        let steps = planes.stride | down.stride as usize | across.len as usize;
        let in_vectors =
            is_aligned && !all.channels_last && across.stride == 1 && steps.is_multiple_of(vector);
        let threads = all.len() / (vector / 2);
        let is_short = down.reach as usize <= HALVED_ROWS
            && threads.max(down.len as usize).max(down.step as usize) < LIMIT / 2;
        (is_plain && halves && in_vectors && is_short).then_some(Self {
            plane_stride: planes.stride,
            vectors: 2 * columns / vector,
            threads,
        })
    }
}

/// An interpolation whose threads walk down bands of rows.
pub(crate) struct Resizing {
    pub axes: [ShortAxis; 2],
    pub interleaved: usize,
    pub digits: [usize; 3],
    pub band: usize,
    pub threads: usize,
}

impl Resizing {
    /// `vector` elements make 16 bytes.
    pub fn new(all: &Planes, vector: usize, gpu: &GpuLimits) -> Option<Self> {
        /// Over so many rows, finding the columns hardly counts.
        const TALLEST_BAND: usize = 32;
        /// Enough for a multiprocessor to have several waves.
        const THREADS_EACH: usize = 4096;
        let [images, channels, rows, columns] = all.shape;
        let (interleaved, apart) = if all.channels_last { (channels, 1) } else { (1, channels) };
        let reach =
            |axis: usize| (all.axes[axis].len as usize - 1) * all.axes[axis].stride as usize;
        let span = reach(0) + reach(1) + (interleaved - 1) * all.strides[1];
        let (row_len, vectors) = (columns * interleaved, all.len() / vector);
        if !row_len.is_multiple_of(vector) || span.max(row_len).max(vectors) >= LIMIT {
            return None;
        }
        let wanted =
            (vectors / (gpu.multiprocessors as usize * THREADS_EACH)).clamp(4, TALLEST_BAND);
        let band = rows.div_ceil(rows.div_ceil(wanted));
        let digits = [row_len / vector, rows.div_ceil(band), apart];
        let axes = [ShortAxis::new(&all.axes[0], rows)?, ShortAxis::new(&all.axes[1], columns)?];
        Some(Self {
            axes,
            interleaved,
            digits,
            band,
            threads: images * digits.iter().product::<usize>(),
        })
    }
}
