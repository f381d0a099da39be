//! How the runs of a tile are laid out in shared memory, and shared among threads to be copied.

use warpsmith_device::warp;
use warpsmith_kernels::index::Divisor;
use warpsmith_kernels::staged::{Cut, Patch, Strands, THREADS, VECTOR_BYTES};

use crate::problem::axes::Axis;

/// Where a tensor's elements are, as far as alignment goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Placement {
    /// Whether the first starts a vector.
    pub aligned: bool,
    /// The size of each.
    pub element_bytes: usize,
}

impl Placement {
    pub fn at<T>(address: u64) -> Self {
        Self { aligned: address.is_multiple_of(VECTOR_BYTES.into()), element_bytes: size_of::<T>() }
    }

    /// The elements in a vector.
    pub fn vector(self) -> usize {
        VECTOR_BYTES as usize / self.element_bytes
    }

    /// Whether every position along `axes` is the start of a vector.
    pub fn aligns<'a>(self, axes: impl IntoIterator<Item = &'a Axis>) -> bool {
        let keeps = |axis: &Axis| axis.len == 1 || axis.stride.is_multiple_of(self.vector());
        self.aligned && axes.into_iter().all(keeps)
    }

    /// The patch of a single run.
    pub fn run(self, len: usize, step: usize) -> Patch {
        self.patch(Axis { len: 1, stride: 0 }, len, step, false)
    }

    /// The patch of `runs`, of `len` elements each that are `step` apart.
    pub fn patch(self, runs: Axis, len: usize, step: usize, aligned: bool) -> Patch {
        let vector = self.vector();
        // A run at any alignment needs room for all of the vectors that it touches.
        let (room, remainder) =
            if aligned || step != 1 { (len, 0) } else { (len + vector - 1, runs.stride % vector) };
        Patch {
            pitch: runs.stride as u64,
            step: step as u64,
            shared_pitch: ((room - remainder).next_multiple_of(vector) + remainder) as u32,
            strands: self.strands(runs.len, room.div_ceil(vector), period(vector, remainder)),
        }
    }

    /// Strands down the `runs` or along their `vectors`, whichever are longer. Runs that are
    /// `period` apart have the same alignment.
    pub fn strands(self, runs: usize, vectors: usize, period: usize) -> Strands {
        let (threads, vector) = (THREADS as usize, self.vector());
        let down = (threads / vectors / period).max(1) * period;
        let across = vectors.min((threads / runs.next_power_of_two()).max(warp::SIZE as usize));
        let [across, down, run_step, index_step] = match runs * across > vectors * down {
            true => [vectors, down, down, 0],
            false => [across, runs, 0, across * vector],
        }
        .map(|n| n as u32);
        Strands { across: Divisor::new(across), down, run_step, index_step }
    }
}

/// An axis of `len` in tiles of `tile`. So many tiles that their number is clamped need more blocks
/// than a grid has, and the launch refuses them.
pub(crate) fn cut(len: usize, tile: usize) -> Cut {
    let tiles = len.div_ceil(tile).min(Divisor::LIMIT as usize);
    Cut { len: len as u64, tile: tile as u32, tiles: Divisor::new(tiles as u32) }
}

/// The tile length that cuts `len` most evenly into as few tiles as possible of at most `most`, and
/// is all of `len` or a multiple of `unit`.
pub(crate) fn even_cut(len: usize, most: usize, unit: usize) -> usize {
    if len <= most {
        return len;
    }
    len.div_ceil(len.div_ceil(most / unit * unit)).next_multiple_of(unit)
}

/// After how many steps of `stride` the position within a `unit`, a power of two, repeats.
pub(crate) fn period(unit: usize, stride: usize) -> usize {
    unit / even_factor(stride | unit)
}

/// The largest power of two that divides `n`.
pub(crate) fn even_factor(n: usize) -> usize {
    n & n.wrapping_neg()
}
