//! Copies out what each pixel of a convolution's output sees, so that a matmul can do the rest.

use warpsmith_device::{Global, grid, kernel, thread};

use super::digits;
use crate::index::Divisor;

/// The threads of a block.
pub const THREADS: u32 = 256;

/// How the taps walk along one axis of the input.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Walk {
    /// Between the outputs' first taps.
    pub stride: u64,
    /// Between taps.
    pub dilation: u64,
    /// The zeros before the input.
    pub padding: u64,
    /// The input's.
    pub len: u64,
}

/// The parameters of [`patches`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params {
    /// The input's halves.
    pub x: Global<u16>,
    /// Its strides by image, channel, height and width.
    pub strides: [u64; 4],
    /// Down and across.
    pub walks: [Walk; 2],
    /// The contiguous patches.
    pub out: Global<u16>,
    /// Their elements.
    pub len: u32,
    /// The digits of an element's index, the lowest first: its tap across and down, its channel, and its pixel across
    /// and down. What is left is its image.
    pub digits: [Divisor; 5],
}

/// A thread copies one element.
#[kernel(threads = THREADS, tiers = [Sm90a])]
pub fn patches(p: &Params) {
    grid::release_next();
    let index = thread::index_1d() as u32;
    let ([tap_x, tap_y, channel, pixel_x, pixel_y], image) = digits(&p.digits, index);
    let place = |walk: &Walk, pixel: u32, tap: u32| {
        (u64::from(pixel) * walk.stride + u64::from(tap) * walk.dilation)
            .checked_sub(walk.padding)
            .filter(|&at| at < walk.len)
    };
    let from = place(&p.walks[0], pixel_y, tap_y).zip(place(&p.walks[1], pixel_x, tap_x));
    grid::wait_for_previous();
    if index < p.len {
        let plane = p.x.add(u64::from(image) * p.strides[0] + u64::from(channel) * p.strides[1]);
        p.out
            .add(index)
            .store(from.map_or(0, |(y, x)| plane.add(y * p.strides[2] + x * p.strides[3]).load()));
    }
}
