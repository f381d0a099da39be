//! Running sums, and the totals of integers, on the CPU.

use rayon::prelude::*;
use warpsmith_device::{Element, with_element};
use warpsmith_kernels::math::Summand;
use warpsmith_kernels::scan::{Partial, Running};

use super::line::{BLOCK, TASK};
use crate::problem::scan::Scan;
use crate::tensor::{Reading, Writing};

/// `y` has the type of the sums of `x`.
pub(crate) fn run(x: &Reading, scan: Scan, y: &mut Writing) {
    let (x_bytes, y_bytes) = (x.host::<u8>(), y.host_mut::<u8>());
    let walk =
        with_element!(x.dtype, T => walk::<T, <T as Element>::Total> as fn(&[u8], Scan, &mut [u8]));
    let slabs = x_bytes
        .par_chunks(x_bytes.len() / scan.outer)
        .zip(y_bytes.par_chunks_mut(y_bytes.len() / scan.outer));
    slabs.with_min_len(TASK.div_ceil(scan.len * scan.inner)).for_each(|(x, y)| walk(x, scan, y));
}

/// The lines at one outer position, a block of neighbours at a time.
fn walk<T: Summand<Sum: Partial>, U: Summand<Sum = T::Sum>>(x: &[u8], scan: Scan, y: &mut [u8]) {
    let (x, y) = (bytemuck::cast_slice::<_, T>(x), bytemuck::cast_slice_mut::<_, U>(y));
    for first in (0..scan.inner).step_by(BLOCK) {
        let start = Running::new(scan.fold, T::Sum::identity(scan.fold));
        let mut lines =
            smallvec::SmallVec::<[_; 4]>::from_elem(start, BLOCK.min(scan.inner - first));
        for row in (first..x.len()).step_by(scan.inner) {
            let results = &mut y[if scan.running { row } else { first }..];
            for ((line, x), y) in lines.iter_mut().zip(&x[row..]).zip(results) {
                line.absorb(x.to_sum());
                *y = U::from_sum(line.get());
            }
        }
    }
}
